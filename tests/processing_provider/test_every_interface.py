"""Every algorithm, through QGIS's own dialogs and through a saved model in qgis_process."""

from pathlib import Path

import processing
import pytest
from processing.gui.AlgorithmDialog import AlgorithmDialog
from processing.gui.BatchAlgorithmDialog import BatchAlgorithmDialog
from processing.modeler.ModelerParametersDialog import ModelerParametersDialog
from qgis.core import (
    Qgis,
    QgsApplication,
    QgsProcessingModelAlgorithm,
    QgsProcessingModelChildAlgorithm,
    QgsProcessingModelOutput,
    QgsVectorLayer,
)
from qgis.core import QgsProcessingModelChildParameterSource as Source
from qgis.PyQt import sip
from qgis.PyQt.QtTest import QTest

# These download, so test_engine_setup.py runs them, against its mirror.
DOWNLOADING = {"set_up_engine", "export_engine"}
NAMES = [
    "map_landslides",
    "adapt_landslide_model",
    "train_landslide_model",
    "assess_damage",
    "detect_damage_ubdd",
    "train_damage_model",
    "download_damage_models",
    "damage_by_district",
    "evaluate",
    "refine_result",
    "merge_results",
    "situation_report",
    "summarise_result",
    "export_result",
    "measure_landslides",
    "adapt_then_map",
    "landslide_impact",
]


def algorithm(name):
    return QgsApplication.processingRegistry().createAlgorithmById(f"aftermap:{name}")


@pytest.fixture(scope="module")
def cases(scenes, carried_model, tmp_path_factory):
    """For each algorithm: its inputs, and the output to look for."""
    folder, image = tmp_path_factory.mktemp("interfaces"), str(scenes / "hills.tif")
    mapped = processing.run("aftermap:map_landslides", {"INPUT": image, "OUTPUT": str(folder / "slides.gpkg")})
    slides, area = mapped["OUTPUT"], mapped["ANALYSED_AREA"]
    roads = processing.run("native:boundary", {"INPUT": slides, "OUTPUT": str(folder / "roads.gpkg")})["OUTPUT"]
    level = {"EXTENT": area, "TARGET_CRS": "EPSG:32648", "PIXEL_SIZE": 10, "OUTPUT": str(folder / "dem.tif")}
    dem = processing.run("native:createconstantrasterlayer", level)["OUTPUT"]
    brief = {"STEPS": 2, "BATCH": 2, "CROP": 64}
    plots = {"TYPE": 2, "EXTENT": area, "HSPACING": 60, "VSPACING": 60, "CRS": "EPSG:32648", "OUTPUT": "memory:"}
    shrunk = {"INPUT": processing.run("native:creategrid", plots)["OUTPUT"], "DISTANCE": -22}
    houses = processing.run("native:buffer", shrunk | {"OUTPUT": str(folder / "houses.gpkg")})["OUTPUT"]
    earlier = str(scenes / "earlier.tif")
    pair = {"PRE": earlier, "POST": image, "FOOTPRINTS": houses, "EXTENT": "480000,480400,2999600,3000000 [EPSG:32648]"}
    return {
        "assess_damage": pair,
        "detect_damage_ubdd": pair | {"SCORER": "pair"},
        "train_damage_model": pair | {"SCORER": "pair", "STEPS": 2},
        "download_damage_models": {},
        "damage_by_district": {"PRE": earlier, "POST": image, "FOOTPRINTS": houses, "DISTRICTS": area},
        "map_landslides": {"INPUT": image},
        "adapt_landslide_model": {"INPUT": [image], "METHOD": "otsu"},
        "train_landslide_model": {"IMAGES": [image], "LANDSLIDES": slides, "AREA": area, **brief},
        "refine_result": {"INPUT": slides},
        "merge_results": {"INPUTS": [slides]},
        "evaluate": {"RESULT": slides, "REFERENCE": slides},
        "situation_report": {"INPUT": slides},
        "summarise_result": {"INPUT": slides, "ROADS": roads},
        "export_result": {"INPUT": slides},
        "measure_landslides": {"INPUT": slides, "DEM": dem},
        "adapt_then_map": {"INPUT": image},
        "landslide_impact": {"INPUT": image, "ROADS": roads, "BUILDINGS": area},
    }


def outputs_of(algorithm, folder):
    """A place for each output that must be given, or else for the first."""
    every = algorithm.destinationParameterDefinitions()
    needed = [each for each in every if not each.checkValueIsAcceptable(None)] or every[:1]
    endings = {each.name(): "" if "folder" in each.type() else f".{each.defaultFileExtension()}" for each in needed}
    return {name: str(folder / f"{algorithm.name()}_{name}{ending}") for name, ending in endings.items()}


def assert_made(outputs):
    for path in map(Path, outputs.values()):
        assert (next(path.rglob("*.safetensors")) if path.is_dir() else path).stat().st_size
        assert path.suffix != ".gpkg" or QgsVectorLayer(str(path)).isValid()


