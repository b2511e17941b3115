"""The microphone source on fake devices with faults. test_live.py uses real PortAudio."""

import json
import subprocess
import sys
import time
from contextlib import closing
from itertools import islice

import pytest

from edgesound.common.yaml_settings import load_settings
from edgesound.config.recorder import AudioSettings, RecorderConfig
from edgesound.sources import capture_client, microphone
from edgesound.sources.base import AudioBlock, AudioGap
from edgesound.sources.capture_process import DeviceError, get_stable_device_name, select_device
from edgesound.sources.microphone import create_source
from support.tools import ROOT, run_edgesound

USB = {"name": "USB Audio: - (hw:1,0)", "value": 0.25, "speed": 10}
HAT = {"name": "voicehat: HiFi (hw:2,0)", "value": 0.125, "speed": 10, "max_input_channels": 2}
JETSON_INPUTS = [
    *({"name": f"NVIDIA Jetson Orin Nano APE: - (hw:0,{index})"} for index in range(3)),
    {"name": "default"},
]


@pytest.fixture
def set_devices(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests" / "support" / "fake_sounddevice"))
    monkeypatch.setenv("FAKE_AUDIO_DEVICES", str(tmp_path / "devices.json"))
    return lambda *devices: (tmp_path / "devices.json").write_text(json.dumps(devices))


def open_microphone(**settings):
    return closing(
        create_source(AudioSettings(**settings)).read_blocks(lambda: False, lambda: True)
    )


def read_next_block(items):
    return next(item for item in items if isinstance(item, AudioBlock))


def read_first_result(items):
    return next(item for item in items if isinstance(item, AudioBlock) or item.error_message)


def read_next_error(items):
    return next(
        item.error_message for item in items if isinstance(item, AudioGap) and item.error_message
    )


def test_read_blocks_selects_the_same_device_when_card_numbers_swap(set_devices):
    swapped = HAT | {"name": "voicehat: HiFi (hw:1,0)"}, USB | {"name": "USB Audio: - (hw:2,0)"}
    for devices in ((USB, HAT), swapped):
        set_devices(*devices)
        with open_microphone(device=USB["name"]) as items:
            assert read_next_block(items).samples[0] == 0.25


def test_select_device_distinguishes_identical_cards_and_inputs_by_number():
    identical_devices = [{"name": "USB (hw:1,0)"}, {"name": "USB (hw:2,0)"}]
    assert select_device(identical_devices, "usb (hw:2,0)") == identical_devices[1]
    with pytest.raises(DeviceError, match="matches several"):
        select_device(identical_devices, "USB")
    inputs = [{"name": f"APE: - (hw:3,{number})"} for number in range(12)]
    assert select_device(inputs, get_stable_device_name("APE: - (hw:1,1)")) == inputs[1]


@pytest.mark.parametrize(("channel", "value"), [(None, 0.1875), (1, 0.125), (2, 0.25)])
def test_read_blocks_yields_mono_for_any_rate_and_channel_count(set_devices, channel, value):
    set_devices(HAT | {"default_samplerate": 44_100})
    with open_microphone(channel=channel) as items:
        block = read_next_block(items)
    assert (block.rate_hz, block.samples.ndim, block.samples[0]) == (44_100, 1, value)


def test_read_blocks_names_a_missing_device_and_retries(set_devices):
    set_devices(HAT)
    with open_microphone(device="USB") as items:
        assert read_next_error(items).startswith(
            "No microphone 'USB'. Plug it in, or set audio.device"
        )
        set_devices(HAT, USB)
        assert read_next_block(items).gap_before == "no_microphone"


@pytest.mark.parametrize(
    ("fault", "expected_message"),
    [("io_error", "was lost"), ("stalls", "stopped sending"), ("hangs_opening", "hangs")],
)
def test_read_blocks_restarts_capture_after_a_fault(
    set_devices, monkeypatch, fault, expected_message
):
    monkeypatch.setattr(capture_client, "READ_TIMEOUT_S", 1)
    set_devices(USB | {"fault": fault, "blocks": 2})
    with open_microphone() as items:
        with monkeypatch.context() as patch:
            patch.setattr(microphone, "START_TIMEOUT_S", 1 if expected_message == "hangs" else 15)
            assert expected_message in read_next_error(items)
        set_devices(USB)
        assert read_next_block(items).gap_before == "no_microphone"


def test_read_blocks_reports_an_overflow(set_devices):
    set_devices(USB | {"overflow_at": 6})
    with open_microphone() as items:
        gaps = [read_next_block(items).gap_before for _ in range(4)]
    assert gaps == ["starting", None, "overflow", None]


def test_read_blocks_bounds_the_queue_while_analysis_stalls(set_devices):
    set_devices(USB | {"speed": 1000})
    with open_microphone() as items:
        read_next_block(items)
        time.sleep(1.5)
        assert "behind" in [block.gap_before for block in islice(items, 5)]


def test_read_blocks_waits_for_usb_instead_of_opening_a_jetson_ape_input(set_devices):
    set_devices(*JETSON_INPUTS)
    with open_microphone() as items:
        assert "only the Jetson's APE inputs" in read_first_result(items).error_message
        set_devices(*JETSON_INPUTS, USB)
        assert read_next_block(items).samples[0] == USB["value"]


def test_read_blocks_opens_a_jetson_ape_input_that_is_named(set_devices):
    set_devices(*JETSON_INPUTS, USB)
    with open_microphone(device="APE: - (hw:0,1)") as items:
        assert read_first_result(items).samples[0] == 0


@pytest.mark.parametrize(("usb_inputs", "expected"), [([USB], "USB Audio: -"), ([], None)])
def test_init_never_selects_a_jetson_ape_input(set_devices, tmp_path, usb_inputs, expected):
    set_devices(*JETSON_INPUTS, *usb_inputs)
    run_edgesound("init", cwd=tmp_path)
    assert load_settings(tmp_path / "recorder.yaml", RecorderConfig).audio.device == expected


def test_import_of_the_capture_process_does_not_load_numpy():
    code = "import sys, edgesound.sources.capture_process; assert 'numpy' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
