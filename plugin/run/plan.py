"""Turns the choices in the drop panel into runs, with what each will cover and cost."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from qgis.core import QgsRasterLayer, QgsReferencedRectangle, QgsVectorLayer

from ...core.products import Goal
from ...processing_provider.results.wording import area, number, rounded
from ...processing_provider.translation import tr
from ...processing_provider.web.layers import is_remote
from .imagery import bounds, in_order, is_web, measure
from .runs import Run
from .time_estimate import expected_seconds, megapixels, roughly

_MOST_LINES = 6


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
    goal = choices.goal
    if goal.before:
        if not choices.images or not (choices.before or goal.before_optional):
            return Plan([], tr("Choose which image is from before the event, and which from after."))
        if choices.before is choices.images[0]:
            return Plan([], tr("Before and after are the same layer; choose two."))
    if not choices.folder.is_absolute():
        return Plan([], tr("Choose a folder to save in."))
    limits = [choices.extent] if choices.extent else []
    limits += [bounds(choices.before)] if choices.before and goal.paired else []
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
            size = megapixels(goal, measures)
            seconds += expected_seconds(goal, size)
            runs.append(_run(image, choices, 0.0 if fetches else size))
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
    if goal.before and not choices.before:
        lines.append(tr("With no image from before, collapse is mapped, but much other damage is missed."))
    if runs:
        lines.append(
            (tr("Time: {time}, plus the download") if fetches else tr("Time: {time}")).format(time=roughly(seconds))
        )
    return Plan(runs, "\n".join(lines))


def _run(image: QgsRasterLayer, choices: Choices, size: float) -> Run:
    goal = choices.goal
    layers = {goal.after: image, goal.before: choices.before, "footprints": choices.footprints}
    options: dict[str, Any] = {"ADAPT": choices.adapt, "EXTENT": choices.extent}
    if any(map(is_web, choices.rasters)):
        options["RESOLUTION"] = choices.web_metres
    ids = {name.upper(): layer.id() for name, layer in layers.items() if layer is not None}
    return Run(goal, image.name(), ids, options, choices.folder, size)
