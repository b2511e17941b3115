"""`analyze --project`, and `analyze` followed by `import`."""

import json
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from urllib.request import urlopen

import numpy as np
import pytest
import soundfile
from typer.testing import CliRunner

from edgesound.analyze import context as context_module
from edgesound.cli import app
from edgesound.clips.speech_filter import SpeechFilter
from edgesound.models.base import logit
from edgesound_gateway.app import project_update
from edgesound_gateway.app.project import load_project_config
from edgesound_gateway.app.server import start_gateway
from edgesound_gateway.config.gateway import HttpSettings
from edgesound_gateway.ingest.importer import import_events
from edgesound_gateway.services.detections import get_detection, search_detections
from edgesound_gateway.store import Database, DetectionFilter, EventFilter
from support.cards import write_card_file
from support.fake_models import FakeSpeciesClassifier, replace_species_classifier
from support.gateways import execute_sql
from support.samples import generate_hiss

RATE_HZ = 48_000
SITES = "station,lat,lon,timezone,habitat\nS01,42.5 N,76.4 W,UTC,oak\nPlot 4,42.6,-76.4,UTC,fen\n"


def write_recording(directory, timestamp, *scores):
    """12 s, with a click of each of `scores`, at 1.5 s and at 9.5 s."""
    samples = generate_hiss(12, RATE_HZ)
    for time_s, score in zip((1.5, 9.5), scores, strict=False):
        samples[int(time_s * RATE_HZ)] = score
    return write_card_file(Path(directory), timestamp, samples, RATE_HZ)


@pytest.fixture(autouse=True)
def _create_cards(tmp_path, monkeypatch, built_in_classifiers):
    """The species classifier scores a window by its peak."""

    def load_classifiers(settings, *_, **__):
        classifiers = replace_species_classifier(built_in_classifiers, settings=settings)
        thresholds = np.array([settings.birds.base_threshold, 1])
        return replace(classifiers, species=replace(classifiers.species, thresholds=thresholds))

    def classify_window(_, samples):
        return logit(np.array([np.clip(samples.max(), 0.01, 0.99), 0.01], np.float32)), None

    monkeypatch.setattr(context_module, "load_classifier_set", load_classifiers)
    monkeypatch.setattr(FakeSpeciesClassifier, "classify_window", classify_window)
    monkeypatch.setattr(FakeSpeciesClassifier, "checksum", "fake", raising=False)
    monkeypatch.chdir(tmp_path)
    Path("sites.csv").write_text(SITES)
    Path("recorder.yaml").write_text("station: {id: analyze}\nprivacy: off\n")
    write_recording("cards/S01", "20260520_100000", 0.9, 0.3)
    write_recording("cards/Plot 4", "20260520_100000", 0.6)


def run_analyze(*args, status=0, sites=("--sites", "sites.csv")):
    arguments = ["analyze", *args, *sites, "--config", "recorder.yaml", "--workers", "1"]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.stdout


def update_project(*options, cards="cards", project="project", **keywords):
    """Return the counts of new, repeated and unchanged recordings, and of new clips."""
    line = run_analyze(cards, "--project", project, *options, **keywords)
    return [int(word) for word in line.split() if word.isdigit()]


def open_project(directory="project"):
    return Database(load_project_config(Path(directory)).database)


def list_detections(database, **criteria):
    with database.begin_read() as repositories:
        where = EventFilter(kinds=["detection"], **criteria)
        return sorted(repositories.events.stream_events(where), key=lambda e: -e.body.score)


def describe_tables(database):
    """Detections with their verdicts, and the aggregates' detection count and effort."""
    detections = [
        (e.body.station, round(e.body.score, 1), e.verdict) for e in list_detections(database)
    ]
    ((count,),) = execute_sql(database, "SELECT sum(detections) FROM species_slots")
    ((effort_s,),) = execute_sql(database, "SELECT sum(birds_s) FROM effort_slots")
    return detections, count, effort_s


