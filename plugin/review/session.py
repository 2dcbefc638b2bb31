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
from ...processing_provider.results.damage_sample import SAMPLE_FIELD, Estimate, draw_sample, estimate_damage
from ...processing_provider.results.layers import ResultKind, is_reviewed, result_kind, sampled, text_field
from ...processing_provider.translation import tr
from ..background import BackgroundTask, stop_task

_REVIEWED_METHOD = "Semi-automatic extraction"


class Survey(NamedTuple):
    """Feature ids."""

    least_sure_first: list[int]
    sample: list[int]
    unreviewed: set[int]


def _survey(source: QgsVectorLayerFeatureSource, kind: ResultKind | None, task: QgsTask) -> Survey:
    sureness, tickets, unreviewed = {}, {}, set()
    for feature in source.getFeatures(QgsFeatureRequest().setFlags(QgsFeatureRequest.Flag.NoGeometry)):
        if task.isCanceled():
            break
        score = feature["dmg_score" if kind is ResultKind.BUILDINGS else "confidence"]
        scored = isinstance(score, (int, float)) and not math.isnan(score)
        if kind is ResultKind.LANDSLIDES:
            sureness[feature.id()] = score if scored else math.inf  # One with no score was drawn by a person.
        elif scored:
            sureness[feature.id()] = abs(score - 0.5)
        if member := sampled(feature):
            tickets[feature.id()] = member.ticket.number
        if not is_reviewed(feature):
            unreviewed.add(feature.id())
    return Survey(sorted(sureness, key=sureness.__getitem__), sorted(tickets, key=tickets.__getitem__), unreviewed)


class ReviewSession(QObject):
    """A rejected feature is deleted, so that no total, score or training can count it."""

    changed = pyqtSignal()

    def __init__(self, layer: QgsVectorLayer, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self.layer, self.kind = layer, result_kind(layer)
        self.sampling = False
        self._survey: Survey | None = None
        self._errand: BackgroundTask | None = None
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
        return self._survey is not None

    @property
    def order(self) -> list[int]:
        if self._survey is None:
            return []
        return self._survey.sample if self.sampling else self._survey.least_sure_first

    @property
    def left(self) -> int:
        return len(self._survey.unreviewed.intersection(self.order)) if self._survey else 0

    @property
    def current(self) -> QgsFeature | None:
        return self.layer.getFeature(self._current) if self.ready and self._current is not None else None

    def stop(self) -> None:
        self._soon.timeout.disconnect()
        stop_task(self._errand)

    @pyqtSlot(int)
    def _edited(self, index: int) -> None:
        if not self._editing:
            undone = [self._judged.pop(place) for place in sorted(self._judged) if place > index]
            self._current = undone[0] if undone else self._current
            self._forget_survey()

    @pyqtSlot()
    def _start_over(self) -> None:
        self._current, self._judged = None, {}
        self._forget_survey()

    def _forget_survey(self) -> None:
        stop_task(self._errand)
        self._survey = None
        self._soon.start()
        self.changed.emit()

    def _read(self) -> None:
        source, kind = QgsVectorLayerFeatureSource(self.layer), self.kind
        self._errand = BackgroundTask(lambda task: _survey(source, kind, task), self._surveyed)

    def _surveyed(self, survey: Survey) -> None:
        self._survey = survey
        self._go_to(self._current if self._current in self.order else self._unreviewed_from(0))

    def _go_to(self, feature_id: int | None) -> None:
        self._current = feature_id
        self.changed.emit()

    def _unreviewed_from(self, place: int) -> int | None:
        """Skipped features come round again at the end."""
        unreviewed = self._survey.unreviewed if self._survey else set()
        return next((each for each in self.order[place:] + self.order[:place] if each in unreviewed), None)

    def set_sampling(self, sampling: bool) -> None:
        self.sampling = sampling
        self._go_to(self._unreviewed_from(0))

    def step(self, by: int) -> None:
        if order := self.order:
            place = order.index(self._current) + by if self._current in order else min(by, 0)
            self._go_to(order[place % len(order)])

    def confirm(self, grade: str | None = None) -> None:
        """As it is, or with another grade."""
        if self._survey and (feature_id := self._current) is not None:
            values = {"reviewed": True, "det_method": _REVIEWED_METHOD, **({"damage_gra": grade} if grade else {})}
            fields = self.layer.fields()
            changes = {fields.indexOf(name): value for name, value in values.items() if name in fields.names()}
            with self._edit(tr("Review a feature")):
                self._require(self.layer.changeAttributeValues(feature_id, changes))
            self._move_on(self._survey, feature_id, gone=False)

    def reject(self) -> None:
        if self._survey and (feature_id := self._current) is not None:
            with self._edit(tr("Reject a feature")):
                self._require(self.layer.deleteFeature(feature_id))
            self._move_on(self._survey, feature_id, gone=True)

    def _move_on(self, survey: Survey, feature_id: int, gone: bool) -> None:
        self._judged[self.layer.undoStack().index()] = feature_id
        place = self.order.index(feature_id)
        survey.unreviewed.discard(feature_id)
        for order in (survey.least_sure_first, survey.sample):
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

    def draw(self, size: int, chance: random.Random | None = None) -> None:
        """From every analysed building. It replaces an earlier sample, whose verdicts stay."""
        if self._survey is None:
            return
        if self.layer.subsetString():
            raise InputError(tr("The layer is filtered; clear the filter, so that every building can be drawn."))
        tickets = draw_sample(self._survey.least_sure_first, size, chance or random.SystemRandom())
        with self._edit(tr("Draw a sample")):
            if SAMPLE_FIELD not in self.layer.fields().names():
                self._require(self.layer.addAttribute(text_field(SAMPLE_FIELD)))
            index = self.layer.fields().indexOf(SAMPLE_FIELD)
            values = {**dict.fromkeys(self._survey.sample), **{each: str(ticket) for each, ticket in tickets.items()}}
            for feature_id, value in values.items():
                self._require(self.layer.changeAttributeValue(feature_id, index, value))
        self._survey.sample[:] = tickets
        self.set_sampling(True)

    def estimate(self) -> Estimate | None:
        if not (self._survey and self._survey.sample) or self._survey.unreviewed.intersection(self._survey.sample):
            return None
        if self.layer.subsetString():
            return None
        return estimate_damage(filter(None, map(sampled, self.layer.getFeatures(self._survey.sample))))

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
