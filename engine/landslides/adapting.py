"""Adapting a model to scenes: the "Adapt a landslide model" job, and the same step inside "Map landslides"."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from ...core.errors import InputError
from ...core.jobs.landslides import AdaptationOptions, AdaptOptions
from ...core.model_card import AFTER, CARD_FILE, CHIPS_FILE, WEIGHTS_FILE, ModelCard, model_label
from ...core.outputs.planning import MODEL_REPORT_FILE
from ...core.progress import Progress
from ...models.landslide.scalar.guard import Predict
from ...models.landslide.scalar.outcome import Outcome
from ...models.landslide.scalar.scene_calibration import is_unsure, try_colour_correction, try_colour_model
from ...models.runtime.devices import pick_device
from ...models.runtime.portable import ModelFolder
from ...models.runtime.runners import load_runner
from ..output.outputs import new_model_folder, page_output, plan_outputs
from ..raster.scene import open_scene
from ..raster.stack import RasterStack
from .adaptation_report import adaptation_report
from .anchoring import anchored_grid, open_model
from .sampling import Target, sample_with_landslides

UNSURE = (
    "The model is unsure of this imagery, so the map may miss landslides or show false ones. Compare it with the "
    "imagery before you act on it. A pre-event image or a DEM removes false ones; for missed ones, review some "
    "twenty places and use 'Improve from my verdicts'."
)


class Adapted(NamedTuple):
    model: ModelFolder
    outcome: Outcome


def adapt_landslide_model(options: AdaptOptions, progress: Progress) -> dict[str, Any]:
    """Save a model that is adapted to the imagery, or the starting one if the guard keeps it."""
    folder, card = open_model(options.model)
    places = plan_outputs(options)
    targets: list[Target] = []
    for raster in options.input:
        with open_scene(raster, options.bands, options.gsd) as scene:
            targets.append((RasterStack({AFTER: scene}, anchored_grid(scene, card, progress, options.preset)), None))
    names = [stack.name for stack, _ in targets]
    summary = f"{card.name} to {', '.join(names[:3])}" + (f" and {len(names) - 3} more" if len(names) > 3 else "")
    # Sampling opens a lone raster again, and keeps it open.
    with tempfile.TemporaryDirectory() as scratch, closing(targets[0][0]):
        adapted = adapt_model(targets, ModelFolder(folder, card), options, Path(scratch), progress)
        if not adapted:
            raise InputError(f"{names[0]} is nearly all nodata; clip it to its data.")
        model, outcome = adapted
        progress.log(outcome.verdict)
        report = adaptation_report(summary, outcome)
        copies = [page_output(places["report"], report)] if options.report else []
        with new_model_folder(places["output"], *copies) as staging:
            for file in (model.folder / CARD_FILE, model.folder / WEIGHTS_FILE, folder / CHIPS_FILE):
                if file.exists():
                    shutil.copyfile(file, staging / file.name)
            if outcome.done:
                lineage: dict[str, Any] = {"name": f"{card.name}, adapted", "parent": model_label(folder, card)}
                replace(model.card, **lineage, metrics={}, training={"adapted": summary}).write(staging)
            (staging / MODEL_REPORT_FILE).write_text(report, encoding="utf-8")
    progress.on_percent(100)
    before, after = (float(each.flagged.mean()) for each in (outcome.before, outcome.after))
    return {"adapted": int(bool(outcome.done)), "flagged_before": before, "flagged_after": after}


def adapt_model(
    targets: Sequence[Target], model: ModelFolder, options: AdaptationOptions, made: Path, progress: Progress
) -> Adapted | None:
    """Adapt as the options ask, and warn if the model stays unsure. Any new weights are saved in `made`.

    Return None if the targets show no ground.
    """
    if options.self_trains:
        from .self_training import self_train_model

        answer = self_train_model(targets, replace(model, card=model.card.uncalibrated), options, made, progress)
    else:
        answer = calibrate(targets, model, options, progress)
    if answer and is_unsure(answer[1]):
        progress.warn(UNSURE)
    return Adapted(*answer) if answer else None


def calibrate(
    targets: Sequence[Target], model: ModelFolder, options: AdaptationOptions, progress: Progress
) -> Adapted | None:
    """Fit the model's card to the targets' colours, where that helps."""
    card, exact = model.card.uncalibrated, getattr(options, "exact", False)

    def predictor(candidate: ModelCard) -> Predict:
        return load_runner(model.folder, candidate, pick_device(options.device), progress, exact).tile_logits

    tiles, maps = sample_with_landslides(targets, predictor(card), options.seed, progress)
    if not tiles:
        return None
    card, outcome = try_colour_model(*try_colour_correction(card, predictor, tiles, maps))
    return Adapted(ModelFolder(model.folder, card), outcome)
