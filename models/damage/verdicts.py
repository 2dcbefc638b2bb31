"""Correct a network's logits from a few verdicts, with a Gaussian-process classifier.

The network's logit is the prior mean. The kernel lets verdicts move its threshold and its scale, and speak for
buildings that look alike or stand nearby. Inference is Laplace's approximation (Rasmussen and Williams 2006, 3.4).
"""

from __future__ import annotations

import itertools
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve, cholesky, solve_triangular
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from scipy.special import expit, ndtr
from threadpoolctl import threadpool_limits

_LOGIT_LIMIT = 6.0
_NEAR_METRES, _FAR_METRES = 75.0, 400.0
# The cost grows with the cube of the verdicts. Few are needed to choose among the priors.
_MOST_VERDICTS, _MOST_TO_CHOOSE = 1000, 150
_CHUNK = 8192
# To overturn the network on one building takes this much certainty that it is wrong.
_SURE = 0.55
# And to do so at all takes a lead of this many standard deviations on the held-out verdicts.
_LEAD = 2.0
_REACH, _MARGIN = 1.5, 1.0  # in the verdicts' own spacing, and in logits


class Buildings(NamedTuple):
    logits: np.ndarray  # the network's; 0 at the threshold
    features: np.ndarray  # from `standardised`; zeros where there are none
    places: np.ndarray  # in metres

    def take(self, chosen: np.ndarray | slice) -> Buildings:
        return Buildings(*(each[chosen] for each in self))


class Prior(NamedTuple):
    """The weight of the network's logit, and how far, in logits, each cause may move the truth from it."""

    trust: float
    look: float
    place: float

    def kernel(self, these: Buildings, those: Buildings) -> np.ndarray:
        distances = cdist(these.places, those.places).astype(np.float32)
        nearby = (np.exp(distances / -_NEAR_METRES) + np.exp(distances / -_FAR_METRES)) / 2
        return self._linear(these) @ self._linear(those).T + self.place**2 * nearby

    def variances(self, buildings: Buildings) -> np.ndarray:
        return np.square(self._linear(buildings)).sum(axis=1) + self.place**2

    def _linear(self, buildings: Buildings) -> np.ndarray:
        offset, scale = np.full(len(buildings.logits), 2.0), 0.25 * buildings.logits
        return np.column_stack([offset, scale, self.look * buildings.features]).astype(np.float32)


_PRIORS = [Prior(*each) for each in itertools.product((1.0, 0.3), (1.0, 3.0), (1.0, 3.0, 6.0))]


class Posterior:
    def __init__(self, prior: Prior, known: Buildings, truth: np.ndarray) -> None:
        self._prior, self._known = prior, known
        self._kernel = kernel = prior.kernel(known, known).astype(float)
        mean = prior.trust * known.logits

        def objective(weights: np.ndarray) -> float:
            logits = mean + kernel @ weights
            return -weights @ (logits - mean) / 2 - np.logaddexp(0, np.where(truth, -logits, logits)).sum()

        weights = np.zeros(len(truth))
        for _ in range(50):
            shift = kernel @ weights
            chances = expit(mean + shift)
            self._roots = roots = np.sqrt(chances * (1 - chances))
            self._factor = cholesky(np.eye(len(truth)) + roots[:, None] * kernel * roots, lower=True)
            target = roots**2 * shift + truth - chances
            step = target - roots * cho_solve((self._factor, True), roots * (kernel @ target)) - weights
            if np.abs(kernel @ step).max() < 1e-3:
                break
            # Newton's full step overshoots where the network is sure and wrong.
            weights = max((weights + step / 2**halvings for halvings in range(6)), key=objective)
        self._weights = weights
        self.evidence = objective(weights) - np.log(np.diag(self._factor)).sum()

    def predict(self, buildings: Buildings) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and the variance of each building's logit."""
        whitening = solve_triangular(self._factor, np.diag(self._roots), lower=True).T.astype(np.float32)
        means, variances = self._prior.trust * buildings.logits, self._prior.variances(buildings).astype(float)
        for rows in (slice(start, start + _CHUNK) for start in range(0, len(means), _CHUNK)):
            kernel = self._prior.kernel(buildings.take(rows), self._known)
            means[rows] += kernel @ self._weights.astype(np.float32)
            variances[rows] -= np.square(kernel @ whitening).sum(axis=1)
        return means, variances.clip(1e-6)

    def held_out(self) -> tuple[np.ndarray, np.ndarray]:
        """Return what `predict` would give each known building, had its own verdict been left out."""
        means, variances = self.predict(self._known)
        without = variances / (1 - variances * self._roots**2).clip(0.02)
        return means - without * self._weights, without


