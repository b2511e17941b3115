"""The training loop. After an interruption at any point, it resumes from its last checkpoint."""

import logging
import math
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from edgesound.common.atomic_output import open_atomically
from edgesound.common.console import track_progress
from edgesound.common.errors import ModelError
from edgesound_convert.conversion.cnn10_source import Tensors
from edgesound_convert.evaluate import metrics
from edgesound_convert.train import network
from edgesound_convert.train.network import keras
from edgesound_convert.train.optimiser import Muon
from edgesound_convert.train.prefetch import Batch, BatchSource

log = logging.getLogger(__name__)

_VALIDATIONS_PER_RUN = 20
_CHECKPOINT_INTERVAL_S = 60
_WARMUP_FRACTION = 0.05
_RECALIBRATION_BATCHES = 60


@dataclass(frozen=True, kw_only=True)
class TrainingPlan:
    batches: BatchSource
    validation: Batch
    label_count: int  # the first outputs; the remaining ones are teachers' labels
    steps: int
    runs: int
    learning_rate: float
    from_scratch: bool


@dataclass
class _Checkpoint:
    """Training state. The array keys in `save_checkpoint` are a stored format."""

    initial_weights: Tensors
    run: int = 0
    step: int = 0
    current_weights: Tensors = field(default_factory=dict)
    optimiser: list[np.ndarray] = field(default_factory=list)
    best_weights: list[Tensors] = field(default_factory=list)  # per run
    best_scores: list[float] = field(default_factory=list)

    def save_checkpoint(self, path: Path) -> None:
        arrays = {"at": np.array([self.run, self.step]), "merits": np.array(self.best_scores)}
        arrays |= {f"optimiser/{index}": value for index, value in enumerate(self.optimiser)}
        weight_sets = {"start": self.initial_weights, "now": self.current_weights} | dict(
            enumerate(self.best_weights)
        )
        arrays |= {
            f"{prefix}/{n}": value
            for prefix, tensors in weight_sets.items()
            for n, value in tensors.items()
        }
        with open_atomically(path, "wb") as file:
            np.savez(file, allow_pickle=False, **arrays)

    @classmethod
    def load_checkpoint(cls, path: Path) -> "_Checkpoint | None":
        if not path.exists():
            return None
        arrays = dict(np.load(path))

        def get_tensors(prefix: object) -> Tensors:
            return {n.split("/")[1]: v for n, v in arrays.items() if n.startswith(f"{prefix}/")}

        (run, step), best_scores = arrays["at"].tolist(), arrays["merits"].tolist()
        optimiser, best_weights = (
            list(get_tensors("optimiser").values()),
            list(map(get_tensors, range(len(best_scores)))),
        )
        return cls(
            get_tensors("start"),
            run,
            step,
            get_tensors("now"),
            optimiser,
            best_weights,
            best_scores,
        )


