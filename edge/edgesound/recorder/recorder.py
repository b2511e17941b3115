"""Source processing and maintenance under one set of settings."""

from collections.abc import Callable

from edgesound.config.recorder import RecorderConfig
from edgesound.detect.classifier_set import ClassifierSet
from edgesound.protocol.events import Event
from edgesound.recorder.maintenance import Maintenance
from edgesound.recorder.resources import SharedResources
from edgesound.recorder.source_processor import SourceProcessor
from edgesound.sources.base import AudioBlock, AudioGap


class Recorder:
    """Turns audio into committed events, and calls `on_logged` after each commit."""

    def __init__(
        self,
        config: RecorderConfig,
        classifiers: ClassifierSet,
        resources: SharedResources,
        on_logged: Callable[[list[Event]], None],
        *,
        is_replay: bool = False,
    ) -> None:
        self.config, self.classifiers, self.resources = config, classifiers, resources
        self.is_replay = is_replay
        self.processor = SourceProcessor(
            config, classifiers, resources, on_logged, is_replay=is_replay
        )
        self.pipeline, self.event_writer = self.processor.pipeline, self.processor.event_writer
        self.maintenance = Maintenance(resources)

    def start(self) -> None:
        self.event_writer.recover_previous_run()

    def needs_audio(self) -> bool:
        return self.is_replay or self.processor.needs_audio()

    def process_audio(self, item: AudioBlock | AudioGap) -> None:
        processor, maintenance, pipeline = self.processor, self.maintenance, self.pipeline
        if not self.is_replay:
            processor.follow_clock()
            battery_faults = maintenance.update_power(pipeline.position_s)
            processor.update_plan()
            processor.write_findings(battery_faults)
            processor.process_live_audio(item)
            processor.write_findings(maintenance.check_health(pipeline.position_s))
        elif isinstance(item, AudioBlock):
            processor.replay_block(item)
        if maintenance.maintain_log():
            self.event_writer.close_stale_episodes()

    def finish(self) -> None:
        """Commit the last findings and close all open episodes."""
        end_s = self.pipeline.position_s
        findings = self.processor.flush_findings() + self.maintenance.close_faults(end_s)
        self.event_writer.write_final_findings(findings)
