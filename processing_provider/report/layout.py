"""The print layout of a situation report. Layouts work on the main thread only."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from qgis.core import (
    Qgis,
    QgsExpressionContextUtils,
    QgsLayoutExporter,
    QgsLayoutFrame,
    QgsLayoutItemLabel,
    QgsLayoutItemLegend,
    QgsLayoutItemManualTable,
    QgsLayoutItemMap,
    QgsLayoutItemMapGrid,
    QgsLayoutItemScaleBar,
    QgsLayoutUtils,
    QgsPrintLayout,
    QgsProject,
    QgsRasterLayer,
    QgsReadWriteContext,
    QgsReferencedRectangle,
    QgsScaleBarSettings,
    QgsTableCell,
    QgsTextFormat,
    QgsTextRenderer,
    QgsVectorLayer,
)
from qgis.PyQt import sip
from qgis.PyQt.QtCore import QRectF, Qt
from qgis.PyQt.QtGui import QColor
from qgis.PyQt.QtXml import QDomDocument

from ...core.errors import InputError
from ...core.jobs.common import RESOURCES
from ..results.wording import number, warning_lines
from ..translation import tr
from .document import DPI, LEFT, RIGHT, SHADE, Document
from .frames import centre_in_degrees, round_step
from .georeference import PlacedMap
from .map_image import Key, key_layer

TEMPLATE = RESOURCES / "layouts" / "situation_report.qpt"
# A project's own copy of the template. Not translated, so that a project works in any language.
LAYOUT_NAME = "Aftermap situation report"
PLACEHOLDERS = ("figures", "chart", "locator")  # the IDs of items over which these are drawn
GRID = "Degrees"  # the name of the map's grid whose spacing is fitted
_LEAST_ROW_MM, _DEGREE_M = 4.5, 111_000
_WARNING_MARGIN, _MOST_WARNINGS = 1.5, 6


def read_template(path: Path) -> QDomDocument:
    document = QDomDocument()
    if path.is_file():
        document.setContent(path.read_bytes())
    if document.documentElement().tagName() != "Layout":
        raise InputError(tr("{path} is missing or not a layout template; choose a .qpt file.").format(path=path))
    return document


def as_template(layout: QgsPrintLayout) -> QDomDocument:
    document = QDomDocument()
    document.appendChild(layout.writeXml(document, QgsReadWriteContext()))
    return document


def editable_layout(project: QgsProject) -> QgsPrintLayout:
    """Return the project's copy of the template, made on first use."""
    layout = project.layoutManager().layoutByName(LAYOUT_NAME)
    if layout is None:
        layout = QgsPrintLayout(project)
        layout.loadFromTemplate(read_template(TEMPLATE), QgsReadWriteContext())
        layout.setName(LAYOUT_NAME)
        project.layoutManager().addLayout(layout)
    return layout


@contextmanager
def _opened(
    template: QDomDocument, project: QgsProject, warnings: list[str]
) -> Iterator[tuple[QgsPrintLayout, QgsLayoutItemMap]]:
    layout = QgsPrintLayout(project)
    try:
        layout.undoStack().blockCommands(True)
        layout.loadFromTemplate(template, QgsReadWriteContext())
        main_map = layout.itemById("map")
        if not isinstance(main_map, QgsLayoutItemMap):
            raise InputError(tr("The layout has no map with the item ID 'map'; set that ID in the layout designer."))
        if warnings:
            _add_warnings(layout, main_map, warnings)
        yield layout, main_map
    finally:
        sip.delete(layout)


