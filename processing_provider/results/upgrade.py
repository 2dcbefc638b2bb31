"""Gives a result of release 0.3.0 the fields and the stored rows that lasting verdicts need."""

from __future__ import annotations

from qgis.core import QgsFeature, QgsProviderRegistry, QgsVectorDataProvider, QgsVectorLayer

from ...core.destinations import LayerPlace
from ...core.products import Product
from ...core.result_store import Written, open_store
from ...core.reviews import ID, REVIEWED, upgraded_values
from .layers import box_of, new_field, value_of
from .styling import mark_reviewed


def store_place(layer: QgsVectorLayer) -> LayerPlace | None:
    """Return the GeoPackage layer whose store remembers rejections and sweeps. Other formats have none."""
    place = LayerPlace.parse(layer.source())
    if layer.providerType() != "ogr" or not place.is_geopackage:
        return None
    if place.name:
        return place
    wanted = QgsProviderRegistry.instance().decodeUri("ogr", layer.source()).get("layerId") or 0
    parts = QgsProviderRegistry.instance().querySublayers(str(place.path))
    return next((place._replace(name=each.name()) for each in parts if each.layerNumber() == wanted), None)


def upgrade(layer: QgsVectorLayer, product: Product) -> None:
    """Add what a result lacks, in its file. Call it before editing starts. No value that is there changes."""
    provider = layer.dataProvider()
    missing = {name: kind for name, kind in product.review_fields.items() if provider.fields().lookupField(name) < 0}
    if product.type_field and provider.fields().lookupField(product.type_field) < 0:
        missing[product.type_field] = str
    # First: while QGIS changes the file's journal mode for writing, a read can come back empty.
    rows = _all_rows(provider) if ID in missing else []
    if missing and provider.addAttributes([new_field(name, kind) for name, kind in missing.items()]):
        layer.updateFields()
        if ID in missing:
            _identify_rows(layer, product, rows, set(missing))
            mark_reviewed(layer, product)


def _all_rows(provider: QgsVectorDataProvider) -> list[QgsFeature]:
    """Return the saved rows in their order, with those that a filter hides."""
    shown = provider.subsetString()
    provider.setSubsetString("")
    rows = sorted(provider.getFeatures(), key=lambda row: row.id())
    provider.setSubsetString(shown)
    return rows


def _identify_rows(layer: QgsVectorLayer, product: Product, rows: list[QgsFeature], added: set[str]) -> None:
    provider = layer.dataProvider()
    grades = [value_of(row, product.grade_field) for row in rows] if product.grades else None
    columns = upgraded_values([box_of(row.geometry()) for row in rows], grades, [row[REVIEWED] for row in rows])
    by_index = {provider.fields().indexOf(name): column for name, column in columns.items() if name in added}
    changes = {row.id(): {index: column[at] for index, column in by_index.items()} for at, row in enumerate(rows)}
    if provider.changeAttributeValues(changes) and (place := store_place(layer)):
        written = [
            Written(str(name), bytes(row.geometry().asWkb()) or None, value_of(row, product.score_field))
            for name, row in zip(columns[ID], rows)
        ]
        with open_store(place, to_write=True) as store:
            store.replace(Written, written)