@pytest.fixture
def dialogs(project, monkeypatch):
    # pytest-qgis's stand-in interface has no browser for these forms.
    for module in ("gui.ParametersPanel", "modeler.ModelerParametersDialog"):
        monkeypatch.setattr(f"processing.{module}.iface", None)
    opened = []
    yield lambda dialog: opened.append(dialog) or dialog
    for dialog in opened:
        if not sip.isdeleted(dialog):
            sip.delete(dialog)


def run_batch(dialog, rows):
    panel, context = dialog.mainWidget(), dialog.processingContext()
    panel.checkLoadLayersOnCompletion.setChecked(False)
    panel.addRow(len(rows) - panel.batchRowCount())
    for row, values in enumerate(rows):
        for name, value in values.items():
            column = panel.parameter_to_column[name]
            if dialog.algorithm().parameterDefinition(name).isDestination():
                panel.tblParameters.cellWidget(row + 1, column).setValue(value)
            else:
                panel.wrappers[row][column].setParameterValue(value, context)
    dialog.show()
    dialog.runAlgorithm()
    assert not dialog.messageBar().items()
    while not dialog.runButton().isEnabled():
        QTest.qWait(50)


def test_the_toolbox_has_the_public_ids_and_each_is_tried_here():
    provider = QgsApplication.processingRegistry().providerById("aftermap")
    assert {each.name() for each in provider.algorithms()} == {*NAMES, *DOWNLOADING}
    for each in provider.algorithms():
        assert not each.icon().pixmap(16).isNull() and each.shortHelpString(), each.name()


@pytest.mark.parametrize("name", NAMES)
def test_the_batch_dialog(name, cases, dialogs, tmp_path):
    dialog = dialogs(BatchAlgorithmDialog(algorithm(name)))
    outputs = outputs_of(dialog.algorithm(), tmp_path)
    run_batch(dialog, [cases[name] | outputs])
    assert_made(outputs)


def test_a_batch_goes_on_after_a_bad_row_and_writes_each_analysed_area(scenes, dialogs, tmp_path):
    images = ["hills.tif", "picture.png", "hills.tif"]
    rows = [{"INPUT": str(scenes / image), "OUTPUT": str(tmp_path / f"{row}.gpkg")} for row, image in enumerate(images)]
    run_batch(dialogs(BatchAlgorithmDialog(algorithm("map_landslides"))), rows)
    assert sorted(file.name for file in tmp_path.glob("*.gpkg")) == ["0.gpkg", "2.gpkg"]
    assert QgsVectorLayer(f"{tmp_path}/2.gpkg|layername=analysed_area").featureCount() == 1


@pytest.mark.parametrize("name", NAMES)
def test_an_untouched_form_keeps_the_defaults(name, cases, dialogs, context, tmp_path):
    dialog = dialogs(AlgorithmDialog(algorithm(name)))
    given = cases[name] | outputs_of(dialog.algorithm(), tmp_path)
    dialog.setParameters(given)
    values = dialog.createProcessingParameters()
    assert dialog.algorithm().checkParameterValues(values, context) == (True, "")
    for each in dialog.algorithm().parameterDefinitions():
        if each.name() not in given and each.type() in ("number", "enum", "boolean"):
            assert values[each.name()] == each.defaultValue(), each.name()


def test_the_model_designer_and_qgis_process(cases, dialogs, qgis_process, tmp_path):
    """Each step goes through the designer's form. The saved model is then run by the command."""
    model, wanted = QgsProcessingModelAlgorithm("all"), {}
    # These releases skip a nested model's step once another model's step of the same name has run.
    confuses_steps = 33800 <= Qgis.versionInt() < 34400
    for name in NAMES:
        if confuses_steps and name == "adapt_then_map":
            continue
        step = QgsProcessingModelChildAlgorithm(f"aftermap:{name}")
        step.setChildId(name)
        step.setDescription(name)
        for key, value in cases[name].items():
            step.addParameterSources(
                key, list(map(Source.fromStaticValue, value if isinstance(value, list) else [value]))
            )
        model.addChildAlgorithm(step)
        step = dialogs(ModelerParametersDialog(algorithm(name), model, name)).createAlgorithm()
        finals = {}
        for key, path in outputs_of(algorithm(name), tmp_path).items():
            label = f"{name}_{key}".lower()
            finals[label] = QgsProcessingModelOutput(label, label)
            finals[label].setChildId(name)
            finals[label].setChildOutputName(key)
            wanted[label] = path
        step.setModelOutputs(finals)
        model.setChildAlgorithm(step)
    model.updateDestinationParameters()
    assert model.validate() == (True, [])
    assert model.toFile(str(tmp_path / "all.model3"))
    qgis_process(tmp_path / "all.model3", **wanted)
    assert_made(wanted)
