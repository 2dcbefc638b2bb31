"""The segmentation loss that both hazards are learnt with."""

from __future__ import annotations

from torch import Tensor
from torch.nn import functional


def mask_loss(logits: Tensor, truth: Tensor, weights: Tensor, miss_cost: float = 1.0) -> Tensor:
    """Return BCE + Tversky loss, pooled over a batch's weighted pixels.

    A missed pixel costs `miss_cost` times what a false one does. At 1, the Tversky term is Dice.
    """
    logits, truth, weights = logits.float(), truth.float(), weights.float()
    costs = weights * (1 + (miss_cost - 1) * truth)
    entropy = functional.binary_cross_entropy_with_logits(logits, truth, costs, reduction="sum")
    predicted, wanted = logits.sigmoid() * weights, (truth * weights).sum()
    size = 2 * (predicted.sum() + miss_cost * wanted) / (1 + miss_cost)
    tversky = 1 - (2 * (predicted * truth).sum() + 1) / (size + 1)
    # With nothing to find in the batch, the term is near 1 whatever is predicted and its gradient is noise.
    return entropy / weights.sum().clamp(min=1) + tversky * (wanted > 0)
