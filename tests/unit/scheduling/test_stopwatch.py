"""The clock of work leaves out the time in which its thread waited for a core."""

from types import SimpleNamespace

from mapred.scheduling import stopwatch


def test_a_wait_during_the_look_up_does_not_set_the_clock_back(monkeypatch):
    clock = stopwatch.WorkClock()
    thread = SimpleNamespace(wall=10, queued=0, waits=[2])

    def statistics(*_):
        wait = thread.waits.pop() if thread.waits else 0
        thread.wall += wait
        thread.queued += wait
        return b"0 %d 0" % (thread.queued * 10**9)

    monkeypatch.setattr(stopwatch, "time", SimpleNamespace(perf_counter=lambda: thread.wall))
    monkeypatch.setattr(stopwatch, "os", SimpleNamespace(pread=statistics))
    assert clock.now() == 10
