import getpass
import json
import signal
import socket
import subprocess
import threading
from contextlib import suppress

from paho.mqtt.client import Client, MQTTv5
from paho.mqtt.enums import CallbackAPIVersion

from support.tools import find_free_port, find_program, wait_until


class Mosquitto:
    def __init__(self, directory):
        self._directory = directory
        self._program = find_program("mosquitto")
        self._process = None
        self.port = find_free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"

    def start(self, *settings):
        config = self._directory / "mosquitto.conf"
        lines = [f"user {getpass.getuser()}", f"listener {self.port} 127.0.0.1"]
        config.write_text("\n".join([*lines, *(settings or ["allow_anonymous true"])]) + "\n")
        return self.start_with_config(config)

    def reload_config(self):
        self._process.send_signal(signal.SIGHUP)

    def start_with_config(self, config):
        self._process = subprocess.Popen([self._program, "-c", config], stderr=subprocess.DEVNULL)
        wait_until(self._is_listening)
        return self

    def _is_listening(self):
        assert self._process.poll() is None, "mosquitto did not start"
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True
        return False

    def write_password_file(self, user, password):
        path = self._directory / "passwords"
        subprocess.run(
            [find_program("mosquitto_passwd"), "-c", "-b", path, user, password], check=True
        )
        return f"password_file {path}"

    def write_acl_file(self, *lines):
        path = self._directory / "acl"
        path.write_text("\n".join(lines) + "\n")
        return f"acl_file {path}"

    def stop(self):
        """Uses SIGKILL, so that its sessions and queues are lost."""
        if self._process:
            self._process.kill()
            self._process.wait()


class Subscriber:
    """Collects (topic, object) for each JSON message that matches `topic`."""

    def __init__(self, broker, topic="edgesound/#"):
        self.messages = []
        subscribed = threading.Event()
        client = self.client = Client(CallbackAPIVersion.VERSION2, protocol=MQTTv5)
        client.on_connect = lambda *_: client.subscribe(topic)
        client.on_subscribe = lambda *_: subscribed.set()
        client.on_message = self._store_message
        client.connect("127.0.0.1", broker.port)
        client.loop_start()
        assert subscribed.wait(30)

    def _store_message(self, _client, _userdata, message):
        with suppress(ValueError, RecursionError):
            self.messages.append((message.topic, json.loads(message.payload)))

    def list_messages(self, kind):
        return [body for topic, body in list(self.messages) if topic.endswith(f"/{kind}")]

    @property
    def events(self):
        return [body for _, body in list(self.messages) if "seq" in body]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.disconnect()
        self.client.loop_stop()
