"""Between logits and probabilities, without torch."""

from __future__ import annotations

import math

import numpy as np


def probability(logits: np.ndarray) -> np.ndarray:
    """Return the sigmoid of logits. It goes through tanh, which never overflows."""
    return 0.5 + 0.5 * np.tanh(logits / 2)


def logit(share: float) -> float:
    return math.log(share / (1 - share))
