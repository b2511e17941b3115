"""The walk-through in docs/projects.md, run as written on generated cards."""

import csv
import json
import os
import re
import shlex
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path
from urllib.request import Request, urlopen

import pytest

from support.cards import write_card_file
from support.samples import read_audio
from support.tools import ROOT, BackgroundCommand, find_free_port, find_program, run_edgesound

pytestmark = pytest.mark.slow

RATE_HZ = 48_000
LABEL = "Junco hyemalis"
# Recordings start at 04:30 UTC on these days of March. In New York, where summer time begins on
# 8 March, that is 23:30 on the 5th, 6th and 7th, and 00:30 on the 9th, 10th and 11th.
UTC_DAYS = 6, 7, 8, 9, 10, 11
# J: a junco. f: a lower score that the reviewer rejects. j and u: the same two sounds,
# not reviewed. 0: neither. s: a junco in a recording of 3 s. Space: no recording.
CARDS = {
    "S01": "JJfJjJ",
    "S02": "fuf ff",
    "S03": "JfJjsJ",
    "Plot 4": "f0fuff",
    "Río-1": "J JfjJ",
}
EXPECTED_CELLS = {  # 5 to 11 March
    "Plot-4.1": "0 0 0 NA 0 0 0",
    "Rio-1.1": "NA NA 1 NA 0 1 1",  # Its first recording precedes its deployment.
    "S01.1": "1 1 0 NA 1 1 1",
    "S02.1": "0 0 0 NA NA 0 0",
    "S03.1": "1 0 1 NA 1 NA 1",
    "S06.1": "NA NA NA NA NA NA NA",  # Its card is missing.
}
SPANS_S = {"j": (41, 47), "s": (43, 46), "f": (60, 66), "u": (60, 66), "0": (9, 15)}


def write_cards(soundscape):
    source = read_audio(soundscape, RATE_HZ)
    for name, codes in CARDS.items():
        for day, code in zip(UTC_DAYS, codes, strict=True):
            if code != " ":
                start_s, end_s = SPANS_S[code.lower()]
                samples = source[start_s * RATE_HZ : end_s * RATE_HZ]
                write_card_file(Path("cards", name), f"202603{day:02}_043000", samples, RATE_HZ)


def review_clips(url):
    """Return the number of verdicts that were given."""
    names = {"Plot-4": "Plot 4", "Rio-1": "Río-1"}
    with urlopen(f"{url}/api/review?species={LABEL.replace(' ', '+')}&limit=100") as response:
        detections = json.load(response)
    verdict_count = 0
    for detection in detections:
        station, day = detection["station"], int(detection["start"][8:10])
        code = CARDS[names.get(station, station)][UTC_DAYS.index(day)]
        event_url = f"{url}/api/stations/{station}/events/{detection['id']}"
        with urlopen(f"{event_url}/clip.flac") as response:
            assert response.read(4) == b"fLaC"
        if verdict := {"J": "confirmed", "f": "rejected"}.get(code):
            body = json.dumps({"verdict": verdict}).encode()
            headers = {"Content-Type": "application/json"}
            urlopen(Request(f"{event_url}/review", body, headers)).close()
            verdict_count += 1
    return verdict_count


def run_commands(commands):
    """Return the number of verdicts, and the state of the project and the exports."""
    verdict_count = 0
    for _, *arguments in map(shlex.split, commands):
        if arguments[0] != "serve":
            run_edgesound(*arguments)
            continue
        port = find_free_port()
        with BackgroundCommand(Path(), *arguments, "--port", port) as server:
            server.wait_for_output("The page is at")
            verdict_count = review_clips(f"http://127.0.0.1:{port}")
            server.stop()
    with closing(sqlite3.connect("survey/project.db")) as connection:
        dump = list(connection.iterdump())
    paths = *Path().glob("*.csv"), Path("methods.txt"), *Path("survey").rglob("*.flac")
    return verdict_count, (dump, {path: path.read_bytes() for path in paths})


def test_run_walkthrough_gives_the_expected_history(tmp_path, monkeypatch, soundscape, birdnet_dir):
    blocks = re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/projects.md").read_text("utf-8"), re.S)
    commands = [line for kind, text in blocks if kind == "sh" for line in text.splitlines()]
    monkeypatch.chdir(tmp_path)
    (tmp_path / "share/edgesound").mkdir(parents=True)
    (tmp_path / "share/edgesound/models").symlink_to(birdnet_dir)
    Path("sites.csv").write_text(dict(blocks)["csv"], "utf-8")
    write_cards(soundscape)

    verdict_count, state = run_commands(commands)
    assert verdict_count >= 20
    header, *rows = csv.reader(Path("history.csv").read_text("utf-8").splitlines())
    assert header[5:] == [f"2026-03-{day:02}" for day in range(5, 12)]
    assert {row[1]: " ".join(row[5:]) for row in rows if row[0] == LABEL} == EXPECTED_CELLS
    assert run_commands(commands) == (0, state)

    monkeypatch.setenv("PATH", f"{ROOT}/.cache/r/bin:{os.environ['PATH']}")
    checks = 'cat("result", fit@opt$convergence, sum(getY(frame), na.rm = TRUE), length(coef(fit)))'
    Path("fit.R").write_text(dict(blocks)["r"] + checks)
    result = subprocess.run([find_program("Rscript"), "fit.R"], capture_output=True, text=True)
    assert result.stdout.endswith("result 0 12 3"), result.stdout + result.stderr
