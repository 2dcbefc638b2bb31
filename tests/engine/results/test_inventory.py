import geopandas
import numpy as np
import pyogrio
import pytest
import rasterio
import shapely
from aftermap.core.errors import InputError
from aftermap.core.products import LANDSLIDES
from aftermap.engine.results.reading import read_result
from aftermap.tests.support.results.counted_results import point, rectangle, save_town
from aftermap.tests.support.results.made_results import NORTH, WEST, editing, save_result
from aftermap.tests.support.synthetic import UTM
from rasterio.warp import calculate_default_transform, reproject
from shapely import affinity

ANALYSED = rectangle(0, 0, 1000, 1000) - rectangle(700, 700, 800, 800)


def save_slides(path, shapes):
    return save_result(path, LANDSLIDES, shapes, [0.9] * len(shapes), ANALYSED)


def save_slope(path, aspect, degrees, crs=UTM):
    """Write a plane that faces `aspect`, and is 1,000 m high in the middle of the analysed area."""
    x, y = np.meshgrid(np.arange(-499, 500, 2.0), np.arange(499, -500, -2.0))
    downhill = x * np.sin(np.radians(aspect)) + y * np.cos(np.radians(aspect))
    heights = (1000 - downhill * np.tan(np.radians(degrees))).astype("float32")
    place = rasterio.Affine(2, 0, WEST, 0, -2, NORTH + 1000)
    there, width, height = calculate_default_transform(UTM, crs, 500, 500, WEST, NORTH, WEST + 1000, NORTH + 1000)
    with rasterio.open(path, "w", "GTiff", width, height, 1, crs, there, "float32", np.nan) as raster:
        reproject(heights, rasterio.band(raster, 1), place, src_crs=UTM, resampling=rasterio.enums.Resampling.bilinear)
    return path


def in_utm(longitudes, latitudes):
    return geopandas.GeoSeries.from_xy(longitudes, latitudes, crs=4326).to_crs(UTM).to_numpy()


def test_place_length_width_and_edge_of_known_shapes(tmp_path):
    turned = affinity.rotate(rectangle(400, 480, 600, 520), 30)
    horseshoe = rectangle(100, 100, 200, 160) - rectangle(110, 110, 190, 160)
    shapes = [turned, horseshoe, rectangle(0, 500, 30, 550), rectangle(650, 700, 700, 720), rectangle(10, 10, 20, 20)]
    rows = pyogrio.read_dataframe(save_slides(tmp_path / "slides.gpkg", shapes), layer="landslides")
    assert rows.length_m.tolist() == pytest.approx([200, 100, 50, 50, 10], abs=0.15)
    assert rows.width_m.tolist() == pytest.approx([40, 60, 30, 20, 10], abs=0.15)
    assert rows.at_edge.tolist() == [False, False, True, True, False]
    assert shapely.contains(shapes, in_utm(rows.lon, rows.lat)).all()
    assert rows.ls_type.isna().all() and rows.aft_id.is_unique


@pytest.mark.parametrize(("aspect", "degrees", "crs"), [(90, 30, UTM), (200, 40, "EPSG:4326"), (325, 15, "EPSG:3857")])
def test_relief_on_a_plane(run, tmp_path, aspect, degrees, crs):
    slide = affinity.rotate(rectangle(470, 400, 530, 600), -aspect)  # 200 m down the slope
    given = {
        "input": save_slides(tmp_path / "slides.gpkg", [slide]),
        "dem": save_slope(tmp_path / "dem.tif", aspect, degrees, crs),
    }
    assert run("measure_landslides", output=tmp_path / "out.gpkg", **given).measured == 1
    (row,) = pyogrio.read_dataframe(tmp_path / "out.gpkg", layer="landslides").itertuples()
    fall, half = (
        200 * np.tan(np.radians(degrees)),
        100 * np.array([np.sin(np.radians(aspect)), np.cos(np.radians(aspect))]),
    )
    assert [row.aspect_deg, row.slope_deg, row.reach_deg] == pytest.approx([aspect, degrees, degrees], abs=0.4)
    assert [row.fall_m, row.crown_m, row.toe_m] == pytest.approx([fall, 1000 + fall / 2, 1000 - fall / 2], abs=0.6)
    assert row.travel_m == pytest.approx(200, abs=1)
    ends = in_utm([row.crown_lon, row.toe_lon], [row.crown_lat, row.toe_lat])
    assert shapely.distance(ends, [point(*(500 - half)), point(*(500 + half))]).max() < 3


