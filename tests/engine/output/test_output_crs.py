"""Polygons that are read back from each format lie on the pixels that they were traced from."""

import numpy as np
import pyproj
import pytest
import rasterio
import shapely
from aftermap.engine.vector.layers import read_layer
from aftermap.tests.support.awkward_crs import AWKWARD_CRS
from aftermap.tests.support.synthetic import write_raster
from rasterio.features import rasterize


@pytest.mark.parametrize("kind", AWKWARD_CRS)
def test_polygons_land_on_their_pixels(hills, run, tmp_path, kind):
    text, west, north = AWKWARD_CRS[kind]
    crs = pyproj.CRS(text)
    side = 0.8 / crs.axis_info[0].unit_conversion_factor
    transform = rasterio.Affine(side, 0, west, 0, -side, north)
    scars = hills.scars[:384, :384]
    image = write_raster(tmp_path / "in.tif", hills.rgb[:384, :384], crs=text, transform=transform)
    for suffix in ("gpkg", "shp", "geojson"):
        run("map_landslides", input=image, output=tmp_path / f"out.{suffix}")
        layer = read_layer(str(tmp_path / f"out.{suffix}"), "landslides")
        polygons = layer.geometries
        if kind == "local":
            assert (layer.crs.is_engineering, layer.crs.axis_info[0].unit_name) == (True, "foot")
        else:  # By way of WGS 84, as a map of other data would take it.
            for pair in ((layer.crs, 4326), (4326, crs)):
                step = pyproj.Transformer.from_crs(*pair, always_xy=True)
                polygons = shapely.transform(polygons, step.transform, interleaved=False)
        found = rasterize(polygons, scars.shape, transform=transform) > 0
        assert np.sum(found & scars) / np.sum(found | scars) > 0.7, suffix
        assert layer.crs.is_geographic == (suffix == "geojson" and kind in ("utm in feet", "custom", "datum shift"))
