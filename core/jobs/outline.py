"""The job behind the review panel's click to outline."""

from __future__ import annotations

from dataclasses import dataclass

from ..options import Job, Kind, Options, option
from . import common

SEGMENTER = "facebook/sam2.1-hiera-tiny"


@dataclass(frozen=True)
class OutlineOptions(Options):
    view: str = option(Kind.TEXT, "View", "A picture file of the map's view. Each view has a name of its own.")
    clicks: str = option(Kind.TEXT, "Clicks", "JSON rows of x, y and whether it is inside. With none, encode.", "[]")
    squared: bool = option(Kind.BOOLEAN, "Square the corners", "For buildings.", False)
    device: str = common.device_option()


OUTLINE = Job(
    "outline_clicks",
    "",
    "Outline from clicks",
    "Gives the outline that the clicks mean, as WKT in the view's pixels.",
    OutlineOptions,
    "outlining:outline_clicks",
    {},
)
