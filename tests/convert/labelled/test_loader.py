"""Label tables in the formats that users save, and split assignment."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import edgesound
from edgesound.common.errors import ConfigError, EdgesoundError
from edgesound_convert.labelled.label_names import LabelResolver
from edgesound_convert.labelled.loader import LabelSources, load_recordings
from edgesound_convert.labelled.recordings import Annotation, Recording
from edgesound_convert.labelled.splits import assign_splits
from edgesound_convert.train.dataset import SPLIT_FRACTIONS, DatasetOptions, prepare_dataset
from support.synthetic_datasets import generate_sound, write_audio, write_class_directories

OWL = {Annotation("Strix aluco", 1.5, 2.25)}


def load_paths(*paths, resolver=None, **options):
    return load_recordings(LabelSources(paths, **options), resolver or LabelResolver())


@pytest.fixture
def write_table(tmp_path):
    write_audio(tmp_path / "cards" / "dawn.wav", generate_sound("frog", 0))

    def save_table(text, name="labels.csv"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return save_table


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "file,start_s,end_s,label\ncards/dawn.wav,1.5,2.25,Strix aluco\n"),
        ("a.csv", "\ufeffMy survey\r\n\r\nFile;Start;End;SPECIES\r\n;;;\r\n"
                  "DAWN.WAV;1,5;2,25; Strix  aluco\r\n"),
        ("a.tsv", "filename\tonset\tend\tlabels\nC:\\old\\dawn.wav\t1.5\t2.25\t['Strix aluco']\n"),
        ("dawn.txt", "1,5\t2,25\tStrix aluco\n\\\t300\t900\n\n"),
        (
            "dawn.Table.1.selections.txt",
            "Selection\tView\tBegin Time (s)\tEnd Time (s)\tAnnotation\n"
            "1\tWaveform 1\t1.5\t2.25\tStrix aluco\n1\tSpectrogram 1\t1.5\t2.25\tstrix aluco\n",
        ),
        (
            "all.txt",
            "Selection\tBegin Time (s)\tEnd Time (s)\tBegin File\tFile Offset (s)\tSpecies\n"
            "1\t61.5\t62.25\tdawn.wav\t1.5\tStrix aluco\n",
        ),
    ],
)  # fmt: skip
def test_load_recordings_gives_same_annotation_for_each_format(write_table, name, text):
    (recording,) = load_paths(write_table(text, name))
    assert recording.path.name == "dawn.wav"
    assert {
        Annotation(m.label.capitalize(), m.start_s, m.end_s) for m in recording.annotations
    } == OWL
    assert len(recording.annotations) == 1


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("file,label\ngone.wav,owl\n", "missing: gone.wav .labels.csv, line 2"),
        ("file,label,split\ndawn.wav,owl,train\ndawn.wav,owl,test\n", "line 3: .* two splits"),
        ("file,label,split\ndawn.wav,owl,fold1\n", "not train, validation or test"),
        ("file,start,end,label\ndawn.wav,2,1,owl\n", "line 2: start is 2.0 and end is 1.0"),
        ("file,start,end,label\ndawn.wav,1,5,2,5,owl\n", "decimal comma"),
        ("file,start,end,bird\ndawn.wav,1,2,owl\n", "--label-column"),
        ("start,end,label\n1,2,owl\n", "no recording has this table's name"),
        ("nothing\nof use\n", "no header line"),
    ],
)
def test_load_recordings_names_cause_of_invalid_table(write_table, text, expected_message):
    with pytest.raises(ConfigError, match=expected_message):
        load_paths(write_table(text))


@given(st.text('dawn.wav,;\t\n"12file label start end\0[]', max_size=60))
def test_load_recordings_parses_or_rejects_arbitrary_text(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "any" / "dawn.txt"
    write_audio(path.with_suffix(".wav"), np.zeros(10))
    path.write_text("file,label,start,end\n" * (len(text) % 2) + text)
    try:
        assert [recording.path.name for recording in load_paths(path)] == ["dawn.wav"]
    except EdgesoundError as error:
        assert "dawn.txt" in str(error)


def test_load_recordings_parses_real_raven_and_audacity_tables(data, tmp_path):
    loaded = {}
    for source in sorted((data / "annotations").iterdir()):
        write_audio(tmp_path / f"{source.name.split('.')[0]}.wav", np.zeros(10))
        (loaded[source.name[:5]],) = load_paths(Path(shutil.copy(source, tmp_path)))
        rows = [line for line in source.read_text().splitlines() if line[:1].isdigit()]
        rows = [row for row in rows if not row.split()[-1][0].isdigit()]  # One has no label.
        assert len(loaded[source.name[:5]].annotations) == len(rows)
    assert min(loaded["spine"].annotations, key=lambda m: m.start_s) == Annotation(
        "SP", 0.101385, 0.36752
    )
    assert loaded["raven"].labels == {"CSWA"}
    assert len(load_paths(tmp_path)) == 5


def test_load_recordings_resolves_secondary_labels_common_names_and_renames(
    write_table, birdnet_dir
):
    resolver = LabelResolver([edgesound.load_model(birdnet_dir / "birdnet")])
    path = write_table(
        'file,label,secondary_labels\ndawn.wav,tawny owl,"EUBL; Pica pica_Magpie, Bio"\n'
    )
    (recording,) = load_paths(path, resolver=resolver, renames=["eubl=Turdus merula"])
    assert {
        annotation.label for annotation in recording.annotations if not annotation.is_secondary
    } == {"Strix aluco"}
    assert recording.labels == {"Strix aluco", "Turdus merula", "Pica pica", "biophony"}


def test_get_truth_of_reviewed_clip_covers_only_its_species(write_table):
    (clip,) = load_paths(write_table("file,label,review,score\ndawn.wav,owl,rejected,0.6\n"))
    assert np.array_equal(clip.get_truth(["owl", "crow"]), [0, np.nan], equal_nan=True)


def test_get_truth_requires_minimum_overlap():
    get_truth = Recording(Path(), OWL).get_truth
    assert [get_truth(["Strix aluco"], 0, to_s)[0] for to_s in (1, 2)] == [0, 1]
    assert np.isnan(get_truth(["Strix aluco"], 0, 1.6)[0])


def test_assign_splits_keeps_sites_and_duplicates_in_one_split(tmp_path):
    for seed in range(40):
        write_audio(
            tmp_path / ("frog", "owl")[seed % 2] / f"site{seed // 4}" / f"{seed}.wav",
            generate_sound("frog", seed, 0.1),
        )
    recordings = load_paths(tmp_path)
    assign_splits(recordings, SPLIT_FRACTIONS)
    assert len({(r.site, r.split) for r in recordings}) == 10
    assert len({(*r.labels, r.split) for r in recordings}) == 6
    for split in ("train", "test"):
        write_audio(
            tmp_path / "given" / split / "frog" / f"{split}.wav", generate_sound("frog", 0, 0.1)
        )
    with pytest.raises(ConfigError, match=r"two splits: .*test\.wav .test. and .*train\.wav"):
        assign_splits(load_paths(tmp_path / "given"), SPLIT_FRACTIONS)


def test_prepare_dataset_rejects_rare_unknown_and_always_present_classes(tmp_path):
    def get_labels(**options):
        resolver = LabelResolver()
        return prepare_dataset(
            load_paths(tmp_path, resolver=resolver),
            DatasetOptions(sources=None, **options),
            resolver,
        ).labels

    write_audio(write_class_directories(tmp_path) / "frogs" / "one.wav", generate_sound("frog", 99))
    with pytest.raises(ConfigError, match=r"frogs has 1 \(is it frog"):
        get_labels()
    assert get_labels(skip_rare=True) == ["frog", "quarry"]
    assert get_labels(classes=["FROG"]) == ["frog"]
    with pytest.raises(ConfigError, match="no recording has the label quary"):
        get_labels(classes=["quary"])
    for other in ("frogs", "quarry", "background"):
        shutil.rmtree(tmp_path / other)
    with pytest.raises(ConfigError, match="negative example of frog"):
        get_labels()
