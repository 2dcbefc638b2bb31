"""The values that a verdict gives a feature's fields."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from qgis.core import (
    QgsApplication,
    QgsExpression,
    QgsFeature,
    QgsFeatureRequest,
    QgsProject,
    QgsSettings,
    QgsVectorLayer,
)

from ...core.products import Grade, Product
from ...core.reviews import CONFIRMED, DRAWN, ID, IMAGE_DATE, METHOD, REVIEW_TIME, REVIEWER, new_ids, review_time
from ...processing_provider.results.layers import box_of, provenance_of, value_of
from ...processing_provider.results.measures import measure_shape

_SETTING = "aftermap/reviewer"


def reviewer_name() -> str:
    return str(QgsSettings().value(_SETTING) or QgsApplication.userFullName() or QgsApplication.userLoginName())


def choose_reviewer_name(name: str) -> None:
    QgsSettings().setValue(_SETTING, name.strip())


def _signature() -> dict[str, Any]:
    return {REVIEWER: reviewer_name(), REVIEW_TIME: review_time()}


def confirmed_values(feature: QgsFeature, product: Product, grade: Grade | None = None) -> dict[str, Any]:
    """Return the values of a verdict on a feature: the grade that is given, or else the one that it has."""
    is_all_by_hand = value_of(feature, METHOD) in (None, DRAWN[METHOD])
    values = (DRAWN if is_all_by_hand else CONFIRMED) | _signature()
    if product.grades:  # Even if it is the same: "Improve" may change the saved grade before this is saved.
        values[product.grade_field] = grade.name if grade else value_of(feature, product.grade_field)
    return values


def drawn_values(layer: QgsVectorLayer, product: Product, feature_ids: Collection[int]) -> dict[int, dict[str, Any]]:
    """Return the values of features that were just added, split or reshaped, by their ids."""
    if not feature_ids:
        return {}
    request = QgsFeatureRequest().setFilterFids(list(feature_ids))
    saved = {row.id(): row.geometry() for row in layer.dataProvider().getFeatures(request)}
    features = sorted(layer.getFeatures(request), key=lambda feature: -feature.geometry().area())
    day, signature = provenance_of(layer).image_date(), _signature()
    changes: dict[int, dict[str, Any]] = {}
    for feature, name in zip(features, _identities(layer, features)):
        shape, values = feature.geometry(), changes.setdefault(feature.id(), {ID: name})
        if not shape.isEmpty():
            values |= measure_shape(shape, layer, product, layer.project() or QgsProject.instance())
        # Topological editing adds vertices to a neighbour that nobody looked at.
        if feature.id() not in saved or not 0 <= shape.symDifference(saved[feature.id()]).area() < 1e-6 * shape.area():
            values |= DRAWN | signature | {IMAGE_DATE: value_of(feature, IMAGE_DATE) or (day and day.isoformat())}
    return changes


def _identities(layer: QgsVectorLayer, largest_first: list[QgsFeature]) -> list[str]:
    """Return each feature's ID. Of the parts of a split, the largest keeps it. A copy gets a new one."""
    index = layer.fields().indexOf(ID)
    claimed = {name for each in largest_first if (name := value_of(each, ID))}
    touched = {each.id() for each in largest_first}
    listed = ", ".join(map(QgsExpression.quotedValue, claimed)) or "NULL"
    namesakes = layer.getFeatures(f'"{ID}" IN ({listed})') if index >= 0 else ()
    kept = {each[ID] for each in namesakes if each.id() not in touched}
    names = []
    for feature in largest_first:
        name = value_of(feature, ID)
        names.append(None if name in kept else name)
        kept.add(name)
    nameless = [box_of(feature.geometry()) for feature, name in zip(largest_first, names) if not name]
    fresh = iter(new_ids(nameless, map(str, layer.uniqueValues(index)) if nameless and index >= 0 else ()))
    return [name or next(fresh) for name in names]
