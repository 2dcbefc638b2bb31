"""The shared reader's promises, as they hold for building damage."""

from types import SimpleNamespace

import numpy as np
import pyogrio
import pyproj
import pytest
import shapely
from aftermap.core.errors import InputError, OutputError
from aftermap.engine.raster.ground import apply_affine, reproject
from aftermap.engine.vector.layers import read_layer
from aftermap.tests.support.forms import FORMS, PLAIN
from aftermap.tests.support.scenery import noise, with_cloud
from aftermap.tests.support.synthetic import UTM, placed, write_raster
from aftermap.tests.support.town import town_pair


def save_footprints(path, shapes, crs=UTM, **fields):
    pyogrio.raw.write(path, shapely.to_wkb(shapes), fields.values(), list(fields), geometry_type="Unknown", crs=crs)
    return path


@pytest.fixture(scope="module")
def street(tmp_path_factory):
    town, folder = town_pair(512, seed=4), tmp_path_factory.mktemp("street")
    houses = apply_affine(shapely.polygons(town.corners), placed(0.5))
    pre, post = (write_raster(folder / f"{name}.tif", rgb, placed(0.5)) for name, rgb in zip("ab", town))
    footprints = save_footprints(folder / "houses.gpkg", houses)
    return SimpleNamespace(town=town, houses=houses, pre=pre, post=post, footprints=footprints)


@pytest.fixture(scope="module")
def assessed(run, street, tmp_path_factory):
    def assessed(name="out.gpkg", **options):
        output = tmp_path_factory.mktemp("assessed") / name
        given = {"pre": street.pre, "post": street.post, "footprints": street.footprints, "output": output}
        run("assess_damage", **given | options)
        return read_layer(str(output), "buildings")

    return assessed


def flagged(layer):
    assert "Not Analysed" not in layer.fields["damage_gra"]
    return layer.fields["damage_gra"] != "No visible damage"


@pytest.fixture(scope="module")
def usual(assessed):
    layer = assessed()
    assert 0.15 < flagged(layer).mean() < 0.6
    return layer


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("EPSG:4326", "EPSG:3857"),
        ("feet", "feet"),
        ("polar stereographic", "EPSG:3857 at 78° N"),
        ("across the antimeridian", "across the antimeridian"),
        (None, "across the antimeridian"),
        ("south-up", "rotated"),
        ("rotated", "south-up"),
        ("control points", "oblong pixels"),
        ("11-bit, as measured", "reflectance, as measured"),
        (None, "11-bit, as measured"),
        ("BGRN, described", "zip"),
    ],
)
def test_dates_in_any_forms_give_the_same_grades(street, usual, assessed, tmp_path, before, after):
    images = {}
    for date, form, rgb in (
        ("pre", FORMS.get(before, PLAIN), street.town.before),
        ("post", FORMS[after], street.town.after),
    ):
        (tmp_path / date).mkdir()
        original = FORMS[after].original(rgb, 0.5)
        images[date] = form.save(original, tmp_path / date)
    houses = apply_affine(shapely.polygons(street.town.corners), original.transform)
    layer = assessed(**images, footprints=save_footprints(tmp_path / "houses.gpkg", houses, original.crs))
    assert (flagged(layer) & flagged(usual)).sum() >= 0.9 * (flagged(layer) | flagged(usual)).sum()
    assert layer.fields["area_m2"] == pytest.approx(usual.fields["area_m2"], rel=0.03)


@pytest.mark.parametrize("date", ["pre", "post"])
def test_a_building_under_cloud_is_not_analysed(street, usual, assessed, tmp_path, date):
    rgb, opacity = with_cloud(street.town.before if date == "pre" else street.town.after, seed=1, cover=0.3, puff=600)
    image = write_raster(tmp_path / "cloudy.tif", rgb, placed(0.5))
    columns, rows = street.town.corners.astype(int).T
    under, clear = opacity[rows, columns].min(axis=0) > 0.9, opacity[rows, columns].max(axis=0) < 0.01
    assert under.sum() > 4 < clear.sum()
    fields = assessed(**{date: image}).fields
    assert set(fields["damage_gra"][under]) == {"Not Analysed"}
    assert np.isnan(fields["dmg_score"][under]).all()
    assert (fields["damage_gra"][clear] == usual.fields["damage_gra"][clear]).mean() > 0.85
    assert "Not Analysed" not in assessed(**{date: image}, mask_cloud=False).fields["damage_gra"]


