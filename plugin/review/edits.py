"""Turns the edits of a result into verdicts, whether the review panel or one of QGIS's own tools made them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from qgis.core import (
    Qgis,
    QgsFeatureRequest,
    QgsGeometry,
    QgsMapLayer,
    QgsMessageLog,
    QgsProject,
    QgsVectorLayer,
    QgsVectorLayerUtils,
)
from qgis.PyQt import sip
from qgis.PyQt.QtCore import QObject, pyqtSlot
from qgis.PyQt.QtWidgets import QUndoCommand

from ...core.errors import AftermapError, InputError, OutputError
from ...core.products import Product
from ...core.result_store import REJECTED, Mark, open_store
from ...core.reviews import ID, NOTE, REVIEWED, is_reviewed, review_time
from ...processing_provider.results.layers import product_of, value_of
from ...processing_provider.results.upgrade import store_place, upgrade
from ...processing_provider.translation import tr
from .verdicts import confirmed_values, drawn_values, reviewer_name

_SMALLEST_PART = 0.1  # of an outline that its neighbours cut up
_WATCHERS: dict[str, EditWatcher] = {}  # by their layers' ids


def watcher_of(layer: QgsVectorLayer, product: Product) -> EditWatcher:
    if layer.id() not in _WATCHERS:
        _WATCHERS[layer.id()] = EditWatcher(layer, product)
    return _WATCHERS[layer.id()]


class ResultWatch(QObject):
    """Watches the edits of every result in a project, until it is stopped."""

    def __init__(self, project: QgsProject) -> None:
        super().__init__()
        project.layersAdded.connect(self._watch)
        self._watch(project.mapLayers().values())

    def _watch(self, layers: Iterable[QgsMapLayer]) -> None:
        for layer in layers:
            if product := product_of(layer):
                watcher_of(layer, product)

    def stop(self) -> None:
        for watcher in list(_WATCHERS.values()):
            watcher.stop()
        sip.delete(self)


class _AddMark(QUndoCommand):
    def __init__(self, name: str, marks: list[Mark], mark: Mark) -> None:
        super().__init__(name)
        self._marks, self._mark = marks, mark

    def redo(self) -> None:
        self._marks.append(self._mark)

    def undo(self) -> None:
        self._marks.remove(self._mark)


class EditWatcher(QObject):
    """Completes each edit of one result, and adds who rejected what to its store when the edits are saved."""

    def __init__(self, layer: QgsVectorLayer, product: Product) -> None:
        super().__init__()
        self.layer, self.product, self._layer_id = layer, product, layer.id()
        self._stack = layer.undoStack()  # While Python holds it, it keeps the commands that Python pushes.
        self._unsaved: list[Mark] = []  # on the layer's undo stack
        self._rejections: list[Mark] = []  # of a save that is under way
        self._held: list[Mark] = []  # saved, but in no store
        self._deleted_at: dict[int, tuple[str, str | None]] = {}  # the time, and the note at that time
        self._drawn: set[int] = set()
        self._graded: set[int] = set()
        self._is_own_edit, self._index = False, 0
        layer.beforeEditingStarted.connect(self._upgrade)
        layer.editCommandStarted.connect(self._forget_changes)
        layer.featureAdded.connect(self._note_drawn)
        layer.geometryChanged.connect(self._note_drawn)
        layer.attributeValueChanged.connect(self._note_value)
        layer.featureDeleted.connect(self._note_deleted)
        layer.editCommandEnded.connect(self._complete)
        self._stack.indexChanged.connect(self._keep_together)
        layer.beforeCommitChanges.connect(self._read_rejections)
        layer.afterCommitChanges.connect(self._store_marks)
        layer.willBeDeleted.connect(self.stop)

    @pyqtSlot()
    def stop(self) -> None:
        del _WATCHERS[self._layer_id]
        sip.delete(self)

    @contextmanager
    def edit(self, name: str) -> Iterator[None]:
        """Make the changes within it one step of undo, or none if one fails. They are not completed further."""
        self.require(self.layer.isEditable() or self.layer.startEditing())
        self._is_own_edit = True
        self.layer.beginEditCommand(name)
        try:
            yield
        except Exception:
            self.layer.destroyEditCommand()
            raise
        else:
            self.layer.endEditCommand()
            self.layer.triggerRepaint()
        finally:
            self._is_own_edit = False

    def require(self, succeeded: bool) -> None:
        if not succeeded:
            text = tr("{layer} cannot be edited; export it as a GeoPackage to a folder of yours, and review that.")
            raise OutputError(text.format(layer=self.layer.name()))

    def change(self, changes: Mapping[int, Mapping[str, Any]]) -> None:
        """Set features' values, by their ids and within `edit`. A field that the layer lacks is passed over."""
        fields = self.layer.fields()
        for feature_id, values in changes.items():
            by_index = {index: value for name, value in values.items() if (index := fields.indexOf(name)) >= 0}
            self.require(self.layer.changeAttributeValues(feature_id, by_index))

    def reject(self, feature_id: int) -> None:
        """Delete a feature, within `edit`, and keep its note even if that was not saved."""
        note = value_of(self.layer.getFeature(feature_id), NOTE)
        self.require(self.layer.deleteFeature(feature_id))
        self._deleted_at[feature_id] = review_time(), note

    def add_mark(self, kind: str, name: str, shape: bytes) -> None:
        """Add a mark, within `edit`, to be stored when the layer is saved."""
        mark = Mark(kind, name, shape, reviewer_name(), review_time())
        self._stack.push(_AddMark(kind, self._unsaved, mark))

    def marks(self, kind: str) -> list[Mark]:
        """Return the marks of a kind, saved or not."""
        marks = [each for each in (*self._held, *self._unsaved) if each.kind == kind]
        if place := store_place(self.layer):
            with open_store(place) as store:
                return store.marks(kind) + marks
        return marks

    @pyqtSlot()
    def _upgrade(self) -> None:
        if not self.layer.readOnly():
            with self._logging_errors():
                upgrade(self.layer, self.product)

    @pyqtSlot()
    def _forget_changes(self) -> None:
        self._drawn, self._graded = set(), set()

    def _note_drawn(self, feature_id: int) -> None:
        self._drawn.add(feature_id)

    def _note_value(self, feature_id: int, index: int, value: object) -> None:
        name = self.layer.fields().at(index).name()
        if name in (self.product.grade_field, self.product.type_field) or (name == REVIEWED and is_reviewed(value)):
            self._graded.add(feature_id)

    def _note_deleted(self, feature_id: int) -> None:
        if self.layer.isEditCommandActive():
            self._deleted_at[feature_id] = review_time(), None

    @pyqtSlot()
    def _complete(self) -> None:
        """Fill in the fields of what an edit touched. QGIS has closed its step of undo, so this is a second one."""
        if self._is_own_edit:
            return
        graded = self.layer.getFeatures(list(self._graded))
        changes = {each.id(): confirmed_values(each, self.product) for each in graded}
        for feature_id, values in drawn_values(self.layer, self.product, self._drawn).items():
            changes[feature_id] = changes.get(feature_id, {}) | values
        if changes:
            with self._logging_errors(), self.edit(_completion()):
                self.change(changes)

    @pyqtSlot(int)
    def _keep_together(self, index: int) -> None:
        """Undo or redo an edit and its completion as one."""
        stack, went_back, self._index = self._stack, index < self._index, index
        if index and stack.text(index) == _completion():
            (stack.undo if went_back else stack.redo)()

    @pyqtSlot()
    def _read_rejections(self) -> None:
        deleted = self.layer.editBuffer().deletedFeatureIds()
        self._rejections = []
        request = QgsFeatureRequest().setFilterFids(deleted)
        for row in self.layer.dataProvider().getFeatures(request) if deleted else ():
            time, note = self._deleted_at.get(row.id(), (review_time(), None))
            shape, note = bytes(row.geometry().asWkb()) or None, note or value_of(row, NOTE)
            if name := value_of(row, ID):
                self._rejections.append(Mark(REJECTED, name, shape, reviewer_name(), time, note))

    @pyqtSlot()
    def _store_marks(self) -> None:
        self._held += self._rejections + self._unsaved
        self._unsaved.clear()
        self._rejections, self._deleted_at = [], {}
        if place := store_place(self.layer):
            with self._logging_errors(), open_store(place, to_write=True) as store:  # The next save tries again.
                if self._held:
                    store.add(Mark, self._held)
                store.database.commit()
                self._held = []
                # Else the changes may stay in a second file, which a copy for a colleague would lack.
                store.database.execute("PRAGMA wal_checkpoint")

    @contextmanager
    def _logging_errors(self) -> Iterator[None]:
        try:
            yield
        except AftermapError as error:
            QgsMessageLog.logMessage(str(error), "Aftermap", Qgis.MessageLevel.Warning, True)


