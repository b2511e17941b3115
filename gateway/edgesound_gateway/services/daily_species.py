"""The species that the fleet has detected today."""

from datetime import datetime, time, timedelta, tzinfo
from typing import NamedTuple

from edgesound_gateway.store import SLOT_S, Database


class DailySpecies(NamedTuple):
    label: str
    common_name: str | None
    detection_count: int
    is_new: bool  # No station detected it before today.


def list_daily_species(database: Database, zone: tzinfo | None) -> list[DailySpecies]:
    """New species first, and then by descending detection count."""
    today = datetime.now(zone).date()
    first_slot, end_slot = (
        int(datetime.combine(day, time(), zone).timestamp() // SLOT_S)
        for day in (today, today + timedelta(1))
    )
    with database.begin_read() as repositories:
        series_by_label = repositories.totals.get_fleet_species_series(first_slot, end_slot)
        common_names = repositories.aggregates.get_common_names()
        totals = repositories.totals.list_species_totals()
    new_labels = {total.label for total in totals if total.first_slot >= first_slot}
    species = [
        DailySpecies(label, common_names.get(label), int(series.totals.sum()), label in new_labels)
        for label, series in series_by_label.items()
    ]
    return sorted(species, key=lambda row: (not row.is_new, -row.detection_count, row.label))
