"""A building that two blocks both found becomes one."""

from __future__ import annotations

import numpy as np
import shapely


def same_buildings(polygons: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    """For each polygon, its building's number, from 0 up. Blocks see past their edges, so two finds overlap widely."""
    first, second = shapely.STRtree(polygons).query(polygons)
    apart = blocks[first] < blocks[second]
    first, second = first[apart], second[apart]
    shared = shapely.area(shapely.intersection(polygons[first], polygons[second]))
    # The two parts of a hall that is longer than the view share just the strip that both blocks see.
    same = (shared > 0.4 * np.minimum(shapely.area(polygons[first]), shapely.area(polygons[second]))) | (shared > 2000)
    first, second = first[same], second[same]
    owners = np.arange(len(polygons))
    while (owners[first] != owners[second]).any():
        lowest = np.minimum(owners[first], owners[second])
        np.minimum.at(owners, first, lowest)
        np.minimum.at(owners, second, lowest)
    return np.unique(owners, return_inverse=True)[1]


def united(polygons: np.ndarray, owners: np.ndarray) -> np.ndarray:
    _, firsts = np.unique(owners, return_index=True)
    buildings = polygons[firsts]
    for row in np.setdiff1d(np.arange(len(owners)), firsts):
        buildings[owners[row]] = buildings[owners[row]].union(polygons[row])
    return buildings
