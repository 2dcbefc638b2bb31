"""What the review panel runs with no form: improving from verdicts, updating with a new image, and merging."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from qgis.core import QgsProcessingUtils, QgsProject, QgsRasterLayer, QgsVectorLayer
from qgis.PyQt.QtCore import QObject, pyqtSignal

from ...core.destinations import LayerPlace
from ...core.errors import AftermapError, InputError
from ...core.jobs import JOBS
from ...core.options import Kind
from ...core.products import Product
from ...processing_provider.algorithms.feature_files import open_layer
from ...processing_provider.results.layers import (
    earlier_imagery,
    find_imagery,
    find_raster,
    provenance_of,
    remember_earlier_imagery,
    remember_imagery,
)
from ...processing_provider.results.upgrade import store_place
from ...processing_provider.results.wording import number, warning_lines
from ...processing_provider.translation import tr
from ..background import AlgorithmRun
from .new_results import load_result, path_beside

Results = dict[str, Any]


class Revisions(QObject):
    """Runs one job at a time on a saved result."""

    changed = pyqtSignal()
    failed = pyqtSignal(str)
    reloaded = pyqtSignal(object)  # the layer whose file was changed
    replaced = pyqtSignal(object)  # the new layer that is to be reviewed from now on

    def __init__(self, project: QgsProject, parent: QObject) -> None:
        super().__init__(parent)
        self._project = project
        self.run: AlgorithmRun | None = None
        self.status = ""
        self.undoable: list[str] = []  # a layer's id for each improvement
        self._locked = ""

    def improve(self, layer: QgsVectorLayer, product: Product, shown: dict[str, QgsRasterLayer | None]) -> None:
        """Learn from the verdicts. `shown` stands in where the imagery that was mapped is not found."""
        imagery = {date: find_imagery(layer, self._project, date) or shown[date] for date in shown}
        parameters = {"INPUT": layer, "IMAGERY": imagery["after"], "DEM": self._recorded_raster(layer, "dem")}
        if any(provenance_of(layer).options.get(goal.before) for goal in product.goals):
            parameters["BEFORE"] = imagery["before"]
        if store_place(layer):
            parameters["IN_PLACE"] = True
        else:
            parameters["OUTPUT"] = str(LayerPlace(path_beside(layer, "improved", self._project), product.name))
        # Grades change under the person's keys without harm. Outlines come and go, and would take verdicts along.
        self._lock(None if product.grades else layer)
        then = partial(self._improved, layer.id(), product, _ids(imagery))
        self._start("refine_result", parameters, tr("Learning from your verdicts…"), then)

    def _improved(self, layer_id: str, product: Product, imagery: dict[str, str], results: Results) -> None:
        figures = {name.lower(): number(value) for name, value in results.items() if isinstance(value, (int, float))}
        if "OUTPUT" not in results:  # The order of review changes, even if the map does not.
            self._reload(layer_id)
        if not results["IMPROVED"]:
            reason = self.run.feedback.warnings[-1:] if self.run else []
            self.status = " ".join(reason) or tr("The map is as it was: it would not be better on your verdicts.")
            return
        self.status = tr("Improved from {verdicts} verdicts. Features changed: {changed}.").format(**figures)
        if "OUTPUT" not in results:
            self.undoable.append(layer_id)
        else:
            self._replace(layer_id, product, LayerPlace.parse(results["OUTPUT"]), imagery)

    def take_back(self, layer: QgsVectorLayer, *_: object) -> None:
        layer_id = layer.id()

        def done(_: Results) -> None:
            self.undoable.remove(layer_id)
            self.status = tr("The improvement is undone. Your verdicts stay.")
            self._reload(layer_id)

        self._lock(layer)
        self._start("refine_result", {"INPUT": layer, "IN_PLACE": True, "UNDO": True}, tr("Undoing…"), done)

    def update(self, layer: QgsVectorLayer, product: Product, shown: dict[str, QgsRasterLayer | None]) -> None:
        """Map a newer image as the result was mapped, and merge the two into a new file."""
        image, record = shown["after"], provenance_of(layer)
        if image is None or image in (find_imagery(layer, self._project, "after"), shown["before"]):
            raise InputError(tr("Add the newer image to QGIS, and choose it under After."))
        _refuse_filter(layer)
        paired = [goal for goal in product.goals if record.options.get(goal.before)]
        goal = (paired or product.goals)[0]
        if paired and shown["before"] is None:
            raise InputError(tr("This result was made with an image from before the event; choose it under Before."))
        options = {each.name: each for each in JOBS[goal.job].options.declared()}
        # The resolution, the bands and the extent were the earlier image's own.
        kept = (name for name, each in options.items() if each.kind in (Kind.NUMBER, Kind.BOOLEAN) and name != "gsd")
        values = {name: record.options[name] for name in kept if name in record.options}
        values |= {goal.after: image, goal.before: shown["before"], "footprints": layer}
        values |= {
            "dem": self._recorded_raster(layer, "dem"),
            "output": QgsProcessingUtils.generateTempFilename("n.gpkg"),
        }
        layer_id, imagery = layer.id(), _ids(shown)
        self._lock(layer)
        self._start(
            goal.job,
            {name.upper(): value for name, value in values.items() if name in options},
            tr("Mapping {image}…").format(image=image.name()),
            lambda mapped: self._merge(layer_id, product, imagery, [mapped["OUTPUT"]], "updated"),
        )

    def merge(
        self, files: list[str], layer: QgsVectorLayer, product: Product, shown: dict[str, QgsRasterLayer | None]
    ) -> None:
        """Merge a result with others, such as colleagues' copies, into a new file."""
        _refuse_filter(layer)
        for file in files:  # Processing would leave it out in silence.
            if not open_layer(file).isValid():
                raise InputError(tr("{file} is damaged or is not a result; ask for it again.").format(file=file))
        self._merge(layer.id(), product, _ids(shown), files, "merged")

    def _merge(self, layer_id: str, product: Product, imagery: dict[str, str], others: list[str], ending: str) -> None:
        if (layer := self._project.mapLayer(layer_id)) is None:
            raise InputError(tr("The result has left the project; add it again."))
        place = LayerPlace(path_beside(layer, ending, self._project), product.name)
        earlier_warnings = self.run.feedback.warnings if self.run else []

        def done(results: Results) -> None:
            text = tr("The new result is {file}. Features changed: {changed}. Verdicts kept: {verdicts}.")
            figures = {name: number(results[name.upper()]) for name in ("changed", "verdicts")}
            warnings = warning_lines([*earlier_warnings, *(self.run.feedback.warnings if self.run else ())])
            self.status = " ".join([text.format(file=place.path.name, **figures), *warnings])
            self._replace(layer_id, product, place, imagery)

        self._lock(layer)  # A verdict given meanwhile would miss the new file.
        self._start("merge_results", {"INPUTS": [layer, *others], "OUTPUT": str(place)}, tr("Merging…"), done)

    def _recorded_raster(self, layer: QgsVectorLayer, option: str) -> QgsRasterLayer | None:
        return find_raster(self._project, [provenance_of(layer).options.get(option)])

    def _start(self, job: str, parameters: dict[str, Any], status: str, then: Callable[[Results], None]) -> None:
        def ended(results: Results, error: str) -> None:
            self.status = ""
            try:
                if results:
                    then(results)
            except AftermapError as refusal:
                error = str(refusal)
            if self.run is run:  # Unless `then` started the next job.
                self.run = None
                self._lock(None)
            if error:
                self.failed.emit(error)
            self.changed.emit()

        given = {name: value for name, value in parameters.items() if value is not None}
        run = self.run = AlgorithmRun(f"aftermap:{job}", given, self._project, ended)
        self.status = status
        self.changed.emit()

    def _lock(self, layer: QgsVectorLayer | None) -> None:
        if locked := self._project.mapLayer(self._locked):
            locked.setReadOnly(False)
        self._locked = layer.id() if layer and not layer.readOnly() and layer.setReadOnly(True) else ""

    def is_locked(self, layer: QgsVectorLayer) -> bool:
        return layer.id() == self._locked

    def _reload(self, layer_id: str) -> None:
        if layer := self._project.mapLayer(layer_id):
            layer.reload()
            layer.triggerRepaint()
            self.reloaded.emit(layer)

    def _replace(self, old_id: str, product: Product, place: LayerPlace, imagery: dict[str, str]) -> None:
        old = self._project.mapLayer(old_id)
        layer = load_result(place, product, self._project, old)
        if old and (image := find_imagery(old, self._project, "after")):
            remember_earlier_imagery(layer, list(dict.fromkeys([image.id(), *earlier_imagery(old)])))
        remember_imagery(layer, *(self._project.mapLayer(imagery[date]) for date in ("before", "after")))
        self.replaced.emit(layer)

    def forget_status(self) -> None:
        if self.run is None:
            self.status = ""
            self.changed.emit()

    def cancel(self) -> None:
        if self.run:
            self.run.cancel()

    def stop(self) -> None:
        if self.run:
            self.run.stop()
        self.run = None
        self._lock(None)


def _refuse_filter(layer: QgsVectorLayer) -> None:
    if layer.subsetString():
        raise InputError(tr("The layer is filtered; clear the filter, so that the new result has every feature."))


def _ids(layers: dict[str, QgsRasterLayer | None]) -> dict[str, str]:
    """Return the layers' ids, since a layer may leave the project while a job runs."""
    return {name: layer.id() if layer else "" for name, layer in layers.items()}
