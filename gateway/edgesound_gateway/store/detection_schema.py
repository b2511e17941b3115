"""The tables behind the detection search, and the history of verdicts."""

from sqlalchemy import Column, Double, Index, Table, Text

from edgesound_gateway.store.schema import Integer, metadata

# Every index has the dimensions of `detection_counts`, so a search reads only matching rows.
_SEARCH_KEYS = "state", "score_percent", "start_s", "score", "number"

# One narrow row for each detection that is not superseded.
detections = Table(
    "detections",
    metadata,
    Column("number", Integer, primary_key=True, autoincrement=False),  # of the event
    Column("station", Text),
    Column("label", Text),  # the corrected species, or else the model's
    Column("state", Integer),  # see `detection_index.STATES`
    Column("score_percent", Integer),  # rounded down
    Column("start_s", Double),  # -1 if it is unknown
    Column("score", Double),
    Index("detections_by_state", *_SEARCH_KEYS),
    Index("detections_by_station", "station", *_SEARCH_KEYS, "label"),
    Index("detections_by_label", "label", *_SEARCH_KEYS),
)

# A detection counts in three rows: its station's, its label's, and one where both are empty.
detection_counts = Table(
    "detection_counts",
    metadata,
    Column("station", Text, primary_key=True),
    Column("label", Text, primary_key=True),
    Column("day", Integer, primary_key=True),  # since 1970, in UTC
    Column("state", Integer, primary_key=True),
    Column("score_percent", Integer, primary_key=True),
    Column("detection_count", Integer),
    sqlite_with_rowid=False,
)

# Unlike `species`, it includes those with no countable detection.
detection_labels = Table(
    "detection_labels",
    metadata,
    Column("label", Text, primary_key=True),
    Column("common_name", Text),
)

# Append-only. `reviews` has each detection's latest entry.
review_history = Table(
    "review_history",
    metadata,
    Column("number", Integer, primary_key=True),  # of the event
    Column("revision", Integer, primary_key=True),  # from 1
    Column("verdict", Text),
    Column("corrected_label", Text),
    Column("note", Text),
    Column("author", Text),
    Column("reviewed_s", Double),
    Column("request_id", Text),  # the client's idempotency key
)
