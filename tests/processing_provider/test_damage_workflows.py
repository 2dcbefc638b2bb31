from collections import Counter

import processing
import pytest
from aftermap.core.products import BUILDINGS
from aftermap.plugin.forms import training_inputs
from aftermap.plugin.review.session import ReviewSession
from aftermap.tests.support.in_qgis.drawn_layers import box, drawn
from aftermap.tests.support.in_qgis.waiting import wait_until
from qgis.core import NULL, QgsRasterLayer, QgsVectorLayer

TOWN = """
import sys
from pathlib import Path
from aftermap.tests.support.synthetic import placed, write_raster
from aftermap.tests.support.town import town_pair
town = town_pair(512, seed=1)
for name, rgb in (("one", town.before), ("two", town.after)):
    write_raster(Path(sys.argv[1]) / f"{name}.tif", rgb, placed(0.5))
"""
COLUMNS = {
    "destroyed": "Destroyed",
    "damaged": "Damaged",
    "possibly": "Possibly damaged",
    "no_damage": "No visible damage",
    "not_seen": "Not Analysed",
}


@pytest.fixture(scope="module")
def town(tmp_path_factory, in_engine):
    folder = tmp_path_factory.mktemp("town")
    in_engine(TOWN, folder)
    return folder


@pytest.fixture
def pair(town, project):
    return {
        date: project.addMapLayer(QgsRasterLayer(str(town / f"{name}.tif"), name))
        for date, name in (("PRE", "one"), ("POST", "two"))
    }


def test_damage_by_district(pair, project, context, feedback, tmp_path):
    shapes = {"west": (0, 0, 128, 256), "east": (128, 0, 256, 256), "far": (5000, 0, 100)}
    districts = drawn(
        project, "districts", "name:string", [(box(*at), name) for name, at in shapes.items()], "EPSG:4326"
    )
    outputs = {"buildings": str(tmp_path / "out.gpkg"), "analysed_area": "TEMPORARY_OUTPUT"}
    outputs["district_totals"] = str(tmp_path / "totals.shp")
    processing.runAndLoadResults(
        "aftermap:damage_by_district", pair | outputs | {"DISTRICTS": districts}, feedback, context
    )
    layers = [node.layer() for node in project.layerTreeRoot().findGroup("Damage by district").findLayers()]
    buildings = next(layer for layer in layers if "damage_gra" in layer.fields().names())
    totals = next(layer for layer in layers if "seen_pc" in layer.fields().names())
    assert (len(layers), buildings.renderer().classAttribute()) == (3, "damage_gra")
    assert buildings.featureCount() > 20
    assert totals.attributeAlias(totals.fields().indexOf("seen_pc")) == "Share analysed (%)"
    rows = {row["name"]: row for row in totals.getFeatures()}
    for name, share in (("west", 100), ("east", 50)):
        inside = [
            each for each in buildings.getFeatures() if box(*shapes[name]).contains(each.geometry().pointOnSurface())
        ]
        grades = Counter(each["damage_gra"] for each in inside)
        assert [rows[name][column] for column in COLUMNS] == [grades[grade] for grade in COLUMNS.values()]
        assert rows[name]["seen_pc"] == pytest.approx(share, abs=2)
    assert (rows["far"]["seen_pc"], rows["far"]["destroyed"]) == (0, NULL)


def test_damage_by_district_needs_no_image_from_before(pair, project, context):
    districts = drawn(project, "districts", "name:string", [(box(0, 0, 256), "all")])
    outputs = dict.fromkeys(["buildings", "analysed_area", "district_totals"], "TEMPORARY_OUTPUT")
    given = {"POST": pair["POST"], "DISTRICTS": districts}
    made = processing.run("aftermap:damage_by_district", given | outputs, context=context)
    assert sum(row["count"] for row in made["district_totals"].getFeatures()) == made["buildings"].featureCount() > 0


def test_unsaved_verdicts_are_the_true_labels_of_training(pair, project, tmp_path):
    mapped = processing.run("aftermap:assess_damage", pair | {"OUTPUT": str(tmp_path / "out.gpkg")})
    result = project.addMapLayer(QgsVectorLayer(mapped["OUTPUT"]))
    session = ReviewSession(result, BUILDINGS)
    wait_until(lambda: session.ready)
    session.reject()
    for grade in ["Destroyed", "No visible damage"] * 6:
        session.confirm(BUILDINGS.grade_named(grade))
    session.stop()
    inputs = training_inputs(result, BUILDINGS, project)
    assert inputs == pair | {"FOOTPRINTS": result}
    quick = {"STEPS": 2, "SCORER": "pair", "OUTPUT": str(tmp_path / "model")}
    assert processing.run(f"aftermap:{BUILDINGS.trainer}", inputs | quick)["GRADED"] == 12
    result.rollBack()
