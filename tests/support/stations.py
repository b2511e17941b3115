"""Harnesses for a recorder and its uplink, on a fake clock and without a microphone."""

import json
from contextlib import ExitStack
from dataclasses import replace
from datetime import timezone

import numpy as np

from edgesound.config.mqtt import MqttSettings, UploadSettings
from edgesound.config.recorder import RecorderConfig
from edgesound.mqtt.data_budget import DataBudget
from edgesound.mqtt.uplink import Uplink
from edgesound.protocol.events import correct_times, encode_event
from edgesound.protocol.parsing import parse_event
from edgesound.protocol.status import StationStatus
from edgesound.recorder.recorder import Recorder
from edgesound.recorder.resources import open_resources
from edgesound.recorder.status_builder import build_status
from edgesound.schedule.resolver import ScheduleResolver
from edgesound.sources.base import AudioBlock, AudioGap
from edgesound.store.event_log import EventLog
from edgesound.store.failover_log import FailoverEventLog
from support.samples import generate_hiss
from support.tools import filter_events, wait_until

NOON = 1_800_014_400.0  # 2027-01-15T12:00:00Z


def correct_event_times(fields, mono_to_utc_s):
    """`correct_times` for an event as parsed JSON."""
    return json.loads(encode_event(correct_times(parse_event(json.dumps(fields)), mono_to_utc_s)))


class UplinkHarness(ExitStack):
    """An event log and its uplink."""

    def __init__(self, directory, url, station="oak-07", **mqtt):
        super().__init__()
        self._settings, self._station = MqttSettings(url=url, **mqtt), station
        self.event_log = self.enter_context(FailoverEventLog(directory / station, station))
        self.uplink = None

    def _get_status(self):
        extent, *earlier = self.event_log.run_with_log(lambda log: log.list_extents(4))
        return StationStatus(**extent.model_dump(), earlier=earlier, backlog=self.backlog_count)

    def connect(self, clock=None, **upload):
        clock = clock or FakeClock()
        resolver = ScheduleResolver(None, timezone.utc)
        self.data_budget = DataBudget(
            UploadSettings(**upload), resolver, clock.get_wall_s, clock.is_synced
        )
        self.uplink = Uplink(
            self._settings, self._station, self.event_log, self._get_status, self.data_budget
        )
        self.enter_context(self.uplink)
        return self

    def append_events(self, drafts):
        events = self.event_log.run_with_log(lambda log: log.append_records(drafts))
        if self.uplink:
            self.uplink.wake_sender()
        return events

    @property
    def backlog_count(self):
        return self.event_log.run_with_log(EventLog.count_backlog)

    def wait_until_sent(self):
        wait_until(lambda: not self.backlog_count)


class FakeClock:
    """A SystemClock that advances only when a test sets `now_s`."""

    def __init__(self, wall_s=NOON, *, synced=True, boot="boot", mono_s=1000.0):
        self.now_s, self.boot, self.has_synced = mono_s, boot, synced
        self.offset_s = wall_s - mono_s
        self.suspended_s = 0.0

    def get_suspended_s(self):
        return self.suspended_s

    def get_monotonic_s(self):
        return self.now_s

    def get_wall_s(self):
        return self.now_s + self.offset_s

    def is_synced(self):
        return self.has_synced


class SimulatedRecorder(ExitStack):
    """A started Recorder whose clock advances with the audio that a test plays."""

    def __init__(self, directory, classifiers, clock=None, **settings):
        super().__init__()
        self.clock = clock or FakeClock()
        defaults = {"station": {"id": "oak-07"}, "data_dir": directory}
        config = RecorderConfig(**defaults | settings)
        self.resources = self.enter_context(open_resources(config, self.clock))
        self.event_log = self.resources.event_log
        self.recorder = Recorder(
            config, replace(classifiers, settings=config), self.resources, lambda _: None
        )
        self.recorder.start()
        self._captured_s = self.clock.now_s
        self._gap_reason = None

    def play_samples(self, samples, rate_hz, *, device_second_s=1.0, get_cost_s=lambda: 0.0):
        """`device_second_s` models drift. `get_cost_s` gives the processing time per block."""
        for start in range(0, len(samples), rate_hz):
            block = samples[start : start + rate_hz].astype(np.float32)
            self._captured_s += device_second_s * len(block) / rate_hz
            self.clock.now_s = max(self.clock.now_s, self._captured_s) + get_cost_s()
            self.recorder.process_audio(
                AudioBlock(block, rate_hz, self._captured_s, self._gap_reason)
            )
            self._gap_reason = None

    def play_hiss(self, duration_s, **options):
        one_second = generate_hiss(1, 8000)
        for _ in range(duration_s):
            self.play_samples(one_second, 8000, **options)

    def drop_audio(self, duration_s, reason):
        self._captured_s += duration_s
        self._gap_reason = reason

    def unplug_microphone(self, duration_s):
        for _ in range(2 * duration_s):
            self._process_gap(0.5, "No microphone.")
        self._gap_reason = "no_microphone"

    def run_schedule(self, duration_s, one_second, rate_hz=8000):
        """Repeat `one_second` while the recorder needs audio, and report gaps otherwise."""
        for _ in range(duration_s):
            if self.recorder.needs_audio():
                self.play_samples(one_second, rate_hz)
            else:
                self._process_gap(1, None)
                self._gap_reason = "starting"

    def _process_gap(self, duration_s, error_message):
        self.clock.now_s = self._captured_s = self._captured_s + duration_s
        self.recorder.process_audio(AudioGap(self.clock.now_s, error_message))

    def get_status(self):
        return build_status(self.recorder)

    def list_events(self, kind=None, **fields):
        """The stored payloads, as parsed JSON."""
        events = self.event_log.run_with_log(
            lambda log: [json.loads(line) for line in log.iterate_payloads()]
        )
        return filter_events(events, kind, **fields) if kind else events

    def list_faults(self):
        return [(fault["code"], fault["state"]) for fault in self.list_events("fault")]
