"""A virtual microphone for real PortAudio."""

import os
import shutil
import subprocess
import tempfile
import threading
from pathlib import Path

from support.tools import find_program, wait_until


class VirtualMicrophone:
    """A private PulseAudio whose null sink PortAudio lists as `fieldmic`."""

    def __init__(self):
        self._programs = find_program("pulseaudio"), find_program("paplay")
        self._home = Path(tempfile.mkdtemp())  # short, for the socket's path
        self._socket = self._home / "socket"
        self._process = None
        (self._home / ".asoundrc").write_text(
            "pcm.fieldmic { type pulse device field.monitor hint { show on } }\n"
        )
        self.env = {
            "HOME": str(self._home),
            "XDG_RUNTIME_DIR": str(self._home),
            "PULSE_SERVER": f"unix:{self._socket}",
        }

    def plug_in(self):
        self._socket.unlink(missing_ok=True)
        self._process = subprocess.Popen(
            [
                self._programs[0],
                "-n",
                "--exit-idle-time=-1",
                "--use-pid-file=no",
                "--disable-shm=yes",
                "--load=module-null-sink sink_name=field rate=48000 norewinds=1",
                f"--load=module-native-protocol-unix socket={self._socket} auth-anonymous=1",
            ],
            env=os.environ | self.env,
            stderr=subprocess.DEVNULL,
        )
        wait_until(self._socket.exists)
        return self

    def unplug(self):
        if self._process:
            self._process.kill()
            self._process.wait()

    def play_file(self, path):
        command = [self._programs[1], "--device=field", path]
        subprocess.run(command, env=os.environ | self.env, stderr=subprocess.DEVNULL)

    def start_playback(self, path):
        threading.Thread(target=self.play_file, args=(path,), daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.unplug()
        shutil.rmtree(self._home)