def describe_project(directory="project"):
    with open_project(directory) as database:
        return describe_tables(database)


def set_verdicts(database, *verdicts):
    detections = list_detections(database)
    with database.begin_write() as repositories:
        for event, verdict in zip(detections, verdicts, strict=False):
            repositories.reviews.set_verdict(event.body.station, event.body.id, verdict, "a note")


def dump_project():
    with closing(sqlite3.connect("project/project.db")) as connection:
        return list(connection.iterdump()), sorted(Path("project").rglob("*.flac"))


FIRST_TABLES = [("S01", 0.9, None), ("Plot-4", 0.6, None)], 2, 24


def test_update_project_analyses_only_new_recordings():
    assert update_project() == [2, 0, 0, 2]
    assert describe_project() == FIRST_TABLES
    expected_dump = dump_project()
    assert update_project() == [0, 0, 2, 0]
    assert dump_project() == expected_dump
    shutil.copytree("cards", "cards/backup")
    write_recording("cards/S01", "20260521_100000", 0.8)
    shutil.copy("cards/S01/20260521_100000.WAV", "cards/backup/S01")
    assert update_project() == [1, 0, 5, 1]
    assert describe_project()[1:] == (3, 36)


def test_update_project_follows_a_moved_card_and_project():
    update_project()
    Path("cards").rename("archive")
    Path("project").rename("moved")
    assert update_project(cards="archive", project="moved", sites=()) == [0, 0, 2, 0]
    config = load_project_config(Path("moved")).model_copy(update={"http": HttpSettings(port=0)})
    with start_gateway(config, has_broker=False) as gateway:
        with gateway.database.begin_read() as repositories:
            (path,) = repositories.analyses.get_current_paths("S01").values()
        assert Path(path) == Path("archive/S01/20260520_100000.WAV").absolute()
        with urlopen(f"{gateway.url}api/stations") as response:
            stations = json.load(response)
        assert [(s["state"], s["concerns"]) for s in stations] == [("recordings", [])] * 2
        for page in ("", "review", "stations/Plot-4", "alerts", "export", "metrics"):
            with urlopen(gateway.url + page) as response:
                assert response.status == 200
        event = list_detections(gateway.database)[0].body
        samples, rate_hz = soundfile.read(gateway.clip_files.get_path("S01", event.clip))
        assert samples.argmax() / rate_hz == event.clip_offset_s - event.mono_s + 1.5


def test_update_project_supersedes_results_and_carries_over_verdicts():
    update_project()
    with open_project() as database:
        set_verdicts(database, "rejected", "confirmed")
    assert update_project("--min_conf", "0.7") == [0, 2, 0, 1]
    assert describe_project() == ([("S01", 0.9, "rejected")], None, 24)
    update_project("--min_conf", "0.2")
    expected = [("S01", 0.9, "rejected"), ("Plot-4", 0.6, "confirmed"), ("S01", 0.3, None)]
    assert describe_project() == (expected, 2, 24)
    with open_project() as database:
        set_verdicts(database, "confirmed")
    assert update_project() == [0, 2, 0, 0]
    assert describe_project() == ([("S01", 0.9, "confirmed"), expected[1]], 2, 24)
    with open_project() as database:
        assert len(list_detections(database, include_superseded=True)) == 6
        with database.begin_read() as repositories:
            assert repositories.reviews.list_unreviewed_detections(None, None, 9) == []
            (candidates,) = repositories.candidates.stream_candidates("S01")
            (method,) = repositories.analyses.list_methods()
    assert {round(score, 1) for _, score in candidates.hits} == {0.9, 0.3}
    assert (method.description["threshold"], method.recording_count) == (0.5, 2)


