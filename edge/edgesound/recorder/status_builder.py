"""Builds the recorder's status. It runs on other threads, so a stalled recorder still reports."""

import platform
from functools import cache
from importlib.metadata import version
from typing import Any

from edgesound.common import board
from edgesound.detect.classifier_set import ClassifierSet
from edgesound.protocol.events import FORMAT_VERSION
from edgesound.protocol.status import ActiveSettings, RemoteStatus, StationStatus
from edgesound.protocol.timestamps import format_time
from edgesound.recorder.recorder import Recorder

STALLED_LAG_S = 60.0
_EXTENT_COUNT = 4  # The uplink replaces `earlier` with its own selection.
_MAX_RULE_COUNT = 16


@cache
def get_versions() -> dict[str, str]:
    return {
        "edgesound": version("edgesound"),
        "litert": version("ai-edge-litert"),
        "python": platform.python_version(),
    }


def build_active_settings(classifiers: ClassifierSet) -> ActiveSettings:
    birds, rules = classifiers.settings.birds, classifiers.rules[:_MAX_RULE_COUNT]
    values: dict[str, Any] = {
        "threshold": birds.base_threshold if classifiers.species_id else None,
        "hop_s": birds.hop_s,
        "min_hits": birds.min_hits,
        "threshold_count": len(birds.thresholds),
        "rules": {rule.name: (round(rule.open_score, 4), rule.min_duration_s) for rule in rules},
    }
    fields = ActiveSettings.model_fields
    values = {key: value for key, value in values.items() if value != fields[key].default}
    return ActiveSettings.model_construct(**values)


def build_status(recorder: Recorder, remote: RemoteStatus | None = None) -> StationStatus:
    resources, pipeline, station = recorder.resources, recorder.pipeline, recorder.config.station
    (extent, *earlier_extents), backlog_count, openings = resources.event_log.run_with_log(
        lambda log: (log.list_extents(_EXTENT_COUNT), log.count_backlog(), log.list_open_episodes())
    )
    writer, signal = recorder.event_writer, pipeline.signal
    # The log has those whose closing is not committed yet; a log in memory may lack the others.
    episode_ids = writer.open_episode_ids | {opening.episode for opening in openings}
    lag_s = 0.0 if recorder.is_replay else recorder.processor.lag_s
    free_bytes = resources.event_log.get_free_bytes()
    remote_fields: dict[str, Any] = {"remote": remote}
    if remote:  # Without `remote` they cannot be edited, and are not worth the link's bytes.
        remote_fields["settings"] = build_active_settings(recorder.classifiers)
    # Not validated: a reading outside the schema's range must not stop the status.
    return StationStatus.model_construct(
        v=FORMAT_VERSION,
        station=station.id,
        position=station.position,
        time=format_time(resources.clock.get_wall_s()),
        clock="synced" if recorder.processor.stream_clock.is_synced else "unsynced",
        log=extent.log,
        first=extent.first,
        last=extent.last,
        sent=extent.sent,
        earlier=earlier_extents,
        backlog=backlog_count,
        faults=writer.open_fault_codes + (["stalled"] if lag_s > STALLED_LAG_S else []),
        open_episodes=sorted(episode_ids),
        level_dbfs=signal.dbfs if signal else None,
        signal=signal.fault_code if signal else None,
        lag_s=round(lag_s, 1),
        hop_s=pipeline.species_runner.hop_s if pipeline.species_runner else None,
        resting=not pipeline.plan.needs_microphone,
        savings=sorted(pipeline.plan.savings),
        battery_percent=resources.battery.reading.percent,
        disk_free_mb=None if free_bytes is None else free_bytes // 10**6,
        temperature_c=board.read_temperature_c(),
        replay=recorder.is_replay,
        models=[classifier.name for classifier in recorder.classifiers.models],
        versions=get_versions(),
        **remote_fields,
    )
