"""A gateway in front of the stand-in: `quota.py URL FILE`.

While the file exists the account is out of quota, until the epoch second that it holds, if any.
"""

import json
import sys
import urllib.error
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


def refusal(resets_at):
    error = {"type": "usage_limit_reached", "message": "The usage limit has been reached"}
    headers = {"x-should-retry": "false", "Content-Type": "application/json"}
    if resets_at:
        error["resets_at"] = int(resets_at)
        headers["anthropic-ratelimit-unified-status"] = "rejected"
        headers["anthropic-ratelimit-unified-representative-claim"] = "five_hour"
        headers["anthropic-ratelimit-unified-reset"] = resets_at
        headers["x-codex-primary-used-percent"] = "100"
        headers["x-codex-primary-window-minutes"] = "300"
        headers["x-codex-primary-reset-at"] = resets_at
    return 429, headers, json.dumps({"type": "error", "error": error}).encode()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body, limit = self.rfile.read(int(self.headers["Content-Length"])), Path(sys.argv[2])
        status, headers, body = refusal(limit.read_text()) if limit.exists() else self.pass_on(body)
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def pass_on(self, body):
        request = urllib.request.Request(sys.argv[1] + self.path, body, dict(self.headers))
        try:
            reply = urllib.request.urlopen(request)
        except urllib.error.HTTPError as error:
            reply = error
        with reply:
            return reply.status, {"Content-Type": reply.headers["Content-Type"]}, reply.read()

    def log_message(self, format, *args):
        pass


with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
    print(f"http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()
