"""Extracts an event's clip from the ring buffer, or gives the reason why there is none."""

import logging
from datetime import datetime, timezone

from edgesound.audio.ring_buffer import AudioRingBuffer, AudioSegment
from edgesound.clips.clip_store import ClipStore
from edgesound.clips.flac import encode_flac
from edgesound.clips.speech_filter import SpeechFilter
from edgesound.config.detection import MAX_DETECTION_S
from edgesound.config.recorder import RecorderConfig
from edgesound.detect.classifier_set import ClassifierSet
from edgesound.detect.event_factory import EventExtras, TimeAnchor
from edgesound.detect.findings import Alert, Detection, Finding, Sample
from edgesound.protocol.clip_names import ClipRole, build_clip_name

log = logging.getLogger(__name__)

TAIL_S = 1.0
CONTEXT_S = 1.0  # checked for speech beyond each end, so that half a word is not kept
_MAX_DELAY_S = 8.0  # between a detection's end and its being logged, besides the model's latency
_ALERT_CLIP_S = 10.0
_IMPULSE_S = 2.0  # a shot with its echoes


class ClipExtractor:
    def __init__(
        self,
        config: RecorderConfig,
        classifiers: ClassifierSet,
        clip_store: ClipStore,
        *,
        is_replay: bool,
    ) -> None:
        self._config = config
        self._clip_store = clip_store
        self._is_replay = is_replay
        self._alert_clip_ends_s: dict[str, float] = {}  # of each rule's latest clip
        species_classifier = classifiers.species_classifier
        self._species_window_s = species_classifier.window_s if species_classifier else 0
        latency_s = species_classifier.latency_s if species_classifier else 0
        history_s = MAX_DETECTION_S + config.clips.lead_in_s + _MAX_DELAY_S + latency_s
        self.ring_buffer = AudioRingBuffer(history_s)
        self.speech_filter = (
            SpeechFilter(classifiers, history_s) if config.privacy == "speech" else None
        )

    def extract_clip(self, finding: Finding, anchor: TimeAnchor) -> EventExtras:
        """Write the clip of `finding`, if it gets one. Returns the fields to add to its event."""
        clips, start_s, utc_s = self._config.clips, finding.start_s, anchor.utc_s or 0
        if isinstance(finding, Sample):
            return self._write_clip(finding, anchor, "sample", start_s, finding.end_s or start_s)
        if clips.enabled and isinstance(finding, Alert):
            return self._extract_alert_clip(finding, anchor)
        if not (clips.enabled and isinstance(finding, Detection)):
            return {}
        label = self._build_label(finding)
        role = self._clip_store.select_role(
            label, utc_s + start_s, finding.score, finding.threshold
        )
        if role is None:
            return {"no_clip": "quota"}
        end_s, best_s = finding.end_s or start_s, start_s + finding.best_s
        centered_s = best_s - (clips.max_length_s - self._species_window_s) / 2
        from_s = max(start_s, min(centered_s, end_s - clips.max_length_s))
        to_s = min(end_s, from_s + clips.max_length_s)
        return self._write_clip(finding, anchor, role, from_s - clips.lead_in_s, to_s + TAIL_S)

    def _extract_alert_clip(self, alert: Alert, anchor: TimeAnchor) -> EventExtras:
        """An open alert does not wait for audio, so its clip ends at the newest sample at most."""
        if alert.state == "closed" and not self._is_clip_truncated(alert):
            return {}
        from_s, to_s = alert.start_s, alert.start_s + _ALERT_CLIP_S
        if alert.best_window_s and alert.best_window_s[1] > to_s:
            from_s, to_s = alert.best_window_s[1] - _ALERT_CLIP_S, alert.best_window_s[1]
        elif alert.best_window_s and alert.count:  # The sound can be anywhere in its window.
            from_s = min(from_s, alert.best_window_s[0])
        from_s -= self._config.clips.lead_in_s
        return self._write_clip(alert, anchor, "alert", from_s, to_s + TAIL_S)

    def _is_clip_truncated(self, alert: Alert) -> bool:
        """Whether a short episode of impulses outlasted its clip, which a longer one replaces."""
        clip_end_s = self._alert_clip_ends_s.pop(alert.label, None)
        if not alert.count or clip_end_s is None or alert.end_s is None:
            return False
        end_s = alert.end_s if alert.count > 1 else alert.start_s + _IMPULSE_S
        return clip_end_s < end_s and alert.end_s <= alert.start_s + _ALERT_CLIP_S

    def _build_label(self, finding: Finding) -> str:
        """A replay has separate directories, so that it does not consume the live quota."""
        label = finding.label if isinstance(finding, Detection | Alert) else ""
        return " ".join(
            ["replay"] * self._is_replay + ["alert"] * isinstance(finding, Alert) + [label]
        )

    def _write_clip(
        self, finding: Finding, anchor: TimeAnchor, role: ClipRole, from_s: float, to_s: float
    ) -> EventExtras:
        context = self.ring_buffer.read_segment(
            from_s - CONTEXT_S, to_s + CONTEXT_S, finding.start_s
        )
        if context is None or not len((clip := context.slice_time(from_s, to_s)).samples):
            return {"no_clip": "no_audio"}
        utc_s = anchor.utc_s or 0
        score = finding.score if isinstance(finding, Detection | Alert) else None
        station = self._config.station.id
        name = build_clip_name(
            station, self._build_label(finding), utc_s + clip.start_s, role, score
        )
        try:
            if self.speech_filter and self.speech_filter.contains_speech(clip, context):
                return {"no_clip": "speech"}
            content = encode_flac(clip, self._build_tags(finding, anchor, clip))
        except Exception:  # Unchecked audio is never stored, and the event is never lost.
            log.exception("A clip could not be checked or encoded.")
            return {"no_clip": "unchecked"}
        if not self._clip_store.write_clip(name, content):
            return {"no_clip": "no_room"}
        if isinstance(finding, Alert) and finding.state == "open":
            self._alert_clip_ends_s[finding.label] = clip.end_s
        return {"clip": name, "clip_offset_s": round(finding.start_s - clip.start_s, 7)}

    def _build_tags(
        self, finding: Finding, anchor: TimeAnchor, clip: AudioSegment
    ) -> dict[str, object]:
        station = self._config.station
        start = datetime.fromtimestamp((anchor.utc_s or 0) + clip.start_s, timezone.utc)
        return {
            "Timestamp": start.isoformat(timespec="microseconds").replace("+00:00", "Z"),
            "Make": "edgesound",
            "Serial": station.id,
            "Loc Position": station.position and "{} {}".format(*station.position),
            "Species Auto ID": finding.label if isinstance(finding, Detection) else None,
            "edgesound|Alert": finding.label if isinstance(finding, Alert) else None,
            "edgesound|Score": getattr(finding, "score", None),
            "edgesound|Model": getattr(finding, "model", None),
            "edgesound|Mode": getattr(finding, "mode", None),
            "edgesound|Offset": round(finding.start_s - clip.start_s, 7),
            "edgesound|Clock": "synced" if anchor.is_synced else "unsynced",
        }
