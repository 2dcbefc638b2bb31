"""Estimate the people in the affected area, from a raster of people in each cell."""

from __future__ import annotations

from contextlib import closing

import numpy as np
import shapely

from ...core.errors import InputError
from ...core.options import Raster
from ...core.progress import Progress
from ..raster.band import Band
from ..raster.grid import Box
from ..raster.ground import apply_affine
from ..vector.overlaps import dissolved
from .survey import Survey, inner_points
from .zones import Zones

_BLOCK = 1024
_MOST_CELLS = 2_000_000


def affected_people(raster: Raster, survey: Survey, zones: Zones, progress: Progress) -> np.ndarray:
    """Return people by zone.

    A cell's people are spread evenly over it. Where the features are graded buildings, those on its analysed ground
    are then shared among the buildings there, by their areas.
    """
    with closing(Band(raster, "population raster")) as band:
        if band.crs is None or not _cells_touch(band, survey):
            raise InputError(f"{band.name} does not overlap the result; choose a population raster of the same place.")
        cells, shares, points = (_in_buildings if survey.grades else _under_shapes)(band, survey)
        people = _people_in(band, cells, progress)
        if (~_on_raster(band, cells)).any():
            progress.warn(f"{band.name} covers only a part of the affected area, so the number of people is too low.")
    return zones.add_up(zones.locate(points), people * shares)


def _to_cells(shapes: np.ndarray, band: Band, survey: Survey) -> np.ndarray:
    return apply_affine(survey.plane.send(shapes, band.crs), ~band.dataset.transform)


def _cells_touch(band: Band, survey: Survey) -> bool:
    return bool(
        shapely.intersects(_to_cells(np.array([survey.outline.convex_hull]), band, survey), band.box.polygon)[0]
    )


def _squares(cells: np.ndarray) -> np.ndarray:
    return shapely.box(*cells.T, *(cells.T + 1))


def _under_shapes(band: Band, survey: Survey) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Cut the features at the cells' edges. Return each piece's cell, its share of that cell, and a point in it."""
    shapes = shapely.make_valid(_to_cells(dissolved(survey.shapes), band, survey))
    spans = np.floor(shapely.bounds(shapes)).astype(int) + np.array([0, 0, 1, 1])
    if np.prod(spans[:, 2:] - spans[:, :2], axis=1, dtype=float).sum() > _MOST_CELLS:
        raise InputError(f"The cells of {band.name} are too small for this area; sum them into cells of about 100 m.")
    grids = [np.mgrid[left:right, top:bottom].reshape(2, -1).T for left, top, right, bottom in spans]
    cells = np.concatenate([np.empty((0, 2), int), *grids])
    around, pieces = np.repeat(shapes, list(map(len, grids))), _squares(cells)
    shapely.prepare(shapes)
    touched = shapely.intersects(around, pieces)
    cells, around, pieces = cells[touched], around[touched], pieces[touched]
    cut = ~shapely.contains_properly(around, pieces)
    pieces[cut] = shapely.intersection(pieces[cut], around[cut])
    points = survey.plane.bring(apply_affine(inner_points(pieces), band.dataset.transform), band.crs)
    return cells, shapely.area(pieces), points


def _in_buildings(band: Band, survey: Survey) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each hit building's cell, its share of that cell's people, and its point."""
    rows = np.flatnonzero(survey.seen & (survey.areas > 0))
    cells = np.floor(shapely.get_coordinates(_to_cells(survey.points[rows], band, survey))).astype(int)
    distinct, groups = np.unique(cells, axis=0, return_inverse=True)
    hit, areas = survey.hit[rows], survey.areas[rows]
    analysed = shapely.make_valid(_to_cells(np.array([survey.analysed]), band, survey))[0]
    shapely.prepare(analysed)
    squares, analysed_share = _squares(distinct), np.ones(len(distinct))
    cut = (np.bincount(groups, hit, len(distinct)) > 0) & ~shapely.contains_properly(analysed, squares)
    analysed_share[cut] = shapely.area(shapely.intersection(squares[cut], analysed))
    shares = analysed_share[groups] * areas / np.bincount(groups, areas)[groups]
    return cells[hit], shares[hit], survey.points[rows[hit]]


def _on_raster(band: Band, cells: np.ndarray) -> np.ndarray:
    return np.asarray(((cells >= 0) & (cells < band.box[2:])).all(axis=1))


def _people_in(band: Band, cells: np.ndarray, progress: Progress) -> np.ndarray:
    """Read only the blocks that hold these cells. No data, or a negative fill, is nobody."""
    people, rows = np.zeros(len(cells)), np.flatnonzero(_on_raster(band, cells))
    blocks = cells[rows] // _BLOCK
    for block in np.unique(blocks, axis=0):
        progress.check()
        mine = rows[(blocks == block).all(axis=1)]
        box = Box(*cells[mine].min(axis=0).tolist(), *(cells[mine].max(axis=0) + 1).tolist())
        people[mine] = band.read(box)[cells[mine, 1] - box.top, cells[mine, 0] - box.left]
    return np.fmax(people, 0)
