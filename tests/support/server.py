"""A file server on loopback that honours ranges, and misbehaves on request."""

import hashlib
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.requests.append((self.path, self.headers.get("Range")))
        if self.path not in server.files:
            return self.send_error(404)
        content = server.files[self.path]
        etag, start = f'"{hashlib.md5(content).hexdigest()}"', 0
        if server.ranges and self.headers.get("Range") and self.headers.get("If-Range", etag) == etag:
            start = int(self.headers["Range"].removeprefix("bytes=").rstrip("-"))
        if start >= len(content):
            return self.send_error(416)
        self.send_response(206 if start else 200)
        for name, value in {"Content-Length": len(content) - start, "ETag": etag, **server.extra_headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        return self.wfile.write(content[start:][: server.cuts.pop(0) if server.cuts else None])

    def do_HEAD(self):
        self.send_response(200 if self.path in self.server.files else 404)
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def file_server():
    """Set `files` (path: bytes), and `cuts` (how many bytes each coming answer gets before the line drops)."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.requests, server.cuts, server.ranges, server.extra_headers = {}, [], [], True, {}
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
