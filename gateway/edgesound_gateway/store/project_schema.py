"""The tables of sites, analysed recordings and candidates."""

from sqlalchemy import Boolean, Column, Double, Index, Table, Text

from edgesound_gateway.store.schema import Integer, metadata

sites = Table(
    "sites",
    metadata,
    Column("station", Text, primary_key=True),
    Column("deployment", Integer, primary_key=True),  # from 1, in order of start
    Column("name", Text),
    Column("latitude", Double),
    Column("longitude", Double),
    Column("timezone", Text),
    Column("start_s", Double),
    Column("end_s", Double),
    Column("covariates", Text),  # JSON
)

# One row for each analysis of a recording. `events.analysis` refers to it.
analyses = Table(
    "analyses",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("station", Text),
    Column("start_s", Double),
    Column("content", Text),  # the events' `recording`; null for the output of release 0.1.0
    Column("path", Text),  # where the file was last seen
    Column("log", Text),
    Column("duration_s", Double),
    Column("input_digest", Text),  # of the method and the position; null unless it can be skipped
    Column("method", Text),  # null outside a project
    Column("superseded_by", Integer),  # null while it is current
    Column("is_sampled", Boolean),  # true once its clips are extracted, and null before
    Index("analyses_by_start", "station", "start_s"),
    Index("analyses_by_content", "content"),
    Index("analyses_by_path", "path"),
    Index("analyses_by_successor", "superseded_by"),
)

methods = Table(
    "methods",
    metadata,
    Column("method", Text, primary_key=True),
    Column("description", Text),  # JSON
)

# Saves reading a file again while its size and modification time are unchanged.
file_digests = Table(
    "file_digests",
    metadata,
    Column("path", Text, primary_key=True),
    Column("state", Text),
    Column("content", Text),
)

candidates = Table(
    "candidates",
    metadata,
    Column("station", Text, primary_key=True),
    Column("analysis", Integer, primary_key=True),  # 0 for a recorder's
    Column("boot", Text, primary_key=True),
    Column("mono_s", Double, primary_key=True),
    Column("label", Text, primary_key=True),
    Column("model", Text),
    Column("start_s", Double),  # uncorrected
    Column("clock", Text),
    Column("hits", Text),  # JSON
)
