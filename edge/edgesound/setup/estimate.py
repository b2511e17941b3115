"""Estimates the disk space and mobile data that a recorder needs at a busy site in spring."""

import math
from dataclasses import dataclass

from edgesound.clips.extractor import TAIL_S
from edgesound.config.recorder import RecorderConfig
from edgesound.detect.classifier_set import ClassifierSet
from edgesound.mqtt.data_budget import OVERHEAD_BYTES
from edgesound.mqtt.status_publisher import LOW_DATA_HEARTBEAT_S, MIN_STATUS_INTERVAL_S
from edgesound.power.policy import PowerStage
from edgesound.protocol.status import HEARTBEAT_S
from edgesound.recorder.planner import Planner
from edgesound.schedule.hours import DAY_S

SEASON_DAYS = 120
SPECIES_COUNT = 30
DETECTIONS_PER_DAY = 2_000  # with no schedule
ALERTS_PER_DAY = 20
_SUMMARIES_PER_DAY = DAY_S / 60
_SUMMARY_BYTES, _EVENT_BYTES, _STATUS_BYTES = 860, 560, 620
_CANDIDATE_BYTES = 450  # per detection
_FLAC_BYTES = 1.2  # per sample, from a 16-bit microphone
_STEP_S = 7  # does not divide any common duty cycle


@dataclass(frozen=True)
class ResourceEstimate:
    log_bytes: float  # per day
    audio_bytes: float  # per day
    season_bytes: float  # on disk
    link_bytes: float  # per day, without a cap


def estimate_resources(
    config: RecorderConfig, classifiers: ClassifierSet, utc_s: float
) -> ResourceEstimate:
    planner = Planner(config, classifiers)
    plans = [
        planner.build_plan(utc_s + offset_s, PowerStage.normal, synced=True)
        for offset_s in range(0, DAY_S, _STEP_S)
    ]
    species_id = classifiers.species_id
    species_plan_count = sum(species_id not in p.inactive for p in plans) if species_id else 0
    sampled_s = sum(plan.is_sampling for plan in plans) / len(plans) * DAY_S
    # The square root, because a short schedule covers the most active hours.
    detection_count = DETECTIONS_PER_DAY * math.sqrt(species_plan_count / len(plans))
    event_count = detection_count + 2 * ALERTS_PER_DAY + sampled_s / 60
    event_bytes = _SUMMARIES_PER_DAY * _SUMMARY_BYTES + event_count * _EVENT_BYTES
    log_bytes = event_bytes + detection_count * _CANDIDATE_BYTES

    clips, bytes_per_s = config.clips, (config.audio.rate_hz or 48_000) * _FLAC_BYTES
    clip_count = min(detection_count, SPECIES_COUNT * clips.per_day) + ALERTS_PER_DAY
    clip_s = clips.lead_in_s + clips.max_length_s + TAIL_S
    clip_bytes = clip_count * clip_s * bytes_per_s * (config.keeps_audio and clips.enabled)
    sample_bytes = sampled_s * bytes_per_s
    season_bytes = SEASON_DAYS * log_bytes + min(SEASON_DAYS * clip_bytes, clips.max_mb * 1e6)
    season_bytes += min(SEASON_DAYS * sample_bytes, (config.samples.max_mb or math.inf) * 1e6)

    status_count = min(DAY_S / MIN_STATUS_INTERVAL_S, DAY_S / HEARTBEAT_S + event_count / 2)
    if config.upload.daily_mb:
        status_count = DAY_S / LOW_DATA_HEARTBEAT_S
    message_count = _SUMMARIES_PER_DAY + event_count + status_count
    if config.home_assistant.enabled:  # Each counts twice, to allow for its payload.
        message_count += 2 * (_SUMMARIES_PER_DAY + 2 * detection_count)
    link_bytes = event_bytes + status_count * _STATUS_BYTES + message_count * OVERHEAD_BYTES
    return ResourceEstimate(log_bytes, clip_bytes + sample_bytes, season_bytes, link_bytes)
