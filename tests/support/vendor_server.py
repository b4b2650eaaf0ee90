"""The vendors' own hosts, as a proxy that answers for them. Arguments: FOLDER MODEL_URL HOST...

It writes its authority's certificate to FOLDER/ca.pem, and prints its address. It renews the token
`old-refresh` once, and passes every other request on to the stand-in model.
"""

import base64
import json
import ssl
import subprocess
import sys
import time
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.error import HTTPError


def jwt(name, seconds):
    claims = {"sub": name, "exp": int(time.time()) + seconds, "email": "test@example.invalid"}
    claims["https://api.openai.com/auth"] = {"chatgpt_account_id": "1", "chatgpt_plan_type": "pro"}
    parts = (json.dumps({"alg": "none"}), json.dumps(claims), "unsigned")
    return ".".join(base64.urlsafe_b64encode(it.encode()).decode().rstrip("=") for it in parts)


def certificates(folder, hosts):
    def make(name, *words):
        key = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes")
        named = ("-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.pem")
        command = ["openssl", "req", "-x509", *key, *named, *words]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)

    make("ca")
    names = "subjectAltName=" + ",".join(f"DNS:{host}" for host in hosts)
    limits = "basicConstraints=critical,CA:FALSE"
    make("host", "-CA", "ca.pem", "-CAkey", "ca.key", "-addext", names, "-addext", limits)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(f"{folder}/host.pem", f"{folder}/host.key")
    return context


class Handler(BaseHTTPRequestHandler):
    def do_CONNECT(self):
        self.send_response(200)
        self.end_headers()
        with self.server.context.wrap_socket(self.connection, server_side=True) as secure:
            Handler(secure, self.client_address, self.server)

    def do_GET(self):
        self.reply(404, b"{}")

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        if not self.path.endswith("/token"):
            return self.pass_on(body)
        if b"old-refresh" not in body or self.server.is_spent:
            return self.reply(400, b'{"error": "invalid_grant"}')
        self.server.is_spent = True
        tokens = dict.fromkeys(("access_token", "id_token"), jwt("new", 36000))
        tokens |= {"refresh_token": "new-refresh", "expires_in": 36000, "token_type": "Bearer"}
        tokens["scope"] = "user:inference user:profile"
        return self.reply(200, json.dumps(tokens).encode())

    def pass_on(self, body):
        request = urllib.request.Request(sys.argv[2] + self.path, body, dict(self.headers))
        try:
            with urllib.request.urlopen(request) as answer:
                self.reply(200, answer.read(), answer.headers["Content-Type"])
        except HTTPError as error:
            self.reply(error.code, error.read())

    def reply(self, status, body, kind="application/json"):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.context, server.is_spent = certificates(sys.argv[1], sys.argv[3:]), False
    server.handle_error = lambda *_: None
    print(f"http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()