def _add_warnings(layout: QgsPrintLayout, main_map: QgsLayoutItemMap, warnings: list[str]) -> None:
    """Put the warnings in a box above the map. The room is taken from the map, so this works in any layout."""
    lines = warning_lines(warnings)
    if (more := len(lines) - _MOST_WARNINGS) > 0:
        lines[_MOST_WARNINGS:] = [tr("The layer's metadata lists {count} more.").format(count=number(more))]
    QgsExpressionContextUtils.setLayoutVariable(layout, "aftermap_warnings", "\n".join(lines))
    label, lettering, room = QgsLayoutItemLabel(layout), QgsTextFormat(), main_map.mapRectToScene(main_map.rect())
    lettering.setSize(9)
    label.setText("[% @aftermap_warnings %]")
    label.setTextFormat(lettering)
    label.setMarginX(_WARNING_MARGIN)
    label.setMarginY(_WARNING_MARGIN)
    label.setHAlign(Qt.AlignmentFlag.AlignLeft)
    label.setBackgroundEnabled(True)
    label.setBackgroundColor(QColor("#ffd9d0"))
    layout.addLayoutItem(label)
    context = QgsLayoutUtils.createRenderContextForLayout(layout, None)
    width = (room.width() - 3 * _WARNING_MARGIN) * context.scaleFactor()
    wrapping = {"flags": Qgis.TextRendererFlag.WrapLines, "maxLineWidth": width}
    height = QgsTextRenderer.textHeight(context, lettering, lines, Qgis.TextLayoutMode.Rectangle, **wrapping)
    taken = height / context.scaleFactor() + 4 * _WARNING_MARGIN
    label.attemptSetSceneRect(QRectF(room.left(), room.top(), room.width(), taken - _WARNING_MARGIN))
    main_map.attemptSetSceneRect(room.adjusted(0, taken, 0, 0))
    if north := layout.itemById("north"):
        north.attemptMoveBy(0, taken)


class MapContents(NamedTuple):
    picture: Path  # with a world file
    frame: QgsReferencedRectangle
    keys: list[Key]
    variables: dict[str, str]
    table: list[list[str]]  # for the item `totals`, if the layout has one
    is_overview: bool  # Only then are the layout's other pages printed.


class Template:
    """A layout to print once for each map. `areas` are the places of its map and its placeholders, in millimetres."""

    def __init__(self, document: QDomDocument, project: QgsProject, warnings: list[str]) -> None:
        self._open = partial(_opened, document, project, warnings)
        with self._open() as (layout, main_map):
            items = {name: layout.itemById(name) for name in ("map", *PLACEHOLDERS)}
            page = layout.pageCollection().page(main_map.page())
            self.areas = {
                name: _in_millimetres(layout, item.mapRectToScene(item.rect()).translated(-page.pos()))
                for name, item in items.items()
                if item is not None and item.page() == main_map.page()
            }

    def print(self, document: Document, contents: MapContents, decorate: Callable[[], None]) -> PlacedMap:
        """Add the layout's pages to a document. `decorate` fills the placeholders, on the map's page."""
        options = QgsRasterLayer.LayerOptions(loadDefaultStyle=False)
        options.skipCrsValidation = True
        drawn, keys = QgsRasterLayer(str(contents.picture), "", "gdal", options), [*map(key_layer, contents.keys)]
        drawn.setCrs(contents.frame.crs())
        try:
            with self._open() as (layout, main_map):
                _fill(layout, main_map, contents, drawn, keys)
                layout.renderContext().setDpi(DPI)
                layout.renderContext().setTextRenderFormat(Qgis.TextRenderFormat.AlwaysText)
                pages = layout.pageCollection()
                for index in range(pages.pageCount()) if contents.is_overview else [main_map.page()]:
                    document.add_page(_in_millimetres(layout, pages.page(index).rect()).size())
                    QgsLayoutExporter(layout).renderPage(document.painter, index)
                    if index == main_map.page():
                        decorate()
                        placed = PlacedMap(document.pages, self.areas["map"], contents.frame)
                return placed
        finally:
            sip.delete(drawn)  # Windows cannot remove the picture while it is open.


def _in_millimetres(layout: QgsPrintLayout, area: QRectF) -> QRectF:
    scale = layout.convertFromLayoutUnits(1.0, Qgis.LayoutUnit.Millimeters).length()
    return QRectF(area.topLeft() * scale, area.size() * scale)


