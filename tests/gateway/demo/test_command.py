"""`edgesound demo`, as users call it."""

from support.tools import run_edgesound


def test_demo_runs_offline_and_labels_its_audio_as_synthetic():
    result = run_edgesound("demo", "--exit")
    assert "synthetic scene" in result.stderr
    assert "edgesound convert --int8" in result.stderr
    assert "The gateway stored 3 events (alert: 2, summary: 1)." in result.stdout


def test_demo_fails_if_no_event_is_stored(tmp_path):
    assert (
        "stored no event" in run_edgesound("demo", "--exit", tmp_path / "no.wav", status=1).stderr
    )
