"""A classifier, a source and an output are each one new module, with no other file edited."""

import shutil

from support.tools import ROOT, BackgroundCommand, find_free_port, wait_until, write_yaml

CLASSIFIER = """
import numpy as np

from edgesound.common.yaml_settings import Section
from edgesound.models.base_classifier import BaseClassifier
from edgesound.models.windowed_stream import WindowedStream

ROLES = frozenset({"species"})
REQUIRES_DIRECTORY = False


class Settings(Section):
    gain: float = 1


class PeakClassifier(BaseClassifier):
    name = architecture = "toy"
    labels, roles, rate_hz, window_s = ["Beep"], ROLES, 8000, 1.0

    def __init__(self, gain):
        self._gain = gain

    def open_stream(self, rate_hz, specs, origin_s=0):
        return WindowedStream(self, self._classify_window, rate_hz, specs, origin_s)

    def _classify_window(self, samples):
        return np.array([self._gain * samples.max() - 5], np.float32), None


def create_classifier(settings, directory, threads):
    return PeakClassifier(settings.gain)
"""
SOURCE = """
import numpy as np

from edgesound.common.yaml_settings import Section
from edgesound.sources.base import AudioBlock


class Settings(Section):
    beep_at_s: int


class BeepSource:
    id = None
    is_live = False

    def __init__(self, settings):
        self._settings = settings

    def read_blocks(self, is_stop_requested, is_enabled):
        for second in range(10):
            amplitude = 0.5 if second == self._settings.beep_at_s else 0.01
            yield AudioBlock(amplitude * np.sin(np.arange(8000, dtype=np.float32)), 8000)


def create_source(settings):
    return BeepSource(settings)
"""
OUTPUT = """
from edgesound.common.yaml_settings import FilePath, Section
from edgesound.protocol.events import DetectionEvent
from edgesound_gateway.outputs.base import DeliveryResult, IngestResult, OutputMessage


class Settings(Section):
    path: FilePath


class FileOutput:
    def __init__(self, settings):
        self.id, self._path = "toy", settings.path

    def build_messages(self, change):
        for stored in change.events if isinstance(change, IngestResult) else ():
            if isinstance(event := stored.body, DetectionEvent):
                text = f"{event.station} {event.model} {event.label} {event.score:.3f}"
                yield OutputMessage(event.id, event.station, {"text": text})

    def send_message(self, message, idempotency_key):
        with self._path.open("a") as file:
            print(message.payload["text"], file=file)
        return DeliveryResult("delivered")


def create_output(settings, context):
    return FileOutput(settings)
"""


def test_run_delivers_an_event_through_a_new_source_classifier_and_output(
    tmp_path, broker, recorder_file
):
    packages = tmp_path / "packages"
    for package in ("edge/edgesound", "gateway/edgesound_gateway"):
        shutil.copytree(ROOT / package, packages / package.split("/")[1])
    (packages / "edgesound/models/architectures/toy.py").write_text(CLASSIFIER)
    (packages / "edgesound/sources/toy.py").write_text(SOURCE)
    (packages / "edgesound_gateway/outputs/toy.py").write_text(OUTPUT)
    mqtt, output_path = {"url": broker.start().url}, tmp_path / "detections.txt"
    gateway_config = write_yaml(
        tmp_path / "gateway.yaml",
        mqtt=mqtt,
        database="sqlite:///gateway.db",
        http={"port": find_free_port()},
        outputs=[{"type": "toy", "path": output_path.name}],
    )
    recorder_config = recorder_file(
        mqtt=mqtt,
        sources=[{"type": "toy", "beep_at_s": 4}],
        classifiers=[{"type": "toy", "gain": 14}],
    )
    environment = {"PYTHONPATH": str(packages)}
    with BackgroundCommand(tmp_path, "gateway", "-c", gateway_config, env=environment) as gateway:
        gateway.wait_for_output("Connected to the broker")
        with BackgroundCommand(tmp_path, "run", "-c", recorder_config, env=environment) as recorder:
            assert recorder.process.wait(120) == 0, recorder.output
        wait_until(lambda: output_path.exists() and output_path.read_text())
        gateway.stop()
    assert output_path.read_text() == "oak-07 toy Beep 0.881\n"
