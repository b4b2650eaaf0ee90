import contextlib
import json
import re
import sys
import threading
from dataclasses import asdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

from tests.standin.dialects import BY_PATH_ENDING, tool_names
from tests.standin.plain_prompts import reply_to
from tests.standin.script import INPUT_TOKENS, Fail, Say, decide

_ERROR_TYPES = {400: "invalid_request_error", 401: "authentication_error", 429: "rate_limit_error"}
_KEY_HEADERS = ("Authorization", "X-Api-Key", "X-Goog-Api-Key")
_STEPS = Path(sys.argv[1]).with_suffix(".steps")
_logging = threading.Lock()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_failure(404, "no such route")

    def do_POST(self):
        raw, path = (
            self.rfile.read(int(self.headers["Content-Length"] or 0)),
            urlsplit(self.path).path,
        )
        if path.endswith(":countTokens"):
            return self.send_json(200, {"totalTokens": INPUT_TOKENS})
        dialect = next((d for ending, d in BY_PATH_ENDING.items() if path.endswith(ending)), None)
        if dialect is None:
            return self.do_GET()
        try:
            body = json.loads(raw)
            history, tools = list(dialect.history(body)), tool_names(body)
            model = body.get("model") or path.rpartition("/")[2].partition(":")[0]
            self.record(path, model, tools, history, raw)
            steps = json.loads(_STEPS.read_text()) if _STEPS.exists() else {}
            reply = reply_to(history, tools, dialect.shell, steps)
            reply = reply or decide(history, tools, dialect.shell)
            if isinstance(reply, Fail) and isinstance(reply.cause, str):
                return self.send_json(*dialect.troubles[reply.cause])
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            return self.send_failure(400, f"bad request or directive: {error!r}")
        if isinstance(reply, Fail):
            return self.send_failure(reply.cause, f"scripted {reply.cause}")
        if body.get("stream") or path.endswith(":streamGenerateContent"):
            return self.send_stream(dialect.stream(model, reply))
        is_cut = isinstance(reply, Say) and reply.ending == "CUT"
        return self.send_json(200, dialect.whole(model, reply), is_cut=is_cut)

    def record(self, path, model, tools, history, raw):
        keys = {
            self.headers[name].removeprefix("Bearer ")
            for name in _KEY_HEADERS
            if self.headers[name]
        }
        entry = {"path": path, "model": model, "keys": sorted(keys), "tools": tools}
        entry["messages"] = [asdict(message) for message in history]
        # Anywhere in the request, the system prompt included.
        entry["marks"] = sorted(set(re.findall(r"MARK-(\w+)", raw.decode())))
        entry["images"] = len(re.findall(rb'[",](iVBORw0KGgo|/9j/)', raw))  # PNG or JPEG.
        with _logging, open(sys.argv[1], "a") as log:
            log.write(json.dumps(entry) + "\n")

    def send_failure(self, status, message):
        error = {"type": _ERROR_TYPES.get(status, "api_error"), "code": status, "message": message}
        self.send_json(status, {"type": "error", "error": error})

    def send_json(self, status, value, *, is_cut=False):
        data = json.dumps(value).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data[: len(data) // 2] if is_cut else data)

    def send_stream(self, events):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()  # HTTP/1.0: closing the connection ends the stream.
        with contextlib.suppress(ConnectionError):  # The engine was interrupted.
            for event in events:
                self.wfile.write(event.encode())

    def log_message(self, format, *args):
        pass


with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
    print(f"http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()
