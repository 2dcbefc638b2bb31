"""The supervised training loop of every network, resumable from a checkpoint."""

from __future__ import annotations

import time
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Generic

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from ...core.progress import Progress
from .optimiser import Learner, Network, copy_weights, mixed_precision, section

CHECKPOINT_SECONDS = 30


@dataclass(frozen=True)
class Schedule:
    steps: int
    batch: int
    crop: int
    encoder_rate: float
    head_rate: float
    seed: int = 0
    restyle: bool = True  # with painted examples, which trade fit to the data for reach beyond it
    miss_cost: float = 1.0  # of a missed landslide pixel, in false ones


class TrainingTask(ABC, Generic[Network]):
    """What a network learns from. The same step always gives the same batch."""

    schedule: Schedule
    device: torch.device
    frozen_norms = False
    weight_decay = 0.01
    validations = 10

    def warm_up(self) -> int:
        return min(500, self.schedule.steps // 20)

    def average_decay(self) -> float:
        """Return the decay of the moving average of the weights, which is what is validated and kept."""
        return max(0, 1 - 12 / self.schedule.steps)

    @abstractmethod
    def loss(self, network: Network, step: int) -> Tensor: ...

    @abstractmethod
    def pictures(self, step: int) -> Tensor: ...

    def refit_norms(self, network: Network) -> None:
        """Recompute the batch-norm statistics, since their average does not suit averaged weights."""
        steps = range(-1, -2 - min(60, self.schedule.steps // 50), -1)
        if not self.frozen_norms:
            torch.optim.swa_utils.update_bn(map(self.pictures, steps), network)


def _checksum(state: dict[str, Tensor]) -> Tensor:
    return torch.tensor([zlib.crc32(state[name].numpy().tobytes()) for name in sorted(state)])


def _read_checkpoint(path: Path) -> dict[str, Tensor] | None:
    """Return a checkpoint's state, or None if it is missing or damaged."""
    with suppress(FileNotFoundError, SafetensorError, KeyError):
        state = load_file(path, backend="pread")  # Windows cannot replace a file that is mapped.
        if state.pop("checksum").equal(_checksum(state)):
            return state
    return None


def fit(
    network: Network,
    task: TrainingTask[Network],
    checkpoint: Path | None,
    progress: Progress,
    validate: Callable[[Network], float] | None = None,
    measure: str = "score",
) -> float | None:
    """Train `network` in place, and return its validation score.

    It ends with the averaged weights that did best in validation, or the last where there is none.
    The caller names `checkpoint` for the data and the schedule, and deletes it when done.
    """
    schedule = task.schedule
    steps = schedule.steps
    learner = Learner(
        network,
        schedule.encoder_rate,
        schedule.head_rate,
        steps,
        task.warm_up(),
        task.average_decay(),
        task.weight_decay,
    )
    first, best_score, best = 0, -1.0, copy_weights(network)
    if checkpoint and (saved := _read_checkpoint(checkpoint)):
        learner.restore(saved)
        first, best_score, best = int(saved["done"]), float(saved["best_score"]), section(saved, "best")
        progress.log(f"Resuming from step {first} of {steps}.")

    def save(done: int, checkpoint: Path) -> None:
        state = learner.state() | {f"best/{name}": tensor for name, tensor in best.items()}
        state |= {"done": torch.tensor(done), "best_score": torch.tensor(best_score, dtype=torch.float64)}
        partial = checkpoint.with_suffix(".partial")
        state = {name: tensor.cpu().contiguous() for name, tensor in state.items()}
        save_file(state | {"checksum": _checksum(state)}, partial)
        partial.replace(checkpoint)

    network.train(not task.frozen_norms)
    saved_at = time.monotonic()
    for step in range(first, steps):
        if checkpoint and (progress.cancel.is_set() or time.monotonic() - saved_at > CHECKPOINT_SECONDS):
            save(step, checkpoint)
            saved_at = time.monotonic()
        progress.advance(step / steps)
        torch.manual_seed(schedule.seed + step)  # For dropout.
        with mixed_precision(task.device):
            loss = task.loss(network, step)
        learner.step(loss, step)
        if (step + 1) * task.validations // steps == step * task.validations // steps:
            continue
        report = f"Step {step + 1} of {steps}: loss {loss.item():.3f}"
        if validate or step + 1 == steps:
            task.refit_norms(learner.average)
            score = validate(learner.average) if validate else 0.0
            report += f", validation {measure} {score:.3f}" if validate else ""
            if score >= best_score:
                best_score, best = score, copy_weights(learner.average)
        progress.log(f"{report}.")
    network.load_state_dict(best)
    network.eval()
    return best_score if validate else None
