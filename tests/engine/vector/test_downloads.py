"""Footprints as their providers deliver them: the buildings on the imagery, once each."""

import numpy as np
import pyogrio
import pyproj
import pytest
import shapely
from aftermap.core.errors import InputError
from aftermap.core.jobs.damage import AssessOptions
from aftermap.core.progress import Progress
from aftermap.engine.damage.config import DamageModel
from aftermap.engine.damage.inputs import open_inputs
from aftermap.engine.raster.ground import apply_affine, reproject
from aftermap.engine.vector.layers import Place, read_layer
from aftermap.tests.support.deliveries import FOOTPRINT_FILES
from aftermap.tests.support.synthetic import UTM, placed, write_raster
from aftermap.tests.support.town import town_pair

TOWN = town_pair(208, seed=2)
IN_PIXELS = shapely.polygons(TOWN.corners)
HOUSES = apply_affine(IN_PIXELS, placed(0.5))
IN_DEGREES = reproject(HOUSES, pyproj.CRS(UTM), pyproj.CRS(4326))
LOCAL = 'LOCAL_CS["WGS 84 / UTM zone 48N",UNIT["metre",1]]'


def region(count):
    """The town's houses, among many elsewhere."""
    x, y = np.random.default_rng(0).uniform((100, 20), (103, 26), (count, 2)).T
    return np.insert(shapely.box(x, y, x + 1e-4, y + 1e-4), count // 2, IN_DEGREES)


@pytest.fixture
def footprints_of(tmp_path):
    def read(file, crs=UTM, warn=print):
        image = write_raster(tmp_path / "ortho.tif", TOWN.after, placed(0.5), crs)
        options = AssessOptions(post=image, footprints=file, output="unused.gpkg")
        with open_inputs(options, DamageModel.open(None).card, True, Progress(warn=warn)) as inputs:
            return inputs.footprints

    return read


@pytest.mark.filterwarnings("ignore:.*'crs' was not provided")
@pytest.mark.parametrize("name", FOOTPRINT_FILES)
def test_every_download_gives_the_houses_on_the_imagery(footprints_of, tmp_path, name):
    FOOTPRINT_FILES[name](region(60), tmp_path / name)
    found = footprints_of(tmp_path / name).tree.geometries
    assert len(found) == len(HOUSES)
    assert shapely.hausdorff_distance(found, IN_PIXELS).max() < 0.1


@pytest.mark.filterwarnings("ignore:.*'crs' was not provided")
@pytest.mark.parametrize("name", sorted(set(FOOTPRINT_FILES) - {"map.osm"}))
def test_of_a_large_download_little_else_is_held(tmp_path, monkeypatch, name):
    for module in ("layers", "downloads"):
        monkeypatch.setattr(f"aftermap.engine.vector.{module}.LARGE_BYTES", 1000)
    FOOTPRINT_FILES[name](region(500), tmp_path / name)
    layer = read_layer(str(tmp_path / name), "buildings", Place(shapely.union_all(HOUSES), pyproj.CRS(UTM)))
    assert len(HOUSES) <= len(layer.geometries) <= len(HOUSES) + 2
    assert layer.fields


@pytest.mark.parametrize("name", ["open_buildings.csv.gz", "microsoft.geojson.zip", "overture.parquet"])
def test_a_download_that_stopped_is_refused(footprints_of, tmp_path, name):
    FOOTPRINT_FILES[name](region(500), file := tmp_path / name)
    file.write_bytes(file.read_bytes()[:-300])
    with pytest.raises(InputError, match=f"{name} is.* incomplete"):
        footprints_of(file)


@pytest.mark.parametrize("name", ["open_buildings.csv.gz", "overture.parquet"])
def test_a_download_is_graded_and_keeps_its_fields(run, tmp_path, name):
    FOOTPRINT_FILES[name](region(60), tmp_path / name)
    image, output = write_raster(tmp_path / "ortho.tif", TOWN.after, placed(0.5)), tmp_path / "out.gpkg"
    pre = write_raster(tmp_path / "earlier.tif", TOWN.before, placed(0.5))
    result = run("assess_damage", pre=pre, post=image, footprints=tmp_path / name, add_missing=False, output=output)
    assert (result.count, result.not_analysed) == (len(HOUSES), 0)
    fields = read_layer(str(output), "buildings").fields
    assert fields["names"][0] == '{"primary": "Inn"}' if "overture" in name else float(fields["confidence"][0]) == 0.81


def test_a_building_in_two_sources_counts_once_and_a_reviewed_row_is_the_one_kept(footprints_of, tmp_path):
    shapes, warnings = np.concatenate([HOUSES, HOUSES[:2], shapely.transform(HOUSES, lambda points: points + 0.4)]), []
    reviewed = np.arange(len(shapes)) == len(HOUSES)
    pyogrio.raw.write(
        tmp_path / "a.gpkg", shapely.to_wkb(shapes), [reviewed], ["reviewed"], geometry_type="Polygon", crs=UTM
    )
    layer = footprints_of(tmp_path / "a.gpkg", warn=warnings.append).layer
    assert (len(layer.geometries), layer.fields["reviewed"].sum()) == (len(HOUSES), 1)
    assert f"{len(HOUSES) + 2} footprint(s) repeat" in warnings[0]


def test_an_orthophoto_in_a_local_crs_takes_footprints_in_its_coordinates_or_is_named(footprints_of, save_polygons):
    assert len(footprints_of(save_polygons("same.gpkg", HOUSES), LOCAL).tree) == len(HOUSES)
    with pytest.raises(InputError, match=r"ortho\.tif in the local CRS"):
        footprints_of(save_polygons("degrees.gpkg", HOUSES, "EPSG:4326"), LOCAL)


def test_a_missing_part_or_layer_is_not_called_damage(footprints_of, save_polygons):
    save_polygons("a.shp", HOUSES).with_suffix(".shx").unlink()
    geopackage = save_polygons("b.gpkg", HOUSES)
    for source, cause in ((geopackage.with_name("a.shp"), r"lacks a\.shx"), (f"{geopackage}|layername=c", "no layer")):
        with pytest.raises(InputError, match=cause):
            footprints_of(source)
