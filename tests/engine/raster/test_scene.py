import zipfile

import cv2
import numpy as np
import pyproj
import pytest
import rasterio
import shapely
from affine import Affine
from aftermap.core.errors import InputError
from aftermap.core.options import Raster
from aftermap.core.progress import Progress
from aftermap.engine.raster.grid import Box
from aftermap.engine.raster.ground import apply_affine
from aftermap.engine.raster.scene import Scene, open_scene
from aftermap.tests.support.forms import FORMS
from aftermap.tests.support.recolouring import recolour
from aftermap.tests.support.scenery import noise, with_cloud
from aftermap.tests.support.synthetic import UTM, placed, write_raster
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


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_map(hills, plain, mapped, iou, tmp_path, name):
    original = FORMS[name].original(hills.rgb, 0.8)
    result = mapped(FORMS[name].save(original, tmp_path))
    found = apply_affine(original.in_pixels(np.array([result.shape]), result.layer.crs), placed(0.8))[0]
    assert iou(found, plain.shape) > 0.9
    assert result.landslide_m2 == pytest.approx(plain.landslide_m2, rel=0.03)
    assert result.analysed_m2 == pytest.approx(plain.analysed_m2, rel=0.01)


def test_a_south_up_raster_is_not_seen_in_a_mirror(hills, tmp_path):
    form = FORMS["south-up"]
    with Scene(str(form.save(form.original(hills.rgb, 0.8), tmp_path))) as scene:
        grid = scene.grid(1)
        assert grid.transform.almost_equals(placed(0.8))
        assert (scene.read(grid, Box(5, 9, 300, 200), Progress()).rgb == hills.rgb[9:200, 5:300]).all()


def test_control_points_on_both_sides_of_the_antimeridian(hills, assert_same_map, tmp_path):
    transform = PLACES["antimeridian"][1]
    corners = {(column, row): transform @ (column, row) for row in (0, 768) for column in (0, 768)}
    points = [GroundControlPoint(row, column, (x + 180) % 360 - 180, y) for (column, row), (x, y) in corners.items()]
    image = write_raster(tmp_path / "in.tif", hills.rgb, Affine.identity(), "EPSG:4326", gcps=points)
    assert_same_map(image, transform)


def test_control_points_in_a_line_are_refused(hills, mapped, tmp_path):
    points = [GroundControlPoint(step, step, *(placed(0.8) @ (step, step))) for step in (0, 100, 200)]
    with pytest.raises(InputError, match="georeference it again"):
        mapped(write_raster(tmp_path / "in.tif", hills.rgb, Affine.identity(), gcps=points))


def test_an_assigned_crs_wins(hills, assert_same_map, tmp_path):
    assert_same_map(Raster(str(write_raster(tmp_path / "in.tif", hills.rgb, crs="EPSG:2992")), crs=UTM))


@pytest.mark.parametrize("glare", ["white collar", "cloud"])
def test_a_scene_that_is_mostly_white_is_stretched_for_its_ground(hills, tmp_path, glare):
    rgb, opacity = with_cloud(hills.rgb, cover=0.6, puff=400)
    if glare == "white collar":
        opacity = np.mgrid[:768, :768][1] > 300
        rgb = np.where(opacity[..., None], 255, hills.rgb)
    shown = []
    for pixels in (hills.rgb, rgb):
        with Scene(str(write_raster(tmp_path / "in.tif", pixels.astype(np.uint16) * 9 + 600))) as scene:
            shown.append(scene.read(scene.grid(1), scene.grid(1).box, Progress()))
    clear, glaring = (np.median(each.rgb[opacity == 0]) for each in shown)
    assert glaring == pytest.approx(clear, rel=0.25)
    assert shown[1].valid[opacity == 1].mean() < 0.05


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


@pytest.mark.parametrize("descriptions", [("NIR", "Red", "Green"), ("B2", "B3", "B4"), ("blue", "", "")])
def test_descriptions_that_contradict_the_order_make_it_ask(hills, mapped, tmp_path, descriptions):
    image = write_raster(tmp_path / "in.tif", hills.rgb)
    with rasterio.open(image, "r+") as raster:
        raster.descriptions = descriptions
    with pytest.raises(InputError, match="--bands"):
        mapped(image)


