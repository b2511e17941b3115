import csv

import pytest

from edgesound_gateway.exports.formats import Export
from edgesound_gateway.exports.options import ExportOptions


@pytest.fixture
def create_export(store, tmp_path):
    def create(format_name, tuned_settings=None, **options):
        options = ExportOptions(**{"timezone": "UTC"} | options)
        return Export(store, format_name, options, None, tmp_path / "clips", tuned_settings)

    return create


@pytest.fixture
def read_table(create_export):
    def read(format_name, **options):
        text = b"".join(create_export(format_name, **options).generate_chunks()).decode()
        delimiter = "\t" if format_name == "raven" else ","
        return list(csv.DictReader(text.splitlines(), delimiter=delimiter))

    return read
