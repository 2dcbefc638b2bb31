"""SCALAR's ablation, and whether adapting the bundled model does harm. Run it with `make adaptation-benchmark`."""

from __future__ import annotations

import argparse
import statistics
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..core.jobs.landslides import AdaptOptions
from ..core.model_card import read_card
from ..core.progress import Progress
from ..engine.landslides.adapting import adapt_landslide_model
from ..recipes.data import PICTURE_GSDS, Data
from ..tests.support import recolouring
from .accuracy import SETS
from .cases import flagged_share, labelled_cases, pooled_iou

SEEDS = (0, 1, 2)
NATIVE_GSDS = {"hokkaido": 3.0, "jiuzhaigou": 0.3}


def adapted(images: Sequence[Path], scratch: Path, **options: Any) -> tuple[str, bool]:
    """The model folder that the job saves, and whether it differs from the starting one."""
    folder = tempfile.mkdtemp(dir=scratch)
    result = adapt_landslide_model(AdaptOptions(input=tuple(images), output=folder, **options), Progress())  # type: ignore[arg-type]
    return folder, bool(result["adapted"])


def ablation(data: Data, model: str, scratch: Path) -> None:
    source = {"source": str(data.root / "landslide" / "bijie" / "train"), "source_gsd": PICTURE_GSDS["bijie"]}
    methods: dict[str, dict[str, Any]] = {
        "GSA + LOC": source,
        "GSA + LOC, no source": {},
        "GSA + LOC + RSR": {"method": "rsr", **source},
        "GSA + DACS-style, unguarded": {"method": "dacs", "guard": False, **source},
        "GSA + inference Otsu, unguarded": {"method": "otsu", "guard": False},
    }
    sets = [labelled_cases(data, name, scratch, val_alone=True) for name in NATIVE_GSDS]
    print("| IoU | Hokkaido | Jiuzhaigou | Mean | Runs adapted |\n|---|---|---|---|---|")
    # Claiming to be at the anchor turns anchoring off.
    native = [
        pooled_iou(labelled_cases(data, name, scratch), model=model, gsd=read_card(Path(model)).anchors[0])
        for name in NATIVE_GSDS
    ]
    for name, scores in (("Native", native), ("GSA", [pooled_iou(cases, model=model) for cases in sets])):
        print(f"| {name} | {scores[0]:.3f} | {scores[1]:.3f} | {statistics.mean(scores):.3f} | |", flush=True)
    for name, options in methods.items():
        by_set, changes = [], []
        for cases in sets:
            ious = []
            for seed in SEEDS:
                folder, changed = adapted([case.image for case in cases], scratch, model=model, seed=seed, **options)
                changes.append(changed)
                ious.append(pooled_iou(cases, model=folder))
            by_set.append(ious)
        cells = " | ".join(f"{statistics.mean(ious):.3f} ± {statistics.stdev(ious):.3f}" for ious in by_set)
        mean = statistics.mean(by_set[0] + by_set[1])
        print(
            f"| {name} | {cells} | {mean:.3f} | {sum(changes)} of {len(changes)} |",
            flush=True,
        )


def harm(data: Data, scratch: Path) -> None:
    print("| Bundled model, IoU | Imagery | Plain | Adapted | Loss won back |\n|---|---|---|---|---|")
    for name in SETS:
        clean = 0.0
        for look in (None, *recolouring.SEVERE):
            cases = labelled_cases(data, name, scratch, look, val_alone=True)
            folder, changed = adapted([case.image for case in cases], scratch)
            plain = pooled_iou(cases)
            after, clean = pooled_iou(cases, model=folder) if changed else plain, clean if look else plain
            won = f"{(after - plain) / (clean - plain):.0%}" if look else ""
            print(
                f"| {name.title()} | {look or 'as published'} | {plain:.3f} | "
                f"{after:.3f}{'' if changed else ' (kept)'} | {won} |",
                flush=True,
            )
    for name in PICTURE_GSDS:
        cases = labelled_cases(data, name, scratch)
        models = {case.image: adapted([case.image], scratch) for case in cases}
        after = pooled_iou(cases, {image: folder for image, (folder, changed) in models.items() if changed})
        count = sum(changed for _, changed in models.values())
        print(
            f"| {name.title()} | each tile alone | {pooled_iou(cases):.3f} | {after:.3f} ({count} adapted) | |",
            flush=True,
        )
    images = [image for event in data.xbd_images("pre").values() for image in event]
    outcomes = [(image, *adapted([image], scratch)) for image in images]
    added = [
        flagged_share([image], model=folder) - flagged_share([image]) for image, folder, changed in outcomes if changed
    ]
    print(
        f"\nLandslide-free tiles, each alone: {len(added)} of {len(images)} adapted; "
        f"most ground added to one: {max(added, default=0):.2%}."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--bijie-model", help="run the ablation from this model, instead of the no-harm table")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.bijie_model:
            ablation(Data(arguments.data, "val"), arguments.bijie_model, Path(scratch))
        else:
            harm(Data(arguments.data, "val"), Path(scratch))


if __name__ == "__main__":
    main()
