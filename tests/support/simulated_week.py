"""`edgesound run` on a fake clock and source: `-m support.simulated_week CONFIG AUDIO FIRST_HOUR`.

It prints each hour as it begins, and then waits for a line on standard input.
"""

import sys
from functools import partial
from itertools import count, cycle
from pathlib import Path

import numpy as np

from edgesound.common.signals import handle_stop_signals
from edgesound.common.yaml_settings import load_settings
from edgesound.config.recorder import RecorderConfig
from edgesound.models.cnn10_trunk import STEP_S
from edgesound.models.windowed_stream import WindowedStream
from edgesound.recorder import main_loop, request_handler
from edgesound.sources.base import AudioBlock, AudioGap
from support.stations import NOON, FakeClock

RATE_HZ = 48_000
REAL_INFERENCE_HOURS = 6
CLOCK_ERROR_S = 72 * 3600  # The clock boots this far behind, and syncs two hours later.


class RecordedTrunk:
    """Returns precomputed CNN10 steps, at the rate of the audio that is pushed."""

    def __init__(self, steps):
        self._steps = steps
        self._fractional_steps = 0.0

    def push_samples(self, samples):
        step_count, self._fractional_steps = divmod(
            self._fractional_steps + len(samples) / RATE_HZ / STEP_S, 1
        )
        return [np.array([next(self._steps) for _ in range(int(step_count))])] if step_count else []

    def flush_steps(self):
        return []


def use_recorded_scores(classifiers, audio):
    """Streams that open from now on repeat the scores of `audio`, without inference."""
    birdnet, cnn10 = classifiers.species_classifier, classifiers.soundscape_classifier
    logit_rows = cycle(birdnet.compute_logits(audio, RATE_HZ))
    trunk = cnn10.open_trunk(RATE_HZ)
    steps = cycle(np.concatenate([*trunk.push_samples(audio), *trunk.flush_steps()]))
    birdnet.open_stream = partial(WindowedStream, birdnet, lambda _: (next(logit_rows), None))
    cnn10.open_trunk = lambda _rate_hz: RecordedTrunk(steps)


class SimulatedSource:
    id = None
    is_live = True

    def __init__(self, audio, first_hour, clock, classifiers):
        self._audio, self._first_hour = audio, first_hour
        self._clock, self._classifiers = clock, classifiers

    def read_blocks(self, is_stop_requested, is_enabled):
        clock, blocks = self._clock, cycle(self._audio.reshape(-1, RATE_HZ))
        for hour in count(self._first_hour):
            print(f"hour {hour}", flush=True)
            if not sys.stdin.readline() or is_stop_requested():
                return
            if hour == max(self._first_hour, REAL_INFERENCE_HOURS):
                use_recorded_scores(self._classifiers, self._audio)
            if hour == self._first_hour + 2:
                clock.offset_s, clock.has_synced = clock.offset_s + CLOCK_ERROR_S, True
            for second in range(3600):
                clock.now_s += 1
                if second < 20:  # The microphone disconnects every hour.
                    yield AudioGap(clock.now_s, "No microphone.")
                else:
                    gap_reason = "no_microphone" if second == 20 else None
                    yield AudioBlock(next(blocks), RATE_HZ, clock.now_s, gap_reason)


def main(config_path, audio, first_hour):
    wall_s = NOON + first_hour * 3600 - CLOCK_ERROR_S
    clock = FakeClock(wall_s, synced=False, boot=f"boot-{first_hour}")
    config, classifiers = request_handler.load_setup(load_settings(config_path, RecorderConfig))
    source = SimulatedSource(audio, first_hour, clock, classifiers)
    request_handler.load_classifier_set = lambda *_: classifiers
    main_loop.create_configured_source = lambda *_, **__: source
    main_loop.SystemClock = lambda **_: clock
    with handle_stop_signals() as is_stop_requested:
        main_loop.run_recorder(config, [], is_stop_requested)


if __name__ == "__main__":
    main(Path(sys.argv[1]), np.load(sys.argv[2]), int(sys.argv[3]))
