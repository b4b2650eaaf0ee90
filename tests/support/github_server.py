"""`python -m tests.support.github_server FOLDER`: what `gh` needs of GitHub, as its docs give it.

It prints its URL. `gh` reaches it as the proxy for the host `github.localhost`, to which it speaks
plain HTTP. The repositories are the bare ones in FOLDER, and its workflow judges a commit's files:

    test     an Actions job, which fails while any file has the word "broken"
    lint     another app's check run, which fails while there is a file `lint-fault`
    deploy   a commit status, which fails while there is a file `deploy-fault`

Each request is logged to FOLDER/requests.jsonl. FOLDER/conditions.json says what else holds.
"""

import json
import re
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

TOKEN = "ghp_dummy0000000000000000000000000000000"
FOLDER = Path(sys.argv[-1])
_STAMP = "2027-01-05T22:00:00.0000000Z "
_lock, _jobs = threading.Lock(), []


def git(*words, owner="acme"):
    argv = ["git", "-C", FOLDER / owner / "shop.git", *words]
    return subprocess.run(argv, capture_output=True, text=True, check=False).stdout.strip()


def stored(name, otherwise):
    return json.loads((FOLDER / name).read_text()) if (FOLDER / name).exists() else otherwise


def as_listed(pull):
    owner, branch = pull["head"].split(":")
    sha = pull.get("sha") or git("rev-parse", "-q", "--verify", branch, owner=owner)
    url = f"http://github.localhost/acme/shop/pull/{pull['number']}"
    usual = {"state": "open", "merged_at": None, "merge_commit_sha": None, "html_url": url}
    return usual | pull | {"head": {"ref": branch, "sha": sha}, "base": {"ref": pull["base"]}}


