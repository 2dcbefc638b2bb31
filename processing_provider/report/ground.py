"""The ground that a situation report shows: its frame, what was analysed, and the districts."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from qgis.core import (
    Qgis,
    QgsAbstractFeatureSource,
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsCoordinateTransformContext,
    QgsFeature,
    QgsFeatureRequest,
    QgsFeatureSource,
    QgsFeedback,
    QgsGeometry,
    QgsRectangle,
)

from ...core.errors import Cancelled, InputError
from ..translation import tr

_MARGIN = 1.06
_UTM_MERIDIAN, _UTM_SCALE, _EARTH_RADIUS = 500_000, 0.9996, 6_371_000


class District(NamedTuple):
    name: str
    shape: QgsGeometry


@dataclass
class Ground:
    """Reads and measures shapes in the local UTM zone, so that the scale bar is true whatever the result's CRS."""

    crs: QgsCoordinateReferenceSystem
    transforms: QgsCoordinateTransformContext
    feedback: QgsFeedback

    @classmethod
    def for_area(
        cls, analysed: QgsFeatureSource, transforms: QgsCoordinateTransformContext, feedback: QgsFeedback
    ) -> Ground:
        first = next((feature.geometry() for feature in analysed.getFeatures() if feature.hasGeometry()), None)
        if first is None:
            raise InputError(tr("The analysed area is empty; choose the layer that was made with the result."))
        to_degrees = QgsCoordinateTransform(analysed.sourceCrs(), QgsCoordinateReferenceSystem("EPSG:4326"), transforms)
        place = to_degrees.transform(first.boundingBox().center())
        zone = int((place.x() + 180) // 6) % 60 + 1
        return cls(QgsCoordinateReferenceSystem(f"EPSG:{32600 + 100 * (place.y() < 0) + zone}"), transforms, feedback)

    def features(
        self, source: QgsFeatureSource | QgsAbstractFeatureSource, within: QgsRectangle | None = None
    ) -> Iterator[QgsFeature]:
        request = QgsFeatureRequest().setDestinationCrs(self.crs, self.transforms)
        if within:
            request.setFilterRect(within)
        for feature in source.getFeatures(request):
            if self.feedback.isCanceled():
                raise Cancelled
            yield feature

    def square_metres(self, shape: QgsGeometry) -> float:
        """Measure by UTM's scale factor. On a task's thread, QGIS's ellipsoidal measure sometimes gives NaN."""
        if shape.isEmpty():
            return 0.0
        from_meridian = shape.centroid().asPoint().x() - _UTM_MERIDIAN
        return shape.area() / (_UTM_SCALE * math.cosh(from_meridian / _EARTH_RADIUS)) ** 2

    def union(self, source: QgsFeatureSource) -> QgsGeometry:
        return QgsGeometry.unaryUnion([made_valid(feature.geometry()) for feature in self.features(source)])

    def districts(self, source: QgsFeatureSource, name_field: str, frame: QgsRectangle) -> list[District]:
        features = [feature for feature in self.features(source, frame) if feature.geometry().intersects(frame)]
        if not features:
            raise InputError(
                tr("No district of {layer} lies on the map; check that layer and its CRS.").format(
                    layer=source.sourceName()
                )
            )
        name_field = name_field or _likely_name_field(features)
        return [District(_name(feature, name_field), made_valid(feature.geometry())) for feature in features]


def made_valid(shape: QgsGeometry) -> QgsGeometry:
    return shape if shape.isGeosValid() else shape.makeValid(Qgis.MakeValidMethod.Structure)


def box_around(start: QgsRectangle, features: Iterable[QgsFeature]) -> QgsRectangle:
    box = QgsRectangle(start)
    for feature in features:
        box.combineExtentWith(feature.geometry().boundingBox())
    return box


def frame_around(box: QgsRectangle, width_over_height: float) -> QgsRectangle:
    width = _MARGIN * max(box.width(), box.height() * width_over_height)
    return QgsRectangle.fromCenterAndSize(box.center(), width, width / width_over_height)


def _likely_name_field(features: list[QgsFeature]) -> str:
    """Pick the text field that best tells the districts apart and looks least like a code. Finer levels come later."""

    def merit(name: str) -> tuple[int, int]:
        texts = {feature[name] for feature in features if isinstance(feature[name], str)}
        return len(texts), -sum(any(letter.isdigit() for letter in text) for text in texts)

    return max(reversed(features[0].fields().names()), key=merit, default="")


def _name(feature: QgsFeature, field: str) -> str:
    value = feature[field] if field else None
    text = " ".join(str(value).split()) if isinstance(value, (str, int, float)) else ""
    return text or tr("District {number}").format(number=feature.id())
