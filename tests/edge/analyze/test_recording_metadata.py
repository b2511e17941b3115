"""Start times and positions of recordings."""

import shutil
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgesound.analyze.recording_metadata import parse_recording_metadata, read_recording_metadata
from edgesound.audio.files import AudioFile
from edgesound.common.errors import ConfigError
from edgesound.protocol.timestamps import format_time
from edgesound.schedule.timezones import parse_timezone
from support.audio_files import build_chunk, build_wav, encode_pcm, generate_noise


@pytest.mark.parametrize(
    ("name", "comment", "zone", "start"),
    [
        ("20270520_053000.WAV", "", None, None),
        ("20270520_053000.WAV", "", "+02:00", "2027-05-20T03:30:00.000Z"),
        ("A_20270520T053000Z.flac", "", "Europe/Paris", "2027-05-20T05:30:00.000Z"),
        ("x.wav", "Recorded at 05:30:00 20/05/2027 (UTC-3:30)", "UTC", "2027-05-20T09:00:00.000Z"),
        ("20271031_023000.wav", "", "europe/paris", None),  # That hour repeats.
        ("20270328_023000.wav", "", "Europe/Paris", None),  # That hour is skipped.
        ("19700101_000000.wav", "", "UTC", None),
        ("20271345_000000.wav", "", "UTC", None),
    ],
)
def test_parse_recording_metadata_gives_a_start_only_if_unambiguous(name, comment, zone, start):
    utc_s = parse_recording_metadata(name, zone and parse_timezone(zone), comment).utc_s
    assert (utc_s and format_time(utc_s)) == start


def test_parse_timezone_suggests_a_similar_name():
    with pytest.raises(ConfigError, match="Did you mean 'Europe/Paris'"):
        parse_timezone("Europe/Pariss")


def build_wamd(**fields):
    pairs = [({"time": 5, "position": 6}[name], text.encode()) for name, text in fields.items()]
    return b"".join(struct.pack("<HI", index, len(text)) + text for index, text in pairs)


@pytest.mark.parametrize(
    ("name", "start", "position"),
    [
        ("242A2604603691DD_20250503_031300.WAV", "2025-05-03T03:13:00", (52.146196, 4.474776)),
        ("AudiomothNoBatCalls.WAV", "2024-09-03T18:31:30", None),
        ("metadata.wav", "2020-04-04T10:25:00", None),
    ],
)
def test_read_recording_metadata_prefers_the_audiomoth_header_to_the_name(
    data, tmp_path, name, start, position
):
    shutil.copy(data / "recorders" / name, tmp_path / "20110101_000000.wav")
    with AudioFile(tmp_path / "20110101_000000.wav") as audio:
        metadata = read_recording_metadata(audio, None)
    assert (format_time(metadata.utc_s)[:19], metadata.position) == (start, position)


def test_parse_recording_metadata_prefers_song_meter_then_guano_then_the_name():
    header = build_wamd(time="2027-05-20 05:30:00-05:00", position="WGS84,42.5,N,76.45,W,120")
    guano = "GUANO|Version: 1.0\nTimestamp: 2027-05-20T06:00:00.5+02:00\nLoc Position: -1 3.9\n"
    name = "S4A_20270520_070000.wav"
    first, second = (
        parse_recording_metadata(name, None, "", header, guano),
        parse_recording_metadata(name, None, guano=guano),
    )
    assert (format_time(first.utc_s), first.position) == (
        "2027-05-20T10:30:00.000Z",
        (42.5, -76.45),
    )
    assert (format_time(second.utc_s), second.position) == ("2027-05-20T04:00:00.500Z", (-1, 3.9))
    zone_from_guano = parse_recording_metadata(
        name, None, "", build_wamd(time="2027-05-20 06:00:00"), guano
    )
    assert format_time(zone_from_guano.utc_s) == "2027-05-20T04:00:00.000Z"
    assert (
        format_time(parse_recording_metadata("5E885F9C.WAV", None).utc_s)
        == "2020-04-04T10:21:16.000Z"
    )