def found_in(commit, *words):
    return "".join(git(*words, commit, owner=it.parent.name) for it in FOLDER.glob("*/shop.git"))


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        self.query, self.conditions = dict(parse_qsl(url.query)), stored("conditions.json", {})
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        while "Transfer-Encoding" in self.headers:
            chunk = self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2]
            body += chunk
            if not chunk:
                break
        with _lock:
            status, content, headers = self.answer(url.path, json.loads(body or "{}"))
            with open(FOLDER / "requests.jsonl", "a") as log:
                print(json.dumps([time.time(), self.command, url.path, status]), file=log)
        while self.command == "POST" and "/pulls" in url.path and (FOLDER / "stall").exists():
            time.sleep(0.02)
        is_text = isinstance(content, str)
        data = (content if is_text else json.dumps(content)).encode()
        self.send_response(status)
        self.send_header("Content-Type", "text/plain" if is_text else "application/json")
        for name, value in (headers | {"Content-Length": len(data)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    do_POST = do_GET  # noqa: N815

    def answer(self, path, fields):
        if path.startswith("/blob/"):
            return 200, self.log_of(_jobs[int(path[6:])]), {}
        if refusal := self.refusal(path):
            return refusal
        if path == "/graphql":
            owner, name = fields["variables"]["owner"], fields["variables"]["name"]
            found = {"url": f"http://github.localhost/{owner}/{name}", "name": name}
            return 200, {"data": {"repository": found | {"owner": {"login": owner}}}}, {}
        path, pulls = path.removeprefix("/repos/acme/shop"), stored("pulls.json", [])
        if path == "/pulls" and self.command == "POST":
            return self.create(pulls, fields)
        if path == "/pulls":
            return self.page([as_listed(it) for it in pulls if it["head"] == self.query["head"]])
        if found := re.fullmatch(r"/pulls/(\d+)/commits", path):
            return self.page([{"sha": it} for it in pulls[int(found[1]) - 1]["commits"]])
        if found := re.fullmatch(r"/pulls/(\d+)", path):
            return 200, as_listed(pulls[int(found[1]) - 1]), {}
        if found := re.fullmatch(r"/commits/(\w+)/(check-runs|check-suites|status)", path):
            key = found[2].replace("-", "_").replace("status", "statuses")
            return self.page(
                [] if self.conditions.get("no_checks") else getattr(self, key)(found[1]), key
            )
        if found := re.fullmatch(r"/actions/jobs/(\d+)/logs", path):
            return 302, "", {"Location": f"http://logs.github.localhost/blob/{found[1]}"}
        return 404, {"message": "Not Found"}, {}

    def refusal(self, path):
        if TOKEN not in self.headers.get("Authorization", ""):
            return 401, {"message": "Bad credentials"}, {}
        if self.conditions.get("outage"):
            return 502, {"message": "Server Error"}, {}
        if (reset := self.conditions.get("limited_until", 0)) > time.time():
            headers = {"x-ratelimit-remaining": 0, "x-ratelimit-reset": reset}
            said = "API rate limit exceeded for user ID 1."
            if path == "/graphql":
                return 200, {"errors": [{"type": "RATE_LIMITED", "message": said}]}, headers
            return 403, {"message": said}, headers
        return None

    def create(self, pulls, fields):
        listed = [as_listed(it) for it in pulls if it["head"] == fields["head"]]
        pull = fields | {"number": len(pulls) + 1}
        if any(it["state"] == "open" for it in listed) or not as_listed(pull)["head"]["sha"]:
            error = {"resource": "PullRequest", "code": "custom", "message": "It exists already."}
            return 422, {"message": "Validation Failed", "errors": [error]}, {}
        (FOLDER / "pulls.new").write_text(json.dumps([*pulls, pull]))
        (FOLDER / "pulls.new").rename(FOLDER / "pulls.json")
        return 201, as_listed(pull), {}

    def page(self, items, key=None):
        size, number = min(int(self.query.get("per_page", 30)), 100), int(self.query.get("page", 1))
        part, path = items[size * (number - 1) : size * number], self.path.partition("?")[0]
        link = {"Link": f'<{path}?per_page={size}&page={number + 1}>; rel="next"'}
        content = {"total_count": len(items), key: part} if key else part
        return 200, content, link if size * number < len(items) else {}

    def check_suites(self, commit):
        idle = {"id": 1, "status": "queued", "conclusion": None, "app": {"slug": "an-idle-app"}}
        state = {"status": "completed", "conclusion": "success"}
        if self.conditions.get("more_jobs_to_come"):
            state = {"status": "in_progress", "conclusion": None}
        return [
            idle,
            state | {"id": 2, "app": {"slug": "github-actions"}, "latest_check_runs_count": 1},
        ]

    def check_runs(self, commit):
        def run(name, app, is_bad, **rest):
            conclusion = self.conditions.get(name, "failure" if is_bad else "success")
            state = {
                "status": "completed" if conclusion else "in_progress",
                "conclusion": conclusion,
            }
            return {"id": len(_jobs) - 1, "name": name, "app": {"slug": app}, **state, **rest}

        _jobs.append(commit)
        has_fault = "lint-fault" in found_in(commit, "ls-tree", "--name-only")
        superseded = {"id": -1, "status": "completed", "conclusion": "cancelled"}
        return [
            run("test", "github-actions", False) | superseded,
            *(run(f"shard {n}", "other", False) for n in range(self.conditions.get("shards", 0))),
            run("test", "github-actions", found_in(commit, "grep", "-l", "broken")),
            run("lint", "other", has_fault, output={"title": "1 problem", "summary": "Line 3"}),
        ]

    def statuses(self, commit):
        is_bad = "deploy-fault" in found_in(commit, "ls-tree", "--name-only")
        state = "failure" if is_bad else "success"
        return [{"context": "deploy", "state": state, "description": "No preview was built"}]

    def log_of(self, commit):
        failures = found_in(commit, "grep", "-l", "broken").replace(f"{commit}:", "")
        lines = [*(f"step {n}" for n in range(500)), f"\x1b[31mFAILED\x1b[0m {failures}"]
        lines += ["##[error]Process completed with exit code 1.", *["Post job cleanup."] * 100]
        return "\ufeff" + "".join(f"{_STAMP}{line}\r\n" for line in lines)

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.handle_error = lambda *_: None  # A gh may be killed before it has its reply.
    print(f"http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()
