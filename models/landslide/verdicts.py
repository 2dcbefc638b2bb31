"""Correct a network's logits from the polygons that a person confirmed, drew and rejected.

A logistic model of each pixel's logit, colour, surroundings and texture is blended with the network. Verdicts are no
random sample, so the blend and its threshold are chosen by an estimate of the whole scene's IoU.
"""

from __future__ import annotations

import enum
import itertools
from collections.abc import Mapping
from typing import NamedTuple

import cv2
import numpy as np
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

_LOGS = np.log(np.arange(256, dtype=np.float32) + 10)
_BRIGHTNESS_AND_HUES = np.array([(1 / 3, 1 / 3, 1 / 3), (1, -1, 0), (0, -1, 1)], np.float32).T
_FOLDS, _LEAST_GAIN = 3, 0.01
_ENOUGH = 4  # verdicts of one kind, to stand for the scene
# Ground that looks like a verdict's is not all the same thing. So much of it is taken to be: of the missed, the
# most if the drawn outlines stand out sharply from the ground around them, and the least if they do not.
_LEAST_MISSED, _MOST_MISSED, _TRULY_FALSE = 0.25, 0.65, 0.6


class Blend(NamedTuple):
    """One way to combine the network's logits with the learnt ones."""

    share: float = 1.0  # of the learnt
    threshold: float = 0.0
    only_adds: bool = False  # what the network flags stays flagged

    def of(self, own: np.ndarray, learnt: np.ndarray) -> np.ndarray:
        blended = (1 - self.share) * own + self.share * learnt - self.threshold
        return np.maximum(own, blended) if self.only_adds else blended


_THRESHOLDS = np.arange(-5, 5.1, 0.25).tolist()
# The first is the network alone.
_CANDIDATES = [Blend(0), *itertools.starmap(Blend, itertools.product((0, 0.5, 0.8, 1), _THRESHOLDS, (False, True)))]


class Said(enum.IntEnum):
    """What is known of a pixel."""

    UNFLAGGED = 0  # by the network, and nobody has looked
    FLAGGED = 1
    CLEAR = 2  # a person saw no landslide, and the network sees none
    REJECTED = 3
    CONFIRMED = 4
    MISSED = 5  # a person saw a landslide, and the network sees none


_LANDSLIDE = (Said.FLAGGED, Said.CONFIRMED, Said.MISSED)


class Sample(NamedTuple):
    """Some pixels of one kind."""

    features: np.ndarray
    groups: np.ndarray  # the number of each one's verdict or, with none, of its part of the scene
    total: float  # how many such pixels the scene has


class PixelModel(NamedTuple):
    """A quadratic form of the features, blended with the network's logit."""

    mean: np.ndarray
    spread: np.ndarray
    form: np.ndarray
    blend: Blend = Blend()

    def logits(self, features: np.ndarray) -> np.ndarray:
        """Return a logit for each row of features. It is positive on a landslide."""
        terms = _terms(features, self.mean, self.spread)
        learnt = np.einsum("ij,ij->i", terms @ self.form, terms)
        return self.blend.of(features[:, 0], learnt)


class Correction(NamedTuple):
    model: PixelModel | None  # None if the network alone is as good
    iou_before: float  # estimates, for the ground that nobody has reviewed and the verdicts together
    iou_after: float

    @property
    def errors(self) -> tuple[float, float]:
        """Return the share of the mapped and the true area that is not both, before and after."""
        return 1 - self.iou_before, 1 - self.iou_after


