"""What two scenes must have in common, and how they must differ, to be one place before and after an event."""

from __future__ import annotations

from pathlib import Path

from ...core.errors import InputError
from ...core.inputs.dates import side_of_event
from ...core.model_card import AFTER, BEFORE
from .ground import is_local
from .scene import Scene


def check_placed_alike(before: Scene, after: Scene) -> None:
    if (before.crs is None) != (after.crs is None):
        raise InputError(f"Only one of {before.name} and {after.name} is georeferenced; georeference the other.")
    if (is_local(before.crs) or is_local(after.crs)) and before.crs != after.crs:
        local, other = (before, after) if is_local(before.crs) else (after, before)
        raise InputError(
            f"{local.name} is in a local CRS, which has no place on the Earth, and {other.name} is in another; "
            "assign the CRS that it was made in."
        )


def same_image_error(before: Scene, after: Scene) -> InputError:
    both = f"{after.name} is given as both dates" if before.name == after.name else ""
    return InputError(
        f"{both or f'{before.name} and {after.name} are the same image'}, so no change can show; "
        "choose an image from before the event, or give the one from after alone."
    )


def check_order(before: Scene, after: Scene) -> None:
    """Refuse one file as both dates, and dates that their metadata or their names show to be swapped.

    A doubt becomes one of the later scene's warnings.
    """
    first, second = (
        {Path(part.path).resolve() for part in each.source.parts or [each.source]} for each in (before, after)
    )
    if first == second and before.bands == after.bands:
        raise same_image_error(before, after)
    swap = "give the earlier image as the one from before"
    if before.acquired and after.acquired and before.acquired != after.acquired:
        if before.acquired > after.acquired:
            raise InputError(
                f"Before and after are swapped: {before.name} was taken on {before.acquired}, and {after.name} on "
                f"{after.acquired}; {swap}."
            )
        if min(after.dates) <= before.acquired:
            after.warnings.append(f"Part of {after.name} is no newer than {before.name}, so it may not show the event.")
        return
    sides = [side_of_event(each.name) for each in (before, after)]
    if sides[0] == sides[1] or None in sides:
        folders = [side_of_event(Path(each.path).parent.name) for each in (before, after)]
        sides = folders if folders[0] != folders[1] and None not in folders else sides
    if sides == [AFTER, BEFORE]:
        raise InputError(
            f"By their names, before and after are swapped: {before.name} is given as before, and {after.name} as "
            f"after; {swap}. If the names are wrong, rename the files."
        )
    if sides in ([AFTER, None], [None, BEFORE]):
        after.warnings.append(
            f"By their names, {before.name} may be from after the event, and {after.name} from before."
        )
