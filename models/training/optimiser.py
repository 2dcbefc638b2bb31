"""The gradient step that training and adaptation share."""

from __future__ import annotations

import copy
from typing import Generic, TypeVar

import torch
from torch import Tensor, nn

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
        self.average = copy.deepcopy(self.network).eval().requires_grad_(False)
        encoder = [weight for name, weight in network.named_parameters() if "encoder" in name.split(".")]
        head = [weight for name, weight in network.named_parameters() if "encoder" not in name.split(".")]
        self.optimiser = torch.optim.AdamW(
            [{"params": encoder}, {"params": head}], weight_decay=weight_decay, fused=True
        )
        self._rates = (encoder_rate, head_rate)
        self._steps, self._warm_up, self._decay = steps, warm_up, decay
        self._live, self._averaged = (
            [tensor for tensor in each.state_dict().values() if tensor.is_floating_point()]
            for each in (self.network, self.average)
        )

    def step(self, loss: Tensor, step: int) -> None:
        schedule = min((step + 1) / (self._warm_up + 1), (self._steps - step) / max(1, self._steps - self._warm_up))
        for group, rate in zip(self.optimiser.param_groups, self._rates):
            group["lr"] = rate * schedule
        self.optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), 1.0)
        self.optimiser.step()
        torch._foreach_lerp_(self._averaged, self._live, 1 - self._decay)

    def state(self) -> dict[str, Tensor]:
        """Everything that a resumed run needs, flat, so that it can be stored without pickle."""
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
