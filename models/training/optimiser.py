"""The gradient step that training and adaptation share."""

from __future__ import annotations

import warnings
from typing import Generic, TypeVar, cast

import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import LambdaLR
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

Network = TypeVar("Network", bound=nn.Module)


def mixed_precision(device: torch.device) -> torch.autocast:
    fast = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.autocast(device.type, torch.bfloat16, enabled=fast)


class Learner(Generic[Network]):
    """A network, its AdamW optimiser with warm-up and linear decay, and a moving average of its weights."""

    def __init__(
        self,
        network: Network,
        encoder_rate: float,
        head_rate: float,
        steps: int,
        warm_up: int,
        decay: float,
        weight_decay: float = 0.01,
    ) -> None:
        self.network: Network = network.to(memory_format=torch.channels_last)
        self._ema = AveragedModel(self.network, multi_avg_fn=get_ema_multi_avg_fn(decay), use_buffers=True)
        self._ema.update_parameters(self.network)  # The first update only copies.
        self.average = cast(Network, self._ema.module.eval().requires_grad_(False))
        encoder = [weight for name, weight in network.named_parameters() if "encoder" in name.split(".")]
        head = [weight for name, weight in network.named_parameters() if "encoder" not in name.split(".")]
        groups = [{"params": encoder, "lr": encoder_rate}, {"params": head, "lr": head_rate}]
        self.optimiser = torch.optim.AdamW(groups, weight_decay=weight_decay, fused=True)
        self._schedule = LambdaLR(
            self.optimiser, lambda step: min((step + 1) / (warm_up + 1), (steps - step) / max(1, steps - warm_up))
        )

    def step(self, loss: Tensor, step: int) -> None:
        """Take the schedule's step number `step`. A resumed run, or one with no labels yet, skips some."""
        with warnings.catch_warnings(action="ignore"):  # torch expects a schedule to follow the optimiser.
            self._schedule.last_epoch = step - 1
            self._schedule.step()
        self.optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), 1.0)
        self.optimiser.step()
        self._ema.update_parameters(self.network)

    def state(self) -> dict[str, Tensor]:
        """Return all that a resumed run needs, as flat tensors, so that it can be stored without pickle."""
        state = {f"network/{name}": tensor for name, tensor in self.network.state_dict().items()}
        state |= {f"average/{name}": tensor for name, tensor in self.average.state_dict().items()}
        for index, moments in self.optimiser.state_dict()["state"].items():
            state |= {f"optimiser/{index}/{name}": tensor for name, tensor in moments.items()}
        return state

    def restore(self, state: dict[str, Tensor]) -> None:
        self.network.load_state_dict(section(state, "network"))
        self.average.load_state_dict(section(state, "average"))
        saved = self.optimiser.state_dict()
        weights = [weight for group in self.optimiser.param_groups for weight in group["params"]]
        for key, tensor in section(state, "optimiser").items():
            index, name = key.split("/")
            # The fused step reads moments in their weight's memory layout, which a file does not keep.
            laid_out = tensor if name == "step" else torch.empty_like(weights[int(index)]).copy_(tensor)
            saved["state"].setdefault(int(index), {})[name] = laid_out
        self.optimiser.load_state_dict(saved)


def copy_weights(network: nn.Module) -> dict[str, Tensor]:
    return {name: tensor.clone() for name, tensor in network.state_dict().items()}


def section(state: dict[str, Tensor], name: str) -> dict[str, Tensor]:
    return {key.removeprefix(f"{name}/"): tensor for key, tensor in state.items() if key.startswith(f"{name}/")}
