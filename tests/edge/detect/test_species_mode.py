"""`birds.mode`, from the settings to the events."""

import shutil

import pytest

from edgesound.config.detection import GateSettings
from edgesound.config.recorder import RecorderConfig
from edgesound.detect.classifier_set import load_classifier_set
from edgesound.models.bundle import Bundle
from edgesound.setup.model_checks import check_models
from edgesound_convert.conversion.bundle_builder import write_manifest
from support.samples import read_audio, run_pipeline

RATE_HZ = 48_000
RULES = {"chickadee": {"model": "birdnet", "labels": "Poecile atricapillus", "min_duration_s": 0}}


def test_pipeline_names_the_mode_and_finds_the_same_species_in_both(birdnet_dir, soundscape):
    samples, classifiers, labels = read_audio(soundscape, RATE_HZ)[: 16 * RATE_HZ], None, []
    for birds, expected_mode in (({}, "streamed"), ({"mode": "Windowed"}, "windowed")):
        settings = GateSettings(birds=birds, soundscape="off", alerts=RULES)
        classifiers = load_classifier_set(settings, birdnet_dir, loaded=classifiers)
        findings = run_pipeline(classifiers, samples, RATE_HZ)
        scored = [finding for finding in findings if finding.kind in ("detection", "alert")]
        (effort,) = (finding.effort for finding in findings if finding.kind == "summary")
        assert {finding.mode for finding in scored} == {effort.mode} == {expected_mode}
        assert effort.species_s == 16
        labels.append({finding.label for finding in scored})
    assert labels[0] & labels[1] >= {"chickadee", "Poecile atricapillus"}


@pytest.mark.parametrize(("mode", "warning_count"), [("streamed", 1), ("windowed", 0)])
def test_check_models_advises_converting_a_bundle_without_streamed_graphs(
    birdnet_dir, tmp_path, mode, warning_count
):
    directory = shutil.copytree(birdnet_dir / "birdnet", tmp_path / "birdnet")
    manifest = Bundle(directory).manifest
    shutil.rmtree(directory / "streamed")
    write_manifest(manifest, directory)
    config = RecorderConfig(station={"id": "a"}, models_dir=tmp_path, birds={"mode": mode})
    classifiers = load_classifier_set(config, tmp_path)
    assert classifiers.species_mode == "windowed"
    results = check_models(config, classifiers, None)
    assert sum("edgesound convert" in str(result) for result in results) == warning_count
