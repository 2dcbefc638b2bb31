"""What a briefing's maps show: the layers, their legend, the locators and the chips of the worst cases."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from qgis.core import (
    QgsExpression,
    QgsFeatureRequest,
    QgsFeatureSource,
    QgsFeedback,
    QgsGeometry,
    QgsRasterLayer,
    QgsRectangle,
    QgsReferencedRectangle,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QSizeF
from qgis.PyQt.QtGui import QImage

from ...core.products import Product
from ...core.summary.totals import OUTSIDE, ROAD_COLOUR, ROAD_CUT, STATUS, STATUS_COLOURS, ZONE, Case, Tally, Totals
from ..algorithms.feature_files import open_layer
from ..results.layers import box_of
from ..translation import tr
from . import map_image as drawing
from .frames import frame_around, moved
from .map_image import Easel, Key, shapes_layer, styled

_MARK = "#0b5cad"
_LOCATOR_M = 1_400_000


class Sources(NamedTuple):
    result: QgsFeatureSource
    analysed: QgsFeatureSource
    imagery: Mapping[str, QgsRasterLayer]  # by "before" and "after", in that order
    background: QgsRasterLayer | None

    def copied(self, product: Product, feedback: QgsFeedback) -> Sources:
        """Return the features as layers of the run's own. Reading a layer that has left the project crashes QGIS."""
        grades = QgsFeatureRequest().setSubsetOfAttributes([product.grade_field], self.result.fields())
        return self._replace(
            result=self.result.materialize(grades, feedback), analysed=self.analysed.materialize(QgsFeatureRequest())
        )


class Maps:
    """Make and use it on the run's own thread, with `copied` sources. `outputs` are those of "Summarise a result"."""

    def __init__(self, sources: Sources, totals: Totals, outputs: Mapping[str, str], easel: Easel) -> None:
        self._sources, self._easel, self.crs = sources, easel, sources.result.sourceCrs()
        self._outputs, self._totals = outputs, totals
        product, self.dates = totals.product, len(sources.imagery)
        result = drawing.style_result(sources.result, product)
        self._analysed = QgsGeometry.unaryUnion(
            [each.geometry().makeValid() for each in sources.analysed.getFeatures()]
        )
        self.keys = [Key(tr(each.name), drawing.feature_symbol(each.colour, each.flagged)) for each in totals.grades]
        self.keys = self.keys or [Key(tr(product.wording.singular), result.renderer().symbol().clone())]
        self.keys.append(Key(tr("Ground not analysed"), drawing.unseen_symbol()))
        self._layers = [*self._from_summary(), result]

    def _from_summary(self) -> list[QgsVectorLayer]:
        """Return the districts and what is hit, the top one first, and add their keys."""
        wanted = []
        if self._totals.by_district:
            wanted.append(("OUTPUT", f"{ZONE} != '{OUTSIDE}'", Key(tr("District"), drawing.border_symbol()), ZONE))
        wanted.append(("ROADS_CUT", "true", Key(tr(ROAD_CUT.label), drawing.line_symbol(ROAD_COLOUR)), ""))
        labels = (tr("Facility hit"), tr("Facility possibly hit"), tr("Facility not analysed"), tr("Facility not hit"))
        for label, (status, colour) in zip(labels, STATUS_COLOURS.items()):
            wanted.append(("FACILITY_STATUS", f"{STATUS} = '{status}'", Key(label, drawing.pin_symbol(colour)), ""))
        layers = []
        for output, condition, key, label_field in (each for each in wanted if each[0] in self._outputs):
            layer = open_layer(self._outputs[output]).materialize(QgsFeatureRequest().setFilterExpression(condition))
            if layer.featureCount():
                layers.append(styled(layer, key.symbol, label_field))
                self.keys.append(key)
        return [*layers[self._totals.by_district :], *layers[: self._totals.by_district]]

    def _unseen(self, frame: QgsReferencedRectangle) -> QgsVectorLayer:
        seen = moved(self._analysed, self._sources.analysed.sourceCrs(), frame.crs()).makeValid()
        rest = QgsGeometry.fromRect(frame.buffered(frame.width() / 100)).difference(seen)
        return styled(shapes_layer([(rest, "")], frame.crs()), drawing.unseen_symbol())

    def draw(self, frame: QgsReferencedRectangle, paper: QSizeF, part: Tally | None) -> tuple[QImage, str]:
        """Draw the overview, where each separate area gets a named box, or else a part, whose district is marked."""
        if part is None:
            boxes = [(self._box_around(each.box, frame), each.name) for each in self._totals.areas]
            marks = styled(shapes_layer(boxes, frame.crs()), drawing.border_symbol(_MARK), "name", outside=True)
        else:
            own = QgsFeatureRequest().setFilterExpression(QgsExpression.createFieldEqualityExpression(ZONE, part.name))
            marks = styled(open_layer(self._outputs["OUTPUT"]).materialize(own), drawing.border_symbol(_MARK, 0.8))
        return self._easel.draw([marks, *self._layers, self._unseen(frame), self._sources.background], frame, paper)

    def _box_around(self, box: list[float], frame: QgsReferencedRectangle) -> QgsGeometry:
        there = moved(QgsGeometry.fromRect(QgsRectangle(*box)), self.crs, frame.crs()).boundingBox()
        return QgsGeometry.fromRect(there.buffered(frame.width() / 150))

    def locator(self, shown: QgsReferencedRectangle, paper: QSizeF, is_overview: bool) -> QImage:
        """Mark an overview's frame among the countries, or another map's frame on the whole result."""
        corners = box_of(QgsGeometry.fromRect(shown))
        if is_overview:
            frame = frame_around(corners, shown.crs(), paper, 2, _LOCATOR_M)
            layers, background = [drawing.countries()], "#d5e6f2"
        else:
            frame = frame_around(self._totals.whole.box, self.crs, paper, 1.15)
            layers, background = [self._unseen(frame), self._sources.background], "#c9d3c0"
        box = QgsGeometry.fromRect(shown.buffered(max(0, frame.width() / 50 - shown.height() / 2)))
        mark = styled(shapes_layer([(box, "")], shown.crs()), drawing.feature_symbol("#e00000", True, 60))
        return self._easel.draw([mark, *layers], frame, paper, background)[0]

    def chips(self, case: Case, paper: QSizeF) -> dict[str, QImage]:
        """Draw a case on each date's imagery."""
        shape = QgsGeometry.fromWkt(case.outline)
        frame = frame_around(box_of(shape), self.crs, paper, 1.4, 60)
        edge = styled(shapes_layer([(shape, "")], self.crs), drawing.feature_symbol("#00ffff", True, 0))
        return {side: self._easel.draw([edge, each], frame, paper)[0] for side, each in self._sources.imagery.items()}
