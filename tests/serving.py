"""Starts `floodline serve` or `run --listen` on loopback, and asks it things."""

import contextlib
import http.client
import json
import re
import socket
import subprocess

from support import FLOODLINE, TIMEOUT


class Server:
    def __init__(self, process):
        self.process = process
        said = ""
        while not (found := re.search(r"serving at (http://\[?(.*?)\]?:(\d+)/)", said)):
            line = process.stderr.readline()
            assert line, said
            said += line
        self.url, self.host, self.port = found[1], found[2], int(found[3])

    def ask(self, path, method="GET", body=None, **headers):
        """The response, with its text as `body`."""
        connection = http.client.HTTPConnection(self.host, self.port, timeout=TIMEOUT)
        with contextlib.closing(connection):
            named = {name.replace("_", "-"): value for name, value in headers.items()}
            connection.request(method, path, body, named)
            response = connection.getresponse()
            response.body = response.read().decode()
        return response

    def json(self, path, method="GET", status=200):
        response = self.ask(path, method)
        assert response.status == status, response.body
        return json.loads(response.body)

    def connect(self, sent=b""):
        connection = socket.create_connection((self.host, self.port), timeout=TIMEOUT)
        connection.sendall(sent)
        return connection


@contextlib.contextmanager
def serving(command, *arguments, listen="0", wrap=list, **options):
    """A job's stdin and stdout are pipes of `server.process`."""
    argv = wrap([FLOODLINE, command, "--listen", listen, *arguments])
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(list(map(str, argv)), text=True, **pipes, **options) as process:
        try:
            yield Server(process)
        finally:
            process.terminate()
