"""The "Evaluate" job's options."""

from __future__ import annotations

import math
from dataclasses import dataclass

from ..options import Job, Kind, Options, Raster, option

# By the ending of their figures' names: a label, and the bounds in square metres.
SIZE_CLASSES = {
    "_tiny": ("Under 100 m²", 0, 100),
    "_small": ("100 to 1,000 m²", 100, 1_000),
    "_medium": ("1,000 to 10,000 m²", 1_000, 10_000),
    "_large": ("10,000 m² and over", 10_000, math.inf),
    "": ("All sizes", 0, math.inf),
}
DAMAGE_FIGURES = {
    "building_f1": "Building F1, by area",
    "building_count_f1": "Building F1, by building (IoU 0.5)",
    "damaged_area_f1": "Damaged-class F1, by area",
    "damaged_f1": "Damaged-class F1, by building",
    "destroyed_f1": "Destroyed-class F1, by building",
    "auc": "AUC, damaged against intact",
    "intact_flagged": "Share of intact buildings flagged",
    "compared": "Graded buildings compared",
    "uncompared": "Graded buildings that were not found or not analysed",
}


@dataclass(frozen=True)
class EvaluateOptions(Options):
    result: str = option(Kind.POLYGONS, "Result", "The polygons to score.", positional="RESULT")
    reference: str = option(Kind.POLYGONS, "Reference", "The polygons that are taken as true.", positional="REFERENCE")
    area: str | None = option(
        Kind.POLYGONS, "Mapped area", "Where the reference is complete. Nothing outside it is scored.", None
    )
    scores: Raster | None = option(
        Kind.RASTER, "Probability", "The result's probability raster, for average precision.", None
    )
    grade_field: str | None = option(
        Kind.TEXT,
        "Grade field",
        "For buildings: the reference's field of grades. damage_gra or subtype unless given.",
        None,
    )
    report: str | None = option(Kind.NEW_REPORT, "Report", "The figures as a web page.", None)


EVALUATE = Job(
    "evaluate",
    "evaluate",
    "Evaluate a result",
    "Scores landslide polygons against a reference inventory: by area (IoU, F1, precision, recall), and by object, "
    "for each size class.\n\n"
    "A reference landslide is omitted if less than half of it is covered. "
    "A polygon of the result is a false alarm (commission) if it overlaps no reference landslide.\n\n"
    "A result with grades is scored as building damage: how well its buildings cover the reference's, and, building "
    "by building, how well it tells the damaged from the intact. Possibly damaged counts as damaged.",
    EvaluateOptions,
    "results.evaluation:evaluate",
    {"iou": "IoU", "f1": "F1", "precision": "Precision", "recall": "Recall", "ap": "Average precision"}
    | {
        f"{kind}{suffix}": f"{kind.title()} rate ({label.lower()})"
        for kind in ("omission", "commission")
        for suffix, (label, _, _) in SIZE_CLASSES.items()
    }
    | DAMAGE_FIGURES,
)
