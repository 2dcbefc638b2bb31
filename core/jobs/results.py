"""The jobs that keep a result alive: refining it from verdicts, and merging it with others."""

from __future__ import annotations

from dataclasses import dataclass

from ..options import Job, Kind, Options, Raster, option
from ..outputs.planning import SAME_PRODUCT
from . import common

CHANGES = "changes"  # the name of a merge's second output, and of its style


@dataclass(frozen=True)
class RefineOptions(Options):
    input: str = option(Kind.RESULT, "Result", "A map of which you have reviewed a part.", positional="RESULT")
    imagery: Raster | None = option(
        Kind.RASTER,
        "Imagery",
        "The image that was mapped. Landslides need it. Unless given, it is looked for by its name beside the result.",
        None,
    )
    before: Raster | None = option(
        Kind.RASTER, "Pre-event imagery", "If the map was made with one. It is looked for in the same way.", None
    )
    dem: Raster | None = option(
        Kind.RASTER, "Elevation (DEM)", "If the map was made with one. It is looked for in the same way.", None
    )
    in_place: bool = option(
        Kind.BOOLEAN,
        "Change the result itself",
        "For a GeoPackage. Only features that nobody has reviewed are changed, and no output is needed.",
        False,
    )
    undo: bool = option(Kind.BOOLEAN, "Undo", "Take back the last refinement. Later verdicts stay.", False)
    model: str | None = common.model_option()
    device: str = common.device_option()
    output: str | None = option(Kind.NEW_LAYER, "Refined result", "The whole result.", None, layer=SAME_PRODUCT)
    analysed_area: str | None = common.analysed_area_option()


@dataclass(frozen=True)
class MergeOptions(Options):
    inputs: tuple[str, ...] = option(
        Kind.RESULTS, "Results", "Copies, neighbouring scenes or later days, in any order.", positional="RESULT"
    )
    output: str = option(Kind.NEW_LAYER, "Merged result", "Each feature once, with every verdict.", layer=SAME_PRODUCT)
    analysed_area: str | None = common.analysed_area_option()
    changes: str | None = option(
        Kind.NEW_LAYER,
        "Conflicts and changes",
        "Where reviewers disagree, and what differs from the earliest map. Written beside the result unless given.",
        None,
        layer=CHANGES,
    )


_TOTALS = {"count": "Number of features", "verdicts": "Verdicts, with rejections"}

REFINE = Job(
    "refine_result",
    "refine",
    "Improve a result from my verdicts",
    "Learns from the features that you have graded, confirmed, drawn or deleted, and improves the rest of the map. "
    "Buildings are graded again, and landslides are mapped again.\n\n"
    "It never changes a verdict. It tests itself on verdicts that it holds out, and keeps the old map unless the new "
    "one is better.",
    RefineOptions,
    "refining.job:refine_result",
    {
        "improved": "Improved (1) or kept (0)",
        **_TOTALS,
        "changed": "Features changed",
        "errors_before": "Share wrong on held-out verdicts, before",
        "errors_after": "Share wrong on held-out verdicts, after",
    },
)

MERGE = Job(
    "merge_results",
    "merge",
    "Merge results",
    "Makes one result from colleagues' copies, neighbouring scenes or later days.\n\n"
    "A person's verdict wins, and then the newest clear view, so cloud today does not erase what was seen yesterday. "
    "Where two people disagree, the later verdict wins, and both are listed.",
    MergeOptions,
    "results.merging:merge_results",
    _TOTALS
    | {"conflicts": "Conflicts between verdicts", "changed": "Other changes", "analysed_m2": "Analysed area (m²)"},
)
