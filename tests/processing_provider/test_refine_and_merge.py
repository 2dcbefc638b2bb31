"""Refining and merging from Processing, on layers as QGIS holds them: open, filtered, or with unsaved edits."""

import shutil

import processing
import pytest
from qgis.core import QgsProcessingException, QgsProject, QgsVectorLayer


@pytest.fixture(scope="module")
def mapped(scenes, tmp_path_factory):
    path = tmp_path_factory.mktemp("mapped") / "slides.gpkg"
    processing.run("aftermap:map_landslides", {"INPUT": str(scenes / "hills.tif"), "OUTPUT": str(path)})
    return path


@pytest.fixture
def copy(mapped, project, tmp_path):
    layer = QgsVectorLayer(f"{shutil.copyfile(mapped, tmp_path / 'copy.gpkg')}|layername=landslides", "copy")
    return project.addMapLayer(layer)


def merge(*inputs, **more):
    return processing.run("aftermap:merge_results", {"INPUTS": list(inputs), "OUTPUT": "memory:", **more})


def test_unsaved_verdicts_are_merged_with_the_record_and_the_analysed_area(mapped, copy, tmp_path):
    count = copy.featureCount()
    copy.startEditing()
    copy.deleteFeature(1)
    copy.changeAttributeValue(2, copy.fields().indexOf("reviewed"), True)
    alone = merge(copy)
    merged = merge(copy, str(mapped), OUTPUT=str(tmp_path / "merged.gpkg"))
    copy.rollBack()
    assert (merged["COUNT"], merged["VERDICTS"], merged["CHANGED"]) == (count - 1, 2, 1)
    assert alone["ANALYSED_M2"] == pytest.approx(merged["ANALYSED_M2"])
    assert merged["OUTPUT"].endswith("|layername=landslides")
    assert QgsVectorLayer(merged["OUTPUT"]).fields().names() == copy.fields().names()
    assert [each["change"] for each in QgsVectorLayer(merged["CHANGES"]).getFeatures()] == ["rejected"]


def test_a_filter_rejects_nothing(mapped, copy):
    count = copy.featureCount()
    copy.setSubsetString("fid <= 2")
    assert merge(copy)["COUNT"] == 2
    merged = merge(copy, str(mapped))
    assert (merged["COUNT"], merged["VERDICTS"]) == (count, 0)


def test_a_result_with_no_analysed_area_is_merged_and_loaded_in_its_style(copy, tmp_path):
    bare = processing.run("native:savefeatures", {"INPUT": copy, "OUTPUT": str(tmp_path / "bare.shp")})["OUTPUT"]
    outputs = {"OUTPUT": "TEMPORARY_OUTPUT", "ANALYSED_AREA": "TEMPORARY_OUTPUT"}
    results = processing.runAndLoadResults("aftermap:merge_results", {"INPUTS": [bare], **outputs})
    layer = QgsProject.instance().mapLayer(results["OUTPUT"])
    assert ("ANALYSED_AREA" in results, layer.featureCount()) == (False, copy.featureCount())
    assert layer.renderer().dump() == copy.renderer().dump()


def test_in_place_takes_only_a_saved_geopackage(copy, project, context):
    copy.startEditing()
    copy.deleteFeature(1)
    with pytest.raises(QgsProcessingException, match="copy has unsaved edits"):
        processing.run("aftermap:refine_result", {"INPUT": copy, "IN_PLACE": True}, context=context)
    copy.commitChanges()
    copy.setSubsetString("fid <= 3")
    results = processing.run("aftermap:refine_result", {"INPUT": copy, "IN_PLACE": True}, context=context)
    assert (results["VERDICTS"], results["IMPROVED"], "OUTPUT" in results) == (1, 0, False)
    temporary = project.addMapLayer(merge(copy)["OUTPUT"])
    with pytest.raises(QgsProcessingException, match="not in a GeoPackage"):
        processing.run("aftermap:refine_result", {"INPUT": temporary, "IN_PLACE": True}, context=context)


def test_a_result_as_footprints_keeps_its_ids_its_fields_and_an_unsaved_verdict(release_0_3_0, project, tmp_path):
    pair = {"PRE": str(release_0_3_0 / "before.tif"), "POST": str(release_0_3_0 / "after.tif"), "ADD_MISSING": False}
    given = {"FOOTPRINTS": str(release_0_3_0 / "footprints.geojson"), "OUTPUT": str(tmp_path / "first.gpkg")}
    first = project.addMapLayer(QgsVectorLayer(processing.run("aftermap:assess_damage", pair | given)["OUTPUT"]))
    first.startEditing()
    for name, value in (("reviewed", True), ("damage_gra", "Not Analysed")):
        first.changeAttributeValue(1, first.fields().indexOf(name), value)
    given = {"FOOTPRINTS": first, "OUTPUT": str(tmp_path / "second.gpkg")}
    second = QgsVectorLayer(processing.run("aftermap:assess_damage", pair | given)["OUTPUT"])
    rows = [
        [(each["aft_id"], each["damage_gra"], each["reviewed"]) for each in layer.getFeatures()]
        for layer in (first, second)
    ]
    first.rollBack()
    assert (rows[1], second.fields().names()) == (rows[0], first.fields().names())
