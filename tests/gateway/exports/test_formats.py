"""The export formats and their filters."""

import csv
from dataclasses import replace
from datetime import timezone
from zoneinfo import ZoneInfo

import pytest

from edgesound.common.errors import ConfigError
from edgesound.common.export_formats import ExportFormatName
from edgesound.detect.findings import ClockSet
from edgesound.store.failover_log import FailoverEventLog
from edgesound_gateway.app.project import build_project_config
from edgesound_gateway.exports.filters import parse_time_bound
from edgesound_gateway.exports.formats import EXPORT_FORMATS, generate_export
from edgesound_gateway.exports.options import ExportOptions
from edgesound_gateway.store import Database
from support.gateways import build_summary_event, store_events
from support.samples import ANCHOR, build_alert, build_detection, build_events
from support.tools import parse_json_lines, run_edgesound

DAY_S = 86_400
FIRST_POSITION, SECOND_POSITION = (43.61234, 3.91234), (44.5, -1.5)


@pytest.fixture
def export_rows(store, tmp_path):
    """Four days from 15 January: detected, no effort, not detected, detected after a move."""
    unsynced_anchor = replace(ANCHOR, utc_s=0, is_synced=False)
    raven = build_detection(2 * DAY_S, label="Corvus corax", common_name="=cmd|' /C calc'!A0")
    days = [
        (0, 60.0, FIRST_POSITION),
        (1, 0.0, FIRST_POSITION),
        (2, 60.0, FIRST_POSITION),
        (3, 60.0, SECOND_POSITION),
    ]
    events = [
        *build_events(build_detection(10), anchor=unsynced_anchor),
        *build_events(ClockSet(start_s=20, mono_to_utc_s=ANCHOR.utc_s - ANCHOR.mono_s)),
        *build_events(
            build_detection(2 * DAY_S),
            raven,
            build_detection(3 * DAY_S + 5),
            build_alert(),
            build_alert("closed"),
            build_alert(),
        ),
        *build_events(build_detection(9, label="Dromaius", range="unexpected")),
        build_events(build_detection(2 * DAY_S))[0].model_copy(update={"replay": True}),
        *(build_summary_event(day * DAY_S, usable_s, position) for day, usable_s, position in days),
    ]
    store_events(store, events)
    store_events(store, [build_summary_event(DAY_S, station="elm-2")])
    with store.begin_write() as repositories:
        repositories.reviews.set_verdict("oak-07", "aa-3", "rejected", "")
        repositories.reviews.set_verdict("oak-07", "aa-5", "confirmed", "@twice\tover")

    def read_rows(name, zone=timezone.utc, **options):
        lines = generate_export(store, name, ExportOptions(**options), zone, tmp_path)
        if name == "jsonl":
            return parse_json_lines("".join(lines))
        return list(csv.DictReader(lines, delimiter="\t" if name == "raven" else ","))

    return read_rows


def test_export_csv_corrects_times_and_escapes_formulas(export_rows):
    first, raven, moved, *alerts = export_rows("csv")
    assert (first["start"], first["clock"]) == ("2027-01-15T08:00:10.000Z", "corrected")
    assert (first["deployment"], moved["deployment"], moved["longitude"]) == (
        "oak-07.1",
        "oak-07.2",
        "-1.5",
    )
    assert (raven["common_name"][:2], moved["note"]) == ("'=", "'@twice\tover")
    assert sorted(alert["end"] for alert in alerts) == ["", "2027-01-15T08:00:20.000Z"]
    assert len(export_rows("csv", include_all=True)) == 8


def test_export_filters_by_station_species_and_time(export_rows):
    def export_ids(**options):
        return [row["id"] for row in export_rows("csv", **options)]

    assert export_ids(species=["tawny owl"]) == ["aa-1", "aa-5"]
    assert export_ids(since="2027/1/16", until="2027-01-17") == ["aa-4"]
    assert export_ids(stations=["elm-2"]) == []
    assert len(export_ids(species=["chainsaw"])) == 2
    assert [e["seq"] for e in export_rows("jsonl", species=["Corvus corax"])] == [4]
    for options in ({"species": ["Tawny Owel"]}, {"stations": ["oak-7"]}):
        with pytest.raises(ConfigError, match="Did you mean"):
            export_ids(**options)


def test_parse_time_bound_rejects_an_ambiguous_date():
    assert parse_time_bound("20270520", timezone.utc) == parse_time_bound(
        "2027-05-20t02:00+02:00", None
    )
    with pytest.raises(ConfigError, match="year first"):
        parse_time_bound("05/06/2027", None)


def test_export_history_has_na_without_effort(export_rows):
    rows = {(row["species"], row["site"]): list(row.values())[5:] for row in export_rows("history")}
    assert rows["Strix aluco", "oak-07.1"] == ["1", "NA", "0", "NA"]
    assert rows["Strix aluco", "oak-07.2"] == ["NA", "NA", "NA", "1"]
    assert rows["Strix aluco", "elm-2.1"] == ["NA", "0", "NA", "NA"]
    assert rows["(minutes listened)", "oak-07.1"] == ["1.0", "0.0", "1.0", "0.0"]
    assert {species for species, _ in rows} == {"Strix aluco", "Corvus corax", "(minutes listened)"}
    assert list(export_rows("history", ZoneInfo("Pacific/Honolulu"))[0])[5] == "2027-01-14"


