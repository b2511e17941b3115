"""Mosquitto tolerates a client that exceeds its Receive Maximum. Other brokers disconnect it."""

import json
import socket
import threading
from contextlib import suppress

_CONNECT, _PUBLISH = 1, 3
_IDLE_S = 0.02  # PUBACKs wait until the client has stopped sending for this long.


class StrictBroker:
    """A minimal MQTT 5 server that accepts one client's messages."""

    def __init__(self, receive_maximum):
        self.receive_maximum = receive_maximum
        self.is_acknowledging = True
        self.violation_count = self.unacknowledged_count = 0
        self.event_ids = set()
        self._server = socket.create_server(("127.0.0.1", 0))
        self.url = f"mqtt://127.0.0.1:{self._server.getsockname()[1]}"
        threading.Thread(target=self._accept_clients, daemon=True).start()

    def _accept_clients(self):
        with suppress(OSError):
            while True:
                with self._server.accept()[0] as self._client, suppress(OSError, IndexError):
                    self._serve_client(self._client)

    def _serve_client(self, client):
        packet_ids, limit = [], self.receive_maximum
        while True:
            client.settimeout(_IDLE_S)
            try:
                header = client.recv(1)[0]
            except TimeoutError:
                while packet_ids and self.is_acknowledging:
                    client.sendall(b"\x40\x02" + packet_ids.pop(0))
                continue
            client.settimeout(None)
            body = client.recv(_read_length(client), socket.MSG_WAITALL)
            if header >> 4 == _CONNECT:
                client.sendall(b"\x20\x06\x00\x00\x03\x21" + limit.to_bytes(2, "big"))
            elif header >> 4 == _PUBLISH and header & 0b110:
                topic_end = 2 + int.from_bytes(body[:2], "big")
                packet_ids.append(body[topic_end : topic_end + 2])
                self.unacknowledged_count = len(packet_ids)
                if len(packet_ids) > limit:
                    self.violation_count += 1
                    return
                if event_id := json.loads(body[topic_end + 3 :]).get("id"):
                    self.event_ids.add(event_id)

    def disconnect_client(self):
        self._client.shutdown(socket.SHUT_RDWR)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._server.shutdown(socket.SHUT_RDWR)
        self._server.close()


def _read_length(client):
    length = shift = 0
    while True:
        byte = client.recv(1)[0]
        length, shift = length | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            return length
