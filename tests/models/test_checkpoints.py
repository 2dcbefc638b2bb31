import pytest
import torch
from aftermap.core.errors import Cancelled
from aftermap.core.progress import Progress
from aftermap.models.training.loop import Schedule, TrainingTask, fit


class Shrink(TrainingTask):
    schedule, device, frozen_norms = Schedule(10, 1, 1, 0.1, 0.1), torch.device("cpu"), True

    def loss(self, network, step):
        return sum(weights.square().sum() for weights in network.parameters())

    def pictures(self, step):
        raise NotImplementedError


def train(checkpoint, stop_at=101):
    network, log = torch.nn.ModuleDict({"encoder": torch.nn.Linear(9, 9), "head": torch.nn.Linear(9, 1)}), []
    progress = Progress(lambda percent: percent >= stop_at and progress.cancel.set(), log.append)
    fit(network, Shrink(), checkpoint, progress)
    return log[0]


@pytest.mark.parametrize(
    "damage", [lambda content: content[:-9], lambda content: content[:-9] + b"x" * 9], ids=["cut", "changed"]
)
def test_a_damaged_checkpoint_is_not_resumed_from(tmp_path, damage):
    checkpoint = tmp_path / "checkpoint"
    for stop_at in (30, 60):  # The second replaces the file that it read, which Windows refuses while it is mapped.
        with pytest.raises(Cancelled):
            train(checkpoint, stop_at)
    assert train(checkpoint).startswith("Resuming from step 7")
    checkpoint.write_bytes(damage(checkpoint.read_bytes()))
    assert train(checkpoint).startswith("Step 1 of")
