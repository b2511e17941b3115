"""`edgesound run --input`, as users call it."""

import random
import time

import numpy as np
import pytest
import soundfile

from edgesound.store.log_reader import read_log
from support.broker import Subscriber
from support.samples import read_audio
from support.tools import BackgroundCommand, export_events, filter_events, run_edgesound, wait_until

_REQUIRED_FIELDS = {"v", "kind", "station", "log", "seq", "id", "start", "clock", "boot", "mono_s"}


def test_replay_with_no_broker_and_one_model(recorder_file, scene):
    config = recorder_file()
    result = run_edgesound("run", "--config", config, "--input", scene)
    assert "ALERT chainsaw" in result.stdout
    assert "Alert gunshot: gunshot-builtin" in result.stderr
    assert "edgesound convert --int8" in result.stderr
    opened, closed, summary = events = export_events(config)
    assert all(set(event) >= _REQUIRED_FIELDS and event["replay"] is True for event in events)
    assert (opened["state"], closed["state"], summary["kind"]) == ("open", "closed", "summary")
    assert opened["episode"] == closed["episode"]
    assert closed["duration_s"] == pytest.approx(14, abs=2)


def test_replay_with_birdnet_alone_logs_and_publishes_the_same_events(
    recorder_file, broker, birdnet_dir, soundscape, tmp_path
):
    soundfile.write(tmp_path / "a.wav", read_audio(soundscape, 48_000)[: 30 * 48_000], 48_000)
    config = recorder_file(
        station={"id": "oak-07", "latitude": 42.5, "longitude": -76.45},
        models_dir=birdnet_dir,
        soundscape="off",
        mqtt={"url": broker.url},
    )
    with Subscriber(broker.start()) as subscriber:
        run_edgesound("run", "--config", config, "--input", tmp_path / "a.wav")
        events = export_events(config)
        wait_until(lambda: subscriber.events == events)
    chickadee = filter_events(events, "detection", label="Poecile atricapillus")[0]
    assert (chickadee["threshold"], chickadee["range"]) == (0.5, "expected")
    candidate_scores = [
        score for row in export_events(config, "--candidates") for _, score in row["hits"]
    ]
    assert 0.1 <= min(candidate_scores) < 0.5


def test_replay_ends_with_the_broker_down_and_delivers_next_time(recorder_file, broker, scene):
    config = recorder_file(mqtt={"url": broker.url})
    assert "not delivered yet" in run_edgesound("run", "--config", config, "--input", scene).stderr
    with Subscriber(broker.start()) as subscriber:
        run_edgesound("run", "--config", config, "--input", scene)
        wait_until(
            lambda: sorted(event["seq"] for event in subscriber.events) == [1, 2, 3, 4, 5, 6]
        )


def test_replay_opens_a_fault_for_each_bad_signal(recorder_file, tmp_path):
    square = np.sign(np.sin(np.arange(180 * 8000) * 0.3 + 0.1))
    signals = {"silence": square * 0, "stuck": square * 0 + 0.3, "clipping": square}
    for code, samples in signals.items():
        soundfile.write(tmp_path / f"{code}.wav", samples, 8000)
    config = recorder_file()
    run_edgesound("run", "--config", config, "--input", *(tmp_path / f"{c}.wav" for c in signals))
    events = export_events(config)
    faults = filter_events(events, "fault", state="closed")
    assert [(fault["code"], fault["duration_s"]) for fault in faults] == [(c, 180) for c in signals]
    gaps = [summary["effort"]["gaps"] for summary in filter_events(events, "summary")]
    assert gaps == [{code: 60} for code in signals for _ in range(3)]


def test_replay_continues_after_an_unreadable_file(recorder_file, scene, tmp_path):
    (tmp_path / "empty.wav").touch()
    config = recorder_file()
    result = run_edgesound(
        "run", "--config", config, "--input", tmp_path / "empty.wav", scene, status=1
    )
    assert "empty.wav: The file is empty." in result.stderr
    assert filter_events(export_events(config), "alert")


def test_run_reports_an_invalid_setting_in_one_line(recorder_file):
    result = run_edgesound("run", "--config", recorder_file(audio={"devcie": "x"}), status=1)
    assert result.stderr.count("\n") == 1
    assert "Did you mean 'device'?" in result.stderr


@pytest.mark.parametrize("kill_count", [4, pytest.param(40, marks=pytest.mark.slow)])
def test_run_delivers_each_event_once_despite_kills_and_outages(
    recorder_file, gateway_file, broker, scene, tmp_path, kill_count
):
    rng = random.Random(kill_count)
    config = recorder_file(mqtt={"url": broker.url}, audio={"device": "not plugged in"})
    with BackgroundCommand(tmp_path, "gateway", "--config", gateway_file) as gateway:
        for _ in range(kill_count):
            if rng.random() < 0.5:
                broker.start()
            with BackgroundCommand(
                tmp_path, "run", "--config", config, "--input", *[scene] * 50
            ) as recorder:
                recorder.wait_for_output("ALERT")
                time.sleep(rng.uniform(0, 1))
                broker.stop()
                time.sleep(rng.uniform(0, 0.5))
        broker.start()
        with BackgroundCommand(tmp_path, "run", "--config", config) as recorder:
            recorder.wait_for_output("Connected")
            logged = set(read_log(tmp_path / "data", "events"))
            wait_until(
                lambda: (
                    len(export_events(gateway_file)) >= len(export_events(config)) >= len(logged)
                )
            )
            recorder.stop()
        events = export_events(config)
        wait_until(lambda: export_events(gateway_file) == events)
        gateway.stop()
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
    assert len(filter_events(events, "alert", state="open")) >= kill_count
    assert (
        len(filter_events(events, "alert", state="open")) == len(filter_events(events, "alert")) / 2
    )
