"""What a result layer holds, and which layers belong with it."""

from __future__ import annotations

import enum
import re

from qgis.core import QgsFeature, QgsField, QgsMapLayer, QgsProject, QgsRasterLayer, QgsVectorLayer

from ...core.destinations import LayerPlace
from ...core.sources import file_name
from .damage_sample import SAMPLE_FIELD, Sampled, Ticket

DESTROYED, DAMAGED, POSSIBLY_DAMAGED, INTACT, NOT_ANALYSED = GRADES = (
    "Destroyed",
    "Damaged",
    "Possibly damaged",
    "No visible damage",
    "Not Analysed",
)
_BY_SPELLING = {grade.lower(): grade for grade in GRADES}
_IS_DAMAGED: dict[str | None, bool] = {DESTROYED: True, DAMAGED: True, INTACT: False}


class ResultKind(enum.Enum):
    """Each value is the name of the kind's style."""

    LANDSLIDES = "landslides"
    BUILDINGS = "buildings"


def result_kind(layer: QgsMapLayer | None) -> ResultKind | None:
    if not isinstance(layer, QgsVectorLayer) or not layer.isSpatial():
        return None
    names = set(layer.fields().names())
    if names >= {"dmg_score", "damage_gra", "reviewed"}:
        return ResultKind.BUILDINGS
    return ResultKind.LANDSLIDES if names >= {"confidence", "det_method", "reviewed"} else None


def is_reviewed(feature: QgsFeature) -> bool:
    """A Shapefile stores it as a number."""
    return feature["reviewed"] in (True, 1)


def grade_of(feature: QgsFeature) -> str | None:
    """None for an empty grade, or one that is not Copernicus's."""
    return _BY_SPELLING.get(" ".join(str(feature["damage_gra"]).lower().split()))


def text_field(name: str) -> QgsField:
    """Borrowed from a layer, since QGIS 3.34 and 4 share no way to name a field's type."""
    return QgsVectorLayer(f"None?field={name}:string(40)", "", "memory").fields().at(0)


def sampled(feature: QgsFeature) -> Sampled | None:
    index = feature.fieldNameIndex(SAMPLE_FIELD)
    ticket = Ticket.parse(feature[index]) if index >= 0 else None
    return ticket and Sampled(ticket, is_reviewed(feature), _IS_DAMAGED.get(grade_of(feature)))


def find_analysed_area(result: QgsVectorLayer, project: QgsProject) -> QgsVectorLayer | None:
    """The layer with the same record: a later run into the same file replaces the one beside the result."""
    record = result.metadata().abstract()
    node = project.layerTreeRoot().findLayer(result.id())
    nearby = [child.layer() for child in node.parent().findLayers()] if node and record else []
    alike = {each.source(): each for each in nearby if _is_analysed_area(each) and each.metadata().abstract() == record}
    if len(alike) == 1:
        return alike.popitem()[1]
    # The rows of a batch can have one record, and then only the file tells.
    beside = LayerPlace.parse(result.source()).beside("analysed_area") if result.providerType() == "ogr" else None
    if str(beside) in alike:
        return alike[str(beside)]
    if beside and beside.path.is_file() and _is_analysed_area(layer := QgsVectorLayer(str(beside), beside.name, "ogr")):
        keeps_record = beside.path.suffix.lower() != ".shp"
        return None if keeps_record and layer.metadata().abstract() != record else layer
    return None


def _is_analysed_area(layer: QgsMapLayer | None) -> bool:
    return isinstance(layer, QgsVectorLayer) and set(layer.fields().names()) - {"fid"} == {"area_m2"}


def remember_imagery(result: QgsMapLayer, before: QgsRasterLayer | None, after: QgsRasterLayer | None) -> None:
    for date, layer in (("before", before), ("after", after)):
        if layer:
            result.setCustomProperty(f"aftermap/{date}", layer.id())


def find_before(result: QgsVectorLayer, project: QgsProject) -> QgsRasterLayer | None:
    return _find_imagery(result, project, "before", "pre|before")


def find_after(result: QgsVectorLayer, project: QgsProject) -> QgsRasterLayer | None:
    return _find_imagery(result, project, "after", "post|input")


def _find_imagery(result: QgsVectorLayer, project: QgsProject, date: str, options: str) -> QgsRasterLayer | None:
    """None if two files have the recorded name: the wrong date would mislead whoever checks the map."""
    if remembered := project.mapLayer(result.customProperty(f"aftermap/{date}", "")):
        return remembered
    record = result.metadata().abstract().rpartition("Options:")[2].partition("\n")[0]
    named = {
        layer.source(): layer
        for layer in project.mapLayers().values()
        if isinstance(layer, QgsRasterLayer)
        and re.search(rf" ({options})={re.escape(file_name(layer.source()))}(, |\.$)", record)
    }
    return named.popitem()[1] if len(named) == 1 else None
