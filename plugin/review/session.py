"""Stepping through a result and recording verdicts, as ordinary edits that QGIS can undo and asks to save."""

from __future__ import annotations

import math
import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from qgis.core import QgsFeature, QgsFeatureRequest, QgsTask, QgsVectorLayer, QgsVectorLayerFeatureSource
from qgis.PyQt.QtCore import QObject, QTimer, pyqtSignal, pyqtSlot

from ...core.errors import InputError, OutputError
from ...core.products import Grade, Product
from ...core.reviews import CONFIRMED, REVIEWED, is_reviewed
from ...processing_provider.results.layers import sampled, text_field
from ...processing_provider.results.sample import SAMPLE_FIELD, Estimate, draw_sample, estimate_affected
from ...processing_provider.translation import tr
from ..background import BackgroundTask, stop_task


class Queue(NamedTuple):
    """The ids of a layer's features, in the orders of review."""

    least_sure_first: list[int]
    sample: list[int]
    unreviewed: set[int]


def _read_queue(source: QgsVectorLayerFeatureSource, product: Product, task: QgsTask) -> Queue:
    sureness, tickets, unreviewed = {}, {}, set()
    for feature in source.getFeatures(QgsFeatureRequest().setFlags(QgsFeatureRequest.Flag.NoGeometry)):
        if task.isCanceled():
            break
        score = feature[product.score_field]
        if isinstance(score, (int, float)) and not math.isnan(score):
            sureness[feature.id()] = abs(score - product.least_sure_score)
        elif not product.grades:  # A person drew it. A graded feature with no score was not analysed.
            sureness[feature.id()] = math.inf
        if member := sampled(feature, product):
            tickets[feature.id()] = member.ticket.number
        if not is_reviewed(feature[REVIEWED]):
            unreviewed.add(feature.id())
    return Queue(sorted(sureness, key=sureness.__getitem__), sorted(tickets, key=tickets.__getitem__), unreviewed)


