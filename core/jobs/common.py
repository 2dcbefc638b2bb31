"""Options that several jobs share."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ..options import Kind, option

DEVICES = ("auto", "cpu", "cuda", "mps")
RESOURCES = Path(__file__).parents[2] / "resources"


def bands_option(label: str = "Red, green and blue bands") -> Any:
    text = "Three band numbers, such as 3,2,1. Needed only where the file does not say which band is which."
    return option(Kind.BANDS, label, text, None, advanced=True)


def gsd_option(
    label: str = "Ground resolution",
    text: str = "Metres on the ground for one pixel. Measured from the georeferencing unless given.",
    advanced: bool = True,
) -> Any:
    return option(Kind.NUMBER, label, text, None, minimum=0.001, maximum=1000, advanced=advanced)


def model_option(advanced: bool = True) -> Any:
    text = "A model folder. The bundled model is used unless one is given."
    return option(Kind.FOLDER, "Model", text, None, advanced=advanced)


def seed_option() -> Any:
    text = "The same seed gives the same result."
    return option(Kind.INTEGER, "Seed", text, 0, minimum=0, maximum=2**31 - 1, advanced=True)


def device_option() -> Any:
    text = "auto takes an NVIDIA card (cuda) or an Apple GPU (mps) if there is one, and otherwise the processor."
    return option(Kind.CHOICE, "Device", text, "auto", choices=DEVICES, advanced=True)


def exact_option() -> Any:
    text = "Run the network in 32-bit floats: slower, and hardly different."
    return option(Kind.BOOLEAN, "Full precision", text, False, advanced=True)


def scheduler_option() -> Any:
    text = "Such as tcp://scheduler:8786, to spread the work over a cluster. Its workers must see the imagery."
    return option(Kind.TEXT, "Dask scheduler", text, None, advanced=True)


def mask_cloud_option(text: str) -> Any:
    return option(Kind.BOOLEAN, "Leave out thick cloud", text, True, advanced=True)


def extent_option() -> Any:
    return option(Kind.EXTENT, "Extent to map", "Map only this rectangle.", None)


def area_option() -> Any:
    return option(Kind.POLYGONS, "Area to map", "Map only inside these polygons.", None)


def analysed_area_option() -> Any:
    text = (
        "The ground that was looked at; outside it, an empty map says nothing. Written beside the result unless given."
    )
    return option(Kind.NEW_LAYER, "Analysed area", text, None, layer="analysed_area")
