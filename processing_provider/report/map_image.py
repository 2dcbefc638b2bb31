"""Draws the map of a situation report to a picture, in the background, so that the layout has little left to do."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsFeature,
    QgsFillSymbol,
    QgsGeometry,
    QgsLinePatternFillSymbolLayer,
    QgsMapLayer,
    QgsMapRendererCustomPainterJob,
    QgsMapSettings,
    QgsMapSettingsUtils,
    QgsPalLayerSettings,
    QgsRectangle,
    QgsSingleSymbolRenderer,
    QgsTextFormat,
    QgsVectorLayer,
    QgsVectorLayerSimpleLabeling,
)
from qgis.PyQt.QtCore import QSize, QSizeF
from qgis.PyQt.QtGui import QColor, QImage, QPainter

from ...core.errors import OutputError
from ...core.products import Grade, Product
from ..results.styling import apply_style
from ..results.wording import grade_name
from ..translation import tr
from .ground import Ground

DPI = 200
Shapes = Iterable[tuple[QgsGeometry, str]]


def result_layer(product: Product, grades: list[Grade | None], shapes: Shapes = ()) -> QgsVectorLayer:
    """Make a styled layer of shapes with their grades. Without shapes, this and the next two serve the legend."""
    layer = _layer(tr(product.wording.singular), product.grade_field or "name", shapes)
    apply_style(layer, product.name)
    if product.grades:
        renderer = layer.renderer()
        for index, grade in reversed([*enumerate(product.grade_named(each.value()) for each in renderer.categories())]):
            if grade in grades:
                renderer.updateCategoryLabel(index, grade_name(grade))
            else:
                renderer.deleteCategory(index)
    return layer


def unseen_layer(shapes: Shapes = ()) -> QgsVectorLayer:
    layer = _layer(tr("Ground not analysed"), "name", shapes)
    symbol = QgsFillSymbol.createSimple(
        {"color": "255,255,255,130", "outline_color": "#555555", "outline_width": "0.2"}
    )
    hatch = QgsLinePatternFillSymbolLayer()
    hatch.setLineAngle(135)
    hatch.setDistance(2)
    hatch.setColor(QColor("#777777"))
    symbol.appendSymbolLayer(hatch)
    layer.setRenderer(QgsSingleSymbolRenderer(symbol))
    return layer


def district_layer(shapes: Shapes = ()) -> QgsVectorLayer:
    layer = _layer(tr("District"), "name", shapes)
    symbol = QgsFillSymbol.createSimple({"style": "no", "outline_color": "white", "outline_width": "0.9"})
    line = symbol.symbolLayer(0).clone()
    line.setStrokeColor(QColor("#222222"))
    line.setStrokeWidth(0.35)
    symbol.appendSymbolLayer(line)
    layer.setRenderer(QgsSingleSymbolRenderer(symbol))
    lettering = QgsTextFormat()
    lettering.setSize(8)
    lettering.buffer().setEnabled(True)
    labels = QgsPalLayerSettings()
    labels.fieldName = "name"
    labels.placement = Qgis.LabelPlacement.Horizontal
    labels.setFormat(lettering)
    layer.setLabeling(QgsVectorLayerSimpleLabeling(labels))
    layer.setLabelsEnabled(True)
    return layer


def _layer(name: str, field: str, shapes: Shapes) -> QgsVectorLayer:
    options = QgsVectorLayer.LayerOptions(loadDefaultStyle=False)
    options.skipCrsValidation = True
    layer = QgsVectorLayer(f"MultiPolygon?field={field}:string", name, "memory", options)
    layer.setCrs(QgsCoordinateReferenceSystem())  # Drawn as it is: the shapes are in the map's CRS.
    provider = layer.dataProvider()
    for shape, text in shapes:
        feature = QgsFeature()
        feature.setGeometry(shape)
        feature.setAttributes([text])
        provider.addFeature(feature)
    layer.updateExtents()
    return layer


def draw_map(layers: list[QgsMapLayer], ground: Ground, frame: QgsRectangle, millimetres: QSizeF, path: Path) -> None:
    """Draw layers, the top one first, to a picture with a world file."""
    settings = QgsMapSettings()
    settings.setLayers(layers)
    settings.setDestinationCrs(ground.crs)
    settings.setTransformContext(ground.transforms)
    settings.setOutputDpi(DPI)
    settings.setOutputSize(QSize(round(millimetres.width() * DPI / 25.4), round(millimetres.height() * DPI / 25.4)))
    settings.setExtent(frame)
    picture = QImage(settings.outputSize(), QImage.Format.Format_RGB32)
    picture.setDotsPerMeterX(round(DPI / 0.0254))
    picture.setDotsPerMeterY(round(DPI / 0.0254))
    painter = QPainter(picture)
    QgsMapRendererCustomPainterJob(settings, painter).renderSynchronously()
    painter.end()
    if not picture.save(str(path)):
        raise OutputError(tr("{path} cannot be written; free some space.").format(path=path))
    path.with_suffix(".wld").write_text(QgsMapSettingsUtils.worldFileContent(settings), encoding="utf-8")
