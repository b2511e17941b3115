"""Discovery and templates, through Home Assistant's own MQTT code."""

import json
import os
import shutil
import subprocess

import pytest

from edgesound.config.mqtt import HomeAssistantSettings
from edgesound.mqtt.home_assistant import HomeAssistantPublisher, build_discovery
from edgesound.protocol.events import Levels, SummaryEvent
from edgesound.protocol.status import StationStatus
from support.samples import build_alert, build_detection, build_events, number_events
from support.tools import ROOT, find_program

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def python():
    """Home Assistant needs a newer Python than we do."""
    directory = ROOT / ".cache" / "home-assistant"
    if not (directory / "complete").exists():
        create = [find_program("micromamba"), "create", "-qy", "-p", directory, "-c", "conda-forge"]
        subprocess.run([*create, "python=3.13", "pip"], check=True)
        harness = "pytest-homeassistant-custom-component"
        subprocess.run(
            [directory / "bin/python", "-m", "pip", "install", "-q", harness], check=True
        )
        (directory / "complete").touch()
    return directory / "bin" / "python"


@pytest.mark.parametrize("unit", ["dBFS", "dB SPL"])
def test_discovery_creates_working_entities(python, tmp_path, unit):
    discovery = build_discovery(
        "oak-07", ["chainsaw", "Quarry's {{blast}}"], unit, "0.1.0", battery=True
    )
    publisher = HomeAssistantPublisher(HomeAssistantSettings(), discovery, lambda: 104)
    online = [("edgesound/oak-07/online", json.dumps({"online": on}), True) for on in (True, False)]
    status = StationStatus(log="aa", first=1, last=0, sent=0)
    initial_messages = [
        *publisher.build_initial_messages(status),
        online[0],
    ]
    publisher.record_events(
        [
            *number_events(build_events(build_detection(), build_alert())),
            SummaryEvent.model_construct(levels=Levels(unit=unit, leq_db=41.5, lmax_db=50)),
        ]
    )
    changes = {"faults": ["silence", "heat"], "backlog": 3, "battery_percent": 80}
    status = status.model_copy(update=changes)
    message_groups = (
        initial_messages,
        list(publisher.build_update_messages(lambda: status, is_upload_paused=False)),
        online[1:],
    )
    check = shutil.copy(ROOT / "tests/slow/home_assistant/check.py", tmp_path)
    command = [python, "-m", "pytest", "-q", "--tb=short", "--asyncio-mode=auto", check]
    env = {"MESSAGES": json.dumps(message_groups), "PATH": os.environ["PATH"]}
    subprocess.run(command, cwd=tmp_path, env=env, check=True)