def test_a_landslide_that_leaves_the_dem_has_no_crown_and_an_edit_leaves_nothing_stale(run, tmp_path):
    shapes = [rectangle(100, 100, 200, 150), rectangle(300, 300, 400, 350), rectangle(900, 100, 1100, 150)]
    given = {"input": save_slides(tmp_path / "slides.gpkg", shapes), "dem": save_slope(tmp_path / "dem.tif", 90, 45)}
    run("measure_landslides", output=tmp_path / "out.gpkg", **given)
    with editing(tmp_path / "out.gpkg", LANDSLIDES) as editor:
        editor.set(2, geom=rectangle(300, 300, 360, 350), ls_type="Debris flow")
    fields = read_result(str(tmp_path / "out.gpkg")).with_measures().layer.fields
    assert fields["length_m"] == pytest.approx([100, 60, 200], abs=0.15)
    assert fields["fall_m"] == pytest.approx([100, np.nan, np.nan], abs=0.2, nan_ok=True)
    assert fields["slope_deg"] == pytest.approx([45, np.nan, 45], abs=0.2, nan_ok=True)
    run("measure_landslides", **given | {"input": tmp_path / "out.gpkg"}, output=tmp_path / "again.gpkg")
    again = pyogrio.read_dataframe(tmp_path / "again.gpkg", layer="landslides").iloc[1]
    assert (again.fall_m, again.ls_type, again.reviewed) == (pytest.approx(60, abs=0.2), "Debris flow", True)


def test_buildings_are_refused(run, tmp_path):
    given = {"input": save_town(tmp_path / "town.gpkg"), "dem": save_slope(tmp_path / "dem.tif", 0, 9)}
    with pytest.raises(InputError, match="holds no landslides"):
        run("measure_landslides", output=tmp_path / "out.gpkg", **given)


def test_jinshas_mapped_landslides_on_its_dsm(run, data, tmp_path):
    folder = data / "landslide" / "jinsha"
    reference, area = (
        pyogrio.read_dataframe(folder / "reference.gpkg", layer=name) for name in ("landslides", "mapped_area")
    )
    shapes, analysed = reference.to_crs(UTM).geometry, area.to_crs(UTM).union_all()
    result = save_result(tmp_path / "slides.gpkg", LANDSLIDES, shapes, [1.0] * len(shapes), analysed)
    run("measure_landslides", input=result, dem=folder / "B_dsm.tif", output=tmp_path / "out.gpkg")
    rows = pyogrio.read_dataframe(tmp_path / "out.gpkg", layer="landslides").query("fall_m > 0 and area_m2 > 500")
    assert len(rows) >= 5
    with rasterio.open(folder / "B_dsm.tif") as dsm:
        for end in ("crown", "toe"):
            places = geopandas.GeoSeries.from_xy(rows[f"{end}_lon"], rows[f"{end}_lat"], crs=4326).to_crs(dsm.crs)
            heights = np.concatenate(list(dsm.sample(zip(places.x, places.y))))
            assert np.median(np.abs(heights - rows[f"{end}_m"])) < 1.5
    east, north = (rows.toe_lon - rows.crown_lon) * np.cos(np.radians(31.1)), rows.toe_lat - rows.crown_lat
    turn = (np.degrees(np.arctan2(east, north)) - rows.aspect_deg + 180) % 360 - 180
    assert (turn.abs() < 90).all()  # Each ran the way that its slope faces.
    assert rows.reach_deg.between(5, 70).all()
