from support.tools import run_edgesound


def test_bench_measures_each_model_and_leaves_no_files(birdnet_dir, tmp_path):
    output = run_edgesound("bench", "--models", birdnet_dir, "--seconds", "10").stdout
    for row in ("birdnet-2.4-int8", "cnn10-", "the whole daemon", "peak memory", "birds.hop_s: 3"):
        assert f"| {row}" in output
    assert not (tmp_path / "share").exists()
