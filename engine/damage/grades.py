"""Copernicus EMS grades: from scores to grades, and from users' labels to what training and evaluation need."""

from __future__ import annotations

import re

import numpy as np

from ...core.errors import InputError
from ...core.products import BUILDINGS
from ...models.damage.tiles import Kind
from ..vector.layers import Layer

GRADE_FIELDS = ("damage_gra", "subtype", "damage", "grade", "main_damag")
GRADES = [each.name for each in BUILDINGS.grades]
# By their letters alone. Copernicus EMS, xBD, UNOSAT, and the adjectives that they use.
_KINDS = {
    Kind.DESTROYED: ("destroyed", "completelydestroyed", "collapsed"),
    Kind.DAMAGED: (
        "damaged",
        "majordamage",
        "major",
        "severedamage",
        "highlydamaged",
        "moderatedamage",
        "moderatelydamaged",
    ),
    Kind.SLIGHT: ("possiblydamaged", "possibledamage", "minordamage", "minor", "negligibletoslightdamage"),
    Kind.INTACT: ("novisibledamage", "nodamage", "undamaged", "notdamaged", "intact", "notaffected"),
    Kind.UNGRADED: ("", "notanalysed", "notanalyzed", "unclassified", "unknown"),
}
_BY_WORD = {word: kind for kind, words in _KINDS.items() for word in words}


def grade(scores: np.ndarray, destroyed: np.ndarray, threshold: float) -> np.ndarray:
    """Grade scores. The first two fifths of the way from the threshold to certainty are "Possibly damaged"."""
    sure = scores >= threshold + 0.4 * (1 - threshold)
    chosen = [sure & destroyed, sure, scores >= threshold, scores < threshold]
    return np.select(chosen, GRADES[:-1], GRADES[-1]).astype(object)


def field(layer: Layer, *names: str) -> np.ndarray | None:
    """Return the first of these fields that a layer has, in upper or lower case."""
    columns = {name.lower(): column for name, column in layer.fields.items()}
    return next((columns[name.lower()] for name in names if name.lower() in columns), None)


def read_kinds(layer: Layer, name: str | None, role: str) -> np.ndarray | None:
    """Return each building's kind, from the named field or a usual one. None if the layer has no usual one."""
    labels = field(layer, *([name] if name else GRADE_FIELDS))
    if labels is None:
        if name:
            raise InputError(
                f"The {role} has no field {name}; choose one of {', '.join(layer.fields) or 'another layer'}."
            )
        return None
    texts = ["" if label is None or str(label) in ("nan", "<NA>") else str(label) for label in labels.tolist()]
    kinds = {text: _BY_WORD.get(re.sub(r"[\W_]", "", text.casefold())) for text in set(texts)}
    if unknown := sorted(text for text, kind in kinds.items() if kind is None):
        raise InputError(
            f"The {role} has grades that Aftermap does not know ({', '.join(map(repr, unknown[:4]))}); "
            "use Destroyed, Damaged, Possibly damaged, No visible damage and Not Analysed."
        )
    return np.array([kinds[text] for text in texts], int)
