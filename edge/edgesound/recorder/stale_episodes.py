"""Closing events for the alerts and faults that an earlier run left open."""

from collections.abc import Iterable, Mapping, Sequence

from edgesound.protocol.events import AlertEvent, Event, FaultEvent, build_closing_event


def build_restart_closings(
    openings: Iterable[AlertEvent | FaultEvent],
    checkpoint_durations_s: Mapping[str, float],
    recent_events: Sequence[Event],
) -> list[Event]:
    return [
        build_closing_event(
            opening,
            checkpoint_durations_s.get(
                opening.episode, _estimate_duration_s(opening, recent_events)
            ),
            "restart",
        )
        for opening in openings
    ]


def _estimate_duration_s(opening: Event, recent_events: Sequence[Event]) -> float:
    """The time from `opening` to the end of the last event of the same boot and replay mode."""
    ends_s = (
        event.mono_s + (event.duration_s or 0)
        for event in recent_events
        if (event.boot, event.replay) == (opening.boot, opening.replay)
    )
    return round(max(0.0, max(ends_s, default=0) - opening.mono_s), 3)
