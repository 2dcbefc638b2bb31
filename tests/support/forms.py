"""One scene saved in each of the forms that users bring. The tests and `benchmarks.imagery` both map them."""

from __future__ import annotations

import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyproj
import rasterio
import rasterio.shutil
import shapely
from affine import Affine
from rasterio.control import GroundControlPoint
from rasterio.enums import ColorInterp, Resampling
from rasterio.vrt import WarpedVRT

from ...engine.raster.ground import apply_affine, reproject
from .synthetic import UTM, placed, write_raster


class Original(NamedTuple):
    """The 8-bit UTM form."""

    rgb: np.ndarray
    transform: Affine
    crs: str = UTM

    def save(self, path: Path, pixels: np.ndarray | None = None, **profile: Any) -> Path:
        return write_raster(path, self.rgb if pixels is None else pixels, self.transform, self.crs, **profile)

    def in_pixels(self, geometries: np.ndarray, crs: pyproj.CRS | None) -> np.ndarray:
        return apply_affine(reproject(geometries, crs, pyproj.CRS(self.crs)), ~self.transform)


class Form(NamedTuple):
    save: Callable[[Original, Path], Path]
    # Where its original lies, if not in the usual place: a UTM zone, and the longitude and latitude of its middle.
    place: tuple[str, float, float] | None = None

    def original(self, rgb: np.ndarray, gsd: float) -> Original:
        if self.place is None:
            return Original(rgb, placed(gsd))
        crs, *middle = self.place
        x, y = reproject(shapely.points([middle]), pyproj.CRS(4326), pyproj.CRS(crs))[0].coords[0]
        return Original(rgb, Affine(gsd, 0, x - gsd * rgb.shape[1] / 2, 0, -gsd, y + gsd * rgb.shape[0] / 2), crs)


def _warped(original: Original, folder: Path, **target: Any) -> Path:
    with (
        rasterio.open(original.save(folder / "original.tif")) as source,
        WarpedVRT(source, resampling=Resampling.cubic, add_alpha=True, **target) as warped,
    ):
        rasterio.shutil.copy(warped, folder / "in.tif", driver="GTiff")
    return folder / "in.tif"


def _across_the_antimeridian(original: Original, folder: Path) -> Path:
    """With longitudes that run past 180."""
    path = _warped(original, folder, crs="+proj=longlat +datum=WGS84 +lon_wrap=180")
    with rasterio.open(path, "r+") as raster:
        raster.crs = "EPSG:4326"
    return path


def _rotated(original: Original, folder: Path) -> Path:
    rows, columns = original.rgb.shape[:2]
    side = round(np.hypot(rows, columns))
    turn = Affine.translation(columns / 2, rows / 2) @ Affine.rotation(30) @ Affine.translation(-side / 2, -side / 2)
    return _warped(original, folder, transform=original.transform @ turn, width=side, height=side)


def _oblong(original: Original, folder: Path) -> Path:
    rows, columns = original.rgb.shape[:2]
    return _warped(
        original, folder, transform=original.transform @ Affine.scale(0.5, 1), width=2 * columns, height=rows
    )


def _south_up(original: Original, folder: Path) -> Path:
    flip = Affine(1, 0, 0, 0, -1, len(original.rgb))
    return write_raster(folder / "in.tif", original.rgb[::-1], original.transform @ flip, original.crs)


def _control_points(original: Original, folder: Path) -> Path:
    rows, columns = original.rgb.shape[:2]
    points = [GroundControlPoint(y, x, *(original.transform @ (x, y))) for y in (0, rows) for x in (0, columns)]
    return write_raster(folder / "in.tif", original.rgb, Affine.identity(), original.crs, gcps=points)


def _rescaled(dtype: str, gain: float, offset: float, original: Original, folder: Path) -> Path:
    return original.save(folder / "in.tif", (original.rgb.astype(float) * gain + offset).astype(dtype))


def _measured(dtype: str, gain: float, offset: float, original: Original, folder: Path) -> Path:
    """With values between the 8-bit steps, as a sensor has, so that nothing shows which bytes they came from."""
    fractions = np.random.default_rng(0).uniform(-0.5, 0.5, original.rgb.shape)
    values = (original.rgb + fractions).clip(0) * gain + offset
    return original.save(folder / "in.tif", (values * original.rgb.any(axis=-1, keepdims=True)).astype(dtype))


def _reordered(order: list[int], original: Original, folder: Path, **labels: Any) -> Path:
    path = original.save(folder / "in.tif", original.rgb[..., order], photometric="minisblack")
    with rasterio.open(path, "r+") as raster:
        for name, value in labels.items():
            setattr(raster, name, value)
    return path


