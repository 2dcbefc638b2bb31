"""The loss that both kinds of map are learnt with."""

from __future__ import annotations

from torch import Tensor
from torch.nn import functional


def mask_loss(logits: Tensor, truth: Tensor, counted: Tensor) -> Tensor:
    """BCE + Dice, pooled over the counted pixels of a batch."""
    logits, truth, counted = logits.float(), (truth & counted).float(), counted.float()
    entropy = functional.binary_cross_entropy_with_logits(logits, truth, counted, reduction="sum")
    predicted = logits.sigmoid() * counted
    dice = 1 - (2 * (predicted * truth).sum() + 1) / (predicted.sum() + truth.sum() + 1)
    # With nothing to find in the batch, Dice is near 1 whatever is predicted and its gradient is noise.
    return entropy / counted.sum().clamp(min=1) + dice * truth.any()
