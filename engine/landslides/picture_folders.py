"""Training sets that come as folders of images and masks, such as CAS Landslide and Bijie."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ...core.errors import InputError, UnknownResolution
from ...core.progress import Progress
from ...models.landslide.tiles import Tile
from .inventory import picture_tile

_IMAGES, _MASKS = ("images", "image", "img"), ("masks", "mask")
_SUFFIXES = (".tif", ".tiff", ".png", ".jpg", ".jpeg", ".jp2", ".bmp")
_WITHOUT_LANDSLIDES = re.compile(r"non?[-_ ]?landslides?|negatives?", re.IGNORECASE)
_STATED_GSD = re.compile(r"(?<![\d.,])(\d+(?:[.,]\d+)?) ?(c?m)(?![a-z])", re.IGNORECASE)


class Picture(NamedTuple):
    image: Path
    mask: Path | None
    gsd: float | None  # from a folder's name

    def read(self, usual_gsd: float | None, progress: Progress, bands: Sequence[int] | None = None) -> Tile:
        try:
            return picture_tile(self.image, self.mask, self.gsd, progress, bands)
        except UnknownResolution:
            if usual_gsd is None:
                raise InputError(
                    f"The ground resolution of {self.image} is unknown; give it in metres, "
                    "or put it in the folder's name, as in uav_0.2m."
                ) from None
            return picture_tile(self.image, self.mask, usual_gsd, progress, bands)


def _files(folder: Path) -> list[Path]:
    """List a folder's pictures by their numbers, which is the order in which tiles are cut from a scene."""
    files = [file for file in folder.iterdir() if file.suffix.lower() in _SUFFIXES and not file.name.startswith(".")]
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda number: number[0].zfill(12), file.name))


def _stated_gsd(names: Sequence[str]) -> float | None:
    for name in reversed(names):
        if found := _STATED_GSD.search(name):
            return float(found[1].replace(",", ".")) / (100 if found[2].lower() == "cm" else 1) or None
    return None


def find_pictures(root: Path) -> list[list[Picture]]:
    """Return the images under `root` with their masks, as one list for each folder of images."""
    root, sets = root.absolute(), []
    for parent, children, _ in sorted(os.walk(root, followlinks=True)):
        named = {child.lower(): Path(parent, child) for child in children}
        images, masks = (next((named[name] for name in names if name in named), None) for names in (_IMAGES, _MASKS))
        if images is None:
            continue
        if masks is None and not _WITHOUT_LANDSLIDES.fullmatch(images.parent.name):
            raise InputError(f"{images} has no folder of masks beside it; add one, or name its parent non-landslide.")
        by_stem = {mask.stem: mask for mask in _files(masks)} if masks else {}
        gsd = _stated_gsd(images.parent.relative_to(root.parent).parts)
        pictures = [Picture(image, by_stem.get(image.stem), gsd) for image in _files(images)]
        if masks and (unpaired := [picture.image for picture in pictures if picture.mask is None]):
            raise InputError(f"{unpaired[0]} has no mask of the same name in {masks}; add it, or remove the image.")
        sets.append(pictures)
    if not any(sets):
        raise InputError(f"{root} holds no images; choose a folder with images (or image, or img) and masks in it.")
    return sets
