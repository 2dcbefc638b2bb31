"""A landslide model as a block function."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import shapely

from ...core.jobs.landslides import MapOptions
from ...core.model_card import AFTER, fingerprint
from ...core.progress import Progress
from ...models.logits import logit
from ...models.runtime.devices import pick_device, uses_int8
from ...models.runtime.portable import ModelFolder
from ...models.runtime.runners import Runner, load_runner
from ..raster.grid import Block, Grid
from ..raster.stack import RasterStack, StackPixels
from ..tiling.segmentation import Segmentation
from .shift_tta import average_with_shifted
from .sliding_windows import SlidingWindows, on_native_grid


@dataclass(frozen=True)
class Inference:
    """The options' device may be "auto", since each worker of a cluster chooses its own."""

    model: ModelFolder
    options: MapOptions
    progress: Progress

    def runner(self) -> Runner:
        device = pick_device(self.options.device)
        return load_runner(self.model.folder, self.model.card.given([AFTER]), device, self.progress, self.options.exact)

    def logits(self, pixels: StackPixels, block: Block) -> np.ndarray:
        runner = self.runner()
        (logits,) = runner(pixels.after)
        if self.options.second_look and not runner.card.tiling.fixed:
            average_with_shifted(logits, logit(self.options.threshold), pixels.after, block, runner, self.progress)
        return logits

    def output_grid(self, stack: RasterStack, area: shapely.Geometry | None) -> tuple[Grid, shapely.Geometry | None]:
        """Return the grid that logits are thresholded on, and the area in its pixels."""
        if self.options.preset == "paper":
            stack, area = on_native_grid(stack, area)
        return stack.grid, area

    @property
    def segmentation(self) -> Segmentation | SlidingWindows:
        options, card, device = self.options, self.model.card, pick_device(self.options.device)
        settings = (fingerprint(self.model.folder), card, options.device, options.exact, options.second_look)
        if options.preset == "paper":
            return SlidingWindows(self.runner, settings, options.threshold, self.progress)
        tiling = card.tiling.on(device, uses_int8(card, device, options.exact))
        return Segmentation(self.logits, settings, tiling, options.threshold)
