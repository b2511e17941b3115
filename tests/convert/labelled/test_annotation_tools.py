"""Tables from Kaleidoscope, and Raven tables of several files."""

import pytest

from edgesound.common.errors import ConfigError
from edgesound_convert.labelled.label_names import LabelResolver
from edgesound_convert.labelled.loader import LabelSources, load_recordings
from support.audio_files import build_wav, encode_pcm, generate_noise


def load_annotations(directory, table, durations_s):
    for name, duration_s in durations_s.items():
        (directory / name).parent.mkdir(exist_ok=True)
        (directory / name).write_bytes(build_wav(encode_pcm(generate_noise(duration_s))))
    (directory / "table.txt").write_text(table)
    return {
        str(r.path.relative_to(directory)): [(a.label, a.start_s, a.end_s) for a in r.annotations]
        for r in load_recordings(LabelSources([directory / "table.txt"]), LabelResolver())
    }


def build_raven_table(starts_s):
    rows = (f"1\t{start_s}\t{start_s + 2}\t{name}\towl\n" for name, start_s in starts_s.items())
    return "Selection\tBegin Time (s)\tEnd Time (s)\tBegin File\tSpecies\n" + "".join(rows)


def test_load_recordings_takes_only_manual_ids_from_kaleidoscope(tmp_path, caplog):
    table = (
        "INDIR,FOLDER,IN FILE*,CHANNEL,OFFSET,DURATION,TOP1MATCH*,MANUAL ID\n"
        "C:\\survey,north,a.wav,0,0.5,2.0,cluster01,owl\n"
        "C:\\survey,south,a.wav,0,1,1,cluster02,\n"
    )
    annotations = load_annotations(tmp_path, table, {"north/a.wav": 3, "south/a.wav": 3})
    assert annotations == {"north/a.wav": [("owl", 0.5, 2.5)]}
    assert "1 rows have no MANUAL ID" in caplog.text


@pytest.mark.parametrize(
    "starts_s",
    [
        {"a.wav": 0.5, "b.wav": 3.5},
        {"a.wav": 0.5, "c.wav": 6.5},  # b.wav is in the sequence, with no selection.
        {"c.wav": 0.5, "a.wav": 3.5},
        {"b.wav": 3.5},
        {"a.wav": 0.5, "b.wav": 0.5},
    ],
)
def test_load_recordings_converts_raven_sequence_times(tmp_path, starts_s):
    durations_s = dict.fromkeys(["a.wav", "b.wav", "c.wav"], 3)
    annotations = load_annotations(tmp_path, build_raven_table(starts_s), durations_s)
    assert annotations == {name: [("owl", 0.5, 2.5)] for name in starts_s}


@pytest.mark.parametrize("start_s", [4.5, 99])
def test_load_recordings_refuses_raven_times_that_fit_no_single_sequence(tmp_path, start_s):
    table = build_raven_table({"a.wav": 0.5, "c.wav": start_s})
    with pytest.raises(ConfigError, match="add the measurement File Offset"):
        load_annotations(tmp_path, table, {"a.wav": 3, "b.wav": 1, "c.wav": 3})
