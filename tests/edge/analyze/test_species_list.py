"""Species lists."""

import pytest

import edgesound as package
from edgesound.analyze.species_list import read_species_list
from edgesound.common.errors import ConfigError
from edgesound.config.detection import BirdSettings
from edgesound.detect.species_table import build_species_table
from support.fake_models import FakeSpeciesClassifier


def test_read_species_list_accepts_spreadsheet_exports(birdnet_dir, tmp_path):
    model, path = package.load_model(birdnet_dir / "birdnet"), tmp_path / "list.csv"
    path.write_text(
        "\ufeffOur birds\r\nSpecies;Notes\r\n\r\nSTRIX ALUCO;\r\neurasian blackbird\r\n"
    )
    assert {model.labels[i] for i in read_species_list(path, model)} == {
        "Strix aluco",
        "Turdus merula",
    }
    path.write_text("# none known\nTurdus merla\n")
    with pytest.raises(ConfigError, match=r"line 2, 'Turdus merla'\. Did you mean 'Turdus merula'"):
        read_species_list(path, model)


class NamedClassifier(FakeSpeciesClassifier):
    languages = ["en"]
    names = {
        "Accipiter cooperii": "Cooper's Hawk",
        "Accipiter gentilis": "Northern Goshawk",
        "Tyto alba": "Barn Owl",
        "Poecile atricapillus": "Black-capped Chickadee",
        "Megascops asio": "Eastern Screech-Owl",
        "Strix varia": "Barred Owl",
    }
    labels = list(names)

    def get_common_names(self, language="en"):
        return list(self.names.values())


@pytest.mark.parametrize(
    ("text", "indices", "warning"),
    [
        ("Astur cooperii\nAstur atricapillus_American Goshawk\nTyto furcata", (0, 1, 2), ""),
        ("American Barn Owl\n# Strix varia, heard once", (2,), ""),
        ("Code\nBCCH\nEASO\nBADO", (3, 4, 5), ""),
        ("Tyto alba, Strix varia\nA hawk (Accipiter cooperii)", (0, 2, 5), ""),
        ("COHA\nBAOW", (0,), "BAOW could be Barn Owl or Barred Owl"),
        ("Tyto alba\nRaphus cucullatus", (2,), "line 2, 'Raphus cucullatus'"),
    ],
)
def test_read_species_list_matches_current_names_and_codes(
    tmp_path, caplog, text, indices, warning
):
    (tmp_path / "list.txt").write_text(text)
    assert read_species_list(tmp_path / "list.txt", NamedClassifier()) == indices
    warnings = "".join(r.getMessage() for r in caplog.records if r.levelname == "WARNING")
    assert warning in warnings if warning else not warnings


def test_build_species_table_accepts_a_current_name():
    table = build_species_table(NamedClassifier(), BirdSettings(thresholds={"Tyto furcata": 0.99}))
    assert table.thresholds[2] == 0.99
