"""What a result layer holds, and which layers belong with it."""

from __future__ import annotations

from typing import Any

from qgis.core import (
    QgsFeature,
    QgsField,
    QgsGeometry,
    QgsMapLayer,
    QgsProject,
    QgsProviderRegistry,
    QgsRasterLayer,
    QgsVariantUtils,
    QgsVectorLayer,
)

from ...core.destinations import ANALYSED_AREA, LayerPlace
from ...core.inputs.sources import file_name
from ...core.products import AREA, Grade, Product, goals, identify
from ...core.provenance import Provenance
from ...core.reviews import REVIEWED, is_reviewed
from .sample import SAMPLE_FIELD, Sampled, Ticket


def product_of(layer: QgsMapLayer | None) -> Product | None:
    """Return the product that a layer holds, or None if it is not a result."""
    if not isinstance(layer, QgsVectorLayer) or not layer.isSpatial():
        return None
    return identify(layer.metadata().abstract(), layer.fields().names())


def provenance_of(layer: QgsMapLayer) -> Provenance:
    return Provenance.parse(layer.metadata().abstract())


def grade_of(feature: QgsFeature, product: Product) -> Grade | None:
    """Return a feature's grade, or None if it is empty or not one of the product's."""
    return product.grade_named(feature[product.grade_field]) if product.grades else None


def new_field(name: str, kind: type = str) -> QgsField:
    """Make a field. It comes from a layer, since QGIS 3.34 and 4 share no way to name a field's type."""
    spelling = {str: "string(0)", int: "integer", float: "double", bool: "boolean"}[kind]
    return QgsVectorLayer(f"None?field={name}:{spelling}", "", "memory").fields().at(0)


def value_of(feature: QgsFeature, name: str) -> Any:
    """Return a field's value, or None if it is null, is blank, or the layer has no such field."""
    index = feature.fieldNameIndex(name)
    return None if index < 0 or QgsVariantUtils.isNull(value := feature[index]) or value == "" else value


def box_of(shape: QgsGeometry) -> tuple[float, float, float, float]:
    box = shape.boundingBox()
    return box.xMinimum(), box.yMinimum(), box.xMaximum(), box.yMaximum()


def sampled(feature: QgsFeature, product: Product) -> Sampled | None:
    """Return a feature as a member of the random sample, or None if it was not drawn."""
    index = feature.fieldNameIndex(SAMPLE_FIELD)
    ticket = Ticket.parse(feature[index]) if index >= 0 else None
    grade = ticket and grade_of(feature, product)
    return ticket and Sampled(ticket, is_reviewed(feature[REVIEWED]), grade.affected if grade else None)


def find_analysed_area(result: QgsVectorLayer, project: QgsProject) -> QgsVectorLayer | None:
    """Return the analysed area that was made with a result: in its group of the project, or beside its file."""
    record = result.metadata().abstract()
    node = project.layerTreeRoot().findLayer(result.id())
    nearby = [child.layer() for child in node.parent().findLayers()] if node and record else []
    alike = {each.source(): each for each in nearby if is_analysed_area(each) and each.metadata().abstract() == record}
    if len(alike) == 1:
        return alike.popitem()[1]
    # The rows of a batch can have one record, and then only the file tells.
    if result.providerType() != "ogr":
        return None
    place = LayerPlace.parse(result.source())
    places = [place.beside(ANALYSED_AREA)]
    if place.is_geopackage:  # The result's own name first. It may have been renamed since.
        names = (each.name() for each in QgsProviderRegistry.instance().querySublayers(str(place.path)))
        ordered = sorted(names, key=lambda name: (name != f"{place.name}_{ANALYSED_AREA}", name != ANALYSED_AREA))
        places = [place.beside(name) for name in ordered if name.endswith(ANALYSED_AREA)]
    keeps_record = place.path.suffix.lower() in (".gpkg", ".geojson", ".json")
    for each in (each for each in places if each.path.is_file()):
        layer = alike[str(each)] if str(each) in alike else QgsVectorLayer(str(each), each.name, "ogr")
        if AREA in layer.fields().names() and (not keeps_record or layer.metadata().abstract() == record):
            return layer
    return None


def is_analysed_area(layer: QgsMapLayer | None) -> bool:
    return isinstance(layer, QgsVectorLayer) and set(layer.fields().names()) - {"fid"} == {AREA}


def remember_imagery(result: QgsMapLayer, before: QgsRasterLayer | None, after: QgsRasterLayer | None) -> None:
    for date, layer in (("before", before), ("after", after)):
        if layer:
            result.setCustomProperty(f"aftermap/{date}", layer.id())


def earlier_imagery(result: QgsMapLayer) -> list[str]:
    """Return the ids of the images that an updated result was mapped on before its newest, the later first."""
    return str(result.customProperty("aftermap/earlier", "")).split()


def remember_earlier_imagery(result: QgsMapLayer, layer_ids: list[str]) -> None:
    result.setCustomProperty("aftermap/earlier", " ".join(layer_ids))


def find_imagery(result: QgsVectorLayer, project: QgsProject, date: str) -> QgsRasterLayer | None:
    """Find the project's layer that was mapped as "before" or "after".

    None if two files have the recorded name: the wrong date would mislead whoever checks the map.
    """
    if remembered := project.mapLayer(result.customProperty(f"aftermap/{date}", "")):
        return remembered
    options = provenance_of(result).options
    return find_raster(project, [options.get(getattr(goal, date)) for goal in goals()])


def find_raster(project: QgsProject, names: list[object]) -> QgsRasterLayer | None:
    """Return the project's raster whose file has one of the names in a record, or None unless just one has."""
    named = {
        layer.source(): layer
        for layer in project.mapLayers().values()
        if isinstance(layer, QgsRasterLayer) and file_name(layer.source()) in names
    }
    return named.popitem()[1] if len(named) == 1 else None
