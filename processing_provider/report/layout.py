"""The print layout of a situation report. Layouts work on the main thread only."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from qgis.core import (
    Qgis,
    QgsExpressionContextUtils,
    QgsLayoutExporter,
    QgsLayoutFrame,
    QgsLayoutItemLabel,
    QgsLayoutItemLegend,
    QgsLayoutItemManualTable,
    QgsLayoutItemMap,
    QgsLayoutItemScaleBar,
    QgsLayoutUtils,
    QgsLegendRenderer,
    QgsLegendStyle,
    QgsPrintLayout,
    QgsProject,
    QgsRasterLayer,
    QgsReadWriteContext,
    QgsReferencedRectangle,
    QgsTableCell,
    QgsTextFormat,
    QgsTextRenderer,
)
from qgis.PyQt import sip
from qgis.PyQt.QtCore import QRectF, QSizeF, Qt
from qgis.PyQt.QtGui import QColor
from qgis.PyQt.QtXml import QDomDocument

from ...core.errors import InputError, OutputError
from ...core.jobs.common import RESOURCES
from ..results.wording import number, warning_lines
from ..translation import tr
from .map_image import DPI, district_layer, result_layer, unseen_layer
from .text import table_rows
from .totals import Totals

TEMPLATE = RESOURCES / "layouts" / "situation_report.qpt"
# A project's own copy of the template. Not translated, so that a project works in any language.
LAYOUT_NAME = "Aftermap situation report"
_LEAST_ROW_MM = 4.5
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


def map_millimetres(template: QDomDocument, project: QgsProject, warnings: list[str]) -> QSizeF:
    with _opened(template, project, warnings) as (layout, main_map):
        return (
            layout.renderContext()
            .measurementConverter()
            .convert(main_map.sizeWithUnits(), Qgis.LayoutUnit.Millimeters)
            .toQSizeF()
        )


def export_report(
    template: QDomDocument,
    project: QgsProject,
    picture: Path,
    frame: QgsReferencedRectangle,
    totals: Totals,
    texts: dict[str, str],
    warnings: list[str],
    output: Path,
) -> None:
    options = QgsRasterLayer.LayerOptions(loadDefaultStyle=False)
    options.skipCrsValidation = True
    drawn = QgsRasterLayer(str(picture), "", "gdal", options)
    drawn.setCrs(frame.crs())
    keys = [result_layer(totals.product, totals.grades), unseen_layer()]
    keys += [district_layer()] if totals.districts else []
    try:
        with _opened(template, project, warnings) as (layout, main_map):
            for name, text in texts.items():
                QgsExpressionContextUtils.setLayoutVariable(layout, name, text)
            main_map.setFollowVisibilityPreset(False)
            main_map.setKeepLayerSet(True)
            main_map.setLayers([drawn])
            main_map.setCrs(frame.crs())
            main_map.zoomToExtent(frame)
            if isinstance(legend := layout.itemById("legend"), QgsLayoutItemLegend):
                legend.setAutoUpdateModel(False)
                legend.model().rootGroup().clear()
                nodes = [legend.model().rootGroup().addLayer(layer) for layer in keys]
                if totals.grades:
                    QgsLegendRenderer.setNodeLegendStyle(nodes[0], QgsLegendStyle.Style.Hidden)
            table = layout.itemById("totals")
            if isinstance(table, QgsLayoutFrame) and isinstance(table.multiFrame(), QgsLayoutItemManualTable):
                table.setExcludeFromExports(not totals.districts)
                _fill_table(table, totals)
            if isinstance(scale := layout.itemById("scale"), QgsLayoutItemScaleBar) and frame.width() > 10_000:
                scale.setUnits(Qgis.DistanceUnit.Kilometers)
                scale.setUnitLabel(tr("km"))
            _write_pdf(layout, output)
    finally:
        sip.delete(drawn)  # Windows cannot remove the picture while it is open.


def _fill_table(frame: QgsLayoutFrame, totals: Totals) -> None:
    """Fill the table, merging districts until it fits: QGIS drops the rows that overflow a frame."""
    table, room = frame.multiFrame(), frame.rect()
    for most_districts in range(min(len(totals.districts), int(room.height() / _LEAST_ROW_MM)), -1, -1):
        rows = table_rows(totals, most_districts)
        columns = len(rows[0])
        width = (room.width() - table.gridStrokeWidth()) / (columns + 1.5)
        padding = 2 * table.cellMargin() + table.gridStrokeWidth()
        table.setTableContents(
            [[_cell(text, row, column) for column, text in enumerate(texts)] for row, texts in enumerate(rows)]
        )
        table.setRowHeights([0.0] * len(rows))
        table.setColumnWidths([2.5 * width - padding, *[width - padding] * (columns - 1)])
        frame.attemptSetSceneRect(frame.mapRectToScene(room))
        if table.totalSize().height() <= room.height() + 0.01:
            break


def _cell(text: str, row: int, column: int) -> QgsTableCell:
    cell = QgsTableCell(text)
    cell.setHorizontalAlignment(Qt.AlignmentFlag.AlignRight if column else Qt.AlignmentFlag.AlignLeft)
    if row == 0:
        cell.setBackgroundColor(QColor("#e4e8ec"))
    return cell


def _write_pdf(layout: QgsPrintLayout, output: Path) -> None:
    settings = QgsLayoutExporter.PdfExportSettings()
    settings.dpi = DPI
    settings.textRenderFormat = Qgis.TextRenderFormat.AlwaysText
    settings.appendGeoreference = False
    settings.exportMetadata = False  # It would give away the project's author.
    status = QgsLayoutExporter(layout).exportToPdf(str(output), settings)
    # Qt does not notice a full disk.
    if status != QgsLayoutExporter.ExportResult.Success or not output.read_bytes().rstrip().endswith(b"%%EOF"):
        raise OutputError(tr("The report cannot be written; free some space on the drive of the temporary folder."))
