"""The gateway's database. All SQL is in this package, behind the repositories of `Database`."""

from edgesound_gateway.store.accounts import Account
from edgesound_gateway.store.analyses import Analysis, Method, get_analysis_key
from edgesound_gateway.store.candidates import Candidates
from edgesound_gateway.store.clip_files import MAX_CLIP_BYTES, ClipFiles
from edgesound_gateway.store.clips import Clip, ClipState
from edgesound_gateway.store.database import Database, Repositories
from edgesound_gateway.store.deployments import (
    METRES_PER_DEGREE,
    Deployment,
    Position,
    find_deployment,
)
from edgesound_gateway.store.detection_index import ClipLocation, ReviewState
from edgesound_gateway.store.detections import DetectionFilter, DetectionSort
from edgesound_gateway.store.errors import StoreError
from edgesound_gateway.store.event_filter import EventFilter
from edgesound_gateway.store.events import Page
from edgesound_gateway.store.incident_schema import compute_alert_id
from edgesound_gateway.store.incidents import (
    EntryKind,
    Incident,
    Scope,
    StoredAlert,
    TimelineEntry,
    Verdict,
)
from edgesound_gateway.store.ingestion import IngestResult
from edgesound_gateway.store.logs import EventCounts, StoredLog
from edgesound_gateway.store.output_queue import (
    DeliveryResult,
    FailedMessage,
    OutputMessage,
    Payload,
    QueuedMessage,
)
from edgesound_gateway.store.ranges import Ranges, clip_ranges
from edgesound_gateway.store.rejected_messages import RejectedMessage, Rejection
from edgesound_gateway.store.requests import StoredRequest
from edgesound_gateway.store.reviews import HistoryEntry, ReviewChange
from edgesound_gateway.store.schema import SLOT_S
from edgesound_gateway.store.stations import Station
from edgesound_gateway.store.stored_event import (
    StoredEvent,
    build_interrupted_event,
    build_stored_event,
)
from edgesound_gateway.store.totals import SlotSeries, SpeciesTotal

__all__ = [
    "MAX_CLIP_BYTES",
    "METRES_PER_DEGREE",
    "SLOT_S",
    "Account",
    "Analysis",
    "Candidates",
    "Clip",
    "ClipFiles",
    "ClipLocation",
    "ClipState",
    "Database",
    "DeliveryResult",
    "Deployment",
    "DetectionFilter",
    "DetectionSort",
    "EntryKind",
    "EventCounts",
    "EventFilter",
    "FailedMessage",
    "HistoryEntry",
    "Incident",
    "IngestResult",
    "Method",
    "OutputMessage",
    "Page",
    "Payload",
    "Position",
    "QueuedMessage",
    "Ranges",
    "RejectedMessage",
    "Rejection",
    "Repositories",
    "ReviewChange",
    "ReviewState",
    "Scope",
    "SlotSeries",
    "SpeciesTotal",
    "Station",
    "StoreError",
    "StoredAlert",
    "StoredEvent",
    "StoredLog",
    "StoredRequest",
    "TimelineEntry",
    "Verdict",
    "build_interrupted_event",
    "build_stored_event",
    "clip_ranges",
    "compute_alert_id",
    "find_deployment",
    "get_analysis_key",
]  # fmt: skip
