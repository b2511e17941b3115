"""Worker processes, Dask, and resumption."""

import pytest

from support.tools import (
    BackgroundCommand,
    run_edgesound,
    wait_until,
)


@pytest.fixture
def batch_arguments(scene, tmp_path):
    (tmp_path / "many").mkdir()
    for index in range(24):
        (tmp_path / "many" / f"{index:02}.wav").symlink_to(scene)
    return "analyze", tmp_path / "many", "--format", "jsonl"


def test_analyze_resumes_after_a_kill_with_the_same_output_for_any_worker_count(
    batch_arguments, tmp_path
):
    expected = run_edgesound(*batch_arguments, "--workers", "1").stdout
    with BackgroundCommand(tmp_path, *batch_arguments, "--workers", "2"):
        wait_until(
            lambda: len(list(tmp_path.glob("cache/edgesound/analysis/*/*"))) > 2, every_s=0.005
        )
    result = run_edgesound(*batch_arguments, "--workers", "2")
    assert "Resuming" in result.stderr
    assert result.stdout == expected
    assert not list(tmp_path.glob("cache/edgesound/analysis/*"))


@pytest.mark.slow
def test_analyze_gives_the_same_output_after_a_dask_worker_is_killed(
    batch_arguments, birdnet_dir, tmp_path
):
    import psutil
    from distributed import LocalCluster

    batch_arguments += "--models", birdnet_dir
    expected = run_edgesound(*batch_arguments).stdout
    with LocalCluster(
        n_workers=2, host="127.0.0.1", dashboard_address=None, threads_per_worker=1
    ) as cluster:
        options = "--scheduler", cluster.scheduler_address, "-o", tmp_path / "out"
        with BackgroundCommand(tmp_path, *batch_arguments, *options) as command:
            wait_until(lambda: len(list(tmp_path.glob("cache/edgesound/analysis/*/*"))) > 2)
            psutil.Process(cluster.workers[0].pid).kill()
            assert command.process.poll() is None
            assert command.process.wait(300) == 0, command.output
    assert (tmp_path / "out").read_text() == expected