def test_a_file_of_several_rasters_names_one_that_works(hills, plain, mapped, tmp_path):
    for name in ("a", "b"):
        write_raster(tmp_path / "two.gpkg", hills.rgb, driver="GPKG", raster_table=name, append_subdataset="yes")
    with pytest.raises(InputError, match="name one") as refusal:
        mapped(tmp_path / "two.gpkg")
    assert mapped(str(refusal.value).split('"')[1]).count == plain.count


def test_a_zip_in_a_folder_of_any_script(hills, assert_same_map, tmp_path):
    with zipfile.ZipFile(tmp_path / "滑坡 снимок.zip", "w") as archive:
        archive.write(hills.path, "a b.tif")
    assert_same_map(f"/vsizip/{tmp_path}/滑坡 снимок.zip/a b.tif")


@pytest.mark.parametrize(
    "form",
    ["nodata 0", "nodata 255", "alpha", "float alpha", "mask", "NaN", "black", "white", "black JPEG", "16-bit black"],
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
    elif form == "float alpha":
        pixels = np.dstack([pixels, np.where(gap, 0, 255)]).astype(np.float32)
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


def not_photographs():
    rng = np.random.default_rng(0)
    heights = 900 + 150 * noise(rng, 512, 300, 150)
    ramp = cv2.applyColorMap(cv2.normalize(heights, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U), cv2.COLORMAP_TURBO)
    classes = np.array([(0, 100, 0), (250, 0, 0), (0, 100, 200), (240, 150, 255)], np.uint8)[
        heights.astype(int) // 90 % 4
    ]
    power = (np.exp(0.4 * noise(rng, 512, 80))[..., None] * rng.gamma(4, (0.03, 0.006), (512, 512, 2))).astype(
        np.float32
    )
    radar = np.dstack([power, power[..., 0] / power[..., 1] / 50])
    return {
        "DEM": (np.dstack([heights] * 3), {}, "same values in every band"),
        "hillshade": (np.dstack([(128 + 20 * np.gradient(heights)[0]).astype(np.uint8)] * 3), {}, "same values"),
        "coloured DEM": (ramp, {}, "flat colours"),
        "class map": (classes, {}, "flat colours"),
        "class map in JPEG": (classes, {"compress": "jpeg", "photometric": "ycbcr"}, "flat colours"),
        "radar": (radar, {}, "radar"),
        "radar in bytes": ((np.sqrt(radar) * 250).clip(0, 255).astype(np.uint8), {}, "radar"),
        "radar in decibels": (10 * np.log10(radar), {}, "radar"),
    }


@pytest.mark.parametrize(("kind", "raster"), not_photographs().items())
def test_three_bands_do_not_make_a_photograph(mapped, tmp_path, kind, raster):
    pixels, profile, cause = raster
    with pytest.raises(InputError, match=f"{cause}.*not a colour photograph"):
        mapped(write_raster(tmp_path / "in.tif", pixels, **profile))


@pytest.mark.parametrize("look", ["fog", "dusk", "burnt out", "coast", "noisy"])
def test_a_poor_photograph_is_still_one(hills, tmp_path, look):
    if look == "coast":
        rgb = np.where(np.arange(768)[:, None] < 120, hills.rgb, np.uint8([10, 60, 160]))
    elif look == "noisy":
        rgb = (hills.rgb + np.random.default_rng(0).normal(0, 15, hills.rgb.shape)).clip(0, 255).astype(np.uint8)
    else:
        rgb = recolour(hills.rgb, look)
    with open_scene(Raster(str(write_raster(tmp_path / "in.tif", rgb)))) as scene:
        assert scene.read(scene.grid(1), scene.grid(1).box, Progress()).valid.mean() > 0.9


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


@pytest.mark.parametrize("name", ["sentinel2_4band_uint16.tif", "worldview_4band_float64.tif"])
def test_real_rasters_with_unnamed_bands_are_read_once_they_are_named(data, name):
    with open_scene(Raster(str(data / "rasters" / name)), (3, 2, 1)) as scene:
        rgb, valid = scene.read(scene.grid(1), scene.grid(1).box, Progress())
    assert 35 < np.median(rgb[valid]) < 125
    assert np.ptp(np.percentile(rgb[valid], (2, 98))) > 60
