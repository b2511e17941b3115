"""A real gunshot, from the microphones of two provisioned recorders to one webhook message."""

import csv
import time
from contextlib import ExitStack

import numpy as np
import pytest
import soundfile
import yaml

from edgesound.common.yaml_settings import load_settings
from edgesound_gateway.app.server import start_gateway
from edgesound_gateway.config.gateway import GatewayConfig
from support.gateways import get_json
from support.outputs import HttpEndpoint
from support.pulse import VirtualMicrophone
from support.samples import generate_hiss, read_audio
from support.tools import BackgroundCommand, run_edgesound, wait_until, write_yaml

pytestmark = pytest.mark.slow

RATE_HZ = 48_000
LEAD_IN_S = 15
DURATION_S = 35
FRAME_S = 0.05
SITES = "station,latitude,longitude\noak-07,17.100,-88.900\nash-02,17.105,-88.900\n"
TEMPLATE = "audio: {device: fieldmic}\nstation: {trust_clock: on}\nremote: {alert_clips: on}\n"


def _compute_frame_energies(samples):
    frame_length = int(FRAME_S * RATE_HZ)
    frames = samples[: len(samples) // frame_length * frame_length].reshape(-1, frame_length)
    return frames.var(axis=1)


def _write_scene(data, path):
    """Writes the test split's clearest shot. Returns the time at which it has decayed by 20 dB."""
    directory = data / "field" / "belize"
    with (directory / "labels.csv").open(encoding="utf-8") as file:
        names = [row["file"] for row in csv.DictReader(file) if row["split"] == "test"]

    def compute_peak_ratio(samples):
        energies = _compute_frame_energies(samples)
        return energies.max() / np.median(energies)

    shot = max((read_audio(directory / name, RATE_HZ) for name in names), key=compute_peak_ratio)
    scene, start = generate_hiss(DURATION_S, RATE_HZ), LEAD_IN_S * RATE_HZ
    scene[start : start + len(shot)] += shot - shot.mean()
    soundfile.write(path, scene.clip(-1, 1), RATE_HZ)
    energies = _compute_frame_energies(shot)
    peak_index = energies.argmax()
    decay_length = (energies[peak_index:] < energies.max() / 100).argmax()
    return LEAD_IN_S + (peak_index + decay_length) * FRAME_S


def test_notify_sends_one_message_for_a_shot_at_two_recorders(tmp_path, data, broker):
    shot_end_s = _write_scene(data, tmp_path / "scene.wav")
    (tmp_path / "sites.csv").write_text(SITES)
    (tmp_path / "template.yaml").write_text(TEMPLATE)
    options = "--broker", f"127.0.0.1:{broker.port}", "--template", "template.yaml"
    run_edgesound("provision", "sites.csv", *options, cwd=tmp_path)
    fleet = tmp_path / "fleet"
    broker.start_with_config(fleet / "mosquitto" / "mosquitto.conf")
    with ExitStack() as stack:
        endpoint = stack.enter_context(HttpEndpoint())

        def record_arrival(payload):
            payload["received_s"] = time.monotonic()
            return 200

        endpoint.get_status_code = record_arrival
        path = fleet / "gateway" / "gateway.yaml"
        settings = {"http": {"port": 0}, "notify": [{"webhook": endpoint.url, "about": "alerts"}]}
        write_yaml(path, **yaml.safe_load(path.read_text()) | settings)
        gateway = stack.enter_context(start_gateway(load_settings(path, GatewayConfig)))
        microphones = []
        for path in fleet.glob("stations/*/recorder.yaml"):
            microphone = stack.enter_context(VirtualMicrophone()).plug_in()
            recorder = BackgroundCommand(tmp_path, "run", "--config", path, env=microphone.env)
            stack.enter_context(recorder).wait_for_output("Listening")
            microphones.append(microphone)
        wait_until(lambda: [s["state"] for s in get_json(gateway, "stations")] == ["online"] * 2)
        playback_start_s = time.monotonic()  # The latency includes the player's start-up.
        microphones[0].start_playback(tmp_path / "scene.wav")
        microphones[1].play_file(tmp_path / "scene.wav")
        (incident,) = get_json(gateway, "incidents", rule="gunshot")
    assert sorted(incident["stations"]) == ["ash-02", "oak-07"]
    assert [alert["clip_state"] for alert in incident["alerts"]] == ["held"] * 2
    opening, closing = endpoint.accepted
    assert (opening["type"], closing["type"]) == ("alert_open", "alert_closed")
    assert (opening["name"], opening["incident"]) == ("gunshot", incident["id"])
    latency_s = opening["received_s"] - playback_start_s - shot_end_s
    print(f"The message arrived {latency_s:.1f} s after the shot's end.")
