"""Databases that released gateways wrote open whole."""

import ast
import json
from datetime import timezone
from pathlib import Path

import pytest
import sqlalchemy as sql

from edgesound.protocol.events import encode_event
from edgesound_gateway.exports.formats import Export
from edgesound_gateway.exports.options import ExportOptions
from edgesound_gateway.ingest.gap_detector import GapDetector
from edgesound_gateway.services.events import list_alerts, list_latest_detections
from edgesound_gateway.services.fleet import list_stations
from edgesound_gateway.store import Database, DeliveryResult, EventFilter, migration
from support.gateways import (
    RELEASED_DIRECTORY,
    build_message,
    execute_sql,
    get_activity,
    list_stored_events,
    restore_database,
    store_events,
)
from support.samples import build_detection, build_detection_events, build_events, number_events

REWRITTEN_COLUMNS = "format", "facts"
OUTPUT_ID = "739ac9781e201672"  # of the queued notifications in gateway-2


def _describe_schema(url):
    engine = sql.create_engine(url.replace("postgresql:", "postgresql+psycopg:"))
    inspector = sql.inspect(engine)

    def describe_index(index):
        options = index.get("dialect_options", {})
        condition = options.get(f"{engine.dialect.name}_where", "")
        return index["column_names"], bool(index["unique"]), str(condition)

    schema = {
        table: {
            "columns": {
                c["name"]: (str(c["type"]), c["nullable"]) for c in inspector.get_columns(table)
            },
            "primary_key": inspector.get_pk_constraint(table)["constrained_columns"],
            "unique": [c["column_names"] for c in inspector.get_unique_constraints(table)],
            "indexes": {i["name"]: describe_index(i) for i in inspector.get_indexes(table)},
        }
        for table in inspector.get_table_names()
    }
    engine.dispose()
    return schema


def _describe_new_schema(url):
    with Database(url):
        return _describe_schema(url)


def _read_rows(url, schema):
    """Of the tables and columns in `schema`, except those that the migration rewrites."""
    queries = (
        f"SELECT {', '.join(c for c in table['columns'] if c not in REWRITTEN_COLUMNS)} FROM {name}"
        for name, table in schema.items()
    )
    return {query: sorted(execute_sql(url, query), key=repr) for query in queries}


@pytest.fixture
def format_2_url(database):
    restore_database(database, f"gateway-2.{database.partition(':')[0]}.sql")
    return database


def test_migrate_format_1_fills_the_derived_tables(tmp_path):
    url = f"sqlite:///{tmp_path}/gateway.db"
    restore_database(url, "gateway-1.sqlite.sql")
    expected = [json.loads(text) for (text,) in execute_sql(url, "SELECT payload FROM events")]
    with Database(url) as database:
        assert list_stored_events(database) == expected
        assert list_latest_detections(database, "oak-07", 9)[0].start == "2027-01-15T08:00:00.000Z"
        assert len(list_alerts(database, is_open=True, limit=9)) == 1
        assert len(list_alerts(database, is_open=False, limit=9)) == 1
        assert get_activity(database).species[0].by_day[-1] == 1
        (station,) = list_stations(database, 1e9)
        assert (station.faults, station.stored, station.state) == (["heat"], 7, "online")
        with database.begin_read() as repositories:
            where = EventFilter(labels=["Strix aluco"], models=["m"], min_score=0.9)
            assert len(repositories.events.list_events(where, 9).items) == 1
        store_events(database, build_detection_events(1), "bb")
        assert len(list_stored_events(database)) == 8
    schemas = _describe_schema(url), _describe_new_schema(f"sqlite:///{tmp_path}/new.db")
    for schema in schemas:
        for table in ("about", "clocks", "events"):  # Format 1 declared NOT NULL and BIGINT here.
            schema[table]["columns"] = set(schema[table]["columns"])
    assert schemas[0] == schemas[1]


def test_migrate_format_2_keeps_every_row_and_gives_the_new_schema(format_2_url, tmp_path, request):
    new_url = f"sqlite:///{tmp_path}/new.db"
    if format_2_url.startswith("postgresql"):
        new_url = request.getfixturevalue("postgres").create_database()
    old_schema = _describe_schema(format_2_url)
    expected_rows = _read_rows(format_2_url, old_schema)
    assert _describe_new_schema(format_2_url) == _describe_new_schema(new_url)
    assert _read_rows(format_2_url, old_schema) == expected_rows
    assert execute_sql(format_2_url, "SELECT format FROM about") == [(6,)]
    query = "SELECT payload, score, model, source FROM events"
    for payload, *values in execute_sql(format_2_url, query):
        assert values == [json.loads(payload).get(key) for key in ("score", "model", "source")]


