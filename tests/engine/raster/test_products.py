"""A product gives its red, green and blue, in their place and with their date, by any of its usual entry points."""

import tarfile
from datetime import date

import numpy as np
import pyproj
import pytest
import rasterio
import rasterio.shutil
from affine import Affine
from aftermap.core.errors import InputError
from aftermap.core.provenance import Provenance
from aftermap.engine.raster.ground import reproject
from aftermap.tests.support.deliveries import as_measured, save_sentinel_2, zipped
from aftermap.tests.support.synthetic import UTM, placed, write_raster
from rasterio.rpc import RPC

DAY = date(2023, 2, 7)


@pytest.fixture(scope="module")
def values(hills):
    return as_measured(hills.rgb[:256, :256])


@pytest.fixture(scope="module")
def expected(values, seen, tmp_path_factory):
    return seen(write_raster(tmp_path_factory.mktemp("plain") / "plain.tif", values, placed(10)))


@pytest.fixture
def assert_same(seen, expected):
    def check(source, **options):
        scene = seen(source, **options)
        assert (scene.rgb == expected.rgb).all()
        assert scene.transform.almost_equals(expected.transform) and scene.crs.to_epsg() == 32648
        return scene.acquired

    return check


@pytest.fixture(scope="module")
def safe(values, tmp_path_factory):
    return save_sentinel_2(values, placed(10), tmp_path_factory.mktemp("sentinel"))


@pytest.mark.parametrize("entry", ["zip", ".", "MTD_MSIL2A.xml", "**/R10m", "**/*B03_10m.jp2"])
def test_sentinel_2(safe, assert_same, entry):
    assert assert_same({"zip": zipped(safe), ".": safe}.get(entry) or next(safe.glob(entry))) == DAY


def test_the_date_of_a_product_goes_into_the_result(safe, mapped):
    assert Provenance.parse(mapped(safe).provenance).image_date() == DAY


@pytest.mark.parametrize(("satellite", "numbers"), [("LC09", (4, 3, 2, 1, 5)), ("LE07", (3, 2, 1, 4, 5))])
def test_landsat(values, assert_same, tmp_path, satellite, numbers):
    scene = f"{satellite}_L2SP_174034_20230207_20230217_02_T1"
    with tarfile.open(tmp_path / "bundle.tar", "w") as bundle:
        for number, band in zip(numbers, (0, 1, 2, 0, 0)):
            file = write_raster(tmp_path / f"{scene}_SR_B{number}.TIF", values[..., [band]], placed(10))
            bundle.add(file, file.name)
    (tmp_path / f"{scene}_MTL.txt").write_text("GROUP = LANDSAT_METADATA_FILE")
    assert assert_same(tmp_path / f"{scene}_MTL.txt") == assert_same(tmp_path / "bundle.tar") == DAY


def test_band_files_that_do_not_say_their_colours_are_asked_about(values, assert_same, seen, tmp_path):
    for number, band in enumerate((2, 1, 0, 0), 1):
        write_raster(tmp_path / f"band{number}.tif", values[..., [band]], placed(10))
    with pytest.raises(InputError, match=r"bands 1, 2, 3, 4.*--bands"):
        seen(tmp_path)
    assert_same(tmp_path, bands=(3, 2, 1))


def test_a_missing_band_file_is_named(values, seen, tmp_path):
    for band in ("B02", "B03", "B08"):
        write_raster(tmp_path / f"{band}.tif", values[..., :1], placed(10))
    with pytest.raises(InputError, match="lacks the red band"):
        seen(tmp_path)


@pytest.mark.parametrize(
    ("name", "order"),
    [
        ("20230207_081234_12_2479_3B_AnalyticMS_SR.tif", [2, 1, 0, 1]),
        ("20230207_081234_12_2479_3B_AnalyticMS_8b_clip.tif", [2, 2, 1, 1, 1, 0, 1, 1]),
        ("23FEB07081234-S2AS_R1C1-050012345010_01_P001.TIF", [2, 1, 0, 1]),
        ("23FEB07081234-M2AS_R1C1-050012345010_01_P001.TIF", [2, 2, 1, 1, 0, 1, 1, 1]),
    ],
)
def test_planet_and_maxar(values, assert_same, tmp_path, name, order):
    write_raster(tmp_path / name, values[..., order], placed(10))
    write_raster(tmp_path / "20230207_081234_12_2479_3B_udm2.tif", np.ones((256, 256, 8), np.uint8), placed(10))
    assert assert_same(tmp_path / name) == assert_same(tmp_path) == DAY


def test_a_maxar_tile_list(values, assert_same, tmp_path):
    scene, lines = "23FEB07081234-S2AS-050012345010_01_P001", ["numTiles = 2;"]
    for number, top in enumerate((0, 128), 1):
        name = scene.replace("S2AS", f"S2AS_R{number}C1") + ".TIF"
        write_raster(tmp_path / name, values[top : top + 128, :, [2, 1, 0, 1]], placed(10) @ Affine.translation(0, top))
        corners = f"ULColOffset = 0;\nULRowOffset = {top};\nLRColOffset = 255;\nLRRowOffset = {top + 127};"
        place = f"ULX = {480_005};\nULY = {2_999_995 - 10 * top};"
        lines.append(
            f'BEGIN_GROUP = TILE_{number}\nfilename = "{name}";\n{corners}\n{place}\nEND_GROUP = TILE_{number}'
        )
    (tmp_path / f"{scene}.TIL").write_text("\n".join([*lines, "END;\n"]))
    product = "BEGIN_GROUP = MAP_PROJECTED_PRODUCT\nULX = 480005;\nULY = 2999995;\nEND_GROUP = MAP_PROJECTED_PRODUCT"
    (tmp_path / f"{scene}.IMD").write_text(f"numRows = 256;\nnumColumns = 256;\nbitsPerPixel = 16;\n{product}\nEND;\n")
    assert assert_same(tmp_path / f"{scene}.TIL") == assert_same(tmp_path) == DAY