def _fill(
    layout: QgsPrintLayout,
    main_map: QgsLayoutItemMap,
    contents: MapContents,
    drawn: QgsRasterLayer,
    keys: list[QgsVectorLayer],
) -> None:
    frame = contents.frame
    for name, text in contents.variables.items():
        QgsExpressionContextUtils.setLayoutVariable(layout, name, text)
    main_map.setFollowVisibilityPreset(False)
    main_map.setKeepLayerSet(True)
    main_map.setLayers([drawn])
    main_map.setCrs(frame.crs())
    main_map.zoomToExtent(frame)
    for grid in (each for each in main_map.grids().asList() if each.name() == GRID):
        _fit_grid(grid, frame)
    if isinstance(legend := layout.itemById("legend"), QgsLayoutItemLegend):
        legend.setAutoUpdateModel(False)
        legend.model().rootGroup().clear()
        for layer in keys:
            legend.model().rootGroup().addLayer(layer)
    table = layout.itemById("totals")
    if isinstance(table, QgsLayoutFrame) and isinstance(table.multiFrame(), QgsLayoutItemManualTable):
        table.setExcludeFromExports(not contents.table)
        if contents.table:
            _fill_table(table, contents.table)
    if isinstance(scale := layout.itemById("scale"), QgsLayoutItemScaleBar):
        _fit_scale_bar(scale, frame)


def _fit_grid(grid: QgsLayoutItemMapGrid, frame: QgsReferencedRectangle) -> None:
    across = math.cos(math.radians(centre_in_degrees(frame, frame.crs()).y()))
    steps = round_step(frame.width() / 3 / _DEGREE_M / across), round_step(frame.height() / 2.5 / _DEGREE_M)
    grid.setIntervalX(steps[0])
    grid.setIntervalY(steps[1])
    grid.setAnnotationPrecision(max(0, -math.floor(math.log10(min(steps)) + 1e-9)))


def _fit_scale_bar(scale: QgsLayoutItemScaleBar, frame: QgsReferencedRectangle) -> None:
    """Measure in the map's own metres. With the project's ellipsoid, QGIS can fail to draw the bar at all."""
    segments = scale.numberOfSegments() + bool(scale.numberOfSegmentsLeft())
    metres = round_step(frame.width() / 4 / max(segments, 1))
    scale.setUnits(Qgis.DistanceUnit.Unknown)
    scale.setSegmentSizeMode(QgsScaleBarSettings.SegmentSizeMode.SegmentSizeFixed)
    scale.setMapUnitsPerScaleBarUnit(1000 if metres >= 1000 else 1)
    scale.setUnitLabel(tr("km") if metres >= 1000 else tr("m"))
    scale.setUnitsPerSegment(metres)


def _fill_table(frame: QgsLayoutFrame, table: list[list[str]]) -> None:
    """Fill the frame with the rows that fit, since QGIS drops those that overflow. A later page has them all."""
    contents, room, columns = frame.multiFrame(), frame.rect(), len(table[0])
    width = (room.width() - contents.gridStrokeWidth()) / (columns + 1.5)
    padding = 2 * contents.cellMargin() + contents.gridStrokeWidth()
    for count in range(min(len(table), int(room.height() / _LEAST_ROW_MM)), 1, -1):
        rows = (
            table
            if count == len(table)
            else [*table[: count - 1], [tr("More on the next page"), *[""] * (columns - 1)]]
        )
        contents.setTableContents(
            [[_cell(text, row, column) for column, text in enumerate(texts)] for row, texts in enumerate(rows)]
        )
        contents.setRowHeights([0.0] * len(rows))
        contents.setColumnWidths([2.5 * width - padding, *[width - padding] * (columns - 1)])
        frame.attemptSetSceneRect(frame.mapRectToScene(room))
        if contents.totalSize().height() <= room.height() + 0.01:
            break


def _cell(text: str, row: int, column: int) -> QgsTableCell:
    cell = QgsTableCell(text)
    cell.setHorizontalAlignment(RIGHT if column else LEFT)
    if row == 0:
        cell.setBackgroundColor(QColor(SHADE))
    return cell
