"""A project's sites, as its sites table gave them."""

import json
from collections import Counter
from collections.abc import Iterable
from functools import cache

import sqlalchemy as sql

from edgesound.config.recorder import StationSettings
from edgesound.config.sites import Site, format_zone
from edgesound.schedule.timezones import parse_timezone
from edgesound_gateway.store.dialect import insert_new_rows
from edgesound_gateway.store.project_schema import analyses, sites
from edgesound_gateway.store.repository import Repository
from edgesound_gateway.store.schema import stations

_parse_zone = cache(parse_timezone)  # Each call lists the system's zones.


class SiteRepository(Repository):
    def list_sites(self, station: str | None = None) -> list[Site]:
        """By station and start."""
        query = sites.select().order_by(*sites.primary_key)
        rows = self._connection.execute(query.filter_by(station=station) if station else query)
        return [
            Site(
                station=StationSettings(
                    id=row.station,
                    latitude=row.latitude,
                    longitude=row.longitude,
                    timezone=_parse_zone(row.timezone) if row.timezone else None,
                ),
                name=row.name,
                start_s=row.start_s,
                end_s=row.end_s,
                covariates=json.loads(row.covariates),
            )
            for row in rows
        ]

    def replace_sites(self, new_sites: Iterable[Site]) -> None:
        """`new_sites` are in order of start. Other stations stay if they have recordings."""
        connection, rows = self._connection, []
        counts: Counter[str] = Counter()
        for site in new_sites:
            station = site.station
            counts[station.id] += 1
            rows.append(
                {"station": station.id, "deployment": counts[station.id], "name": site.name}
                | {"latitude": station.latitude, "longitude": station.longitude}
                | {"start_s": site.start_s, "end_s": site.end_s}
                | {"timezone": format_zone(station.timezone)}
                | {"covariates": json.dumps(site.covariates)}
            )
        current_stations = sql.select(analyses.c.station).filter_by(superseded_by=None)
        is_unused = sites.c.station.not_in(current_stations)
        is_dropped = stations.c.station.in_(sql.select(sites.c.station).where(is_unused))
        has_no_events = stations.c.station.not_in(sql.select(analyses.c.station))
        is_unlisted = stations.c.station.not_in(counts)
        connection.execute(stations.delete().where(is_dropped, has_no_events, is_unlisted))
        connection.execute(sites.delete().where(sites.c.station.in_(counts) | is_unused))
        insert_new_rows(connection, sites, rows)
        insert_new_rows(connection, stations, [{"station": station} for station in counts])

    def list_archive_stations(self) -> set[str]:
        """The stations that are sites, or whose events came from `analyze`."""
        query = sql.union(sql.select(sites.c.station), sql.select(analyses.c.station))
        return set(self._connection.scalars(query))
