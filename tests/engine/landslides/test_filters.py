import numpy as np
import pyproj
import pytest
import rasterio
import shapely
from affine import Affine
from aftermap.core.errors import InputError
from aftermap.core.options import Raster
from aftermap.tests.support.scenery import landslide_scene
from aftermap.tests.support.synthetic import UTM, placed, write_raster

MIDDLE = 480_000 + 384 * 0.8


def test_a_pre_event_image_leaves_only_new_landslides(hills, plain, mapped, iou, tmp_path):
    old = max(shapely.get_parts(hills.truth), key=lambda scar: scar.area)
    west, south, east, north = old.buffer(8).bounds
    (left, top), (right, bottom) = (map(round, ~placed(0.8) @ corner) for corner in ((west, north), (east, south)))
    earlier = landslide_scene(768, seed=7, scars=0)[0]
    earlier[top:bottom, left:right] = hills.rgb[top:bottom, left:right]
    # Another CRS, whose coordinates differ by 100 km, and a metre of misregistration.
    shifted = "+proj=tmerc +lon_0=105 +k=0.9996 +x_0=400000 +ellps=WGS84"
    before = write_raster(tmp_path / "before.tif", earlier, Affine.translation(-99_999, 0) @ placed(0.8), shifted)
    result = mapped(hills.path, before=before)
    assert result.shape.intersection(old).area < 0.02 * old.area
    assert iou(result.shape, plain.shape.difference(shapely.box(west, south, east, north))) > 0.9
    with pytest.raises(InputError, match="given as both dates"):
        mapped(hills.path, before=hills.path)


def test_ground_that_the_pre_event_image_lacks_keeps_its_landslides(hills, plain, mapped, tmp_path):
    result = mapped(hills.path, before=write_raster(tmp_path / "before.tif", hills.rgb[:20, :20]))
    assert result.count == plain.count
    assert "without knowing whether they are new" in result.log


@pytest.mark.parametrize("crs", [UTM, "EPSG:4326"])
def test_a_dem_adds_terrain_and_drops_flat_ground(hills, plain, mapped, tmp_path, crs):
    to_utm = pyproj.Transformer.from_crs(crs, UTM, always_xy=True)
    west, north = to_utm.transform(479_900, 3_000_100, direction="INVERSE")
    step = 5 if crs == UTM else 5e-5
    transform = Affine(step, 0, west, 0, -step, north)
    x, _ = to_utm.transform(*(transform @ tuple(np.meshgrid(np.arange(200) + 0.5, np.arange(200) + 0.5))))
    heights = 500 + np.maximum(x - MIDDLE, 0) * np.tan(np.radians(30))
    result = mapped(hills.path, dem=write_raster(tmp_path / "dem.tif", heights[..., None], transform, crs))
    reach = shapely.bounds(plain.layer.geometries)[:, 2]
    assert 0 < (reach > MIDDLE + 5).sum() <= result.count <= (reach > MIDDLE - 5).sum() < plain.count
    bounds, fields = shapely.bounds(result.layer.geometries), result.layer.fields
    assert fields["slope_max"] == pytest.approx(30, abs=0.3)
    assert fields["slope_deg"][bounds[:, 0] > MIDDLE + 10] == pytest.approx(30, abs=0.3)
    assert fields["elev_max"] == pytest.approx(500 + (bounds[:, 2] - MIDDLE) * np.tan(np.radians(30)), abs=3)


def test_a_void_in_the_dem_is_not_flat_ground(hills, plain, mapped, tmp_path):
    result = mapped(
        hills.path, dem=write_raster(tmp_path / "dem.tif", np.full((70, 70, 1), -32768, np.int16), placed(10))
    )
    assert result.count == plain.count
    assert np.isnan(result.layer.fields["slope_deg"]).all()


def test_filters_that_cannot_work_are_refused(hills, mapped, tmp_path):
    elsewhere = Affine.translation(9000, 0) @ placed(0.8)
    with pytest.raises(InputError, match="does not overlap"):
        mapped(hills.path, before=write_raster(tmp_path / "before.tif", hills.rgb, elsewhere))
    with pytest.raises(InputError, match="does not overlap"):
        mapped(hills.path, dem=write_raster(tmp_path / "dem.tif", hills.rgb[..., :1], elsewhere))
    with pytest.raises(InputError, match="not a DEM"):
        mapped(hills.path, dem=hills.path)


def test_a_nodata_value_that_the_user_gave_the_dem_is_not_flat_ground(hills, plain, mapped, tmp_path):
    dem = str(write_raster(tmp_path / "dem.tif", np.full((70, 70, 1), 7, np.int16), placed(10)))
    assert mapped(hills.path, dem=dem).count == 0
    assert mapped(hills.path, dem=Raster(dem, nodata=7)).count == plain.count


def hillside(dtype=np.float32, per_metre=1):
    return (np.broadcast_to(600 + 5.0 * np.arange(70), (70, 70))[..., None] * per_metre).astype(dtype)


def test_an_undeclared_fill_of_zeros_is_not_flat_ground_but_the_sea_is(hills, plain, mapped, tmp_path):
    heights = hillside()
    heights[:, :45] = 0
    result = mapped(hills.path, dem=write_raster(tmp_path / "dem.tif", heights, placed(10)))
    assert result.count == plain.count and "kept with no slope" in result.warnings[0]
    assert (
        mapped(hills.path, dem=write_raster(tmp_path / "dem.tif", (heights - 820).clip(0), placed(10))).count
        < plain.count
    )


def test_a_dem_in_decimetres_is_converted_if_it_says_so_and_else_refused(hills, mapped, tmp_path):
    dem = write_raster(tmp_path / "dem.tif", hillside(np.int16, 10), placed(10))
    with pytest.raises(InputError, match=r"cannot be in metres.*decimetres"):
        mapped(hills.path, dem=dem)
    with rasterio.open(dem, "r+") as raster:
        raster.units = ["dm"]
    assert mapped(hills.path, dem=dem).layer.fields["slope_deg"] == pytest.approx(26.6, abs=0.3)
