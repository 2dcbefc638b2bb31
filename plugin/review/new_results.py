"""The results that the review panel makes: where they go, how they are loaded, and one from plain footprints."""

from __future__ import annotations

import math
import re
from pathlib import Path
from typing import Any

from qgis.core import (
    Qgis,
    QgsCoordinateTransform,
    QgsFeature,
    QgsFeatureRequest,
    QgsField,
    QgsFields,
    QgsGeometry,
    QgsProject,
    QgsRasterLayer,
    QgsVectorFileWriter,
    QgsVectorLayer,
)

from ...core.destinations import ANALYSED_AREA, ROW_NUMBER, LayerPlace, writing
from ...core.errors import InputError
from ...core.jobs.results import CHANGES
from ...core.products import AREA, Product
from ...core.provenance import Provenance
from ...core.result_store import Written, open_store
from ...core.reviews import ID, QUEUE, REVIEWED, new_ids
from ...processing_provider.algorithms.feature_files import crs_to_write, fields_to_copy
from ...processing_provider.results.layers import box_of, new_field, product_of, remember_imagery
from ...processing_provider.results.measures import Ruler
from ...processing_provider.results.styling import apply_style
from ...processing_provider.translation import tr
from ..run.result_files import results_folder, unused_path
from .sweep import cell_box, in_sweep_order, units_a_metre

_MOST_FOOTPRINTS = 50_000
_CELL_METRES = 100  # Ground this near a footprint counts as looked at.
Row = tuple[QgsGeometry, dict[str, Any]]


def path_beside(layer: QgsVectorLayer, ending: str, project: QgsProject) -> Path:
    """Return an unused GeoPackage's path, beside a result's file or else in the folder for results."""
    file = LayerPlace.parse(layer.source()).path
    is_saved = layer.providerType() == "ogr" and file.is_file() and product_of(layer) is not None
    folder = file.parent if is_saved else results_folder(project)
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
    stem = re.sub(rf"_{ending}(_\d+)?$", "", file.stem) if is_saved else layer.name()
    return unused_path(folder, f"{stem}_{ending}", ".gpkg")


def load_result(
    place: LayerPlace, product: Product, project: QgsProject, replacing: QgsVectorLayer | None
) -> QgsVectorLayer:
    """Load a result and the layers in its file as a group at the top, and hide the layer that it replaces."""
    group = project.layerTreeRoot().insertGroup(0, place.path.stem)
    result = QgsVectorLayer(str(place), "", "ogr")
    titles = {CHANGES: tr("Changes"), place.name: tr(product.wording.plural), ANALYSED_AREA: tr("Analysed area")}
    for name, title in titles.items():
        layer = result if name == place.name else QgsVectorLayer(str(place.beside(name)), "", "ogr")
        if layer.isValid():
            layer.setName(f"{title}: {place.path.stem}")
            node = group.addLayer(project.addMapLayer(layer, False))
            node.setItemVisibilityChecked(name != CHANGES)
            node.setExpanded(name != CHANGES)
    if old := replacing and project.layerTreeRoot().findLayer(replacing.id()):
        old.setItemVisibilityChecked(False)
        old.setExpanded(False)
    return result


