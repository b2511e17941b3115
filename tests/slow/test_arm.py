"""The int8 bundles on emulated Cortex cores. This shows that they are right, never how fast."""

import fcntl
import os
import subprocess
import sys

import numpy as np
import pytest

from edgesound.models.bundle import BUILT_IN_DIRECTORY
from edgesound.models.registry import load_classifier
from edgesound_convert.conversion.parity import compute_agreement, compute_score_error
from scoring import create_official_scorer
from support.samples import read_audio
from support.tools import ROOT, find_program

pytestmark = pytest.mark.slow

_BASE = "fp asimd evtstrm crc32 cpuid"
_CORES = {
    "cortex-a53": ("0xd03", _BASE),
    "cortex-a72": ("0xd08", _BASE),
    "cortex-a76": ("0xd0b", f"{_BASE} atomics fphp asimdhp asimdrdm lrcpc dcpop asimddp"),
}
_SCORE = """
import platform, sys, numpy as np, edgesound
assert platform.machine() == "aarch64"
from edgesound.models.vad import VoiceDetector
assert VoiceDetector().compute_score(np.ones(999, 'f4'), 16_000) < 0.1
model = edgesound.load_model(sys.argv[1])
scores = model.score(np.load(sys.argv[2]), model.rate_hz, float(sys.argv[4]), sys.argv[5])
np.save(sys.argv[3], scores)
"""


@pytest.fixture(params=_CORES)
def check_on_arm(request, tmp_path):
    root, qemu = ROOT / ".cache" / "arm", find_program("qemu-aarch64-static")
    root.mkdir(exist_ok=True)
    with (root / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (root / "complete").exists():
            env = os.environ | {"PYTHON": sys.executable}
            subprocess.run([ROOT / ".ci" / "arm-root", root], check=True, env=env)
    view = tmp_path / "root"
    (view / "proc").mkdir(parents=True)
    for name in ("lib", "usr"):
        (view / name).symlink_to(root / name)
    part, features = _CORES[request.param]
    # XNNPACK picks its kernels from this, and crashes on the host's.
    (view / "proc" / "cpuinfo").write_text(
        "".join(
            f"processor\t: {number}\nFeatures\t: {features}\nCPU implementer\t: 0x41\n"
            f"CPU architecture: 8\nCPU variant\t: 0x0\nCPU part\t: {part}\nCPU revision\t: 1\n\n"
            for number in range(os.cpu_count())
        )
    )

    def check(bundle, samples, hop_s, expected, min_agreement, max_error, mode="windowed"):
        np.save(tmp_path / "in.npy", samples)
        python = [qemu, "-cpu", request.param, "-L", view, root / "usr/bin/python3", "-c", _SCORE]
        files = bundle, tmp_path / "in.npy", tmp_path / "out.npy"
        env = {"PYTHONPATH": f"{root}/site:{ROOT}/edge", "OPENBLAS_NUM_THREADS": "1"}
        subprocess.run([*python, *files, str(hop_s), mode], check=True, env=env)
        actual = np.load(tmp_path / "out.npy")
        figures = [compute_agreement(expected, actual, threshold) for threshold in (0.25, 0.5)]
        error = compute_score_error(expected, actual)
        print(
            request.param, bundle.name, mode, len(actual), (expected >= 0.25).sum(), figures, error
        )
        assert min(figures) >= min_agreement
        assert error <= max_error

    return check


def test_score_birdnet_agrees_on_arm(check_on_arm, birdnet_dir, official, data):
    clips = sorted((data / "focal").glob("XC*"))
    samples = np.concatenate([read_audio(path, 48_000)[:144_000] for path in clips])
    expected = create_official_scorer(official)(samples)[::3]
    check_on_arm(birdnet_dir / "birdnet", samples, 3, expected, 0.98, 0.01)


def test_score_streamed_birdnet_agrees_on_arm(check_on_arm, birdnet_dir, float_birdnet_dir, data):
    """The reference is the float32 streamed graphs on this machine."""
    clips = sorted((data / "focal").glob("XC*"))[::5]
    samples = np.concatenate([read_audio(path, 48_000)[:144_000] for path in clips])
    reference = load_classifier(float_birdnet_dir / "birdnet", mode="streamed")
    expected = reference.score(samples, 48_000, mode="streamed")
    check_on_arm(birdnet_dir / "birdnet", samples, 1, expected, 0.96, 0.015, "streamed")


def test_score_cnn10_agrees_on_arm(check_on_arm, cnn10_dir, standin, data):
    from torch_cnn10 import TorchCnn10

    clips = sorted((data / "ambience").iterdir())[::8]
    samples = np.concatenate([read_audio(path, 32_000) for path in clips])
    check_on_arm(cnn10_dir / "cnn10", samples, 1, TorchCnn10(standin).score(samples), 0.96, 0.015)


def test_score_built_in_model_agrees_on_arm(check_on_arm, data):
    """Its known answer was made on x86-64, and every unit checks it at start."""
    samples = np.concatenate(
        [read_audio(path, 32_000) for path in sorted(data.glob("events/esc-*"))[::20]]
    )
    check_on_arm(
        BUILT_IN_DIRECTORY,
        samples,
        1,
        load_classifier(BUILT_IN_DIRECTORY).score(samples, 32_000),
        0.96,
        0.015,
    )
