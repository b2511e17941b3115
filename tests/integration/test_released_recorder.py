"""Compatibility with release 0.1.0: its recorder, its bundles and its trained weights."""

import json
import subprocess
import tarfile

import numpy as np
import pytest

from edgesound import load_model
from support.gateways import get_json, list_stored_events, run_gateway
from support.tools import ROOT, filter_events, parse_json_lines, run_edgesound, wait_until

RELEASE_COMMIT = "a641294"
TONE = (0.1 * np.sin(np.arange(96_000) * 0.6)).astype(np.float32)


@pytest.fixture
def release_environment(tmp_path):
    archive = subprocess.run(
        ["git", "-C", ROOT, "archive", RELEASE_COMMIT, "edge", "convert"], capture_output=True
    )
    if archive.returncode:
        pytest.skip(f"commit {RELEASE_COMMIT} is not in this clone")
    subprocess.run(["tar", "x", "-C", tmp_path], input=archive.stdout, check=True)
    return {"PYTHONPATH": f"{tmp_path}/edge:{tmp_path}/convert"}


def test_gateway_stores_every_event_of_a_released_recorder(
    release_environment, database, broker, recorder_file, scene
):
    config = recorder_file(mqtt={"url": broker.start().url})
    with run_gateway(database, broker) as gateway:
        run_edgesound("run", "-c", config, "--input", scene, env=release_environment)
        exported = run_edgesound("export", "-c", config, env=release_environment).stdout
        expected = parse_json_lines(exported)
        wait_until(lambda: list_stored_events(gateway.database) == expected)
        (station,) = get_json(gateway, "stations")
        assert (station["stored"], station["completeness"]) == (len(expected), 1)
        assert get_json(gateway, "rejected")["count"] == 0
    alerts = filter_events(expected, "alert", label="chainsaw", model="cnn10-builtin-2-int8")
    assert [alert["state"] for alert in alerts] == ["open", "closed"]


@pytest.fixture(scope="module")
def released_models(tmp_path_factory):
    directory = tmp_path_factory.mktemp("released")
    with tarfile.open(ROOT / "tests/fixtures/released/models-1.tar.xz") as archive:
        archive.extractall(directory, filter="data")
    return directory, json.loads((directory / "expected.json").read_text())


@pytest.mark.parametrize("name", ["trained", "head"])
def test_load_model_opens_a_released_bundle(released_models, name):
    directory, expected = released_models
    actual = load_model(directory / name).compute_logits(TONE, 32_000)
    assert actual == pytest.approx(np.array(expected[name]), abs=0.05)


def test_convert_reads_released_trained_weights(released_models, tmp_path):
    directory, expected = released_models
    weights = directory / "weights-1.npz"
    run_edgesound("convert", "--float32", "--cnn10", weights, "--models", tmp_path)
    actual = load_model(tmp_path / "cnn10").compute_logits(TONE, 32_000)
    assert actual == pytest.approx(np.array(expected["float"]), abs=1e-3)
