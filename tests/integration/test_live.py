"""The daemon on a virtual microphone, through real PortAudio."""

import json
import socket
import sys
import tempfile
import time
from contextlib import suppress

import pytest
import soundfile

from support.broker import Subscriber
from support.samples import read_audio
from support.tools import BackgroundCommand, export_events, filter_events, run_edgesound, wait_until


def test_run_delivers_a_detection_from_the_microphone_to_the_gateway(
    microphone, broker, recorder_file, gateway_file, birdnet_dir, soundscape, tmp_path
):
    soundfile.write(tmp_path / "dawn.wav", read_audio(soundscape, 48_000)[: 10 * 48_000], 48_000)
    config = recorder_file(
        station={"id": "oak-07", "latitude": 42.5, "longitude": -76.45},
        audio={"device": "fieldmic"},
        mqtt={"url": broker.start().url},
        models_dir=birdnet_dir,
    )
    with (
        BackgroundCommand(tmp_path, "gateway", "--config", gateway_file),
        BackgroundCommand(
            tmp_path, "run", "--config", config, env=microphone.plug_in().env
        ) as recorder,
    ):
        recorder.wait_for_output("Listening to fieldmic")
        microphone.play_file(tmp_path / "dawn.wav")
        recorder.wait_for_output("Black-capped Chickadee")
        recorder.stop()
        events = export_events(config)
        wait_until(lambda: export_events(gateway_file) == events)
    assert "replay" not in filter_events(events, "detection", label="Poecile atricapillus")[0]
    gaps = {
        reason
        for summary in filter_events(events, "summary")
        for reason in summary["effort"]["gaps"]
    }
    assert gaps <= {"starting", "silence", "too_short"}


def test_run_recovers_from_an_unplugged_microphone(microphone, broker, recorder_file, tmp_path):
    config = recorder_file(audio={"device": "fieldmic"}, mqtt={"url": broker.start().url})
    with (
        Subscriber(broker) as subscriber,
        BackgroundCommand(
            tmp_path, "run", "--config", config, env=microphone.plug_in().env
        ) as recorder,
    ):
        recorder.wait_for_output("Listening to fieldmic")
        assert "already running" in run_edgesound("run", "--config", config, status=1).stderr
        microphone.unplug()
        wait_until(lambda: subscriber.list_messages("fault"))  # The link works with no microphone.
        assert "no_microphone" in run_edgesound("status", "--config", config).stdout
        time.sleep(2)
        microphone.plug_in()
        recorder.wait_for_output("Listening to fieldmic", count=2)
        recorder.stop()
        wait_until(lambda: subscriber.list_messages("online")[-1] == {"online": False})
    (fault,) = filter_events(subscriber.events, "fault", code="no_microphone", state="closed")
    gap_s = sum(
        m["effort"]["gaps"].get("no_microphone", 0) for m in subscriber.list_messages("summary")
    )
    assert fault["reason"] == "cleared"
    assert gap_s == pytest.approx(fault["duration_s"], abs=0.05)
    assert gap_s > 2


_BLOCKING_RECORDER = """
import pathlib, sys, time
from edgesound.cli import main
from edgesound.models.architectures.cnn10 import Cnn10
flag, classify = pathlib.Path(sys.argv.pop(1)), Cnn10.classify_steps
def classify_or_block(*args):
    while flag.exists():
        print("frozen", flush=True)
        time.sleep(0.2)
    return classify(*args)
Cnn10.classify_steps = classify_or_block
main()
"""


def test_run_sends_watchdog_keepalives_only_while_it_progresses(
    microphone, recorder_file, tmp_path
):
    def read_notifications():
        messages = []
        with suppress(BlockingIOError):
            while True:
                messages.append(systemd.recv(100, socket.MSG_DONTWAIT).decode())
        return messages

    flag, config = tmp_path / "freeze", recorder_file(audio={"device": "fieldmic"})
    with (
        tempfile.TemporaryDirectory() as socket_directory,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd,
    ):
        systemd.bind(f"{socket_directory}/notify")
        env = microphone.env | {
            "NOTIFY_SOCKET": f"{socket_directory}/notify",
            "WATCHDOG_USEC": "1000000",
        }
        command = [sys.executable, "-c", _BLOCKING_RECORDER, flag]
        with BackgroundCommand(
            tmp_path, "run", "--config", config, env=env, command=command
        ) as recorder:
            recorder.wait_for_output("FAULT no_microphone")
            assert read_notifications()[0] == "READY=1"
            wait_until(
                lambda: "WATCHDOG=1" in read_notifications()
            )  # while the microphone is retried
            microphone.plug_in()
            flag.touch()
            recorder.wait_for_output("frozen")
            read_notifications()
            time.sleep(3)
            assert read_notifications() == []
            status = json.loads(run_edgesound("status", "--config", config, "--json").stdout)
            assert status["lag_s"] > 3
            flag.unlink()
            wait_until(lambda: "WATCHDOG=1" in read_notifications())
            recorder.stop()
