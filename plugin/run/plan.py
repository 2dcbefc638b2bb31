"""Turns the choices in the drop panel into runs, with what each will cover and cost."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from qgis.core import QgsReferencedRectangle, QgsVectorLayer

from ...core.products import Goal
from ...processing_provider.results.wording import area, number, rounded
from ...processing_provider.translation import tr
from ...processing_provider.web.layers import is_remote
from .imagery import bounds, is_web, measure_all
from .mosaics import common_name
from .runs import Run
from .sorting import Group, by_date
from .time_estimate import expected_seconds, megapixels, roughly

_MOST_LINES = 6


@dataclass
class Choices:
    goal: Goal
    images: list[Group]  # one for each run; for the goals that compare, only that from after the event
    before: Group
    footprints: QgsVectorLayer | Path | None
    extent: QgsReferencedRectangle | None
    web_metres: float
    adapt: bool
    folder: Path
    bands: dict[str, str] = field(default_factory=dict)  # by parameter

    @property
    def rasters(self) -> Group:
        return [layer for group in (*self.images, self.before) for layer in group]


class Plan(NamedTuple):
    runs: list[Run]
    summary: str


def group_label(group: Group) -> str:
    name = common_name([layer.name() for layer in group]) if len(group) > 1 else group[0].name()
    return tr("{name} ({count} tiles)").format(name=name, count=number(len(group))) if len(group) > 1 else name


def plan_runs(choices: Choices) -> Plan:
    if obstacle := _obstacle(choices):
        return Plan([], obstacle)
    goal, before = choices.goal, choices.before
    limits = [choices.extent] if choices.extent else []
    limits += [bounds(before)] if before and goal.paired else []
    fetches = any(is_web(layer) or is_remote(layer.source()) for layer in choices.rasters)
    runs, lines, seconds = [], [], 0.0
    for group in choices.images:
        measures, name = measure_all(group, limits, choices.web_metres), group_label(group)
        if measures is None:
            lines.append(tr("{name}: its place is unknown; assign its CRS to the layer.").format(name=name))
        elif not measures.square_metres:
            missed = (
                tr("{name}: outside the map extent.") if choices.extent else tr("{name}: the dates do not overlap.")
            )
            lines.append(missed.format(name=name))
        else:
            size = megapixels(goal, measures)
            seconds += expected_seconds(goal, size)
            runs.append(_run(group, choices, 0.0 if fetches else size))
            lines.append(
                tr("{name}: {metres} m pixels, {area}").format(
                    name=name, metres=rounded(measures.metres), area=area(measures.square_metres)
                )
            )
    if len(lines) > _MOST_LINES:
        more = tr("… {count} of {all} images will be mapped.")
        lines[_MOST_LINES - 1 :] = [more.format(count=number(len(runs)), all=number(len(lines)))]
    if before and by_date(before + choices.images[0]) == (choices.images[0], before):
        lines.append(tr("By their names or dates, before and after are the wrong way round."))
    if goal.before and not before:
        lines.append(tr("With no image from before, collapse is mapped, but much other damage is missed."))
    if runs:
        lines.append(
            (tr("Time: {time}, plus the download") if fetches else tr("Time: {time}")).format(time=roughly(seconds))
        )
    return Plan(runs, "\n".join(lines))


def _obstacle(choices: Choices) -> str:
    goal = choices.goal
    if goal.before and (not choices.images or not (choices.before or goal.before_optional)):
        return tr("Choose which image is from before the event, and which from after.")
    if goal.before and set(choices.before) & set(choices.images[0]):
        return tr("Before and after are the same layer; choose two.")
    return "" if choices.folder.is_absolute() else tr("Choose a folder to save in.")


def _run(group: Group, choices: Choices, size: float) -> Run:
    goal, footprints = choices.goal, choices.footprints
    options: dict[str, Any] = {"ADAPT": choices.adapt, "EXTENT": choices.extent, **choices.bands}
    if any(map(is_web, choices.rasters)):
        options["RESOLUTION"] = choices.web_metres
    if isinstance(footprints, Path):
        options["FOOTPRINTS"] = str(footprints)
    given = {goal.after: group, goal.before: choices.before}
    given["footprints"] = [footprints] if isinstance(footprints, QgsVectorLayer) else []
    ids = {name.upper(): [layer.id() for layer in layers] for name, layers in given.items()}
    layers = {name: each[0] for name, each in ids.items() if len(each) == 1}
    tiles = {name: each for name, each in ids.items() if len(each) > 1}
    name = common_name([layer.name() for layer in group]) if len(group) > 1 else group[0].name()
    return Run(goal, name, layers, options, choices.folder, size, tiles)
