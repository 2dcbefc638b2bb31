"""What a new user does first: choose the imagery, leave everything else, and press Run."""

import processing
import pytest


@pytest.mark.parametrize("name", ["map_landslides", "assess_damage"])
def test_temporary_outputs_arrive_under_windows_file_rules(windows_rules, name, scenes, in_engine, context, tmp_path):
    if name == "assess_damage":
        in_engine("import runpy; runpy.run_module('aftermap.tests.support.town', run_name='__main__')", tmp_path)
        inputs = {"PRE": str(tmp_path / "pre.tif"), "POST": str(tmp_path / "post.tif")}
    else:
        inputs = {"INPUT": str(scenes / "hills.tif")}
    outputs = dict.fromkeys(("OUTPUT", "ANALYSED_AREA"), "TEMPORARY_OUTPUT")
    results = processing.runAndLoadResults(f"aftermap:{name}", inputs | outputs, context=context)
    result, area = (context.project().mapLayer(results[output]) for output in outputs)
    assert len(list(result.getFeatures())) == results["COUNT"] > 0
    assert len(list(area.getFeatures())) > 0
