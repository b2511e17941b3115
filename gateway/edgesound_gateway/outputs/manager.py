"""Run the configured outputs, and report their status to the rest of the gateway."""

import time
from contextlib import AbstractContextManager

from pydantic import ValidationError

from edgesound.protocol.timestamps import format_time
from edgesound_gateway.config.gateway import GatewayConfig
from edgesound_gateway.outputs.base import IngestResult
from edgesound_gateway.outputs.dispatcher import OutputDispatcher
from edgesound_gateway.outputs.formatting import format_title
from edgesound_gateway.outputs.notifications import Notification
from edgesound_gateway.outputs.registry import create_context, create_outputs
from edgesound_gateway.outputs.station_monitor import StationMonitor
from edgesound_gateway.services.responses import DeliveryFailure, DeliveryStatus, OutputStatus
from edgesound_gateway.store import Database, FailedMessage, Repositories

_STOP_TIMEOUT_S = 5


class OutputManager(AbstractContextManager["OutputManager"]):
    def __init__(self, config: GatewayConfig, database: Database) -> None:
        outputs = create_outputs(config, create_context(config, database))
        with database.begin_write() as repositories:
            repositories.incidents.store_settings(config.incidents)
        self._database = database
        self._dispatcher = OutputDispatcher(outputs, database)
        self.workers = list(self._dispatcher.workers.values())
        self._monitor = StationMonitor(config, database, self._dispatcher, time.time())

    def __enter__(self) -> "OutputManager":
        for worker in self.workers:
            worker.thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        for worker in self.workers:
            worker.request_stop()
        for worker in self.workers:
            worker.thread.join(_STOP_TIMEOUT_S)

    @property
    def error_messages(self) -> list[str]:
        return list(filter(None, (worker.error_message for worker in self.workers)))

    @property
    def is_alive(self) -> bool:
        return all(worker.thread.is_alive() for worker in self.workers)

    def enqueue_change(self, repositories: Repositories, result: IngestResult) -> None:
        self._dispatcher.enqueue_change(repositories, result)

    def wake_workers(self) -> None:
        """Call after the transaction of `enqueue_change` is committed."""
        self._dispatcher.wake_workers()

    def check_stations(self, broker_error_message: str | None = None) -> None:
        """`broker_error_message` is None while the gateway is connected and subscribed."""
        if self.workers:
            self._monitor.check_conditions(time.time(), broker_error_message)

    def get_delivery_status(self, limit: int) -> DeliveryStatus:
        """The counts of each output, and the latest `limit` permanent failures."""
        names_by_id = {worker.output.id: worker.name for worker in self.workers}
        with self._database.begin_read() as repositories:
            counts = [repositories.output_queue.count_messages(key) for key in names_by_id]
            failures = repositories.output_queue.list_failures(list(names_by_id), limit)
        outputs = [
            OutputStatus(
                output=worker.name,
                pending=pending_count,
                failed=failed_count,
                error_message=worker.error_message,
            )
            for worker, (pending_count, failed_count) in zip(self.workers, counts, strict=True)
        ]
        return DeliveryStatus(
            pending=sum(output.pending for output in outputs),
            failed=sum(output.failed for output in outputs),
            outputs=outputs,
            failures=[_describe_failure(names_by_id[row.output_id], row) for row in failures],
        )


def _describe_failure(output_name: str, failure: FailedMessage) -> DeliveryFailure:
    try:
        notification = Notification.model_validate(failure.payload)
        title = format_title(notification)
    except (ValidationError, KeyError):  # An output can queue any JSON object.
        notification, title = None, "Message"
    return DeliveryFailure(
        output=output_name,
        title=title,
        station=notification.station if notification else None,
        type=notification.type if notification else None,
        time=notification.time if notification else None,
        failed=format_time(failure.failed_s),
        error_message=failure.error_message,
    )
