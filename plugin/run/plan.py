"""From the choices in the drop panel to runs, with what each will cover and cost."""

from __future__ import annotations

import enum
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from qgis.core import QgsMapLayer, QgsRasterLayer, QgsReferencedRectangle, QgsVectorLayer

from ...processing_provider.results.wording import area, number, rounded
from ...processing_provider.translation import tr
from ...processing_provider.web.remote_files import is_remote
from .imagery import bounds, in_order, is_web, measure
from .runs import Run
from .time_estimate import DAMAGE, LANDSLIDES, expected_seconds, megapixels, roughly

_MOST_LINES = 6


class Goal(enum.IntEnum):
    LANDSLIDES = 0
    NEW_LANDSLIDES = 1
    DAMAGE = 2


@dataclass
class Choices:
    goal: Goal
    images: list[QgsRasterLayer]  # for the goals that compare, only the one from after the event
    before: QgsRasterLayer | None
    footprints: QgsVectorLayer | None
    extent: QgsReferencedRectangle | None
    web_metres: float
    adapt: bool
    folder: Path

    @property
    def rasters(self) -> list[QgsRasterLayer]:
        return [*self.images, *([self.before] if self.before else [])]


class Plan(NamedTuple):
    runs: list[Run]
    summary: str


def plan_runs(choices: Choices) -> Plan:
    if choices.goal is not Goal.LANDSLIDES:
        if not choices.before or not choices.images:
            return Plan([], tr("Choose which image is from before the event, and which from after."))
        if choices.before is choices.images[0]:
            return Plan([], tr("Before and after are the same layer; choose two."))
    if not choices.folder.is_absolute():
        return Plan([], tr("Choose a folder to save in."))
    algorithm = DAMAGE if choices.goal is Goal.DAMAGE else LANDSLIDES
    limits = [choices.extent] if choices.extent else []
    limits += [bounds(choices.before)] if choices.before and algorithm == DAMAGE else []
    fetches = any(is_web(layer) or is_remote(layer.source()) for layer in choices.rasters)
    runs, lines, seconds = [], [], 0.0
    for image in choices.images:
        measures = measure(image, limits, choices.web_metres)
        if measures is None:
            lines.append(tr("{name}: its place is unknown; assign its CRS to the layer.").format(name=image.name()))
        elif not measures.square_metres:
            missed = (
                tr("{name}: outside the map extent.") if choices.extent else tr("{name}: the dates do not overlap.")
            )
            lines.append(missed.format(name=image.name()))
        else:
            size = megapixels(algorithm, measures) * (2 if choices.goal is Goal.NEW_LANDSLIDES else 1)
            seconds += expected_seconds(algorithm, size, choices.adapt)
            runs.append(_run(algorithm, image, choices, 0.0 if choices.adapt or fetches else size))
            lines.append(
                tr("{name}: {metres} m pixels, {area}").format(
                    name=image.name(), metres=rounded(measures.metres), area=area(measures.square_metres)
                )
            )
    if len(lines) > _MOST_LINES:
        more = tr("… {count} of {all} images will be mapped.")
        lines[_MOST_LINES - 1 :] = [more.format(count=number(len(runs)), all=number(len(lines)))]
    if choices.before and in_order(choices.before, choices.images[0]) == (choices.images[0], choices.before):
        lines.append(tr("By their names, before and after are the wrong way round."))
    if runs:
        lines.append(
            (tr("Time: {time}, plus the download") if fetches else tr("Time: {time}")).format(time=roughly(seconds))
        )
    return Plan(runs, "\n".join(lines))


def _run(algorithm: str, image: QgsRasterLayer, choices: Choices, size: float) -> Run:
    layers: dict[str, QgsMapLayer | None]
    if algorithm == DAMAGE:
        layers = {"PRE": choices.before, "POST": image, "FOOTPRINTS": choices.footprints}
    else:
        layers = {"INPUT": image, "BEFORE": choices.before}
    options: dict[str, Any] = {"ADAPT": choices.adapt, "EXTENT": choices.extent}
    if any(map(is_web, choices.rasters)):
        options["RESOLUTION"] = choices.web_metres
    ids = {name: layer.id() for name, layer in layers.items() if layer is not None}
    return Run(algorithm, image.name(), ids, options, choices.folder, size)
