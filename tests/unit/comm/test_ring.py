"""The connections by which ranks watch each other, and the words that a job says to -n."""

import socket
import threading

import pytest

from mapred.comm import ring
from mapred.comm.channel import Channel, ChannelListener

TOKENS = bytes(range(32))


def test_a_stranger_gets_no_answer_and_does_not_keep_the_neighbour_out(monkeypatch):
    monkeypatch.setattr(ring, "_TOKEN_SECONDS", 0.05)
    listener = socket.create_server(("127.0.0.1", 0))
    address = listener.getsockname()
    accepted = []
    thread = threading.Thread(target=lambda: accepted.append(ring._accepted(listener, TOKENS)))
    thread.start()
    for said in b"", b"X", bytes(16):
        with socket.create_connection(address, 5) as stranger:
            stranger.sendall(said)
            assert stranger.recv(99) == b""
    with ring._connected(address, TOKENS) as neighbour:
        thread.join()
        with accepted[0]:
            assert accepted[0].getpeername() == neighbour.getsockname()
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(address, 5)


def test_another_service_at_the_neighbours_address_is_not_watched():
    with socket.create_server(("127.0.0.1", 0)) as service:
        thread = threading.Thread(target=lambda: service.accept()[0].close())
        thread.start()
        with pytest.raises(ConnectionError):
            ring._connected(service.getsockname(), TOKENS)
        thread.join()


@pytest.mark.parametrize("step", [1, 3, 1000])
def test_words_are_taken_out_of_the_text_however_it_is_cut(step):
    ours = Channel("0123456789abcdef")
    others = b"\x1efedcba9876543210 0\n"
    data = b"half a " + ours.framed("running") + b"line\n" + others + ours.framed(75) + ours.framed(1) + b"\x1eend"
    listener = ChannelListener(ours.launch)
    text = b"".join(listener.text_in(data[start : start + step]) for start in range(0, len(data) + step, step))
    assert text == b"half a line\n" + others + b"\x1eend" and listener.status == 75
