"""A toy third product, which calls bright blue ground flooded. Its test copies this file into core/jobs."""

from dataclasses import dataclass

from ..options import Job, Kind, Options, Raster, option
from ..products import STYLES, Goal, Product, Wording, register
from . import common

FLOODS = register(
    Product(
        "floods",
        STYLES / "buildings_hit.qml",
        Wording(
            title="Flooding",
            singular="Flood",
            plural="Floods",
            score="wetness {score}",
            reject="Not a flood",
            total="Floods mapped: {count}, covering {area}.",
            reviewed="A person has reviewed {reviewed} of the {count} floods.",
            limits="Muddy water is missed.",
        ),
        score_field="wetness",
        goals=(Goal("Floods", "map_floods"),),
    )
)


@dataclass(frozen=True)
class FloodOptions(Options):
    input: Raster = option(Kind.RASTER, "Imagery", "A colour image.", positional="IMAGE")
    blueness: float = option(Kind.NUMBER, "Blueness", "How much more blue than red water has.", 60.0)
    output: str = option(Kind.NEW_LAYER, "Floods", "One polygon for each flood.", layer=FLOODS.name)
    analysed_area: str = common.analysed_area_option()


def map_floods(options, progress):
    from ...engine.mapping import map_scene  # A real product keeps this function in the engine.

    def logits(pixels):
        red, _, blue = pixels.after.astype("float32").transpose(2, 0, 1)
        return (blue - red - options.blueness) / 20

    return map_scene(options, FLOODS, logits, progress)


FIGURES = {"count": "Number of floods", "analysed_m2": "Analysed area (m²)"}
MAP = Job("map_floods", "floods", "Map floods", "Finds water.", FloodOptions, ".core.jobs.floods:map_floods", FIGURES)