def _stored(name: str, original: Original, folder: Path, **profile: Any) -> Path:
    rasterio.shutil.copy(original.save(folder / "original.tif"), folder / name, **profile)
    return folder / name


def _mosaic(original: Original, folder: Path) -> Path:
    rows, columns = original.rgb.shape[:2]
    spans = {"west.tif": (0, columns // 3), "east.tif": (columns // 3, columns)}
    for name, (left, right) in spans.items():
        write_raster(folder / name, original.rgb[:, left:right], original.transform @ Affine.translation(left, 0))
    bands = "".join(
        f'<VRTRasterBand dataType="Byte" band="{band}">'
        + "".join(
            f'<SimpleSource><SourceFilename relativeToVRT="1">{name}</SourceFilename><SourceBand>{band}</SourceBand>'
            f'<SrcRect xOff="0" yOff="0" xSize="{right - left}" ySize="{rows}"/>'
            f'<DstRect xOff="{left}" yOff="0" xSize="{right - left}" ySize="{rows}"/></SimpleSource>'
            for name, (left, right) in spans.items()
        )
        + "</VRTRasterBand>"
        for band in (1, 2, 3)
    )
    place = f"<SRS>{original.crs}</SRS><GeoTransform>{str(original.transform.to_gdal())[1:-1]}</GeoTransform>"
    path = folder / "in.vrt"
    path.write_text(f'<VRTDataset rasterXSize="{columns}" rasterYSize="{rows}">{place}{bands}</VRTDataset>')
    return path


def _zipped(original: Original, folder: Path) -> Path:
    with zipfile.ZipFile(folder / "in.zip", "w") as archive:
        archive.write(original.save(folder / "original.tif"), "delivery/scene 1.tif")
        archive.writestr("delivery/licence.txt", "")
    return folder / "in.zip"


_BGR = [ColorInterp.blue, ColorInterp.green, ColorInterp.red]
_EIGHT = ("Coastal Blue", "Blue", "Green I", "Green", "Yellow", "Red (650-680 nm)", "Red Edge", "Near-infrared")

PLAIN = Form(lambda original, folder: original.save(folder / "in.tif"))
FORMS = {
    "EPSG:4326": Form(partial(_warped, crs="EPSG:4326")),
    "EPSG:3857": Form(partial(_warped, crs="EPSG:3857")),
    "feet": Form(partial(_warped, crs="EPSG:2992"), ("EPSG:32610", -123, 44)),
    "EPSG:3857 at 78° N": Form(partial(_warped, crs="EPSG:3857"), ("EPSG:32633", 15.5, 78)),
    "polar stereographic": Form(partial(_warped, crs="EPSG:3413"), ("EPSG:32633", 15.5, 78)),
    "across the antimeridian": Form(_across_the_antimeridian, ("EPSG:32760", 180, -17)),
    "rotated": Form(_rotated),
    "south-up": Form(_south_up),
    "oblong pixels": Form(_oblong),
    "control points": Form(_control_points),
    "world file": Form(partial(_stored, "in.png", driver="PNG", worldfile="yes", zlevel=1)),
    "11-bit, from bytes": Form(partial(_rescaled, "uint16", 2047 / 255, 0)),
    "16-bit, from bytes": Form(partial(_rescaled, "uint16", 257, 0)),
    "float, from bytes": Form(partial(_rescaled, "float32", 1 / 255, 0)),
    "bytes in int16": Form(partial(_rescaled, "int16", 1, 0)),
    "11-bit, as measured": Form(partial(_measured, "uint16", 6, 150)),
    "reflectance, as measured": Form(partial(_measured, "float32", 1 / 700, 0)),
    "BGR, tagged": Form(partial(_reordered, [2, 1, 0], colorinterp=_BGR)),
    "BGRN, described": Form(partial(_reordered, [2, 1, 0, 1], descriptions=("blue", "green", "red", "nir"))),
    "8 bands, described": Form(partial(_reordered, [2, 2, 0, 1, 1, 0, 2, 1], descriptions=_EIGHT)),
    "tiled": Form(partial(_stored, "in.tif", driver="GTiff", tiled=True, compress="lzw", interleave="band")),
    "COG": Form(partial(_stored, "in.tif", driver="COG")),
    "JPEG": Form(partial(_stored, "in.jpg", driver="JPEG", quality=90)),
    "JPEG 2000": Form(partial(_stored, "in.jp2", driver="JP2OpenJPEG")),
    "VRT mosaic": Form(_mosaic),
    "GeoPackage": Form(partial(_stored, "in.gpkg", driver="GPKG", tile_format="PNG")),
    "zip": Form(_zipped),
    "any script in the path": Form(partial(_stored, "滑坡 снимок #1 (50%)! é&.tif", driver="GTiff")),
}
