"""`analyze` at scale: `python benchmarks/archives.py MODELS RECORDING`."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import soundfile

ANALYZE = sys.executable, "-m", "edgesound", "analyze"
# A small parent, because a child's peak memory starts from its parent's.
_MEASURE_SCRIPT = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
"""


def write_looped_recording(recording: Path, minutes: int, path: Path) -> Path:
    samples, rate_hz = soundfile.read(recording, dtype="int16")
    with soundfile.SoundFile(
        path, "w", rate_hz, 1, format="RF64" if minutes > 600 else "WAV"
    ) as file:
        while (remaining_count := minutes * 60 * rate_hz - file.frames) > 0:
            file.write(samples[:remaining_count])
    return path


def measure_command(*command: object) -> tuple[float, float, float]:
    """Wall seconds, CPU seconds, and the largest process's peak in MB."""
    started_s = time.monotonic()
    run = subprocess.run(
        [sys.executable, "-c", _MEASURE_SCRIPT, *map(str, command)], capture_output=True
    )
    assert run.returncode == 0, run.stderr.decode()[-2000:]
    cpu_s, peak_kb = map(float, run.stdout.split())
    return time.monotonic() - started_s, cpu_s, peak_kb / 1e3


def measure_memory(directory: Path, recording: Path, models: Path) -> None:
    for minutes in (10, 900):
        path = write_looped_recording(recording, minutes, directory / "long.wav")
        wall_s, _, peak = measure_command(*ANALYZE, path, "--models", models, "--overlap", "0")
        print(f"{minutes} minutes, overlap 0: {wall_s:.0f} s, {peak:.0f} MB", flush=True)
        path.unlink()


def measure_workers(directory: Path, recording: Path, models: Path) -> None:
    files = [
        write_looped_recording(recording, 10, directory / f"{number}.wav") for number in range(12)
    ]
    one, two = (
        measure_command(*ANALYZE, *files, "--models", models, "--workers", n)[0] for n in (1, 2)
    )
    print(
        f"12 files of 10 minutes: {one:.1f} s, and {two:.1f} s with two workers: {one / two:.2f}x"
    )


def measure_long_file(directory: Path, recording: Path, models: Path) -> None:
    path = write_looped_recording(recording, 180, directory / "long.wav")
    for name, options, result_path in (
        ("gated", ["-o", directory / "out.jsonl"], directory / "out.jsonl"),
        ("--rtype", ["--rtype", "csv"], directory / "long.BirdNET.results.csv"),
    ):
        walls_s, results = [], set()
        for workers in (1, 2):
            arguments = path, "--models", models, "--workers", workers, *options
            wall_s, _, peak_mb = measure_command(*ANALYZE, *arguments)
            print(
                f"3 hours, {name}, {workers} workers: {wall_s:.1f} s, {peak_mb:.0f} MB", flush=True
            )
            walls_s.append(wall_s)
            results.add(result_path.read_bytes())
        assert len(results) == 1, "The outputs of one and two workers differ."
        print(f"3 hours, {name}: {walls_s[0] / walls_s[1]:.2f}x, with the same output")
    path.unlink()


def main() -> None:
    measurements = {
        "workers": measure_workers,
        "long-file": measure_long_file,
        "memory": measure_memory,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path)
    parser.add_argument("recording", type=Path)
    parser.add_argument("--only", choices=list(measurements))
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        arguments = Path(temporary_directory), args.recording, args.models
        for name, measure in measurements.items():
            if args.only in (None, name):
                measure(*arguments)


if __name__ == "__main__":
    main()