def test_update_project_resumes_after_an_interrupt(monkeypatch):
    begin_file = project_update._ProjectWriter.begin_file

    def interrupt_second_file(writer, input_file):
        if writer.new_count:
            raise KeyboardInterrupt
        begin_file(writer, input_file)

    with monkeypatch.context() as patch:
        patch.setattr(project_update._ProjectWriter, "begin_file", interrupt_second_file)
        update_project(status=130)
    assert update_project() == [1, 0, 1, 2]
    assert describe_project() == FIRST_TABLES


def test_update_project_replaces_the_results_of_a_truncated_copy():
    path = Path("cards/S01/20260520_100000.WAV")
    content = path.read_bytes()
    path.write_bytes(content[: len(content) // 2])
    update_project()
    path.write_bytes(content)
    assert update_project()[:3] == [0, 1, 1]
    assert describe_project() == FIRST_TABLES


def test_update_project_applies_a_corrected_sites_table(caplog):
    write_recording("cards/S99", "20260520_100000", 0.9)
    update_project(status=1)
    assert "S99 matches no site" in caplog.text
    assert describe_project() == FIRST_TABLES
    shutil.rmtree("cards/S99")
    Path("sites.csv").write_text(
        "station,lat,lon,tz,start\nS01,42.5,-76.4,UTC,2026-05-21\nPlot 4,43,-76.4,UTC,\n"
    )
    assert update_project()[:3] == [0, 1, 0]
    assert "1 files start outside the site's deployments" in caplog.text
    assert describe_project() == ([("Plot-4", 0.6, None)], 1, 12)
    Path("sites.csv").write_text(SITES)
    update_project()
    assert describe_project() == FIRST_TABLES


def test_update_project_without_sites_uses_directory_names():
    write_recording("cards/S02/20260521", "20260521_100000", 0.7)
    update_project(sites=())
    assert [row[0] for row in describe_project()[0]] == ["S01", "S02", "Plot-4"]


def test_update_project_stores_no_clip_with_speech(monkeypatch):
    Path("recorder.yaml").write_text("station: {id: analyze}\n")
    monkeypatch.setattr(
        SpeechFilter, "contains_speech", lambda _, clip, __: clip.samples.max() > 0.8
    )
    assert update_project() == [2, 0, 0, 1]
    with open_project() as database:
        assert [event.body.no_clip for event in list_detections(database)] == ["speech", None]
    assert [path.parts[2] for path in dump_project()[1]] == ["Plot-4"]


def test_import_supersedes_an_earlier_analysis(store):
    def import_analysis(*arguments):
        run_analyze(*arguments, "--format", "jsonl", "--output", "events.jsonl")
        return import_events(Path("events.jsonl"), store, None)

    assert import_analysis("cards").superseded_count == 0
    set_verdicts(store, "confirmed")
    Path("cards").rename("archive")
    assert import_analysis("archive", "--min_conf", "0.2").superseded_count == 2
    expected = [("S01", 0.9, "confirmed"), ("Plot-4", 0.6, None), ("S01", 0.3, None)], 3, 24
    assert describe_tables(store) == expected
    result = import_events(Path("events.jsonl"), store, None)
    assert (result.new_event_count, result.superseded_count) == (0, 0)
    assert describe_tables(store) == expected


def test_update_project_carries_over_corrections_and_their_history():
    update_project()
    with open_project() as database:
        set_verdicts(database, "rejected", "unsure")
        old = list_detections(database)[0].body
        with database.begin_write() as repositories:
            repositories.reviews.set_verdict("S01", old.id, "corrected", "", "Otus scops", "Ana")
    for options in (("--min_conf", "0.55"), ()):
        update_project(*options)
        with open_project() as database:
            results = search_detections(database, DetectionFilter(), "highest")
            assert [item.review for item in results.items] == ["corrected", "unsure"]
            assert [entry.author for entry in results.items[0].history] == [None, "Ana"]
            assert search_detections(database, DetectionFilter(label="Otus scops")).total == 1
            assert get_detection(database, "S01", old.id, None).superseded == bool(options)
