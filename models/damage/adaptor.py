"""U-BDD++'s adaptor (section IV-D): a small classifier on a frozen scorer's features. Applying it needs no torch."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from ...core.errors import ModelError
from ...core.model_card import ADAPTOR_FILE
from .stages import DAMAGE, FEATURES, WORST_PART, Instance, Scorer, Scores, View

SUREST = 0.1
_SETTINGS = {"scorer", "vision_language", "features", "crop"}


def surest(logits: np.ndarray, share: float = SUREST) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows of the surest share of those called intact, and of those called damaged. NaN is neither."""
    order = np.argsort(logits, kind="stable")[: np.count_nonzero(~np.isnan(logits))]
    intact, damaged = (int(np.ceil(share * np.count_nonzero(side))) for side in (logits < 0, logits >= 0))
    return order[:intact], order[len(order) - damaged :]


@dataclass(frozen=True)
class Adaptor:
    layers: list[tuple[np.ndarray, np.ndarray]]  # weights and biases
    settings: dict[str, Any]  # those of the scorer whose features it reads

    def logits(self, features: np.ndarray) -> np.ndarray:
        if features.shape[1] != self.layers[0][0].shape[1]:
            raise ModelError("The model's adaptor was trained on another scorer's features; train the model again.")
        for index, (weights, biases) in enumerate(self.layers):
            features = (np.maximum(features, 0) if index else features) @ weights.T + biases
        return features[:, 1] - features[:, 0]

    def after(self, scorer: Scorer) -> Scorer:
        """Return the scorer with this adaptor's logit in place of its own."""

        def score(view: View, instances: Sequence[Instance]) -> Scores:
            scores = scorer(view, instances)
            scores.pop(WORST_PART, None)
            return scores | {DAMAGE: self.logits(scores[FEATURES])}

        return score

    def save(self, folder: Path) -> None:
        tensors = {
            f"{index}.{name}": part
            for index, layer in enumerate(self.layers)
            for name, part in zip(("weight", "bias"), layer)
        }
        save_file(tensors, folder / ADAPTOR_FILE, {"settings": json.dumps(self.settings)})

    @classmethod
    def load(cls, folder: Path) -> Adaptor | None:
        if not (folder / ADAPTOR_FILE).exists():
            return None
        try:
            with safe_open(folder / ADAPTOR_FILE, "numpy") as file:
                layers = [(file.get_tensor(f"{index}.weight"), file.get_tensor(f"{index}.bias")) for index in range(3)]
                settings = json.loads(file.metadata()["settings"])
            if settings.keys() != _SETTINGS or settings["scorer"] not in ("pair", "change", "prompts", "both"):
                raise ValueError("unknown settings")
        except (SafetensorError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise ModelError(f"{folder / ADAPTOR_FILE} is damaged; copy the model folder again.") from error
        return cls(layers, settings)
