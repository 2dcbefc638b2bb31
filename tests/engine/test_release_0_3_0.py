"""Model folders that release 0.3.0 wrote still give the maps that it made with them."""

import pytest
import shapely
from aftermap.engine.vector.layers import read_layer


def test_its_landslide_model_gives_the_same_map(release_0_3_0, mapped, iou):
    then = read_layer(str(release_0_3_0 / "by_landslide_model.gpkg"), "landslides")
    now = mapped(release_0_3_0 / "hills.tif", model=release_0_3_0 / "landslide_model", exact=True, adapt=False)
    assert iou(now.shape, shapely.union_all(then.geometries)) > 0.99


def test_its_damage_model_gives_the_same_scores(release_0_3_0, run, tmp_path):
    names = {"pre": "before.tif", "post": "after.tif", "footprints": "footprints.geojson", "model": "damage_model"}
    given = {option: release_0_3_0 / name for option, name in names.items()}
    run("assess_damage", **given, add_missing=False, exact=True, output=tmp_path / "now.gpkg")
    files = release_0_3_0 / "by_damage_model.gpkg", tmp_path / "now.gpkg"
    then, now = (read_layer(str(file), "buildings").fields for file in files)
    assert now["dmg_score"] == pytest.approx(then["dmg_score"], abs=0.005)
    assert list(now["damage_gra"]) == list(then["damage_gra"])


def test_its_results_are_evaluated_as_their_own_products(release_0_3_0, run):
    slides = run("evaluate", result=release_0_3_0 / "landslides.gpkg", reference=release_0_3_0 / "landslides.shp")
    houses = run("evaluate", result=release_0_3_0 / "buildings.gpkg", reference=release_0_3_0 / "footprints.geojson")
    assert (slides.iou, houses.damaged_f1) == pytest.approx((1, 1))