def pixel_features(rgb: np.ndarray, logits: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Return rows x columns x 12: the logit at two scales, the colour at three, and the texture."""
    weights, logits = valid.astype(np.float32)[..., None], logits.clip(-12, 8)[..., None]

    def blurred(values: np.ndarray, sigma: float) -> np.ndarray:
        total, weight = (np.atleast_3d(cv2.GaussianBlur(each, (0, 0), sigma)) for each in (values * weights, weights))
        return total / (weight + 1e-4)

    colours = _LOGS[rgb] @ _BRIGHTNESS_AND_HUES
    near = blurred(colours, 0.8)
    texture = np.log(blurred(np.abs(colours - near)[..., :1], 2.5) + 0.003)
    return np.dstack([logits, blurred(logits, 4), near, blurred(colours, 2.5), blurred(colours, 10), texture])


@threadpool_limits.wrap(1)  # These matrices are small, and threads that wait for each other make a busy computer slow.
def correct(samples: Mapping[Said, Sample]) -> Correction:
    """Learn from the samples, and keep the network alone unless held-out verdicts say that the map would gain."""
    model = _fit(samples)
    learnt = {said: model.logits(each.features) for said, each in samples.items()}
    for fold in range(_FOLDS):
        held = {said: each.groups % _FOLDS == fold for said, each in samples.items()}
        rest = {said: each._replace(features=each.features[~held[said]]) for said, each in samples.items()}
        without = _fit(rest)
        for said, each in samples.items():
            learnt[said][held[said]] = without.logits(each.features[held[said]])
    flagged = {said: _shares_flagged(each.features[:, 0], learnt[said]) for said, each in samples.items()}
    ious = _estimated_ious(flagged, samples)
    best = int(ious.argmax())
    if ious[best] < ious[0] + _LEAST_GAIN:
        return Correction(None, float(ious[0]), float(ious[best]))
    return Correction(model._replace(blend=_CANDIDATES[best]), float(ious[0]), float(ious[best]))


def _terms(features: np.ndarray, mean: np.ndarray, spread: np.ndarray) -> np.ndarray:
    return np.column_stack([np.ones(len(features), np.float32), ((features - mean) / spread).clip(-4, 4)])


def _fit(samples: Mapping[Said, Sample]) -> PixelModel:
    """Fit the form. The network's own answers count too, so that what no verdict speaks of stays as it is."""
    judged = max(1.0, samples[Said.CONFIRMED].total + samples[Said.REJECTED].total)
    weights = {Said.UNFLAGGED: 3.0, Said.FLAGGED: 0.2, Said.CLEAR: 0.5, Said.MISSED: 0.7}
    weights |= {said: 0.6 * samples[said].total / judged for said in (Said.CONFIRMED, Said.REJECTED)}
    counts = [len(each.features) for each in samples.values()]
    features = np.concatenate([each.features for each in samples.values()])
    truth = np.repeat([said in _LANDSLIDE for said in samples], counts)
    mean, spread = features.mean(axis=0), features.std(axis=0) + 1e-3
    terms = _terms(features, mean, spread)
    form = np.zeros((terms.shape[1],) * 2, np.float32)
    if truth.all() or not truth.any():
        form[0, 0] = 10 if truth.any() else -10
        return PixelModel(mean, spread, form)
    rows, columns = (each[1:] for each in np.triu_indices(len(form)))
    scales = np.where(rows == 0, 1, 0.3)  # Products are held nearer to zero than the features themselves.
    each_weight = np.repeat([weights[said] / max(1, count) for said, count in zip(samples, counts)], counts)
    fitted = LogisticRegression(C=30, solver="newton-cholesky").fit(
        terms[:, rows] * terms[:, columns] * scales, truth, each_weight
    )
    form[rows, columns], form[0, 0] = fitted.coef_[0] * scales, fitted.intercept_[0]
    return PixelModel(mean, spread, form)


def _shares_flagged(own: np.ndarray, learnt: np.ndarray) -> np.ndarray:
    """Return the share of some pixels that each candidate flags."""
    return np.array([np.count_nonzero(each.of(own, learnt) > 0) for each in _CANDIDATES]) / max(1, len(own))


def _most_alike(unknown: np.ndarray, known: np.ndarray, least_caught: float = 0.25) -> float:
    """Return the largest share of unknown pixels that can be like the known ones, given how many of each are caught."""
    telling = known >= least_caught
    return float((unknown[telling] / known[telling]).min(initial=1)) if telling.any() else 0.0


def _estimated_ious(flagged: Mapping[Said, np.ndarray], samples: Mapping[Said, Sample]) -> np.ndarray:
    """Return each candidate's IoU, with the missed and the false area estimated as in positive-unlabelled learning."""
    totals = {said: each.total for said, each in samples.items()}
    enough = {said: len(np.unique(each.groups)) >= _ENOUGH for said, each in samples.items()}
    alike = _most_alike(flagged[Said.UNFLAGGED], flagged[Said.MISSED])
    truly = max(_LEAST_MISSED, _MOST_MISSED - 1.5 * _most_alike(flagged[Said.CLEAR], flagged[Said.MISSED], 0.5))
    missed = enough[Said.MISSED] * truly * alike * totals[Said.UNFLAGGED]
    false = totals[Said.REJECTED] / max(1.0, totals[Said.REJECTED] + totals[Said.CONFIRMED])
    if enough[Said.CONFIRMED]:
        right, wrong = (1 - false) * flagged[Said.CONFIRMED], false * flagged[Said.REJECTED]
        kept = flagged[Said.FLAGGED] * right / np.maximum(right + wrong, 1e-9)
    else:  # The person picked out the false ones, so their number says nothing of the rest.
        false = (
            enough[Said.REJECTED] * _TRULY_FALSE * _most_alike(1 - flagged[Said.FLAGGED], 1 - flagged[Said.REJECTED])
        )
        kept = flagged[Said.FLAGGED] - false * flagged[Said.REJECTED]
    added = np.minimum(missed * flagged[Said.MISSED], truly * flagged[Said.UNFLAGGED] * totals[Said.UNFLAGGED])
    known = totals[Said.CONFIRMED] + totals[Said.MISSED]
    both = known + totals[Said.FLAGGED] * kept.clip(0, 1 - false) + added
    mapped = known + sum(totals[said] * flagged[said] for said in (Said.FLAGGED, Said.UNFLAGGED))
    return both / np.maximum(mapped + known + totals[Said.FLAGGED] * (1 - false) + missed - both, 1)
