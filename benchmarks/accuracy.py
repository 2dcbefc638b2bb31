"""The landslide job's accuracy with default options, pooled over the `val` parts. Run it with `make accuracy`."""

from __future__ import annotations

import argparse
import tempfile
from pathlib import Path

from ..recipes.data import PICTURE_GSDS, Data
from ..tests.support import recolouring
from .cases import flagged_share, labelled_cases, pooled_iou
from .seams import print_agreements

SETS = ("bijie", "hokkaido", "jiuzhaigou")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model")
    parser.add_argument("--quick", action="store_true", help="skip the recoloured imagery")
    arguments = parser.parse_args()
    data = Data(arguments.data, "val")
    print(f"| IoU | {' | '.join(name.title() for name in SETS)} |\n|---|---|---|---|")
    for look in (None,) if arguments.quick else (None, *recolouring.NAMES):
        with tempfile.TemporaryDirectory() as scratch:
            scores = [
                pooled_iou(labelled_cases(data, name, Path(scratch), look), model=arguments.model) for name in SETS
            ]
        print(f"| {look or 'as published'} | {' | '.join(f'{score:.3f}' for score in scores)} |", flush=True)

    events = data.xbd_images("pre")
    events["all of those, pooled"] = [image for images in events.values() for image in images]
    events["Joplin (in no training set)"] = [arguments.data / "pairs" / "joplin" / "pre.tif"]
    print("\n| Landslide-free ground | Tiles | Flagged |\n|---|---|---|")
    for event, images in events.items():
        print(f"| {event} | {len(images)} | {flagged_share(images, model=arguments.model):.2%} |", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        print_agreements(data.hokkaido_mosaic(6), PICTURE_GSDS["hokkaido"], Path(scratch), arguments.model)


if __name__ == "__main__":
    main()
