"""The sweep: the analysed area, cell by cell, in which a person looks for what the model missed."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator

from qgis.core import (
    Qgis,
    QgsCoordinateTransform,
    QgsFeatureRequest,
    QgsGeometry,
    QgsProject,
    QgsRasterLayer,
    QgsRectangle,
    QgsUnitTypes,
    QgsVectorLayer,
)

from ...core.errors import InputError
from ...core.result_store import SWEPT
from ...processing_provider.results.layers import box_of, find_analysed_area
from ...processing_provider.translation import tr
from .edits import EditWatcher

Cell = tuple[int, int]  # its column and its row
_CELL_PIXELS, _USUAL_METRES, _MOST_CELLS = 400, 200, 50_000


def units_a_metre(layer: QgsVectorLayer) -> float:
    return QgsUnitTypes.fromUnitToUnitFactor(Qgis.DistanceUnit.Meters, layer.crs().mapUnits())


def cell_side(layer: QgsVectorLayer, imagery: QgsRasterLayer | None, project: QgsProject) -> float:
    """Return a round size, in the layer's units, at which a cell of the imagery fits a screen."""
    side = _USUAL_METRES * units_a_metre(layer)
    if imagery and imagery.providerType() == "gdal":
        covered = QgsCoordinateTransform(imagery.crs(), layer.crs(), project).transformBoundingBox(imagery.extent())
        side = _CELL_PIXELS * covered.height() / imagery.height()
    return float(f"{side:.1g}")


def cell_box(cell: Cell, side: float) -> QgsGeometry:
    column, row = cell
    return QgsGeometry.fromRect(QgsRectangle(column * side, row * side, (column + 1) * side, (row + 1) * side))


def in_sweep_order(cell: Cell) -> tuple[int, int]:
    """Sort cells from the north, each row in the other direction, so that the next is a neighbour."""
    column, row = cell
    return -row, column if row % 2 else -column


def _cells_near(shape: QgsGeometry, side: float) -> Iterator[Cell]:
    west, south, east, north = (each / side for each in box_of(shape))
    columns, rows = range(math.floor(west), math.ceil(east)), range(math.floor(south), math.ceil(north))
    if len(columns) * len(rows) > _MOST_CELLS:
        text = tr("A sweep has at most {limit:,} cells; choose coarser imagery under After, or map a smaller area.")
        raise InputError(text.format(limit=_MOST_CELLS))
    return ((column, row) for column in columns for row in rows)


def _cells(shapes: Iterable[QgsGeometry], side: float, whole: bool) -> set[Cell]:
    """Return the cells that the shapes reach into, or cover whole. A sliver along a cell's edge does not count."""
    found = set()
    for shape in shapes:
        engine = QgsGeometry.createGeometryEngine(shape.constGet())
        engine.prepareGeometry()
        holds = engine.contains if whole else engine.intersects
        for cell in _cells_near(shape, side):
            inner = QgsGeometry.fromRect(cell_box(cell, side).boundingBox().scaled(0.98))
            if holds(inner.constGet()):
                found.add(cell)
    return found


class Sweep:
    def __init__(self, watcher: EditWatcher, imagery: QgsRasterLayer | None, project: QgsProject) -> None:
        layer = watcher.layer
        if (analysed := find_analysed_area(layer, project)) is None:
            text = tr("The analysed area of {layer} was not found; add it to the result's group in the Layers panel.")
            raise InputError(text.format(layer=layer.name()))
        self._watcher, self._side = watcher, cell_side(layer, imagery, project)
        request = QgsFeatureRequest().setDestinationCrs(layer.crs(), project.transformContext())
        parts = [part for row in analysed.getFeatures(request) for part in row.geometry().asGeometryCollection()]
        self.cells = sorted(_cells(parts, self._side, whole=False), key=in_sweep_order)
        # A colleague may have swept with cells of another size.
        own = set(map(self._name, self.cells))
        others = QgsGeometry.unaryUnion([_shape(mark.shape) for mark in watcher.marks(SWEPT) if mark.id not in own])
        self._covered = _cells(others.asGeometryCollection(), self._side, whole=True).intersection(self.cells)
        self.done: set[Cell] = set()
        self.current: Cell | None = None
        self.refresh()
        self._move_on()

    def _name(self, cell: Cell) -> str:
        return f"{self._side:g} {cell[0]} {cell[1]}"

    def box(self, cell: Cell) -> QgsGeometry:
        return cell_box(cell, self._side)

    def refresh(self) -> bool:
        """Read which cells are done. Go back to one that no longer is, and tell whether there was one."""
        names = {mark.id for mark in self._watcher.marks(SWEPT)}
        done = self._covered | {cell for cell in self.cells if self._name(cell) in names}
        undone, self.done = self.done - done, done
        self.current = min(undone, key=in_sweep_order, default=self.current)
        return bool(undone)

    def finish_cell(self) -> None:
        """Mark the current cell as done, within an edit, and go to the next that is not."""
        if self.current is not None and self.current not in self.done:
            self._watcher.add_mark(SWEPT, self._name(self.current), bytes(self.box(self.current).asWkb()))
            self.done.add(self.current)
        self._move_on()

    def _move_on(self) -> None:
        place = self.cells.index(self.current) if self.current else 0
        self.current = next((cell for cell in self.cells[place:] + self.cells[:place] if cell not in self.done), None)

    def step(self, by: int) -> None:
        if self.cells:
            place = self.cells.index(self.current) + by if self.current else min(by, 0)
            self.current = self.cells[place % len(self.cells)]


def _shape(wkb: bytes | None) -> QgsGeometry:
    shape = QgsGeometry()
    shape.fromWkb(wkb or b"")
    return shape
