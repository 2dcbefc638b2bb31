"""MixStyle: early features take on another crop's statistics, which is where a sensor's fingerprint lies."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor, nn

from ..training.batch_rng import BatchRng
from .network import LightFPN, Segmenter


@contextmanager
def mixed_styles(network: Segmenter, rng: BatchRng) -> Iterator[None]:
    def restyle(_module: nn.Module, _inputs: object, features: Tensor) -> Tensor:
        with torch.no_grad():
            spread, mean = (part.float() for part in torch.std_mean(features, (2, 3), keepdim=True))
            amount = rng.happens(0.4) * rng.uniform()
            gain = ((spread.roll(5, 0) + 1e-3) / (spread + 1e-3)).clamp(0.4, 2.5) ** amount
            shift = torch.lerp(mean, mean.roll(5, 0), amount) - gain * mean
        return torch.addcmul(shift.to(features.dtype), features, gain.to(features.dtype))

    with ExitStack() as hooks:
        if isinstance(network.body, LightFPN):
            encoder = network.body.encoder
            for name in encoder.feature_info.module_name()[:2]:
                hooks.enter_context(encoder.get_submodule(name).register_forward_hook(restyle))
        yield
