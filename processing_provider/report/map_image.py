"""Draws a briefing's maps to pictures, in the background, so that the main thread has little left to do."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from qgis.core import (
    Qgis,
    QgsApplication,
    QgsCategorizedSymbolRenderer,
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransformContext,
    QgsFeature,
    QgsFeedback,
    QgsFillSymbol,
    QgsGeometry,
    QgsLinePatternFillSymbolLayer,
    QgsLineSymbol,
    QgsMapLayer,
    QgsMapRendererCustomPainterJob,
    QgsMapSettings,
    QgsMapSettingsUtils,
    QgsMarkerSymbol,
    QgsPalLayerSettings,
    QgsReferencedRectangle,
    QgsRendererCategory,
    QgsSingleSymbolRenderer,
    QgsSymbol,
    QgsTextFormat,
    QgsVectorLayer,
    QgsVectorLayerSimpleLabeling,
)
from qgis.PyQt.QtCore import QSizeF
from qgis.PyQt.QtGui import QColor, QImage, QPainter

from ...core.errors import Cancelled
from ...core.products import Product
from ...core.summary.totals import OTHER_GRADE
from .document import DOTS_A_MM, DPI

_CROWDED = 5000  # With more features, wide outlines would make the whole town look hit.


class Key(NamedTuple):
    """One entry of the legend."""

    label: str
    symbol: QgsSymbol


def feature_symbol(colour: str, is_flagged: bool, opacity: int = 150) -> QgsFillSymbol:
    fill = QColor(colour)
    fill.setAlpha(opacity if is_flagged else 25)
    symbol = QgsFillSymbol.createSimple({"outline_color": colour, "outline_width": "0.35" if is_flagged else "0.15"})
    symbol.setColor(fill)
    return symbol


def style_result(layer: QgsVectorLayer, product: Product) -> QgsVectorLayer:
    """Colour a result by grade, whatever its case and spacing, with the worst on top."""
    if not product.grades:
        return styled(layer, feature_symbol(product.colour, True, 70))
    categories = []
    for height, grade in enumerate([OTHER_GRADE, *reversed(product.grades)]):
        symbol = feature_symbol(grade.colour, grade.flagged and grade is not OTHER_GRADE)
        symbol.symbolLayer(0).setRenderingPass(height)
        if layer.featureCount() > _CROWDED:
            symbol.symbolLayer(0).setStrokeWidth(0.12)
        categories.append(QgsRendererCategory(grade.name.lower() if height else "", symbol, grade.name))
    spelling = f"lower(trim(regexp_replace(\"{product.grade_field}\", '\\\\s+', ' ')))"
    renderer = QgsCategorizedSymbolRenderer(spelling, categories)
    renderer.setUsingSymbolLevels(True)
    layer.setRenderer(renderer)
    return layer


def unseen_symbol() -> QgsFillSymbol:
    symbol = QgsFillSymbol.createSimple(
        {"color": "255,255,255,130", "outline_color": "#555555", "outline_width": "0.2"}
    )
    hatch = QgsLinePatternFillSymbolLayer()
    hatch.setLineAngle(135)
    hatch.setDistance(2)
    hatch.setLineWidth(0.12)
    hatch.setColor(QColor("#888888"))
    symbol.appendSymbolLayer(hatch)
    return symbol


def border_symbol(colour: str = "#222222", width: float = 0.35) -> QgsFillSymbol:
    """Return a line with white edges, which shows on any imagery."""
    symbol = QgsFillSymbol.createSimple({"style": "no", "outline_color": "white", "outline_width": str(width + 0.45)})
    line = symbol.symbolLayer(0).clone()
    line.setStrokeColor(QColor(colour))
    line.setStrokeWidth(width)
    symbol.appendSymbolLayer(line)
    return symbol


def line_symbol(colour: str) -> QgsLineSymbol:
    return QgsLineSymbol.createSimple({"line_color": colour, "line_width": "1.1", "capstyle": "round"})


def pin_symbol(colour: str) -> QgsMarkerSymbol:
    return QgsMarkerSymbol.createSimple(
        {"color": colour, "outline_color": "black", "outline_width": "0.4", "size": "2.6"}
    )


def styled(layer: QgsVectorLayer, symbol: QgsSymbol, label_field: str = "", outside: bool = False) -> QgsVectorLayer:
    """Give a layer one symbol, and labels from a field if one is named."""
    layer.setRenderer(QgsSingleSymbolRenderer(symbol.clone()))
    if label_field:
        lettering, labels = QgsTextFormat(), QgsPalLayerSettings()
        lettering.setSize(8)
        lettering.buffer().setEnabled(True)
        labels.fieldName = label_field
        labels.placement = Qgis.LabelPlacement.OutsidePolygons if outside else Qgis.LabelPlacement.Horizontal
        labels.dist = 1.5
        labels.setFormat(lettering)
        layer.setLabeling(QgsVectorLayerSimpleLabeling(labels))
        layer.setLabelsEnabled(True)
    return layer


def shapes_layer(
    shapes: Iterable[tuple[QgsGeometry, str]], crs: QgsCoordinateReferenceSystem, kind: str = "MultiPolygon"
) -> QgsVectorLayer:
    """Make a layer of shapes, with their texts in the field `name`."""
    options = QgsVectorLayer.LayerOptions(loadDefaultStyle=False)
    options.skipCrsValidation = True
    layer = QgsVectorLayer(f"{kind}?field=name:string", "", "memory", options)
    layer.setCrs(crs)
    for shape, text in shapes:
        feature = QgsFeature()
        feature.setGeometry(shape)
        feature.setAttributes([text])
        layer.dataProvider().addFeature(feature)
    layer.updateExtents()
    return layer


def key_layer(key: Key) -> QgsVectorLayer:
    """Make an empty layer that shows in a legend as one key."""
    kind = {Qgis.SymbolType.Marker: "Point", Qgis.SymbolType.Line: "LineString"}.get(key.symbol.type(), "Polygon")
    layer = styled(shapes_layer([], QgsCoordinateReferenceSystem(), kind), key.symbol)
    layer.setName(key.label)
    return layer


def countries() -> QgsVectorLayer:
    """Open the map of the world that comes with QGIS."""
    options = QgsVectorLayer.LayerOptions(loadDefaultStyle=False)
    options.forceReadOnly = True
    path = Path(QgsApplication.pkgDataPath(), "resources", "data", "world_map.gpkg")
    land = QgsFillSymbol.createSimple({"color": "#f4f1ea", "outline_color": "#999999", "outline_width": "0.15"})
    return styled(QgsVectorLayer(f"{path}|layername=countries", "", "ogr", options), land, "NAME")


class Easel(NamedTuple):
    transforms: QgsCoordinateTransformContext
    feedback: QgsFeedback

    def draw(
        self,
        layers: Iterable[QgsMapLayer | None],
        frame: QgsReferencedRectangle,
        paper: QSizeF,
        background: str = "white",
    ) -> tuple[QImage, str]:
        """Draw layers, the top one first. Return the picture, and the text of its world file."""
        if self.feedback.isCanceled():
            raise Cancelled
        settings = QgsMapSettings()
        settings.setLayers([each for each in layers if each is not None])
        settings.setDestinationCrs(frame.crs())
        settings.setTransformContext(self.transforms)
        settings.setBackgroundColor(QColor(background))
        settings.setOutputDpi(DPI)
        settings.setOutputSize((paper * DOTS_A_MM).toSize())
        settings.setExtent(frame)
        labelling = settings.labelingEngineSettings()
        labelling.setFlag(Qgis.LabelingFlag.UsePartialCandidates, False)
        settings.setLabelingEngineSettings(labelling)
        picture = QImage(settings.outputSize(), QImage.Format.Format_RGB32)
        picture.setDotsPerMeterX(round(1000 * DOTS_A_MM))
        picture.setDotsPerMeterY(round(1000 * DOTS_A_MM))
        painter = QPainter(picture)
        QgsMapRendererCustomPainterJob(settings, painter).renderSynchronously()
        painter.end()
        return picture, QgsMapSettingsUtils.worldFileContent(settings)