class Correction(NamedTuple):
    logits: np.ndarray  # of all the buildings; the network's own unless `is_better`
    is_better: bool
    errors_before: float  # the shares of held-out verdicts that are answered wrongly
    errors_after: float


def standardised(features: np.ndarray) -> np.ndarray:
    """Return features with a mean of zero and rows of about unit length, whatever their number."""
    features = features.astype(np.float32)
    return ((features - features.mean(axis=0)) / (features.std(axis=0) + 1e-3)).clip(-4, 4) / features.shape[1] ** 0.5


@threadpool_limits.wrap(1)  # These matrices are small, and threads that wait for each other make a busy computer slow.
def correct(buildings: Buildings, rows: np.ndarray, truth: np.ndarray) -> Correction:
    """Learn from the verdicts `truth` on these rows, and keep the network's logits unless that is clearly better."""
    if not len(rows):
        return Correction(buildings.logits, False, 0.0, 0.0)
    own, buildings = buildings.logits, buildings._replace(logits=buildings.logits.clip(-_LOGIT_LIMIT, _LOGIT_LIMIT))
    chosen = np.random.default_rng(0).permutation(len(rows))[:_MOST_VERDICTS]
    known, truth, few = buildings.take(rows[chosen]), truth[chosen], slice(_MOST_TO_CHOOSE)
    prior = max(_PRIORS, key=lambda each: Posterior(each, known.take(few), truth[few]).evidence)
    posterior = Posterior(prior, known, truth)
    before, after = ((logits >= 0) != truth for logits in (known.logits, _decided(known.logits, *posterior.held_out())))
    mended, broken = np.sum(before & ~after), np.sum(after & ~before)
    is_better = bool(mended - broken > _LEAD * np.sqrt(mended + broken))
    logits = own.copy()
    if is_better:
        reached = _within_reach(buildings, known, before)
        logits[reached] = _decided(own[reached], *posterior.predict(buildings.take(reached)))
    return Correction(logits, is_better, float(before.mean()), float(after.mean()))


def _within_reach(buildings: Buildings, known: Buildings, is_wrong: np.ndarray) -> np.ndarray:
    """Mark the buildings that the held-out test speaks for.

    They are about as near to a verdict as the verdicts are to each other, and the network is hardly surer of them than
    it was of its mistakes. So one reviewed street, or the borderline cases alone, cannot overturn a whole map.
    """
    tree, mistakes = KDTree(known.places), np.append(known.logits[is_wrong], 0)
    spacing = np.quantile(tree.query(known.places, [2])[0], 0.9)
    is_near = tree.query(buildings.places)[0] <= _REACH * spacing
    return is_near & (buildings.logits > mistakes.min() - _MARGIN) & (buildings.logits < mistakes.max() + _MARGIN)


def _decided(own: np.ndarray, means: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Return the logit of each building's chance. One that crosses the threshold unsurely stops just short of it."""
    logits = means / np.sqrt(1 + np.pi * variances / 8)
    is_held = ((logits >= 0) != (own >= 0)) & (ndtr(np.abs(means) / np.sqrt(variances)) < _SURE)
    return np.where(is_held, np.where(own >= 0, 0.01, -0.01), logits)