def add_outline(watcher: EditWatcher, shape: QgsGeometry, values: Mapping[str, Any]) -> list[int]:
    """Add a drawn shape, within `edit`, so that no ground counts twice. Return its features' ids.

    It takes the place of unreviewed features that lie mostly inside it, and is cut by all others.
    """
    layer, shape = watcher.layer, shape.makeValid()
    near = [(each, each.geometry().makeValid()) for each in layer.getFeatures(shape.boundingBox())]
    absorbed = [
        feature
        for feature, other in sorted(near, key=lambda pair: -pair[1].area())
        if not is_reviewed(feature[REVIEWED]) and other.intersection(shape).area() > other.area() / 2
    ]
    whole = shape.area()
    for other in (other for feature, other in near if feature not in absorbed):
        shape = shape.difference(other)
    parts = [part for part in shape.asGeometryCollection() if part.area() > _SMALLEST_PART * whole]
    if not parts:
        raise InputError(tr("That is on the map already; click it with Open, or reshape it with QGIS's tools."))
    drawn = QgsVectorLayerUtils.createFeature(layer, QgsGeometry.collectGeometry(parts))
    before = set(layer.editBuffer().addedFeatures())
    first, *rest = sorted(QgsVectorLayerUtils.makeFeatureCompatible(drawn, layer), key=lambda f: -f.geometry().area())
    # The largest that it absorbs keeps its ID, and so counts as reshaped, not as rejected.
    watcher.require(layer.changeGeometry(absorbed[0].id(), first.geometry()) if absorbed else layer.addFeature(first))
    for feature in rest:
        watcher.require(layer.addFeature(QgsVectorLayerUtils.createFeature(layer, feature.geometry())))
    for feature in absorbed[1:]:
        watcher.require(layer.deleteFeature(feature.id()))
    added = [*(each.id() for each in absorbed[:1]), *sorted(set(layer.editBuffer().addedFeatures()) - before)[::-1]]
    changes = drawn_values(layer, watcher.product, added)
    watcher.change({feature_id: each | dict(values) for feature_id, each in changes.items()})
    return added


def _completion() -> str:
    return tr("Record the verdict")
