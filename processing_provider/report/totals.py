"""A result counted, in all and by district."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from qgis.core import QgsFeature, QgsGeometry, QgsRectangle, QgsSpatialIndex

from ..results.damage_sample import Estimate, estimate_damage
from ..results.layers import DAMAGED, DESTROYED, POSSIBLY_DAMAGED, ResultKind, grade_of, is_reviewed, sampled
from .ground import District, Ground, mended


@dataclass
class Tally:
    analysed_m2: float = 0.0
    not_analysed_m2: float = 0.0
    count: int = 0
    reviewed: int = 0
    landslide_m2: float = 0.0
    grades: Counter[str | None] = field(default_factory=Counter)

    def __add__(self, other: Tally) -> Tally:
        return Tally(**{name: value + getattr(other, name) for name, value in vars(self).items()})

    @property
    def severity(self) -> tuple[float, ...]:
        damaged = self.grades[DESTROYED] + self.grades[DAMAGED]
        return self.landslide_m2, damaged, self.grades[DESTROYED], self.grades[POSSIBLY_DAMAGED], self.analysed_m2


@dataclass
class Totals:
    kind: ResultKind
    whole: Tally
    districts: list[tuple[str, Tally]]  # the worst hit first
    elsewhere: Tally
    estimate: Estimate | None


class _DistrictFinder:
    def __init__(self, districts: list[District]) -> None:
        self._index = QgsSpatialIndex()
        self._engines = [QgsGeometry.createGeometryEngine(district.shape.constGet()) for district in districts]
        for number, (district, engine) in enumerate(zip(districts, self._engines)):
            self._index.addFeature(number, district.shape.boundingBox())
            engine.prepareGeometry()

    def find(self, shape: QgsGeometry) -> int | None:
        """One district only, also on a border, so that the rows add up."""
        if not self._engines or shape.isEmpty():
            return None
        point = mended(shape).pointOnSurface()
        nearby = sorted(self._index.intersects(point.boundingBox()))
        return next((number for number in nearby if self._engines[number].intersects(point.constGet())), None)


def count_result(
    kind: ResultKind,
    features: Iterable[QgsFeature],
    ground: Ground,
    analysed: QgsGeometry,
    frame: QgsRectangle,
    districts: list[District],
) -> Totals:
    tallies = [_coverage(district.shape, analysed, ground) for district in districts]
    whole, elsewhere = _coverage(QgsGeometry.fromRect(frame), analysed, ground), Tally()
    finder, sample = _DistrictFinder(districts), []
    for feature in features:
        number = finder.find(feature.geometry())
        reviewed = is_reviewed(feature)
        area = ground.square_metres(feature.geometry()) if kind is ResultKind.LANDSLIDES else 0.0
        for tally in (whole, elsewhere if number is None else tallies[number]):
            tally.count += 1
            tally.reviewed += reviewed
            tally.landslide_m2 += area
            if kind is ResultKind.BUILDINGS:
                tally.grades[grade_of(feature)] += 1
        if kind is ResultKind.BUILDINGS and (member := sampled(feature)):
            sample.append(member)
    named = [(district.name, tally) for district, tally in zip(districts, tallies)]
    named.sort(key=lambda row: row[1].severity, reverse=True)
    return Totals(kind, whole, named, elsewhere, estimate_damage(sample))


def _coverage(shape: QgsGeometry, analysed: QgsGeometry, ground: Ground) -> Tally:
    seen = ground.square_metres(shape.intersection(analysed))
    return Tally(seen, max(0.0, ground.square_metres(shape) - seen))
