"""`python -m tests.support.webhook_server FOLDER`: a webhook that behaves as its path says.

It prints its URL and one that refuses connections, and logs each request to FOLDER/posts.jsonl.
While FOLDER/outage exists it answers 503.
"""

import json
import socket
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        path, folder = self.path.partition("?")[0], Path(sys.argv[1])
        status = {"/401": 401, "/307": 307, "/429": 429}.get(path, 200)
        status = 503 if (folder / "outage").exists() else status
        headers = {name.lower(): value for name, value in self.headers.items()}
        post = {"path": self.path, "headers": headers, "body": body, "status": status}
        with open(folder / "posts.jsonl", "ab", buffering=0) as log:
            log.write(json.dumps(post).encode() + b"\n")
        echo = f"{self.path} {headers.get('authorization')}".encode()
        if path == "/garbage":
            self.wfile.write(echo + b"\r\n\r\n")
            return
        self.send_response(status, echo.decode())
        self.send_header("Location", "/elsewhere")
        if status == 429:
            self.send_header("Retry-After", "120")
        self.send_header("Content-Length", str(len(echo) + (path == "/stall")))
        self.end_headers()
        self.wfile.write(echo)
        if path == "/stall":
            threading.Event().wait()

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    server, deaf = ThreadingHTTPServer(("127.0.0.1", 0), Handler), socket.socket()
    deaf.bind(("127.0.0.1", 0))
    print(f"http://127.0.0.1:{server.server_port} http://127.0.0.1:{deaf.getsockname()[1]}")
    sys.stdout.flush()
    server.serve_forever()
