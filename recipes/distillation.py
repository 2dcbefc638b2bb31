"""DINOv2 as a teacher (Oquab et al. 2023, arXiv:2304.07193). Its features hold up on imagery that ours never saw."""

from __future__ import annotations

from typing import Any

import torch
import transformers
from torch import Tensor
from torch.nn import functional

TEACHER = "facebook/dinov2-small"
CREDIT = "Distilled from DINOv2-small: Oquab et al. 2023, arXiv:2304.07193 (Apache 2.0)"
WIDTH = 384
# The last layers know more of objects and less of texture.
_LAYERS = 9


class Teacher:
    def __init__(self, name: str, device: torch.device) -> None:
        model: Any = transformers.AutoModel.from_pretrained(name, num_hidden_layers=_LAYERS)  # nosec B615
        self.device, self._model = device, model.to(device, torch.bfloat16).eval()
        self._mean, self._std = (
            torch.tensor(each, device=device).view(1, 3, 1, 1)
            for each in ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
        )

    @torch.no_grad()
    def __call__(self, rgb: Tensor, stride: int) -> Tensor:
        """Return a map of features, one for each `stride` pixels, standardised over the batch."""
        cells = rgb.shape[-1] // stride
        pixels = functional.interpolate(rgb, cells * self._model.config.patch_size, mode="bicubic")
        with torch.autocast(rgb.device.type, enabled=False):
            pixels = ((pixels - self._mean) / self._std).to(self._model.dtype)
            tokens = self._model(pixels).last_hidden_state[:, 1:].float()
        spread, mean = torch.std_mean(tokens, (0, 1))
        return ((tokens - mean) / spread).unflatten(1, (cells, cells)).permute(0, 3, 1, 2)


def feature_loss(features: Tensor, taught: Tensor, seen: Tensor) -> Tensor:
    """Return the mean cosine distance from the teacher's features, where there is imagery."""
    weights = functional.adaptive_avg_pool2d(seen.float(), taught.shape[-1])[:, 0]
    distances = 1 - functional.cosine_similarity(features.float(), taught)
    return (distances * weights).sum() / weights.sum().clamp(min=1)
