import zipfile

import cv2
import numpy as np
import pyproj
import pytest
import rasterio
import shapely
from affine import Affine
from aftermap.engine.ground import apply_affine
from aftermap.engine.options import Raster
from aftermap.engine.scene import Scene
from aftermap.models.errors import InputError
from aftermap.models.progress import Progress
from aftermap.tools.synthetic import UTM, placed, write_raster
from rasterio.control import GroundControlPoint
from rasterio.enums import ColorInterp

GEOD = pyproj.Geod(ellps="WGS84")


def in_degrees(longitude, latitude):
    east, _, _ = GEOD.fwd(0, latitude, 90, 0.8)
    _, south, _ = GEOD.fwd(0, latitude, 180, 0.8)
    return Affine(east, 0, longitude, 0, south - latitude, latitude)


PLACES = {
    "degrees": ("EPSG:4326", in_degrees(105, 27)),
    "degrees, far north": ("EPSG:4326", in_degrees(15, 78)),
    "antimeridian": ("EPSG:4326", in_degrees(179.997, -17)),
    "web mercator at 60 N": ("EPSG:3857", Affine(1.596, 0, 1e6, 0, -1.5987, 8_399_738)),
    "feet": ("EPSG:2992", Affine(0.8 / 0.3048, 0, 636_000, 0, -0.8 / 0.3048, 852_000)),
    "rotated": (UTM, placed(0.8) @ Affine.rotation(30)),
}


@pytest.fixture
def assert_same_map(plain, mapped, iou):
    def check(image, transform=None, **options):
        result = mapped(image, **options)
        in_utm = apply_affine(np.array([result.shape]), placed(0.8) @ ~(transform or placed(0.8)))[0]
        assert iou(in_utm, plain.shape) > 0.9
        assert result.analysed_m2 == pytest.approx(plain.analysed_m2, rel=0.01)
        assert result.landslide_m2 == pytest.approx(in_utm.area, rel=0.01)

    return check


@pytest.mark.parametrize("place", PLACES)
def test_any_crs_gives_the_same_map_and_true_areas(hills, assert_same_map, tmp_path, place):
    crs, transform = PLACES[place]
    assert_same_map(write_raster(tmp_path / "in.tif", hills.rgb, transform, crs), transform)


def test_oblong_pixels(hills, assert_same_map, tmp_path):
    assert_same_map(
        write_raster(tmp_path / "in.tif", np.repeat(hills.rgb, 2, axis=1), placed(0.8) @ Affine.scale(0.5, 1))
    )


def test_south_up(hills, assert_same_map, tmp_path):
    assert_same_map(write_raster(tmp_path / "in.tif", hills.rgb[::-1], placed(0.8) @ Affine(1, 0, 0, 0, -1, 768)))


def test_control_points(hills, assert_same_map, tmp_path):
    points = [
        GroundControlPoint(row, column, *(placed(0.8) @ (column, row))) for row in (0, 768) for column in (0, 768)
    ]
    assert_same_map(write_raster(tmp_path / "in.tif", hills.rgb, Affine.identity(), gcps=points))


def test_an_assigned_crs_wins(hills, assert_same_map, tmp_path):
    assert_same_map(Raster(str(write_raster(tmp_path / "in.tif", hills.rgb, crs="EPSG:2992")), crs=UTM))


@pytest.mark.parametrize(
    ("dtype", "gain", "offset"), [("uint16", 8, 100), ("uint16", 257, 0), ("float32", 1 / 900, 0), ("int16", 1, 0)]
)
def test_bit_depths(hills, assert_same_map, tmp_path, dtype, gain, offset):
    assert_same_map(write_raster(tmp_path / "in.tif", (hills.rgb.astype(float) * gain + offset).astype(dtype)))


def test_band_order_comes_from_the_file_or_the_user_and_is_never_guessed(hills, mapped, assert_same_map, tmp_path):
    image = write_raster(tmp_path / "in.tif", hills.rgb[..., [2, 1, 0, 1]].astype(np.uint16))
    with pytest.raises(InputError, match="--bands"):
        mapped(image)
    assert_same_map(image, bands="3, 2, 1")
    with rasterio.open(image, "r+") as raster:
        raster.colorinterp = [ColorInterp.blue, ColorInterp.green, ColorInterp.red, ColorInterp.undefined]
    with Scene(str(image)) as scene:
        assert scene.bands == [3, 2, 1]
    described = write_raster(tmp_path / "described.tif", hills.rgb[..., ::-1])
    with rasterio.open(described, "r+") as raster:
        raster.descriptions = ("Blue", "Green", "Red")
    with Scene(str(described)) as scene:
        assert scene.bands == [3, 2, 1]


def test_a_zip_in_a_folder_of_any_script(hills, assert_same_map, tmp_path):
    with zipfile.ZipFile(tmp_path / "滑坡 снимок.zip", "w") as archive:
        archive.write(hills.path, "a b.tif")
    assert_same_map(f"/vsizip/{tmp_path}/滑坡 снимок.zip/a b.tif")