def test_export_darwin_core(export_rows):
    first, _, moved = export_rows("dwc")
    assert (first["basisOfRecord"], first["scientificName"]) == (
        "MachineObservation",
        "Strix aluco",
    )
    assert first["eventDate"] == "2027-01-15T08:00:10.000Z/2027-01-15T08:00:13.000Z"
    assert [row["identificationVerificationStatus"] for row in (first, moved)] == [
        "unverified",
        "confirmed",
    ]


def test_export_ebird_has_one_checklist_for_a_site_and_day(store, create_export, monkeypatch):
    raven = build_detection(600, label="Corvus corax", common_name='Raven, "Common"\n')
    unreviewed = build_detection(0, label="Tyto alba")
    detections = build_events(build_detection(60), build_detection(120), raven, unreviewed)
    events = store_events(store, [*detections, build_summary_event(0, position=SECOND_POSITION)])
    with store.begin_write() as repositories:
        for event in events[:3]:
            repositories.reviews.set_verdict("oak-07", event.id, "confirmed", "")
    export = create_export("ebird", timezone="+05:45")
    rows = [line.split(",") for line in b"".join(export.generate_chunks()).decode().splitlines()]
    assert [row[:4] for row in rows] == [
        ["Tawny Owl", "Strix", "aluco", "X"],
        ["Raven Common", "Corvus", "corax", "X"],
    ]
    for row in rows:
        assert (len(row), row[5:10]) == (19, ["oak-07", "44.5", "-1.5", "01/15/2027", "13:46"])
    monkeypatch.setattr("edgesound_gateway.exports.ebird.MAX_FILE_BYTES", 200)
    with pytest.raises(ConfigError, match="eBird takes"):
        next(export.generate_chunks())


def test_export_csv_has_the_noise_flag(store, read_table):
    store_events(store, build_events(build_detection(noise=("aircraft", "vehicle"))))
    assert read_table("csv")[0]["noise"] == "aircraft;vehicle"


def test_export_jsonl_omits_a_file_name_with_a_position_when_blurring(store, create_export):
    file_name = "/card/20270115T080000+1000_REC [-27.4705 153.0260].flac"
    store_events(store, [build_events(build_detection())[0].model_copy(update={"file": file_name})])
    assert b"27.4705" not in b"".join(create_export("jsonl", blur_km=5).generate_chunks())


def test_export_formats_match_the_commands_choices():
    assert set(EXPORT_FORMATS) == {name.value for name in ExportFormatName}


def test_export_blurs_positions_in_every_format(export_rows):
    for name in EXPORT_FORMATS.keys() - {"clips"}:
        assert "43.612" not in str(export_rows(name, blur_km=10))
    row = export_rows("dwc", blur_km=10)[0]
    assert abs(float(row["decimalLatitude"]) - FIRST_POSITION[0]) < 0.045
    assert (row["coordinateUncertaintyInMeters"], "10 km" in row["dataGeneralizations"]) == (
        "7172",
        True,
    )


def test_export_jsonl_corrects_times_only_on_request(export_rows):
    assert export_rows("jsonl", stations=["oak-07"])[0]["clock"] == "unsynced"
    event = export_rows("jsonl", stations=["oak-07"], correct_times=True)[0]
    assert (event["end"], event["clock"]) == ("2027-01-15T08:00:13.000Z", "corrected")


def test_export_data_directory_keeps_the_output_after_an_error(tmp_path):
    with FailoverEventLog(tmp_path, "oak-07") as event_log:
        event_log.run_with_log(lambda log: log.append_records(build_events(build_detection())))
    options = "export", "--data-dir", tmp_path, "-o", tmp_path / "out.csv"
    run_edgesound(*options)
    assert "No station has detected" in run_edgesound(*options, "--species", "Emu", status=1).stderr
    assert "Tawny Owl" in (tmp_path / "out.csv").read_text()


def test_export_project_writes_a_table_and_its_methods(tmp_path):
    with Database(build_project_config(tmp_path).database) as database:
        detection = build_events(build_detection())[0].model_copy(update={"model": "birdnet-2.4"})
        store_events(database, [detection, build_summary_event(0)])
    table_path, methods_path = tmp_path / "histories.csv", tmp_path / "methods.txt"
    options = "export", "--project", tmp_path, "--format", "history", "--timezone", "UTC"
    run_edgesound(*options, "-o", table_path, "--methods", methods_path)
    assert "Strix aluco,oak-07.1,oak-07,NA,NA,1\n" in table_path.read_text()
    for phrase in ("0.02 hours", "2027-01-15", "threshold of 0.5", "1-day", "Kahl, S."):
        assert phrase in methods_path.read_text()
    result = run_edgesound(*options, "--methods", tmp_path / "project.db", status=1)
    assert "would overwrite" in result.stderr
