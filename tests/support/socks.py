"""A SOCKS5 proxy on loopback."""

import select
import socket
import threading
from contextlib import contextmanager
from socketserver import StreamRequestHandler, ThreadingTCPServer


class _Handler(StreamRequestHandler):
    rbufsize = 0

    def handle(self):
        _, method_count = self.rfile.read(2)
        self.rfile.read(method_count)
        self.wfile.write(b"\x05\x00")
        *_, address_type, length = self.rfile.read(5)
        assert address_type == 3, "the client must leave the host name to the proxy"
        self.server.hosts.append(self.rfile.read(length).decode())
        port = int.from_bytes(self.rfile.read(2))
        with socket.create_connection(("127.0.0.1", port)) as upstream:
            self.wfile.write(b"\x05\x00\x00\x01" + bytes(6))
            peers = {self.connection: upstream, upstream: self.connection}
            while True:
                for source in select.select(list(peers), [], [])[0]:
                    if not (data := source.recv(65536)):
                        return
                    peers[source].sendall(data)


@contextmanager
def run_socks_proxy():
    """Connect every host name to this machine. `hosts` lists the requested names, and `address` is host:port."""
    with ThreadingTCPServer(("127.0.0.1", 0), _Handler) as proxy:
        proxy.daemon_threads = True
        proxy.hosts = []
        proxy.address = f"127.0.0.1:{proxy.server_address[1]}"
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        yield proxy
        proxy.shutdown()