class ReviewSession(QObject):
    """One layer's review. A rejected feature is deleted, so that no total, score or training can count it."""

    changed = pyqtSignal()

    def __init__(self, layer: QgsVectorLayer, product: Product, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self.layer, self.product = layer, product
        self.sampling = False
        self._queue: Queue | None = None
        self._task: BackgroundTask | None = None
        self._current: int | None = None
        self._judged: dict[int, int] = {}  # feature ids, by their verdict's place in the undo stack
        self._editing = False
        self._soon = QTimer(self, singleShot=True, interval=0)
        self._soon.timeout.connect(self._read)
        layer.undoStack().indexChanged.connect(self._edited)
        # Saving renumbers a Shapefile's features.
        for signal in (layer.afterCommitChanges, layer.afterRollBack, layer.subsetStringChanged):
            signal.connect(self._start_over)
        self._soon.start()

    @property
    def ready(self) -> bool:
        return self._queue is not None

    @property
    def order(self) -> list[int]:
        if self._queue is None:
            return []
        return self._queue.sample if self.sampling else self._queue.least_sure_first

    @property
    def left(self) -> int:
        return len(self._queue.unreviewed.intersection(self.order)) if self._queue else 0

    @property
    def current(self) -> QgsFeature | None:
        return self.layer.getFeature(self._current) if self.ready and self._current is not None else None

    def stop(self) -> None:
        self._soon.timeout.disconnect()
        stop_task(self._task)

    @pyqtSlot(int)
    def _edited(self, index: int) -> None:
        if not self._editing:
            undone = [self._judged.pop(place) for place in sorted(self._judged) if place > index]
            self._current = undone[0] if undone else self._current
            self._forget_queue()

    @pyqtSlot()
    def _start_over(self) -> None:
        self._current, self._judged = None, {}
        self._forget_queue()

    def _forget_queue(self) -> None:
        stop_task(self._task)
        self._queue = None
        self._soon.start()
        self.changed.emit()

    def _read(self) -> None:
        source, product = QgsVectorLayerFeatureSource(self.layer), self.product
        self._task = BackgroundTask(lambda task: _read_queue(source, product, task), self._queue_ready)

    def _queue_ready(self, queue: Queue) -> None:
        self._queue = queue
        self._go_to(self._current if self._current in self.order else self._unreviewed_from(0))

    def _go_to(self, feature_id: int | None) -> None:
        self._current = feature_id
        self.changed.emit()

    def _unreviewed_from(self, place: int) -> int | None:
        """Return the next unreviewed feature. Skipped ones come round again at the end."""
        unreviewed = self._queue.unreviewed if self._queue else set()
        return next((each for each in self.order[place:] + self.order[:place] if each in unreviewed), None)

    def set_sampling(self, sampling: bool) -> None:
        self.sampling = sampling
        self._go_to(self._unreviewed_from(0))

    def step(self, by: int) -> None:
        if order := self.order:
            place = order.index(self._current) + by if self._current in order else min(by, 0)
            self._go_to(order[place % len(order)])

    def confirm(self, grade: Grade | None = None) -> None:
        """Mark the current feature as reviewed, with another grade if one is given."""
        if self._queue and (feature_id := self._current) is not None:
            values = CONFIRMED | ({self.product.grade_field: grade.name} if grade else {})
            fields = self.layer.fields()
            changes = {fields.indexOf(name): value for name, value in values.items() if name in fields.names()}
            with self._edit(tr("Review a feature")):
                self._require(self.layer.changeAttributeValues(feature_id, changes))
            self._move_on(self._queue, feature_id, gone=False)

    def reject(self) -> None:
        if self._queue and (feature_id := self._current) is not None:
            with self._edit(tr("Reject a feature")):
                self._require(self.layer.deleteFeature(feature_id))
            self._move_on(self._queue, feature_id, gone=True)

    def _move_on(self, queue: Queue, feature_id: int, gone: bool) -> None:
        self._judged[self.layer.undoStack().index()] = feature_id
        place = self.order.index(feature_id)
        queue.unreviewed.discard(feature_id)
        for order in (queue.least_sure_first, queue.sample):
            if gone and feature_id in order:
                order.remove(feature_id)
        self._go_to(self._unreviewed_from(place))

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
        tickets = draw_sample(self._queue.least_sure_first, size, rng or random.SystemRandom())
        with self._edit(tr("Draw a sample")):
            if SAMPLE_FIELD not in self.layer.fields().names():
                self._require(self.layer.addAttribute(text_field(SAMPLE_FIELD)))
            index = self.layer.fields().indexOf(SAMPLE_FIELD)
            values = {**dict.fromkeys(self._queue.sample), **{each: str(ticket) for each, ticket in tickets.items()}}
            for feature_id, value in values.items():
                self._require(self.layer.changeAttributeValue(feature_id, index, value))
        self._queue.sample[:] = tickets
        self.set_sampling(True)

    def estimate(self) -> Estimate | None:
        if not (self._queue and self._queue.sample) or self._queue.unreviewed.intersection(self._queue.sample):
            return None
        if self.layer.subsetString():
            return None
        features = self.layer.getFeatures(self._queue.sample)
        return estimate_affected(filter(None, (sampled(feature, self.product) for feature in features)))

    @contextmanager
    def _edit(self, name: str) -> Iterator[None]:
        self._require(self.layer.isEditable() or self.layer.startEditing())
        self._editing = True
        self.layer.beginEditCommand(name)
        try:
            yield
        except OutputError:
            self.layer.destroyEditCommand()
            raise
        else:
            self.layer.endEditCommand()
            self.layer.triggerRepaint()
        finally:
            self._editing = False

    def _require(self, succeeded: bool) -> None:
        if not succeeded:
            raise OutputError(
                tr("{layer} cannot be edited; export it as a GeoPackage to a folder of yours, and review that.").format(
                    layer=self.layer.name()
                )
            )