@pytest.mark.parametrize(
    "form", ["nodata 0", "nodata 255", "alpha", "mask", "NaN", "black", "white", "black JPEG", "16-bit black"]
)
def test_missing_ground_is_left_out(hills, mapped, tmp_path, form):
    rows, columns = np.mgrid[:768, :768]
    gap = rows + columns < 600
    pixels, profile = hills.rgb.copy(), {}
    if form == "alpha":
        pixels, profile = (
            np.dstack([pixels, np.where(gap, 0, 255).astype(np.uint8)]),
            {"alpha": "yes", "photometric": "rgb"},
        )
    elif form != "mask":
        pixels = {"NaN": pixels / np.float32(255), "16-bit black": pixels * np.uint16(9)}.get(form, pixels)
        pixels[gap] = {"nodata 255": 255, "white": 255, "NaN": np.nan}.get(form, 0)
        profile = {
            "nodata 0": {"nodata": 0},
            "nodata 255": {"nodata": 255},
            "black JPEG": {"compress": "jpeg", "tiled": True},
        }.get(form, {})
    image = write_raster(tmp_path / "in.tif", pixels, **profile)
    if form == "mask":
        with rasterio.open(image, "r+") as raster:
            raster.write_mask(~gap)
    result = mapped(image)
    assert result.analysed.area == pytest.approx((~gap).sum() * 0.64, rel=0.01)
    assert result.shape.area > 0
    assert shapely.contains(result.analysed.buffer(0.3), result.shape)


def test_a_burnt_out_scar_in_a_corner_is_not_a_collar(hills, tmp_path):
    glare = np.zeros((768, 768), np.float32)
    glare[:150, :150] = 400
    rgb = (hills.rgb + cv2.GaussianBlur(glare, (0, 0), 12)[..., None]).clip(0, 255).astype(np.uint8)
    with Scene(str(write_raster(tmp_path / "in.tif", rgb))) as scene:
        grid = scene.grid(1)
        assert scene.read(grid, grid.box, Progress()).valid.all()


def test_a_blank_raster_is_refused(mapped, tmp_path):
    with pytest.raises(InputError, match="only nodata"):
        mapped(write_raster(tmp_path / "in.tif", np.zeros((64, 64, 3), np.uint8)))


def test_metres_labelled_as_degrees_are_refused(hills, mapped, tmp_path):
    with pytest.raises(InputError, match="assign it the CRS"):
        mapped(write_raster(tmp_path / "in.tif", hills.rgb, crs="EPSG:4326"))


def test_a_runaway_header_is_refused(mapped, tmp_path):
    bands = '<VRTRasterBand dataType="Byte"/>' * 3
    (tmp_path / "in.vrt").write_text(f'<VRTDataset rasterXSize="90000000" rasterYSize="90000000">{bands}</VRTDataset>')
    with pytest.raises(InputError, match="over the limit"):
        mapped(tmp_path / "in.vrt")


@pytest.mark.parametrize(
    ("name", "outcome"),
    [
        ("aerial_internal_mask.tif", 0.15),
        ("autzen_worldfile_feet.jpg", 0.305),
        ("cog_jpeg_ycbcr_3857.tif", 0.472),
        ("planet_sn7_4band_int16_3857.tif", 3.76),
        ("uav_jpeg_ycbcr_3395.tif", 0.0968),
        ("uav_pix4d_rgba_utm.tif", 0.353),
        ("float32_nan.tif", "not a colour photograph"),
        ("gcp_only_uint16.tif", "not a colour photograph"),
        ("rotated_sar_complex.tif", "not a colour photograph"),
        ("worldview_pan_uint16.tif", "not a colour photograph"),
        ("sentinel2_4band_uint16.tif", "does not say which is red"),
        ("worldview_4band_float64.tif", "does not say which is red"),
        ("sentinel2_tci.jp2", "too coarse"),
    ],
)
def test_rasters_that_users_bring(data, mapped, name, outcome):
    if isinstance(outcome, str):
        with pytest.raises(InputError, match=outcome):
            mapped(data / "rasters" / name)
    else:
        result = mapped(data / "rasters" / name)
        assert f"GSD {outcome:g} m" in result.log
        assert result.landslide_m2 < 0.05 * result.analysed_m2


@pytest.mark.parametrize(("dtype", "value"), [("uint8", 128), ("uint16", 9999), ("float32", 3.4e38)])
def test_a_nodata_value_that_the_user_set_is_honoured(hills, mapped, tmp_path, dtype, value):
    pixels = hills.rgb.astype(dtype)
    pixels[:, :256] = value
    result = mapped(Raster(str(write_raster(tmp_path / "in.tif", pixels)), nodata=value))
    assert result.analysed.area == pytest.approx(512 * 768 * 0.64, rel=0.002)
