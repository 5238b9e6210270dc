"""Servers on loopback: a web server that can misbehave, and moto's S3."""

import os
import re
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

from xxhash import xxh3_64_hexdigest

from harness.processes import wait_for

NO_PROXY = {"NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}


class WebServer(ThreadingHTTPServer):
    """Serves the files of the working folder."""

    takes_ranges = True
    tells_size = True
    tells_version = True
    drops = 0
    """How many of the next long answers it breaks off."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.folder = Path.cwd()
        self.gets = []
        """The number of bytes in each answer to a GET."""
        self.status_for = lambda request: None
        """Gives the status of a request that it refuses."""

    def handle_error(self, request, client_address):
        """A client may well hang up."""


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_HEAD(self):
        self._head()

    def do_GET(self):
        body = self._head()
        self.server.gets.append(len(body))
        if self.server.drops and len(body) > 100:
            self.server.drops -= 1
            body = body[:50]
        self.wfile.write(body)

    def _head(self):
        server = self.server
        path = server.folder / unquote(urlsplit(self.path).path).lstrip("/")
        refusal = server.status_for(self) or (None if path.exists() else 404)
        if refusal:
            self.send_response(refusal)
            self.end_headers()
            return b""
        data = _index(path) if path.is_dir() else path.read_bytes()
        headers = {"ETag": f'"{xxh3_64_hexdigest(data)}"'} if server.tells_version else {}
        span = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", "")) if server.takes_ranges else None
        if span:
            headers["Content-Range"] = f"bytes {span[1]}-{span[2]}/{len(data)}"
            data = data[int(span[1]) : int(span[2]) + 1]
        if server.tells_size:
            headers["Content-Length"] = len(data)
        if path.is_dir():
            headers["Content-Type"] = "text/html"
        self.send_response(206 if span else 200)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        return data


def _index(folder):
    return "".join(f'<a href="{entry.name}">{entry.name}</a>' for entry in folder.iterdir()).encode()


@contextmanager
def web_server():
    with WebServer() as server:
        thread = threading.Thread(target=server.serve_forever, args=[0.01])
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()


@contextmanager
def s3_server(**server_env):
    """Gives the environment for a client, with dummy keys."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    env = NO_PROXY | {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=os.environ | env | server_env, **quiet) as server:
        try:
            wait_for(lambda: _answers(port), timeout=60)
            yield env
        finally:
            server.terminate()


def _answers(port):
    with socket.socket() as probe:
        return not probe.connect_ex(("127.0.0.1", port))