def test_dimap(values, assert_same, tmp_path):
    scene, files = "PHR1A_PMS_202302070812345_ORT_6529071101", ""
    for row, top in enumerate((0, 128), 1):
        name = f"IMG_{scene}_R{row}C1.TIF"
        write_raster(tmp_path / name, values[top : top + 128, :, [0, 1, 2, 1]], placed(10) @ Affine.translation(0, top))
        files += f'<Data_File tile_R="{row}" tile_C="1"><DATA_FILE_PATH href="{name}"/></Data_File>'
    (tmp_path / f"DIM_{scene}.XML").write_text(
        '<?xml version="1.0"?><Dimap_Document><Metadata_Identification><METADATA_FORMAT version="2.0">DIMAP'
        f"</METADATA_FORMAT></Metadata_Identification><Raster_Data><Data_Access><Data_Files>{files}</Data_Files>"
        "</Data_Access><Raster_Dimensions><NROWS>256</NROWS><NCOLS>256</NCOLS><NBANDS>4</NBANDS><Tile_Set>"
        '<Regular_Tiling><NTILES_SIZE nrows="128" ncols="256"/></Regular_Tiling></Tile_Set></Raster_Dimensions>'
        "</Raster_Data></Dimap_Document>"
    )
    assert assert_same(tmp_path / f"DIM_{scene}.XML") == assert_same(tmp_path) == DAY


def test_a_scene_placed_only_by_rpcs_lies_at_its_mean_height_with_a_warning(hills, plain, mapped, iou, tmp_path):
    to_degrees = pyproj.Transformer.from_crs(UTM, 4326, always_xy=True)
    middle, *sides = (to_degrees.transform(*placed(0.8) @ pixel) for pixel in ((384, 384), (768, 384), (384, 768)))
    across, down = np.linalg.inv((np.subtract(sides, middle) / 0.01).T).tolist()
    scales = {"long_scale": 0.01, "lat_scale": 0.01, "samp_scale": 384, "line_scale": 384, "height_scale": 500}
    offsets = {"long_off": middle[0], "lat_off": middle[1], "samp_off": 383.5, "line_off": 383.5, "height_off": 1500}
    terms = {"samp_num_coeff": [0, *across, 0.2] + [0] * 16, "line_num_coeff": [0, *down] + [0] * 17}
    rpcs = RPC(**scales, **offsets, **terms, samp_den_coeff=[1] + [0] * 19, line_den_coeff=[1] + [0] * 19)
    result = mapped(write_raster(tmp_path / "raw.tif", hills.rgb, Affine.identity(), None, rpcs=rpcs))
    assert iou(reproject(np.array([result.shape]), result.layer.crs, pyproj.CRS(UTM))[0], plain.shape) > 0.85
    assert "RPCs" in result.warnings[0]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_world_file_and_a_prj_from_a_text_editor(hills, seen, tmp_path, encoding):
    write_raster(tmp_path / "scene.tif", hills.rgb, Affine.identity(), None)
    (tmp_path / "scene.tfw").write_text("0,8\r\n0\r\n0\r\n-0,8\r\n480000,4\r\n2999999,6\r\n", encoding)
    (tmp_path / "scene.prj").write_text(pyproj.CRS(UTM).to_wkt("WKT1_ESRI"), encoding)
    scene = seen(tmp_path / "scene.tif")
    assert scene.transform.almost_equals(placed(0.8)) and scene.crs.to_epsg() == 32648


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.ecw", b"e\x02" + bytes(99), "no driver for: ECW"),
        ("a.jxl", b"\xff\x0a" + bytes(99), "no driver for: JPEG XL"),
        ("a.pdf", b"%PDF-1.5\n" + bytes(200), "no driver for: GeoPDF"),
        ("a.tif", b"<!DOCTYPE html><title>Log in", "a web page"),
        ("a.tif", b"", "is empty"),
        ("a.bil", bytes(999), r"lacks its header, a\.hdr"),
        ("a.geojson", b'{"type": "FeatureCollection", "features": []}', "a vector layer"),
        ("a.docx", b"hello", "not a raster"),
    ],
)
def test_a_file_that_is_whole_is_not_called_damaged(seen, tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=cause) as refusal:
        seen(tmp_path / name)
    assert "damaged" not in str(refusal.value)


def test_a_mosaic_with_a_member_gone_names_it(hills, seen, tmp_path):
    with rasterio.open(write_raster(tmp_path / "member.tif", hills.rgb)) as member:
        rasterio.shutil.copy(member, tmp_path / "mosaic.vrt", "VRT")
    (tmp_path / "member.tif").unlink()
    with pytest.raises(InputError, match=r"mosaic\.vrt refers to member\.tif, which is missing"):
        seen(tmp_path / "mosaic.vrt")