@given(st.binary(max_size=40), st.text("0123456789-:TZ+. ,NSWE", max_size=30))
def test_parse_recording_metadata_accepts_arbitrary_headers(raw, text):
    guano = f"GUANO|Version:1\nTimestamp:2027-{text}\nLoc Position:{text}"
    metadata = parse_recording_metadata(
        text, None, text, build_wamd(time=text, position=text) + raw, guano
    )
    assert metadata.position is None or abs(metadata.position[0]) <= 90


@pytest.mark.parametrize(
    ("name", "without_zone", "in_utc"),
    [
        ("20260519T060000-0400_REC.wav", "10:00:00.000", "10:00:00.000"),
        ("20260519T060000+0930_REC.flac", "20:30:00.000", "20:30:00.000"),
        ("SwiftOne_20260519_060000_-0400.wav", "10:00:00.000", "10:00:00.000"),
        ("Swift_20260519_060000(UTC-4).wav", "10:00:00.000", "10:00:00.000"),
        ("S20260519T060000.250000-0400_E20260519T060003.250000-0400.wav", *["10:00:00.250"] * 2),
        ("100000001.260519060000.wav", None, "06:00:00.000"),
        ("10001_2026-05-19_T06-00-00.wav", None, "06:00:00.000"),
        ("260519-060000.WAV", None, "06:00:00.000"),
        ("20260519060000.wav", None, "06:00:00.000"),
        ("20260519_060000.3gp", None, "06:00:00.000"),
        ("Memo 2026-05-19 06.00.00 PM.m4a", None, "18:00:00.000"),
        ("20260519_060000-0700.wav", None, "06:00:00.000"),  # an end time, or an offset
        ("20260519_060000-070000.wav", None, "06:00:00.000"),
        ("site_190526_060000.wav", None, None),  # The day may be first.
        ("260519_001.WAV", None, None),
    ],
)
def test_parse_recording_metadata_reads_times_in_names(name, without_zone, in_utc):
    starts = [parse_recording_metadata(name, zone).utc_s for zone in (None, parse_timezone("UTC"))]
    assert [start and format_time(start)[11:-1] for start in starts] == [without_zone, in_utc]
    assert in_utc is None or parse_recording_metadata(name, None).day.isoformat() == "2026-05-19"


@pytest.mark.parametrize(
    ("name", "position"),
    [
        ("20260519T060000-0400_REC [42.5000 -76.4500].wav", (42.5, -76.45)),
        ("20260519T060000+1000_REC_-27.3888+152.8808.flac", (-27.3888, 152.8808)),
        ("S20260519T060000.250000-0400_+42.50000-076.45000.wav", (42.5, -76.45)),
        ("REC [0.0000 0.0000].wav", None),
        ("clip_12.500-15.500.wav", None),  # offsets in seconds
        ("clip_12.500_15.500.wav", None),
    ],
)
def test_parse_recording_metadata_reads_positions_in_names(name, position):
    assert parse_recording_metadata(name, None).position == position


def test_read_recording_metadata_reads_bext_and_guano_after_a_stale_length(tmp_path):
    bext = build_chunk(b"bext", bytes(320) + b"2026-05-1906:00:00" + bytes(264))
    guano = build_chunk(b"guan", b"GUANO|Version: 1.0\nLoc Position: 1.5 2.5\n")
    content = build_wav(encode_pcm(generate_noise(1)), declared_bytes=10, before=bext, after=guano)
    (tmp_path / "260519_001.WAV").write_bytes(content)
    with AudioFile(tmp_path / "260519_001.WAV") as audio:
        metadata = read_recording_metadata(audio, parse_timezone("UTC"))
    assert format_time(metadata.utc_s) == "2026-05-19T06:00:00.000Z"
    assert metadata.position == (1.5, 2.5)
