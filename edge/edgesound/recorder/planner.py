"""Decides which classifiers run, from the schedules, the power stage and the CPU load."""

from edgesound.config.detection import Scheduled
from edgesound.config.recorder import RecorderConfig
from edgesound.detect.classifier_set import ClassifierSet
from edgesound.detect.run_plan import RunPlan
from edgesound.power.policy import PowerStage
from edgesound.recorder.hop_controller import HALF_DUTY
from edgesound.schedule.hours import Cycle, Hours


class Planner:
    def __init__(self, config: RecorderConfig, classifiers: ClassifierSet) -> None:
        self._resolver = config.station.create_resolver()
        self._samples = config.samples
        # By classifier id: its key in `effort.savings`, and its schedule.
        self._schedules: dict[str, tuple[str, Scheduled]] = {}
        if classifiers.species_id:
            self._schedules[classifiers.species_id] = "birds_schedule", config.birds
        if classifiers.soundscape_id:
            self._schedules[classifiers.soundscape_id] = "soundscape_schedule", config.soundscape
        self._soundscape_schedule = config.soundscape
        self._alert_ids = frozenset(classifiers.alert_ids)
        self._scheduled_rule_ids = {
            rule.classifier_id for rule in classifiers.rules if rule.follows_model_schedule
        }
        self._ids_with_rules = {rule.classifier_id for rule in classifiers.rules}
        # A duty cycle that saves CPU time never interrupts an alert rule.
        self._duty_ids = set(classifiers.find_ids("species")) - self._ids_with_rules
        # In streamed mode a wide hop alone saves little.
        self._battery_duty = HALF_DUTY if classifiers.species_mode == "streamed" else None
        self._rule_hours = {
            (rule.classifier_id, rule.hours)
            for rule in classifiers.rules
            if not rule.follows_model_schedule
        }

    def build_plan(
        self, utc_s: float, stage: PowerStage, *, synced: bool, load_duty: Cycle | None = None
    ) -> RunPlan:
        """An unsynced clock may be wrong by hours, so schedules apply only if `synced`.

        `load_duty` limits the species classifier on a board that is too slow.
        """

        def is_within(hours: Hours) -> bool:
            return not synced or self._resolver.is_within(hours, utc_s)

        def is_scheduled(schedule: Scheduled) -> bool:
            is_on_duty = not synced or not schedule.duty or schedule.duty.is_on(utc_s)
            return is_on_duty and is_within(schedule.hours)

        all_ids = self._alert_ids.union(self._schedules)
        if stage == PowerStage.stopped:
            return RunPlan(all_ids, frozenset({stage.name}), "battery", needs_microphone=False)
        inactive_ids, savings = set(), {stage.name} if stage else set()
        gap_reason, duty = "schedule", load_duty or (self._battery_duty if stage else None)
        for classifier_id, (saving, schedule) in self._schedules.items():
            if not is_scheduled(schedule):
                inactive_ids.add(classifier_id)
                savings.add(saving)
            elif stage == PowerStage.alerts_only and classifier_id not in self._ids_with_rules:
                inactive_ids.add(classifier_id)
                gap_reason = "battery"
            elif duty and classifier_id in self._duty_ids and not duty.is_on(utc_s):
                inactive_ids.add(classifier_id)
                savings.add("species_duty")
                gap_reason = "behind" if load_duty else "battery"
        is_sampling = (
            self._samples.enabled
            and stage < PowerStage.alerts_only
            and self._samples.is_on(utc_s)
            and is_within(self._samples.hours)
        )
        required_ids = {key for key, hours in self._rule_hours if is_within(hours)}
        # A classifier that serves only alert rules runs exactly while one of them applies.
        idle_ids = self._alert_ids - required_ids
        if is_scheduled(self._soundscape_schedule):
            idle_ids -= self._scheduled_rule_ids
        inactive_ids |= idle_ids
        # A lagging plan cannot reopen the microphone in time, so `load_duty` leaves it open.
        has_active = len(inactive_ids) < len(all_ids) or gap_reason == "behind"
        return RunPlan(
            frozenset(inactive_ids),
            frozenset(savings),
            gap_reason,
            needs_microphone=has_active or bool(required_ids) or is_sampling,
            is_sampling=is_sampling,
            alerting=frozenset(inactive_ids & required_ids),
        )
