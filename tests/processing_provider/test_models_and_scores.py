from pathlib import Path

import processing
import pytest
from qgis.core import (
    QgsProcessingModelAlgorithm,
    QgsProcessingModelChildAlgorithm,
    QgsProcessingModelOutput,
)
from qgis.core import QgsProcessingModelChildParameterSource as Source


def chain(*steps, output):
    """A model of (id, algorithm, parameters) steps, run. A parameter that is a pair names an earlier step's output."""
    model = QgsProcessingModelAlgorithm("chain")
    for name, algorithm, parameters in steps:
        child = QgsProcessingModelChildAlgorithm(algorithm)
        child.setChildId(name)
        for key, value in parameters.items():
            child.addParameterSources(
                key, [Source.fromChildOutput(*value) if isinstance(value, tuple) else Source.fromStaticValue(value)]
            )
        if name == steps[-1][0]:
            final = QgsProcessingModelOutput("final")
            final.setChildOutputName(output)
            child.setModelOutputs({"final": final})
        model.addChildAlgorithm(child)
    model.updateDestinationParameters()
    name = model.destinationParameterDefinitions()[0].name()
    return processing.run(model, {name: "TEMPORARY_OUTPUT"})[name]


@pytest.fixture(scope="module")
def mapped(scenes):
    outputs = dict.fromkeys(("OUTPUT", "ANALYSED_AREA", "PROBABILITY", "REPORT"), "TEMPORARY_OUTPUT")
    return processing.run("aftermap:map_landslides", {"INPUT": str(scenes / "hills.tif"), **outputs})


def test_adapt_then_map_then_count_in_a_model(scenes, mapped):
    image = str(scenes / "hills.tif")
    centres = chain(
        ("adapt", "aftermap:adapt_landslide_model", {"INPUT": [image]}),
        ("map", "aftermap:map_landslides", {"INPUT": image, "MODEL": ("adapt", "OUTPUT")}),
        ("centres", "native:centroids", {"INPUT": ("map", "OUTPUT")}),
        output="OUTPUT",
    )
    assert centres.featureCount() == mapped["COUNT"]


def test_the_adaptation_report_is_written_when_asked_for(scenes, mapped):
    assert "Adaptation report" in Path(mapped["REPORT"]).read_text()
    parameters = {"INPUT": str(scenes / "hills.tif"), "ADAPT": False, "REPORT": "TEMPORARY_OUTPUT", "OUTPUT": "memory:"}
    assert "REPORT" not in processing.run("aftermap:map_landslides", parameters)


def test_evaluate_returns_numbers(mapped):
    parameters = {"RESULT": mapped["OUTPUT"], "REFERENCE": mapped["ANALYSED_AREA"], "AREA": mapped["ANALYSED_AREA"]}
    scores = processing.run("aftermap:evaluate", {**parameters, "SCORES": mapped["PROBABILITY"]})
    assert scores["IOU"] == pytest.approx(mapped["LANDSLIDE_M2"] / mapped["ANALYSED_M2"], rel=1e-3)
    assert (scores["PRECISION"], scores["AP"], scores["OMISSION_LARGE"]) == pytest.approx((1, 1, 1))


def test_train_from_layers(scenes, mapped):
    parameters = {
        "IMAGES": [str(scenes / "hills.tif")],
        "LANDSLIDES": mapped["OUTPUT"],
        "AREA": mapped["ANALYSED_AREA"],
    }
    trained = processing.run(
        "aftermap:train_landslide_model",
        {**parameters, "STEPS": 2, "BATCH": 2, "CROP": 64, "OUTPUT": "TEMPORARY_OUTPUT"},
    )
    assert {file.name for file in Path(trained["OUTPUT"]).glob("[!.]*")} == {
        "model.json",
        "weights.safetensors",
        "chips.safetensors",
    }
