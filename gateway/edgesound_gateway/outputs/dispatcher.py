"""Enqueue messages in the transaction of their cause, so that a restart loses none."""

from collections.abc import Mapping
from dataclasses import replace

from edgesound.protocol.events import DetectionEvent
from edgesound_gateway.outputs.base import IngestResult, Output, StationStateChange
from edgesound_gateway.outputs.worker import OutputWorker
from edgesound_gateway.store import Database, Repositories


def _apply_stored_state(repositories: Repositories, result: IngestResult) -> IngestResult:
    """Add the new species that a review had listed, and remove retired stations' faults."""
    labels = {
        event.body.label
        for event in result.events
        if isinstance(event.body, DetectionEvent) and event.is_countable
    }
    faults = [
        event for event in (*result.events, *result.interrupted) if event.body.kind == "fault"
    ]
    retired_stations = repositories.stations.find_retired_stations(
        {fault.body.station for fault in faults}
    )
    excluded_numbers = {fault.number for fault in faults if fault.body.station in retired_stations}
    return replace(
        result,
        new_species=result.new_species | repositories.aggregates.claim_confirmed_species(labels),
        events=[event for event in result.events if event.number not in excluded_numbers],
        interrupted=[event for event in result.interrupted if event.number not in excluded_numbers],
    )


class OutputDispatcher:
    def __init__(self, outputs_by_name: Mapping[str, Output], database: Database) -> None:
        self._outputs = list(outputs_by_name.values())
        self.workers: dict[str, OutputWorker] = {}  # by output id
        for name, output in outputs_by_name.items():
            self.workers.setdefault(output.id, OutputWorker(name, output, database))
        self._enqueued_output_ids: set[str] = set()

    def enqueue_change(
        self, repositories: Repositories, change: IngestResult | StationStateChange
    ) -> None:
        if isinstance(change, IngestResult):
            change = _apply_stored_state(repositories, change)
        for output in self._outputs:
            if repositories.output_queue.enqueue_messages(output.id, output.build_messages(change)):
                self._enqueued_output_ids.add(output.id)

    def wake_workers(self) -> None:
        """Call after the transaction of `enqueue_change` is committed."""
        while self._enqueued_output_ids:
            self.workers[self._enqueued_output_ids.pop()].signal_new_messages()
