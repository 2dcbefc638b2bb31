"""Stepping through a result and recording verdicts, as ordinary edits that QGIS can undo and asks to save."""

from __future__ import annotations

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from qgis.core import QgsFeature, QgsGeometry, QgsVectorLayer
from qgis.PyQt.QtCore import QObject, QTimer, pyqtSignal, pyqtSlot

from ...core.errors import InputError, OutputError
from ...core.products import Grade, Product
from ...core.reviews import NOTE, REVIEWED, is_reviewed
from ...processing_provider.results.layers import new_field, sampled, value_of
from ...processing_provider.results.sample import SAMPLE_FIELD, Estimate, draw_sample, estimate_affected
from ...processing_provider.results.upgrade import store_place
from ...processing_provider.translation import tr
from ..background import BackgroundTask, stop_task
from .edits import add_outline, watcher_of
from .queue import Queue, QueueReader, score_of
from .sweep import Sweep
from .verdicts import confirmed_values

_MOST_OUTLINES = 300  # A larger selection is shown by its box.


class ReviewSession(QObject):
    """One layer's review. A rejected feature is deleted, so that no total, score or training can count it."""

    changed = pyqtSignal()
    selection_changed = pyqtSignal()
    moved = pyqtSignal()  # to another feature or cell, by a step of the review and not by a click or an edit

    def __init__(self, layer: QgsVectorLayer, product: Product, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self.layer, self.product, self.watcher = layer, product, watcher_of(layer, product)
        self.sampling = False
        self.sweep: Sweep | None = None
        self._area: QgsGeometry | None = None
        self._queue: Queue | None = None
        self._task: BackgroundTask | None = None
        self._current: int | None = None
        self._judged: dict[int, int] = {}  # feature ids, by their verdict's place in the undo stack
        self._editing, self._will_move = False, True
        self._in_turn = True  # False once a click or a selection has left the order
        self._soon = QTimer(self, singleShot=True, interval=0)
        self._soon.timeout.connect(self._read)
        layer.undoStack().indexChanged.connect(self._edited)
        layer.selectionChanged.connect(self.changed)
        layer.selectionChanged.connect(self.selection_changed)
        layer.beforeCommitChanges.connect(self._saving)
        layer.afterCommitChanges.connect(self._saved)
        for signal in (layer.afterRollBack, layer.subsetStringChanged):
            signal.connect(self._start_over)
        self._soon.start()

    @property
    def ready(self) -> bool:
        return self._queue is not None

    @property
    def order(self) -> list[int]:
        if self._queue is None or self.sweep:
            return []
        return self._queue.sample if self.sampling else self._queue.whole if self._area is None else self._queue.part

    @property
    def left(self) -> int:
        return len(self._queue.unreviewed.intersection(self.order)) if self._queue else 0

    @property
    def rejected(self) -> int:
        return self._queue.rejected if self._queue else 0

    @property
    def current(self) -> QgsFeature | None:
        return self.layer.getFeature(self._current) if self.ready and self._current is not None else None

    @property
    def selected(self) -> list[int]:
        """Return the features that a key judges together. A random sample is judged one by one."""
        return self.layer.selectedFeatureIds() if self.ready and not self.sampling else []

    @property
    def targets(self) -> list[int]:
        return self.selected or ([self._current] if self.ready and self._current is not None else [])

    @property
    def subject(self) -> QgsGeometry | None:
        """Return the shape to look at: the selection, the current feature, or the sweep's cell."""
        if len(selected := self.selected) > _MOST_OUTLINES:
            return QgsGeometry.fromRect(self.layer.boundingBoxOfSelected())
        if selected:
            return QgsGeometry.collectGeometry([each.geometry() for each in self.layer.getSelectedFeatures()])
        if self._current is not None:
            return self.layer.getFeature(self._current).geometry()
        return self.sweep.box(self.sweep.current) if self.sweep and self.sweep.current else None

    @property
    def hides_grades(self) -> bool:
        """Tell whether the map must not show the model's grades, because a random sample is being checked."""
        return self.sampling and (not self.ready or self.left > 0)

    def can_confirm(self, feature: QgsFeature) -> bool:
        """Tell whether a feature shows an answer to agree with."""
        if not self.product.grades:
            return True
        if is_reviewed(feature[REVIEWED]):
            return value_of(feature, self.product.grade_field) is not None
        return not self.sampling and score_of(feature, self.product) is not None

    def stop(self) -> None:
        self._soon.timeout.disconnect()
        stop_task(self._task)

    @pyqtSlot(int)
    def _edited(self, index: int) -> None:
        if not self._editing:
            undone = [self._judged.pop(place) for place in sorted(self._judged) if place > index]
            self._current = undone[0] if undone else self._current
            self._will_move |= bool(undone) and self._in_turn
            self._forget_queue()

    @pyqtSlot()
    def _start_over(self) -> None:
        self._current, self._judged = None, {}
        self._forget_queue()

    @pyqtSlot()
    def _saving(self) -> None:
        self._judged = {}  # Saving empties the undo stack, which would look like an undo of everything.

    @pyqtSlot()
    def _saved(self) -> None:
        """Stay on the current feature only in a GeoPackage. Saving renumbers the features of other formats."""
        current = self._current if store_place(self.layer) else None
        self._start_over()
        self._current = current

    def reread(self) -> None:
        """Read the layer again, after its file has changed. The feature in view stays: a key may be on its way."""
        self._will_move = self._current is None and not self.sweep
        self._forget_queue()

    def _forget_queue(self) -> None:
        stop_task(self._task)
        self._queue = None
        self._soon.start()
        self.changed.emit()

    def _read(self) -> None:
        self._task = BackgroundTask(QueueReader(self.watcher, self._area), self._queue_ready)

    def _queue_ready(self, queue: Queue) -> None:
        self._queue, move, self._will_move = queue, self._will_move, False
        if self.sweep and self.sweep.refresh():
            self._current, move = None, True
        is_there = self._current is not None and self.layer.getFeature(self._current).isValid()
        self._go_to(self._current if is_there else self._unreviewed_from(0) if move or self._in_turn else None, move)

    def _go_to(self, feature_id: int | None, move: bool = True) -> None:
        self._current = feature_id
        self._in_turn |= move
        self.changed.emit()
        if move:
            self.moved.emit()

    def _unreviewed_from(self, place: int) -> int | None:
        """Return the next unreviewed feature. Skipped ones come round again at the end."""
        unreviewed = self._queue.unreviewed if self._queue else set()
        return next((each for each in self.order[place:] + self.order[:place] if each in unreviewed), None)

    def set_mode(self, sampling: bool = False, area: QgsGeometry | None = None, sweep: Sweep | None = None) -> None:
        """Choose what is reviewed: the random sample, an area in the layer's CRS, a sweep, or else everything."""
        self.sampling, self._area, self.sweep = sampling, area, sweep
        self.layer.removeSelection()
        if area is None and self.ready:
            self._go_to(self._unreviewed_from(0))
        else:
            self._current, self._will_move = None, True
            self._forget_queue()

    def open(self, feature_id: int | None) -> None:
        """Show a feature that was clicked. With none, a sweep goes back to its cell."""
        self.layer.removeSelection()
        if feature_id is not None or self.sweep:
            self._in_turn = False
            self._go_to(feature_id, move=False)

    def step(self, by: int) -> None:
        self.layer.removeSelection()
        if self.sweep:
            self.sweep.step(by)
            self._go_to(None)
        elif not self._in_turn and by > 0 and (waiting := self._unreviewed_from(0)) is not None:
            self._go_to(waiting)
        elif order := self.order:
            place = order.index(self._current) + by if self._current in order else min(by, 0)
            if by > 0 and self.left > 1 and self._queue and self._current in self._queue.unreviewed:
                self._go_to(self._unreviewed_from(place))
            else:
                self._go_to(order[place % len(order)])

    def confirm(self, grade: Grade | None = None) -> None:
        """Confirm the selection or the current feature, with a grade if one is given, or else finish a cell."""
        if targets := self.targets:
            with self.edit(tr("Review a feature")):
                features = [each for each in self.layer.getFeatures(targets) if grade or self.can_confirm(each)]
                self.watcher.change({each.id(): confirmed_values(each, self.product, grade) for each in features})
            self._move_on([each.id() for each in features], gone=False)
        elif self.sweep and self.ready and not grade:
            with self.edit(tr("Finish a cell")):
                self.sweep.finish_cell()
            self._go_to(None)

    def reject(self) -> None:
        if targets := self.targets:
            with self.edit(tr("Reject a feature")):
                for feature_id in targets:
                    self.watcher.reject(feature_id)
            self._move_on(targets, gone=True)

    def keep_outline(self, shape: QgsGeometry, grade: Grade | None = None) -> None:
        """Add a feature that the model missed. One that still needs its grade is opened."""
        with self.edit(tr("Outline a feature")):
            added = add_outline(self.watcher, shape, {self.product.grade_field: grade and grade.name})
        self.layer.removeSelection()
        self._current, self._in_turn = added[0] if self.product.grades and not grade else None, False
        self._forget_queue()

    def _move_on(self, judged: list[int], gone: bool) -> None:
        """Go to the next feature. After a selection or a click, the map stays where the person is working."""
        if not (self._queue and judged):
            return
        self._judged[self.layer.undoStack().index()] = judged[0]
        in_turn = self._in_turn = self._in_turn and judged == [self._current] and self._current in self.order
        place = self.order.index(judged[0]) if in_turn else 0
        self._queue.unreviewed.difference_update(judged)
        if gone:
            self._queue.remove(set(judged))
            self._queue.rejected += sum(each >= 0 for each in judged)  # One that was never saved is just taken back.
        self.layer.removeSelection()
        self._go_to(self._unreviewed_from(place) if in_turn else None, move=in_turn)

    def write_note(self, text: str) -> None:
        self._set_values(tr("Write a note"), {NOTE: text.strip() or None}, is_verdict=False)

    def set_type(self, name: str | None) -> None:
        """Give the features a type, which confirms them. The review stays on them."""
        self._set_values(tr("Set the type"), {self.product.type_field: name}, is_verdict=True)

    def _set_values(self, name: str, values: dict[str, Any], is_verdict: bool) -> None:
        if self._queue and (targets := self.targets):
            with self.edit(name):
                for each in list(self.layer.getFeatures(targets)):
                    verdict = confirmed_values(each, self.product) if is_verdict else {}
                    self.watcher.change({each.id(): values | verdict})
            self._judged[self.layer.undoStack().index()] = targets[0]
            self._queue.unreviewed.difference_update(targets if is_verdict else ())
            self.changed.emit()

    def undo(self) -> None:
        self.layer.undoStack().undo()
        self.layer.triggerRepaint()

    def save(self) -> None:
        if self.layer.isEditable() and not self.layer.commitChanges():
            reason = " ".join(" ".join(self.layer.commitErrors()).split())
            raise OutputError(tr("The review is not saved yet, and is still in QGIS: {reason}").format(reason=reason))

    def draw(self, size: int, rng: random.Random | None = None) -> None:
        """Draw a random sample of the analysed features. It replaces an earlier sample, whose verdicts stay."""
        if self._queue is None:
            return
        if self.layer.subsetString():
            raise InputError(tr("The layer is filtered; clear the filter, so that every feature can be drawn."))
        tickets = draw_sample(self._queue.whole, size, rng or random.SystemRandom())
        with self.edit(tr("Draw a sample")):
            if SAMPLE_FIELD not in self.layer.fields().names():
                self.watcher.require(self.layer.addAttribute(new_field(SAMPLE_FIELD)))
            values = {**dict.fromkeys(self._queue.sample), **{each: str(ticket) for each, ticket in tickets.items()}}
            self.watcher.change({feature_id: {SAMPLE_FIELD: value} for feature_id, value in values.items()})
        self._queue.sample[:] = tickets
        self.set_mode(sampling=True)

    def estimate(self) -> Estimate | None:
        if not (self._queue and self._queue.sample) or self._queue.unreviewed.intersection(self._queue.sample):
            return None
        if self.layer.subsetString():
            return None
        features = self.layer.getFeatures(self._queue.sample)
        return estimate_affected(filter(None, (sampled(feature, self.product) for feature in features)))

    @contextmanager
    def edit(self, name: str) -> Iterator[None]:
        """Make an edit whose effect on the queue the caller knows, so that the layer is not read again."""
        self._editing = True
        try:
            with self.watcher.edit(name):
                yield
        finally:
            self._editing = False
