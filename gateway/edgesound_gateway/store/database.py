"""Connections and transactions."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import sqlalchemy as sql
from sqlalchemy.exc import SQLAlchemyError

from edgesound.common.errors import EdgesoundError
from edgesound.common.extras import require_extra
from edgesound_gateway.store.accounts import AccountRepository
from edgesound_gateway.store.aggregates import AggregateRepository
from edgesound_gateway.store.analyses import AnalysisRepository
from edgesound_gateway.store.candidates import CandidateRepository
from edgesound_gateway.store.clips import ClipRepository
from edgesound_gateway.store.detections import DetectionRepository
from edgesound_gateway.store.episodes import EpisodeRepository
from edgesound_gateway.store.errors import convert_error
from edgesound_gateway.store.events import EventRepository
from edgesound_gateway.store.history import HistoryRepository
from edgesound_gateway.store.incidents import IncidentRepository
from edgesound_gateway.store.logs import LogRepository
from edgesound_gateway.store.migration import migrate_database
from edgesound_gateway.store.output_queue import OutputQueueRepository
from edgesound_gateway.store.rejected_messages import RejectedMessageRepository
from edgesound_gateway.store.requests import RequestRepository
from edgesound_gateway.store.reviews import ReviewRepository
from edgesound_gateway.store.schema import gateway_info
from edgesound_gateway.store.sites import SiteRepository
from edgesound_gateway.store.stations import StationRepository
from edgesound_gateway.store.surveys import SurveyRepository
from edgesound_gateway.store.totals import TotalsRepository

_SQLITE_PREFIX = "sqlite:///"
_SQLITE_CACHE_KB = 64_000
_SQLITE_BUSY_TIMEOUT_S = 30
_ACQUIRE_WRITE_LOCK = gateway_info.update().values(format_version=gateway_info.c.format_version)


class Repositories:
    """Every repository, on one connection."""

    def __init__(self, connection: sql.Connection, gateway_id: str) -> None:
        self.accounts = AccountRepository(connection)
        self.aggregates = AggregateRepository(connection)
        self.analyses = AnalysisRepository(connection)
        self.candidates = CandidateRepository(connection)
        self.clips = ClipRepository(connection)
        self.detections = DetectionRepository(connection)
        self.episodes = EpisodeRepository(connection)
        self.events = EventRepository(connection)
        self.history = HistoryRepository(connection)
        self.incidents = IncidentRepository(connection)
        self.logs = LogRepository(connection)
        self.output_queue = OutputQueueRepository(connection, gateway_id)
        self.rejected_messages = RejectedMessageRepository(connection)
        self.requests = RequestRepository(connection)
        self.reviews = ReviewRepository(connection)
        self.sites = SiteRepository(connection)
        self.stations = StationRepository(connection)
        self.surveys = SurveyRepository(connection)
        self.totals = TotalsRepository(connection)


def _create_sqlite_engine(path: Path, *, create: bool) -> sql.Engine:
    if not create and not path.is_file():
        raise EdgesoundError(f"There is no database at {path}. Check `database`.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise EdgesoundError(f"Cannot open {path}: {error.strerror}. Check `database`.") from None
    url = sql.URL.create("sqlite", database=str(path))
    engine = sql.create_engine(url, connect_args={"timeout": _SQLITE_BUSY_TIMEOUT_S})
    pragma = f"PRAGMA cache_size = -{_SQLITE_CACHE_KB}"
    sql.event.listen(engine, "connect", lambda connection, _: connection.execute(pragma))
    return engine


def _create_postgresql_engine(url: str) -> sql.Engine:
    require_extra("postgres")
    try:
        parsed_url = sql.make_url(url).set(drivername="postgresql+psycopg")
    except (ValueError, SQLAlchemyError):  # The URL can contain a password, so it is not shown.
        raise EdgesoundError("`database` must match postgresql://USER@HOST:PORT/NAME.") from None
    return sql.create_engine(parsed_url, pool_pre_ping=True)


class Database(AbstractContextManager["Database"]):
    """`url` is sqlite:///PATH, with PATH unescaped, or postgresql://USER@HOST/NAME.

    Opening creates or migrates the schema. A failure in a transaction raises StoreError as its
    `with` block exits.
    """

    def __init__(self, url: str, *, create: bool = True) -> None:
        if url.startswith(_SQLITE_PREFIX):
            display_name = url.removeprefix(_SQLITE_PREFIX)
            self._engine = _create_sqlite_engine(Path(display_name), create=create)
        else:
            self._engine = _create_postgresql_engine(url)
            display_name = str(self._engine.url.set(drivername="postgresql", query={}))
        try:
            with self._engine.begin() as connection:
                self.gateway_id = migrate_database(connection, display_name)
        except BaseException as error:
            self._engine.dispose()
            if not isinstance(error, SQLAlchemyError):
                raise
            raise EdgesoundError(
                f"Cannot open {display_name}: {convert_error(error)}. Check `database`."
            ) from None

    def __exit__(self, *_: object) -> None:
        self._engine.dispose()

    @contextmanager
    def begin_read(self) -> Iterator[Repositories]:
        """Takes no lock. Each statement sees the data that is committed when it starts."""
        try:
            with self._engine.connect() as connection:
                yield Repositories(connection, self.gateway_id)
        except SQLAlchemyError as error:
            raise convert_error(error) from error

    @contextmanager
    def begin_write(self) -> Iterator[Repositories]:
        """One transaction. Writers are serialized, which keeps the aggregates consistent."""
        try:
            with self._engine.begin() as connection:
                connection.execute(_ACQUIRE_WRITE_LOCK)
                yield Repositories(connection, self.gateway_id)
        except SQLAlchemyError as error:
            raise convert_error(error) from error
