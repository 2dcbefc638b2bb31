"""A vision-language model, CLIP or SigLIP, and the paper's two uses of it.

U-BDD, section III-C (damage classification) and section IV-C (CLIP-BPS).
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import transformers
from torch.nn import functional

from ....core.progress import Progress
from ...logits import probability
from ..stages import DAMAGE, FEATURES, Instance, Scores, View
from .foundation import crop_around, infer, open_pretrained

MARGIN = 10  # pixels
LOOK_ALIKES = ("swimming pool", "tennis court", "parking lot", "street", "trees", "grass", "soil", "car", "truck")


class VisionLanguage:
    def __init__(self, folder: Path, device: str) -> None:
        self.model, self.processor = open_pretrained(
            transformers.AutoModel, folder, "a CLIP or SigLIP model", ("clip", "siglip"), device
        )
        self._device = device

    def tokens(self, prompts: Sequence[str]) -> transformers.BatchFeature:
        # SigLIP reads the last token, and was trained with every text padded to the full length.
        padding = "max_length" if "siglip" in self.model.config.model_type else "longest"
        longest = self.model.config.text_config.max_position_embeddings
        tokens = self.processor(
            text=list(prompts), padding=padding, truncation=True, max_length=longest, return_tensors="pt"
        )
        return tokens.to(self._device)

    def embed_texts(self, prompts: Sequence[str]) -> np.ndarray:
        """Embed prompts, scaled so that a product with an image's is the model's logit (less SigLIP's constant)."""
        with torch.inference_mode():
            embedded = self.model.get_text_features(**self.tokens(prompts)).pooler_output
            return (functional.normalize(embedded) * self.model.logit_scale.exp()).cpu().numpy()

    def embed_crops(self, rgb: np.ndarray, instances: Sequence[Instance], least: int, progress: Progress) -> np.ndarray:
        """Embed a crop around each building's box: as in the paper, the detector's and not that of SAM's mask."""

        def embed(batch: Sequence[Instance]) -> np.ndarray:
            crops = [crop_around(rgb, instance.proposal or instance.box, MARGIN, least) for instance in batch]
            pixels = self.processor(images=crops, return_tensors="pt", input_data_format="channels_last")
            embedded = self.model.get_image_features(**pixels.to(self._device)).pooler_output
            return functional.normalize(embedded.float()).cpu().numpy()

        return np.concatenate(infer(embed, instances, 8, self._device, progress))


def soundness(before: np.ndarray, after: np.ndarray, intact: int) -> np.ndarray:
    """Return the paper's score from each date's logits for all prompts. The first `intact` are the positive ones."""
    was, now = (probability(each[:, :intact].max(axis=1) - each[:, intact:].max(axis=1)) for each in (before, after))
    return 0.5 * (now - was + 0.01) + 0.5 * (2 * now - 1)


class PromptScorer:
    def __init__(
        self, model: VisionLanguage, intact: Sequence[str], damaged: Sequence[str], threshold: float, least: int
    ) -> None:
        self._model, self._intact, self._threshold, self._least = model, len(intact), threshold, least
        self._texts = model.embed_texts([*intact, *damaged])

    def __call__(self, view: View, instances: Sequence[Instance]) -> Scores:
        before, after = (self._model.embed_crops(rgb, instances, self._least, view.progress) for rgb in view.dates)
        sound = soundness(before @ self._texts.T, after @ self._texts.T, self._intact)
        # Any positive factor keeps the paper's order and verdicts; this one spreads them over the grades.
        return {DAMAGE: 6 * (self._threshold - sound), FEATURES: after}


@dataclass
class BuildingCheck:
    """CLIP-BPS's last step: a box must look more like a building than like anything that resembles one."""

    model: VisionLanguage
    threshold: float

    def __post_init__(self) -> None:
        phrases = [f"A satellite photo of a {thing}" for thing in ("building", *LOOK_ALIKES)]
        self._texts = self.model.embed_texts(phrases)

    def __call__(self, view: View, instances: Sequence[Instance]) -> list[Instance]:
        if not instances:
            return []
        logits = self.model.embed_crops(view.earliest, instances, 50, view.progress) @ self._texts.T
        shares = torch.from_numpy(logits).softmax(1).numpy()
        return [
            instance for instance, share in zip(instances, shares) if share.argmax() == 0 and share[0] >= self.threshold
        ]
