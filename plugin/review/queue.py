"""The order in which a result's features are reviewed."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import dataclass, field

from qgis.core import NULL, QgsFeature, QgsFeatureRequest, QgsGeometry, QgsTask, QgsVectorLayerFeatureSource

from ...core.errors import OutputError
from ...core.products import Product
from ...core.result_store import REJECTED, open_store
from ...core.reviews import ID, QUEUE, REVIEWED, is_reviewed
from ...processing_provider.results.layers import provenance_of, value_of
from ...processing_provider.results.sample import SAMPLE_FIELD, Ticket
from ...processing_provider.results.upgrade import store_place
from .edits import EditWatcher


@dataclass
class Queue:
    """The ids of a layer's features, in the orders of review."""

    whole: list[int] = field(default_factory=list)  # all that were analysed
    part: list[int] = field(default_factory=list)  # those in the chosen area
    sample: list[int] = field(default_factory=list)
    unreviewed: set[int] = field(default_factory=set)
    rejected: int = 0

    def remove(self, gone: set[int]) -> None:
        for order in (self.whole, self.part, self.sample):
            order[:] = [each for each in order if each not in gone]


def score_of(feature: QgsFeature, product: Product) -> float | None:
    score = value_of(feature, product.score_field)
    return score if isinstance(score, (int, float)) and not math.isnan(score) else None


class QueueReader:
    """Make it on the main thread, and call it on any."""

    def __init__(self, watcher: EditWatcher, area: QgsGeometry | None) -> None:
        layer, self._product, self._area = watcher.layer, watcher.product, area
        self._source, record = QgsVectorLayerFeatureSource(layer), provenance_of(layer)
        self._threshold = record.threshold if "threshold" in record.options else self._product.least_sure_score
        place, self._known = store_place(layer), set[str]()
        self._deleted = len(layer.editBuffer().deletedFeatureIds()) if layer.isEditable() else 0
        if place is None:
            self._deleted += len(watcher.marks(REJECTED))
        elif not layer.subsetString():  # Features that a filter hides would pass for rejected.
            # Not in the task: QGIS changes the file's journal mode when editing starts and ends.
            with suppress(OutputError), open_store(place) as store:
                self._known = store.rejected_ids(())

    def __call__(self, task: QgsTask) -> Queue:
        product, queue = self._product, Queue()
        ranks, tickets, unanalysed, names, any_score = {}, {}, set(), [], False
        wanted = (product.score_field, product.grade_field, QUEUE, SAMPLE_FIELD, REVIEWED, ID)
        indexes = [self._source.fields().indexOf(name) for name in wanted]
        request = QgsFeatureRequest().setFlags(QgsFeatureRequest.Flag.NoGeometry)
        for feature in self._source.getFeatures(request.setSubsetOfAttributes([each for each in indexes if each >= 0])):
            if task.isCanceled():
                return queue
            key = feature.id()
            score, text, place, ticket, mark, name = (
                NULL if index < 0 else feature.attribute(index) for index in indexes
            )
            is_scored = isinstance(score, (int, float)) and not math.isnan(score)
            sureness = abs(score - self._threshold) if is_scored else math.inf
            ranks[key] = (place if isinstance(place, (int, float)) else math.inf, sureness)
            any_score |= is_scored
            if not is_scored and (grade := product.grade_named(text)) and not grade.analysed:
                unanalysed.add(key)
            if ticket and (parsed := Ticket.parse(ticket)):
                tickets[key] = parsed.number
            if not is_reviewed(mark) or (product.grades and not text):  # A drawn building still needs its grade.
                queue.unreviewed.add(key)
            names.append(str(name))
        order = sorted(ranks, key=ranks.__getitem__)
        # With no score anywhere, these are footprints that a person grades by hand.
        queue.whole = [each for each in order if not (any_score and each in unanalysed)]
        queue.sample = sorted(tickets, key=tickets.__getitem__)
        if self._area is not None:
            inside = self._ids_in(self._area)
            queue.part = [each for each in order if each in inside]
        queue.rejected = max(self._deleted, len(self._known.difference(names)))
        return queue

    def _ids_in(self, area: QgsGeometry) -> set[int]:
        engine = QgsGeometry.createGeometryEngine(area.constGet())
        engine.prepareGeometry()
        near = self._source.getFeatures(QgsFeatureRequest(area.boundingBox()).setNoAttributes())
        return {each.id() for each in near if engine.intersects(each.geometry().constGet())}
