"""The resources that a daemon opens once and keeps across changes of settings."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from edgesound.clips.clip_store import ClipStore
from edgesound.config.recorder import RecorderConfig
from edgesound.mqtt.data_budget import DataBudget
from edgesound.power.battery import BatteryMonitor
from edgesound.power.policy import PowerPolicy
from edgesound.recorder.clock import SystemClock
from edgesound.store.failover_log import FailoverEventLog


@dataclass(frozen=True)
class SharedResources:
    event_log: FailoverEventLog
    clip_store: ClipStore
    clock: SystemClock
    battery: BatteryMonitor  # polled only if `power` is enabled
    power_policy: PowerPolicy
    data_budget: DataBudget


@contextmanager
def open_resources(config: RecorderConfig, clock: SystemClock) -> Iterator[SharedResources]:
    clip_store = ClipStore(config.data_directory, config.clips, config.samples)
    battery = BatteryMonitor(config.power)
    data_budget = DataBudget(
        config.upload, config.station.create_resolver(), clock.get_wall_s, clock.is_synced
    )
    with ExitStack() as stack:
        event_log = stack.enter_context(
            FailoverEventLog(config.data_directory, config.station.id, clip_store.free_disk_space)
        )
        if config.power.enabled:
            stack.enter_context(battery)
        yield SharedResources(
            event_log, clip_store, clock, battery, PowerPolicy(config.power), data_budget
        )
