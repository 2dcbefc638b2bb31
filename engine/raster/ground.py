"""True metres on the ground, whatever the CRS."""

from __future__ import annotations

import functools
import math

import numpy as np
import pyproj
import shapely
from affine import Affine

from ...core.errors import InputError

DEGREES = pyproj.CRS(4326)


def apply_affine(geometries: np.ndarray, affine: Affine) -> np.ndarray:
    matrix = np.array([[affine.a, affine.d], [affine.b, affine.e]])
    return shapely.transform(geometries, lambda points: points @ matrix + (affine.c, affine.f))


def apply_transformer(geometries: np.ndarray, transformer: pyproj.Transformer) -> np.ndarray:
    return shapely.transform(geometries, lambda points: np.column_stack(transformer.transform(*points.T)))


@functools.lru_cache(maxsize=16)
def _transformer(source: pyproj.CRS, target: pyproj.CRS) -> pyproj.Transformer:
    """Return a cached transformer. Finding one searches PROJ's database, and training asks at every tile."""
    return pyproj.Transformer.from_crs(source, target, always_xy=True)


class PastTheAntimeridian(pyproj.CRS):
    """The CRS of a raster that runs on past 180 degrees. What `reproject` brings into it lands on the raster's side."""

    # pyproj makes related CRSs of the same class, which these defaults leave as they are.
    middle = 0.0
    once_around = 1e30

    def gather(self, points: np.ndarray) -> np.ndarray:
        turns = np.nan_to_num(np.round((self.middle - points[:, :1]) / self.once_around), posinf=0, neginf=0)
        return points + turns * (self.once_around, 0)


def crs_for_span(crs: pyproj.CRS, west: float, east: float) -> pyproj.CRS:
    method = crs.coordinate_operation.method_name if crs.coordinate_operation else ""
    radius: float | None = 1 if crs.is_geographic else None
    if crs.ellipsoid and method.startswith(("Mercator", "Popular Visualisation")):
        radius = crs.ellipsoid.semi_major_metre
    if radius is None:
        return crs
    once_around = round(math.tau * radius / crs.axis_info[0].unit_conversion_factor, 6)
    if max(-west, east) <= once_around / 2:
        return crs
    crossing = PastTheAntimeridian(crs)
    crossing.middle, crossing.once_around = (west + east) / 2, once_around
    return crossing


def is_local(crs: pyproj.CRS | None) -> bool:
    return crs is not None and crs.geodetic_crs is None


def reproject(
    geometries: np.ndarray,
    source: pyproj.CRS | None,
    target: pyproj.CRS | None,
    names: tuple[str, str] = ("One layer", "another"),
) -> np.ndarray:
    """Return geometries in another CRS. With no CRS on either side, they keep their coordinates, as QGIS draws them."""
    if source is None or target is None:
        return geometries
    try:
        moved = geometries if source == target else apply_transformer(geometries, _transformer(source, target))
    except pyproj.exceptions.ProjError as error:
        first, second = (f"the local CRS '{crs.name}'" if is_local(crs) else crs.name for crs in (source, target))
        raise InputError(
            f"{names[0]} is in {first}, and {names[1]} in {second}. A local CRS has no place on the Earth; "
            "assign the CRS that the layer was made in."
        ) from error
    return shapely.transform(moved, target.gather) if isinstance(target, PastTheAntimeridian) else moved


def in_degrees(points: np.ndarray, crs: pyproj.CRS | None) -> np.ndarray:
    """Return each point's longitude and latitude in WGS 84, or NaN if it is None or its CRS is not on the Earth."""
    if crs is None or crs.geodetic_crs is None:
        return np.full((len(points), 2), np.nan)
    degrees = shapely.bounds(reproject(points, crs, DEGREES))[:, :2]
    return ((degrees + 180) % 360 - 180).round(6)


@functools.lru_cache(maxsize=16)
def _plane(crs: pyproj.CRS, longitude: float, latitude: float) -> tuple[pyproj.CRS, pyproj.Transformer]:
    """Return a cached equal-area plane. Making one takes a quarter as long as mapping a tile of a batch."""
    conversion = pyproj.crs.coordinate_operation.LambertAzimuthalEqualAreaConversion(latitude, longitude)
    plane = pyproj.crs.ProjectedCRS(conversion, geodetic_crs=crs.geodetic_crs)
    return plane, pyproj.Transformer.from_crs(crs, plane, always_xy=True)


class Ground:
    """An equal-area plane that touches the ellipsoid near one point.

    Areas on it are geodesic. Lengths are within 0.1% of geodesic for 500 km around.
    """

    def __init__(self, crs: pyproj.CRS | None, x: float, y: float, metres_per_unit: float = 1.0) -> None:
        self.plane: pyproj.CRS | None = None
        self._scale = metres_per_unit
        if crs is None:
            return
        if crs.geodetic_crs is None:
            self._scale = crs.axis_info[0].unit_conversion_factor
            return
        longitude, latitude = _transformer(crs, crs.geodetic_crs).transform(x, y)
        if not (abs(latitude) <= 90 and abs(longitude) <= 360):
            raise InputError(f"The raster's coordinates lie outside {crs.name}; assign it the CRS that it was made in.")
        self.plane, self._transformer = _plane(crs, round(longitude, 1), round(latitude, 1))

    def in_metres(self, geometries: np.ndarray) -> np.ndarray:
        if self.plane is None:
            return apply_affine(geometries, Affine.scale(self._scale))
        return apply_transformer(geometries, self._transformer)

    def pixel_sides(self, transform: Affine, column: float, row: float) -> np.ndarray:
        """Return the vectors, in metres, of one step across and one step down from a pixel."""
        corners = shapely.points([(column, row), (column + 1, row), (column, row + 1)])
        origin, across, down = shapely.get_coordinates(self.in_metres(apply_affine(corners, transform)))
        return np.array([across - origin, down - origin])