def test_migrate_format_2_keeps_events_reviews_requests_and_exports(format_2_url, tmp_path):
    lines = (RELEASED_DIRECTORY / "wire-1.tsv").read_text(encoding="utf-8").splitlines()
    wire_messages = [json.loads(line.split("\t")[1]) for line in lines]
    with Database(format_2_url) as database:
        assert list_stored_events(database) == [m for m in wire_messages if "seq" in m]
        for name in ("csv", "history"):
            options = ExportOptions(include_all=True)
            chunks = Export(database, name, options, timezone.utc, tmp_path).generate_chunks()
            released = (RELEASED_DIRECTORY / f"gateway-2.{name}-export.csv").read_text("utf-8")
            lines = b"".join(chunks).decode().splitlines()
            for line, released_line in zip(lines, released.splitlines(), strict=True):
                # Only the CSV table has gained columns, at its end.
                assert (
                    line.startswith(f"{released_line},") if name == "csv" else line == released_line
                )
        (alert,) = list_alerts(database, is_open=False, limit=9)
        assert (bool(alert.acknowledged), alert.note) == (True, "Patrol sent")
        with database.begin_read() as repositories:
            ((request, _),) = repositories.requests.get_next_requests()
            assert request.text == "birds: {threshold: 0.6}"
            (rejected,) = repositories.rejected_messages.list_messages(9)
            assert (rejected.topic, rejected.sample) == ("edgesound/oak-07/alert", "{")
        store_events(database, build_detection_events(1))
        (station,) = list_stations(database, 1e9)
        assert (station.stored, station.faults) == (18, ["no_microphone"])


def test_migrate_format_2_keeps_queued_notifications_and_their_ids(format_2_url):
    query = "SELECT facts FROM notices ORDER BY number"
    old_payloads = [json.loads(text) for (text,) in execute_sql(format_2_url, query)]
    assert len(old_payloads) == 6
    with Database(format_2_url) as database, database.begin_write() as repositories:
        for number, expected in enumerate(old_payloads, start=1):
            queued = repositories.output_queue.get_next_message(OUTPUT_ID)
            if expected["type"].endswith("closed"):
                expected |= {"interrupted": False, "interruption": None}
            assert queued.message.payload == expected
            assert queued.message.sequence_key.endswith(expected["event"].get("episode", "Owl"))
            assert queued.idempotency_key == f"{database.gateway_id}-{number}"
            repositories.output_queue.record_result(queued, DeliveryResult("delivered"), 0)
        assert repositories.output_queue.count_messages(OUTPUT_ID) == (0, 0)


def test_migrate_format_2_keeps_gaps_repairable(tmp_path):
    url = f"sqlite:///{tmp_path}/gateway.db"
    restore_database(url, "gateway-2-queue.sqlite.sql")
    with Database(url) as database:
        assert list_latest_detections(database, "oak-07", 9)[0].review == "confirmed"
        detector = GapDetector(database)
        # The stored status of ash-02 has a 65-character log id.
        for station, status in execute_sql(url, "SELECT station, status FROM stations"):
            detector.observe_message(build_message(station, "online", {"online": True}))
            detector.observe_message(build_message(station, "status", json.loads(status)))
        assert [(s, r.log) for s, r in detector.build_due_requests(0)] == [("oak-07", "aa")]
        store_events(database, build_events(build_detection(500)))
        assert list_stations(database, 1e9, "oak-07")[0].stored == 6


def _assert_failed_migration_changes_nothing(url, monkeypatch):
    upgrade_schema = migration._upgrade_schema
    schema = _describe_schema(url)
    rows = _read_rows(url, schema)
    monkeypatch.setattr(migration, "_upgrade_schema", lambda *args: upgrade_schema(*args) or 1 / 0)
    with pytest.raises(ZeroDivisionError):
        Database(url)
    assert (_describe_schema(url), _read_rows(url, schema)) == (schema, rows)
    monkeypatch.setattr(migration, "_upgrade_schema", upgrade_schema)
    assert "rewinds" in _describe_new_schema(url)


def test_migrate_format_1_rolls_back_on_failure(tmp_path, monkeypatch):
    url = f"sqlite:///{tmp_path}/gateway.db"
    restore_database(url, "gateway-1.sqlite.sql")
    _assert_failed_migration_changes_nothing(url, monkeypatch)


def test_migrate_format_2_rolls_back_on_failure(format_2_url, monkeypatch):
    _assert_failed_migration_changes_nothing(format_2_url, monkeypatch)


def test_revisions_import_no_application_code():
    modules = {
        getattr(node, "module", None) or node.names[0].name
        for path in Path(migration.__file__).with_name("revisions").rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Import | ast.ImportFrom)
    }
    assert "alembic" in modules
    assert [name for name in modules if name.startswith("edgesound")] == []


def test_migrate_format_2_supersedes_a_repeated_import(format_2_url):
    for log in ("first", "second"):
        (event,) = number_events(build_detection_events(1), log)
        payload = encode_event(event.model_copy(update={"file": "card/a.wav"}))
        execute_sql(
            format_2_url,
            "INSERT INTO events (station, log, seq, kind, payload) "
            f"VALUES ('oak-07', '{log}', 1, 'detection', '{payload}')",
        )
    with Database(format_2_url) as database, database.begin_read() as repositories:
        events = repositories.events.stream_events(EventFilter())
        assert [event.body.log for event in events if event.body.file] == ["second"]