@pytest.mark.parametrize("name", ["out.gpkg", "out.shp", "out.geojson"])
def test_awkward_footprints_keep_their_rows_and_fields(street, usual, assessed, tmp_path, name):
    shapes = street.houses.copy()
    shapes[0] = shapely.Polygon(np.array(shapes[0].exterior.coords)[[0, 2, 1, 3]])
    shapes[1] = shapely.MultiPolygon([shapes[1], shapes[2]])
    shapes[3], shapes[4] = None, shapely.Polygon()
    shapes = shapely.force_3d(reproject(shapes, pyproj.CRS(UTM), pyproj.CRS(4326)), 12)
    numbers = np.arange(len(shapes))
    theirs = {"Reviewed": np.full(len(shapes), "by the council", object), "area_m2": numbers, "damage_grade": numbers}
    given = save_footprints(tmp_path / "in.gpkg", shapes, "EPSG:4326", **theirs)
    layer = assessed(name, footprints=given, add_missing=False)
    assert [column.tolist() for column in list(layer.fields.values())[:3]] == [
        each.tolist() for each in theirs.values()
    ]
    grades = layer.fields["damage_gra"]
    assert (grades == "Not Analysed").tolist() == np.isin(numbers, (3, 4)).tolist()
    assert grades[5:].tolist() == usual.fields["damage_gra"][5:].tolist()
    assert not layer.fields["reviewed"].any()
    assert shapely.area(layer.geometries[1]) == pytest.approx(shapely.area(street.houses[1:3]).sum(), rel=1e-4)


@pytest.mark.parametrize("date", ["pre", "post"])
@pytest.mark.parametrize("form", ["8 bits", "16 bits", "8 bits and alpha", "16 bits and alpha", "three equal bands"])
def test_either_date_may_be_black_and_white(run, street, usual, assessed, tmp_path, date, form):
    grey = (street.town.before if date == "pre" else street.town.after).mean(axis=2, keepdims=True)
    pixels = (grey * 7.3 + 90).astype(np.uint16) if "16" in form else grey.astype(np.uint8)
    if "alpha" in form:
        pixels = np.dstack([pixels, np.full_like(pixels, np.iinfo(pixels.dtype).max)])
        pixels[:, :104, 1] = 0
    profile = {"alpha": "yes"} if "alpha" in form else {}
    image = write_raster(tmp_path / "pan.tif", pixels.repeat(3 if "three" in form else 1, 2), placed(0.5), **profile)
    grades = assessed(**{date: image}, add_missing=False).fields["damage_gra"]
    hidden = (street.town.corners[..., 0].max(axis=1) < 104) & ("alpha" in form)
    assert list(grades == "Not Analysed") == list(hidden)
    assert ((grades != "No visible damage") == flagged(usual))[~hidden].mean() > 0.85
    with pytest.raises(InputError, match="not a colour photograph"):
        run("map_landslides", input=image, output=tmp_path / "slides.gpkg")


def grey_rasters():
    rng = np.random.default_rng(0)
    heights, rough = 900 + 40 * noise(rng, 512, 300, 150), noise(rng, 512, 40, 20, 10)
    speckled = np.exp(0.3 * noise(rng, 512, 80)) * np.sqrt(rng.gamma(2, 0.5, (512, 512)))
    return {
        "DEM": (heights.astype(np.float32), "1 band.s. of float32"),
        "DEM in three bands": (np.dstack([heights] * 3), "no fine detail"),
        "DEM in metres": (heights.astype(np.int16), "no fine detail"),
        "DEM in centimetres": ((heights * 100 - 60_000).astype(np.uint16), "no fine detail"),
        "class map": ((heights // 30 % 4 * 40 + 20).astype(np.uint8), "no fine detail"),
        "hillshade": ((180 + 150 * np.add(*np.gradient(rough))).clip(1, 255).astype(np.uint8), "hillshade"),
        "radar": ((speckled * 300).astype(np.uint16), "radar"),
        "radar in bytes": ((speckled * 70).clip(1, 255).astype(np.uint8), "radar"),
        "two polarisations": ((np.dstack([speckled, speckled.T]) * 300).astype(np.uint16), "2 band"),
    }


@pytest.mark.parametrize("kind", grey_rasters())
def test_heights_and_radar_are_not_taken_for_black_and_white_photographs(assessed, tmp_path, kind):
    pixels, cause = grey_rasters()[kind]
    image = write_raster(tmp_path / "grey.tif", np.atleast_3d(pixels), placed(0.5))
    for date in ("pre", "post"):
        with pytest.raises(InputError, match=f"{cause}.*photograph"):
            assessed(**{date: image})


def test_the_footprints_are_never_the_output(street, assessed):
    before = street.footprints.read_bytes()
    with pytest.raises(OutputError, match="also an input"):
        assessed(output=f"{street.footprints}|layername=houses")
    assert street.footprints.read_bytes() == before
