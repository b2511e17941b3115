"""Runs the user's `power.command` and `power.stop_command`, with a timeout."""

import os
import signal
import subprocess
from contextlib import suppress

from edgesound.common.errors import EdgesoundError

COMMAND_TIMEOUT_S = 10.0
_MAX_OUTPUT_BYTES = 200
_COMMAND_NOT_FOUND = 127  # a shell's exit status


def run_command(command: list[str], key: str) -> str:
    """Return the command's stdout. Errors name only `key`, as the arguments may be secret."""
    try:
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # so that killpg also kills its children
        )
    except OSError as error:
        raise EdgesoundError(f"{key} cannot be run: {error.strerror}.") from None
    assert process.stdout
    with process.stdout:
        try:
            # A command that fills the pipe blocks, and therefore times out too.
            status = process.wait(COMMAND_TIMEOUT_S)
        except subprocess.TimeoutExpired:
            with suppress(OSError, subprocess.TimeoutExpired):
                os.killpg(process.pid, signal.SIGKILL)
                process.wait(1)
            raise EdgesoundError(f"{key} did not end in {COMMAND_TIMEOUT_S:g} s.") from None
        if status == _COMMAND_NOT_FOUND:
            raise EdgesoundError(
                f"{key} failed with status {status}: it calls a program that is not in "
                f"PATH={os.environ.get('PATH', '')}."
            )
        if status:
            raise EdgesoundError(f"{key} failed with status {status}.")
        os.set_blocking(process.stdout.fileno(), False)
        return (process.stdout.read(_MAX_OUTPUT_BYTES) or b"").decode(errors="replace")
