"""The damage jobs' time on the CPU, beside a paper-style loop in the same run. Run it with `make damage-benchmark`."""

from __future__ import annotations

import argparse
import tempfile
import time
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import shapely
import torch
import transformers

from ...core.progress import Progress
from ...engine.damage.config import PipelineConfig, split_list
from ...engine.damage.pair import Pair
from ...engine.raster.scene import Scene
from ...engine.vector.layers import read_layer
from ...models.damage.ubdd.foundation import crop_around, open_pretrained
from ...models.damage.ubdd.hub import locate
from ...models.damage.ubdd.prompts import MARGIN, VisionLanguage
from ...recipes.data import Data, XbdPair
from ...tests.support.real.xbd_cases import save_footprints
from ...tests.support.worker_session import WorkerSession
from .timing import median_seconds


def paper_loop_seconds(tile: XbdPair, result: str) -> tuple[float, float]:
    """Time the paper's loop: SAM on the tile, then for each building a SAM decoding and a CLIP pass on each date.

    The boxes are given free. The second figure leaves out the time spent embedding the same prompts again.
    """
    config = PipelineConfig()
    with Scene(str(tile.pre)) as before, Scene(str(tile.post)) as after:
        pair = Pair(before, after, before.gsd, align=False)
        pixels, found = pair.read(pair.grid.box, Progress()), read_layer(result, "buildings")
        boxes = shapely.bounds(pair.to_grid(found.geometries, found.crs)).tolist()
    sam, sam_processor = open_pretrained(
        transformers.SamModel, locate(config.segmenter, Progress()), "SAM", ("sam",), "cpu"
    )
    language = VisionLanguage(locate(config.vision_language, Progress()), "cpu")
    tokens = language.tokens(split_list(f"{config.intact_prompts}; {config.damaged_prompts}", "prompts"))
    on_text, start = 0.0, time.perf_counter()
    with torch.inference_mode():
        inputs = sam_processor(pixels.before, input_boxes=[boxes], return_tensors="pt")
        embedding = sam.get_image_embeddings(inputs["pixel_values"])
        for box, prompt in zip(boxes, inputs["input_boxes"].float().split(1, dim=1)):
            masks = sam(image_embeddings=embedding, input_boxes=prompt, multimask_output=False).pred_masks
            sam_processor.post_process_masks(masks, inputs["original_sizes"], inputs["reshaped_input_sizes"])
            for rgb in (pixels.before, pixels.after):
                crop = language.processor(images=crop_around(rgb, box, MARGIN, config.crop), return_tensors="pt")
                language.model.get_image_features(**crop)
                on_text += median_seconds(partial(language.model.get_text_features, **tokens), repeats=1)
    seconds = time.perf_counter() - start
    return seconds, seconds - on_text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    tiles = Data(parser.parse_args().data, "val").xbd_pairs()
    tile = tiles[np.argsort([len(each.kinds) for each in tiles], kind="stable")[len(tiles) // 2]]
    with tempfile.TemporaryDirectory() as scratch, closing(WorkerSession()) as worker:
        output, footprints = f"{scratch}/result.gpkg", save_footprints(tile.buildings, Path(scratch) / "given.gpkg")
        run = partial(worker.run, pre=str(tile.pre), post=str(tile.post), output=output, device="cpu")
        jobs = {
            "assess_damage": partial(run, "assess_damage"),
            "assess_damage with footprints": partial(run, "assess_damage", footprints=footprints),
            "U-BDD, default": partial(run, "detect_damage_ubdd"),
            "U-BDD, SAM and prompts": partial(run, "detect_damage_ubdd", outliner="sam", scorer="prompts"),
        }
        times = {}
        for name, job in jobs.items():
            count = job()["count"]
            times[name] = median_seconds(job, repeats=1 if "SAM" in name else 3)
        baseline, text_once = paper_loop_seconds(tile, output)
    print(f"The val tile with the median number of buildings: {count} found.")
    print(f"Paper-style loop: {baseline:.1f} s, or {text_once:.1f} s without embedding the prompts again.")
    for name, seconds in times.items():
        print(f"{name}: {seconds:.2f} s, {baseline / seconds:.1f} times faster ({text_once / seconds:.1f}).")


if __name__ == "__main__":
    main()