def result_to_grade(
    footprints: QgsVectorLayer, product: Product, imagery: dict[str, QgsRasterLayer | None], project: QgsProject
) -> QgsVectorLayer:
    """Copy footprints into a new result with no grades, and load it. Their own file is not changed."""
    features, side = (
        _footprints_to_grade(footprints, imagery["after"], project),
        _CELL_METRES * units_a_metre(footprints),
    )
    centres = {each.id(): each.geometry().boundingBox().center() for each in features}
    cells = {key: (math.floor(centre.x() / side), math.floor(centre.y() / side)) for key, centre in centres.items()}
    features.sort(key=lambda each: in_sweep_order(cells[each.id()]))
    ours = {product.score_field: float, product.grade_field: str, AREA: float} | product.review_fields
    theirs = {
        f"src_{each.name()}" if each.name().lower() in ours else each.name(): each
        for each in fields_to_copy(footprints)
    }
    ruler, names = Ruler(footprints, project), new_ids(box_of(each.geometry()) for each in features)
    ungraded = {product.grade_field: next(each.name for each in product.grades if not each.analysed), REVIEWED: False}
    rows: list[Row] = [
        (
            feature.geometry(),
            {name: feature[field.name()] for name, field in theirs.items()}
            | ungraded
            | {AREA: ruler.measure(feature.geometry())[AREA], ID: name, QUEUE: place},
        )
        for place, (feature, name) in enumerate(zip(features, names), 1)
    ]
    ground = QgsGeometry.unaryUnion([cell_box(cell, side) for cell in set(cells.values())])
    record = Provenance(product.name, facts={"Method": f"Graded by a person, on the footprints {footprints.name()}."})
    place = LayerPlace(path_beside(footprints, "graded", project), product.name)
    fields = {name: new_field(name, kind) for name, kind in ours.items()}
    _write(place, theirs | fields, rows, footprints, record)
    areas = [(part, ruler.measure(part)) for part in ground.asGeometryCollection()]
    _write(place.beside(ANALYSED_AREA), {AREA: fields[AREA]}, areas, footprints, record)
    with open_store(place, to_write=True) as store:
        store.add(Written, [Written(values[ID], bytes(_multi(shape).asWkb())) for shape, values in rows])
    result = load_result(place, product, project, footprints)
    remember_imagery(result, imagery["before"], imagery["after"])
    return result


def _footprints_to_grade(layer: QgsVectorLayer, after: QgsRasterLayer | None, project: QgsProject) -> list[QgsFeature]:
    """Return the selected footprints, or else those on the imagery."""
    request = QgsFeatureRequest().setLimit(_MOST_FOOTPRINTS + 1)
    if layer.selectedFeatureCount():
        request.setFilterFids(layer.selectedFeatureIds())
    elif after and after.providerType() == "gdal":
        request.setFilterRect(
            QgsCoordinateTransform(after.crs(), layer.crs(), project).transformBoundingBox(after.extent())
        )
    features = list(layer.getFeatures(request))
    if len(features) > _MOST_FOOTPRINTS:
        text = tr("{layer} has more than {limit:,} footprints; select those that you want to grade.")
        raise InputError(text.format(layer=layer.name(), limit=_MOST_FOOTPRINTS))
    if not (features := [each for each in features if not each.geometry().isEmpty()]):
        text = tr("{layer} has no footprint on the image under After; check both layers' CRS, or choose another.")
        raise InputError(text.format(layer=layer.name()))
    return features


def _multi(shape: QgsGeometry) -> QgsGeometry:
    return next(iter(shape.coerceToType(Qgis.WkbType.MultiPolygon)))


def _write(
    place: LayerPlace, columns: dict[str, QgsField], rows: list[Row], like: QgsVectorLayer, record: Provenance
) -> None:
    """Add a layer to a GeoPackage, in the CRS of `like`, with its record and the style of its name."""
    fields, settings = QgsFields(), QgsVectorFileWriter.SaveVectorOptions()
    for name, field in columns.items():
        renamed = QgsField(field)
        renamed.setName(name)
        fields.append(renamed)
    settings.driverName, settings.layerName = "GPKG", place.name
    settings.layerOptions = [
        f"DESCRIPTION={record.to_text()}",
        *([f"FID={ROW_NUMBER}"] * (fields.lookupField("fid") >= 0)),
    ]
    if place.path.exists():
        settings.actionOnExistingFile = QgsVectorFileWriter.ActionOnExistingFile.CreateOrOverwriteLayer
    kind, crs = Qgis.WkbType.MultiPolygon, crs_to_write(like.crs())
    writer = QgsVectorFileWriter.create(str(place.path), fields, kind, crs, like.transformContext(), settings)
    with writing(place.path):
        for shape, values in rows:
            feature = QgsFeature(fields)
            feature.setGeometry(_multi(shape))
            feature.setAttributes([values.get(name) for name in columns])
            if writer.hasError() or not writer.addFeature(feature):
                raise OSError(writer.errorMessage())
    del writer  # Closes the file.
    written = QgsVectorLayer(str(place), "", "ogr")
    apply_style(written, place.name)
    written.saveStyleToDatabase("Aftermap", "", True, "")
