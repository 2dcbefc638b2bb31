"""Counts a result, in all and by district."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from qgis.core import QgsFeature, QgsGeometry, QgsRectangle, QgsSpatialIndex

from ...core.products import Grade, Product
from ...core.reviews import REVIEWED, is_reviewed
from ..results.layers import grade_of, sampled
from ..results.sample import Estimate, estimate_affected
from ..results.wording import shown_grades
from .ground import District, Ground, made_valid


@dataclass
class Tally:
    analysed_m2: float = 0.0
    not_analysed_m2: float = 0.0
    count: int = 0
    reviewed: int = 0
    covered_m2: float = 0.0
    grades: Counter[Grade | None] = field(default_factory=Counter)

    def __add__(self, other: Tally) -> Tally:
        return Tally(**{name: value + getattr(other, name) for name, value in vars(self).items()})

    def severity(self, product: Product) -> tuple[float, ...]:
        """Return a sort key: the area covered, then the number affected, then the number in each grade."""
        affected = sum(self.grades[grade] for grade in product.grades if grade.affected)
        harmed = (self.grades[grade] for grade in product.grades if grade.analysed and grade.affected is not False)
        return self.covered_m2, affected, *harmed, self.analysed_m2


@dataclass
class Totals:
    product: Product
    whole: Tally
    districts: list[tuple[str, Tally]]  # the worst hit first
    elsewhere: Tally
    estimate: Estimate | None

    @property
    def grades(self) -> list[Grade | None]:
        return shown_grades(self.product, self.whole.grades)


class _DistrictFinder:
    def __init__(self, districts: list[District]) -> None:
        self._index = QgsSpatialIndex()
        self._engines = [QgsGeometry.createGeometryEngine(district.shape.constGet()) for district in districts]
        for number, (district, engine) in enumerate(zip(districts, self._engines)):
            self._index.addFeature(number, district.shape.boundingBox())
            engine.prepareGeometry()

    def find(self, shape: QgsGeometry) -> int | None:
        """Return the index of a shape's district. One on a border gets only one, so that the rows add up."""
        if not self._engines or shape.isEmpty():
            return None
        point = made_valid(shape).pointOnSurface()
        nearby = sorted(self._index.intersects(point.boundingBox()))
        return next((number for number in nearby if self._engines[number].intersects(point.constGet())), None)


def count_result(
    product: Product,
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
        reviewed, grade = is_reviewed(feature[REVIEWED]), grade_of(feature, product)
        # Graded features are counted, and others are measured too.
        area = 0.0 if product.grades else ground.square_metres(feature.geometry())
        for tally in (whole, elsewhere if number is None else tallies[number]):
            tally.count += 1
            tally.reviewed += reviewed
            tally.covered_m2 += area
            tally.grades[grade] += 1
        if product.wording.estimate and (member := sampled(feature, product)):
            sample.append(member)
    named = [(district.name, tally) for district, tally in zip(districts, tallies)]
    named.sort(key=lambda row: row[1].severity(product), reverse=True)
    return Totals(product, whole, named, elsewhere, estimate_affected(sample))


def _coverage(shape: QgsGeometry, analysed: QgsGeometry, ground: Ground) -> Tally:
    seen = ground.square_metres(shape.intersection(analysed))
    return Tally(seen, max(0.0, ground.square_metres(shape) - seen))