class Trainer:
    def __init__(self, model: Any, plan: TrainingPlan, checkpoint_path: Path) -> None:
        self._model = model
        self._plan = plan
        self._checkpoint_path = checkpoint_path
        self._optimiser = Muon(model.trainable_variables)
        self._initial_optimiser_state = [variable.numpy() for variable in self._optimiser.variables]
        model.compile(
            self._optimiser,
            lambda truth, logits: compute_distillation_loss(truth, logits, plan.label_count),
        )

    def _compute_validation_score(self) -> float:
        spectrograms, truth = self._plan.validation
        logits = self._model.predict(spectrograms, verbose=0)
        return np.nan_to_num(
            metrics.compute_macro_average(metrics.compute_average_precision, truth, logits)
        )

    def fit_weights(self) -> Tensors:
        """Return the weights with the best validation mAP: one run's, or the mean of all runs."""
        state = _Checkpoint.load_checkpoint(self._checkpoint_path) or _Checkpoint(
            network.get_tensors(self._model)
        )
        if state.run or state.step:
            log.info("Resuming run %d at step %d.", state.run + 1, state.step)
        while state.run < self._plan.runs:
            self._train_run(state)
        best_run = int(np.argmax(state.best_scores))
        if len(state.best_weights) > 1:
            average, score = self._average_weights(state.best_weights)
            log.info(
                "Validation mAP: %.3f for the runs' average, %.3f for the best run.",
                *(score, state.best_scores[best_run]),
            )
            if score >= state.best_scores[best_run]:
                return average
        return state.best_weights[best_run]

    def _train_run(self, state: _Checkpoint) -> None:
        plan, run = self._plan, state.run
        # Weights can be averaged only within one loss basin, so later runs start from the first.
        start = state.best_weights[0] if plan.from_scratch and run else state.initial_weights
        network.set_tensors(self._model, state.current_weights or start)
        for variable, value in zip(
            self._optimiser.variables, state.optimiser or self._initial_optimiser_state, strict=True
        ):
            variable.assign(value)
        if not (plan.from_scratch or state.step):  # The initial weights are the baseline.
            self._update_best_weights(state, self._compute_validation_score())
        peak_rate = plan.learning_rate / (3 if plan.from_scratch and run else 1)
        steps, losses, saved_s = range(state.step, plan.steps), [], time.monotonic()
        batches = zip(
            track_progress(steps, f"Run {run + 1}"), plan.batches(run, steps), strict=True
        )
        for step, batch in batches:
            fraction = (step + 1) / (plan.steps + 1)
            rate = (
                peak_rate
                * min(1, fraction / _WARMUP_FRACTION)
                * (1 + math.cos(math.pi * fraction))
                / 2
            )
            self._optimiser.learning_rate.assign(rate)
            self._model.reset_metrics()
            losses.append(float(self._model.train_on_batch(*batch)))
            state.step = step + 1
            is_validation_step = (plan.steps - state.step) % max(
                10, plan.steps // _VALIDATIONS_PER_RUN
            ) == 0
            if is_validation_step:
                self._validate_weights(state, float(np.mean(losses)))
                losses.clear()
            if is_validation_step or time.monotonic() - saved_s > _CHECKPOINT_INTERVAL_S:
                state.current_weights = network.get_tensors(self._model)
                state.optimiser = [variable.numpy() for variable in self._optimiser.variables]
                state.save_checkpoint(self._checkpoint_path)
                saved_s = time.monotonic()
        state.run, state.step, state.current_weights, state.optimiser = run + 1, 0, {}, []

    def _validate_weights(self, state: _Checkpoint, loss: float) -> None:
        if not math.isfinite(loss):
            raise ModelError(
                f"Training diverged: the loss is {loss} at a learning rate of "
                f"{self._plan.learning_rate:g}. Lower --learning-rate."
            )
        run, score = state.run, self._compute_validation_score()
        log.info(
            "Run %d, step %d of %d: loss %.3f, validation mAP %.3f.",
            *(run + 1, state.step, self._plan.steps, loss, score),
        )
        self._update_best_weights(state, score)

    def _update_best_weights(self, state: _Checkpoint, score: float) -> None:
        run = state.run
        if len(state.best_scores) == run or score >= state.best_scores[run]:
            state.best_scores[run:], state.best_weights[run:] = (
                [score],
                [network.get_tensors(self._model)],
            )

    def _average_weights(self, runs: list[Tensors]) -> tuple[Tensors, float]:
        network.set_tensors(
            self._model, {n: np.mean([r[n] for r in runs], axis=0) for n in runs[0]}
        )
        # Recompute the batch normalization statistics for the averaged weights.
        steps = range(min(_RECALIBRATION_BATCHES, self._plan.steps))
        for spectrograms, _ in self._plan.batches(0, steps):
            self._model(spectrograms, training=True)
        return network.get_tensors(self._model), self._compute_validation_score()


def compute_distillation_loss(targets: Any, logits: Any, label_count: int) -> Any:
    """Binary cross-entropy, summed over outputs: half on labels, half on teachers' scores."""
    ops = keras.ops
    is_unknown = ops.isnan(targets)
    losses = ops.binary_crossentropy(ops.where(is_unknown, 0.0, targets), logits, from_logits=True)
    total = ops.mean(ops.sum(ops.where(is_unknown, 0.0, losses), axis=1))
    return total if targets.shape[1] == label_count else total / 2
