import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[2]
EDGESOUND = [sys.executable, "-m", "edgesound"]


def find_program(name):
    path = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")
    return path or pytest.skip(f"{name} is not installed")


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_until(condition, timeout_s=60, every_s=0.05):
    """The timeout only ends a test that has failed; it measures nothing."""
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(every_s)
    return result


def run_edgesound(*args, status=0, env=None, **options):
    """Run a command as a user would. No command may ever show a traceback."""
    result = subprocess.run(
        [*EDGESOUND, *map(str, args)],
        capture_output=True,
        text=True,
        timeout=600,
        stdin=subprocess.DEVNULL,
        env=os.environ | (env or {}),
        **options,
    )
    assert "Traceback" not in result.stderr, result.stderr
    assert result.returncode == status, result.stderr + result.stdout
    return result


def parse_json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def export_events(config, *options):
    return parse_json_lines(
        run_edgesound("export", "--config", config, "--format", "jsonl", *options).stdout
    )


def filter_events(events, kind, **fields):
    return [e for e in events if e["kind"] == kind and fields.items() <= e.items()]


def write_yaml(path, **settings):
    path.write_text(yaml.safe_dump(json.loads(json.dumps(settings, default=str))))
    return path


class BackgroundCommand:
    """A command in the background, with its output in a file."""

    def __init__(self, directory, *args, env=None, command=EDGESOUND):
        self._output = directory / f"output-{time.monotonic_ns()}.txt"
        with self._output.open("w") as output:
            self.process = subprocess.Popen(
                [*command, *map(str, args)],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=os.environ | (env or {}),
            )

    @property
    def output(self):
        return self._output.read_text()

    def wait_for_output(self, text, count=1):
        wait_until(lambda: self.output.count(text) >= count or self.process.poll() is not None)
        assert self.output.count(text) >= count, self.output

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        assert self.process.wait(60) == 0, self.output
        assert "Traceback" not in self.output, self.output

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
