"""Stands before Ollama and sets the temperature, which its Chat Completions route would otherwise put at 1."""

import contextlib
import json
import os
import select
import threading
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TEMPERATURE = 0.3  # As in the demo's Modelfile.
answered = threading.Event()


class Relay(BaseHTTPRequestHandler):
    def log_message(self, format: str, *args: object) -> None:
        pass

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"]))) | {"temperature": TEMPERATURE}
        with contextlib.closing(HTTPConnection(os.environ["OLLAMA_HOST"])) as ollama, contextlib.suppress(OSError):
            ollama.request("POST", self.path, json.dumps(request), {"Content-Type": "application/json"})
            # An agent that is stopped while it waits must not leave the model at work in the next one's time.
            if self.connection in select.select([self.connection, ollama.sock], [], [])[0]:
                return
            reply = ollama.getresponse()
            answered.set()
            self.send_response(reply.status)
            self.send_header("Content-Type", reply.getheader("Content-Type", ""))
            self.end_headers()
            while piece := reply.read1():
                self.wfile.write(piece)


def start() -> str:
    """Returns the address of its API."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Relay)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}/v1"
