"""`/metrics`, for Prometheus."""

from collections.abc import Callable, Iterator

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from edgesound.protocol.timestamps import parse_time
from edgesound_gateway.services.responses import StationOverview
from edgesound_gateway.web import api
from edgesound_gateway.web.context import GatewayContext, GatewayDependency

router = APIRouter()
_STATION_GAUGES: dict[str, tuple[str, Callable[[StationOverview], float | None]]] = {
    "online": ("1 if it is connected and reporting.", lambda s: s.state == "online"),
    "needs_attention": ("1 if the Fleet page lists a concern.", lambda s: s.urgency > 0),
    "never_connected": ("1 if it is only provisioned.", lambda s: "never connected" in s.concerns),
    "duplicate_id": ("1 if two units use its id.", lambda s: "duplicate id" in s.concerns),
    "last_heard_seconds": (
        "Unix time of its latest message.",
        lambda s: parse_time(s.heard) if s.heard else None,
    ),
    "faults": ("Open faults.", lambda s: len(s.faults)),
    "backlog_events": ("Unsent events on the recorder.", lambda s: s.backlog),
    "stored_events": ("Events in the gateway.", lambda s: s.stored),
    "lost_events": ("Events pruned or overwritten before they arrived.", lambda s: s.lost),
    "completeness_ratio": ("Stored events divided by logged events.", lambda s: s.completeness),
    "battery_percent": ("Battery charge.", lambda s: s.battery_percent),
    "level_dbfs": ("Microphone level.", lambda s: s.level_dbfs),
    "disk_free_megabytes": ("Free disk space on the recorder.", lambda s: s.disk_free_mb),
    "temperature_celsius": ("Processor temperature.", lambda s: s.temperature_c),
}


class _GatewayCollector(Collector):
    def __init__(self, gateway: GatewayContext) -> None:
        self._gateway = gateway

    def collect(self) -> Iterator[Metric]:
        gateway = self._gateway
        stations = [station for station in api.list_stations(gateway) if not station.retired]
        for name, (help_text, get_value) in _STATION_GAUGES.items():
            family = GaugeMetricFamily(f"edgesound_station_{name}", help_text, labels=["station"])
            for station in stations:
                if (value := get_value(station)) is not None:
                    family.add_metric([station.station], value)
            yield family
        with gateway.database.begin_read() as repositories:
            open_alert_count = repositories.episodes.count_open_episodes("alert")
            incident_counts = repositories.incidents.count_open_incidents()
            rejected_count = repositories.rejected_messages.count_messages()
        delivery = gateway.outputs.get_delivery_status(0)
        for name, help_text, value in (
            ("up", "1 if the broker and the database respond.", not gateway.receiver.error_message),
            ("open_alerts", "Alerts that have not ended.", open_alert_count),
            ("waiting_notifications", "Messages not yet delivered.", delivery.pending),
            ("failed_notifications", "Messages that failed permanently.", delivery.failed),
        ):
            yield GaugeMetricFamily(f"edgesound_{name}", help_text, value)
        family = GaugeMetricFamily(
            "edgesound_open_incidents", "Incidents that have not ended.", labels=["confidence"]
        )
        for confidence in ("possible", "likely"):
            family.add_metric([confidence], incident_counts.get(confidence == "likely", 0))
        yield family
        yield CounterMetricFamily(
            "edgesound_rejected_messages", "Messages that were not stored.", rejected_count
        )


@router.get("/metrics", operation_id="metrics_metrics_get", response_class=PlainTextResponse)
def get_metrics(gateway: GatewayDependency) -> Response:
    return Response(generate_latest(_GatewayCollector(gateway)), media_type=CONTENT_TYPE_LATEST)
