import select
import socket
import threading
from contextlib import suppress


class TcpProxy:
    """A proxy to a broker that can drop connections or discard the client's data."""

    def __init__(self, broker):
        self._port = broker.port
        self._server = socket.create_server(("127.0.0.1", 0))
        self.url = f"mqtt://127.0.0.1:{self._server.getsockname()[1]}"
        self.is_up = True
        self.is_discarding = False  # all but each connection's first packet
        self.connection_count = 0
        self.forwarded_bytes = 0
        self._clients = set()
        threading.Thread(target=self._accept_clients, daemon=True).start()

    def _accept_clients(self):
        with suppress(OSError):
            while True:
                client = self._server.accept()[0]
                threading.Thread(target=self._forward_data, args=(client,), daemon=True).start()

    def _forward_data(self, client):
        self.connection_count += 1
        address = "127.0.0.1", self._port
        with suppress(OSError), client, socket.create_connection(address) as upstream:
            self._clients.add(client)
            for peer_socket in (client, upstream):
                peer_socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            is_first_packet = True
            while self.is_up:
                for source in select.select([client, upstream], [], [], 0.1)[0]:
                    if not (data := source.recv(1 << 16)):
                        raise ConnectionError
                    self.forwarded_bytes += len(data)
                    if source is upstream:
                        client.sendall(data)
                    elif is_first_packet or not self.is_discarding:
                        is_first_packet = False
                        upstream.sendall(data)
        self._clients.discard(client)

    def drop_connections(self):
        for client in list(self._clients):
            with suppress(OSError):
                client.shutdown(socket.SHUT_RDWR)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.is_up = False
        self._server.shutdown(socket.SHUT_RDWR)
        self._server.close()
