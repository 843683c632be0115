"""The HTTP service that the `spend-cap` example asks about exports."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import unquote

ODD_CUSTOMER = "Zoë & co/?#%'(1)*!~"
ODD_PLAN = 'a "free" <plan> \\ 円'
PLANS = {"ana": "pro", "ben": "free", "cy": ODD_PLAN, "eve": "pro", ODD_CUSTOMER: "pro"}
EMBARGOED = "eve"


class Billing(ThreadingHTTPServer):
    """Keeps each request as its method, its path as it was sent, and its body."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1/"
        self.requests: list[tuple[str, str, Any]] = []


class Handler(BaseHTTPRequestHandler):
    server: Billing

    def do_GET(self) -> None:
        self.server.requests.append(("GET", self.path, None))
        folder, _, customer = self.path.rpartition("/")
        if folder == "/v1/customers" and unquote(customer) in PLANS:
            self.answer(200, "application/json", json.dumps({"plan": PLANS[unquote(customer)]}))
        elif folder == "/v1/embargoes" and customer == EMBARGOED:
            self.answer(200, "text/plain", "since March")
        else:
            self.answer(404, "text/plain", "not found")

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(("POST", self.path, body))
        self.answer(200, "application/json", json.dumps({"allowed": body == {"plan": "pro"}}))

    def answer(self, status: int, content_type: str, text: str) -> None:
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())


@contextmanager
def serve() -> Iterator[Billing]:
    with Billing() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
