"""What the speed benchmarks share: a clock, and scenes of any size."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from xml.sax.saxutils import escape  # nosec B406: it only writes

import numpy as np
import rasterio
import torch

from ...engine.landslides.anchoring import open_model
from ...models.landslide.network import Segmenter, save_segmenter
from ...models.landslide.scoring import tile_logits
from ...tests.support.scenery import landslide_scene
from ...tests.support.synthetic import write_raster


def median_seconds(action: Callable[[], object], repeats: int = 3) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def in_turns(*timings: Callable[[], float], repeats: int = 3) -> list[float]:
    """Return each function's median time. They run in turns, since a shared computer's speed drifts."""
    rounds = [[timing() for timing in timings] for _ in range(repeats)]
    return [statistics.median(times) for times in zip(*rounds)]


def save_scene(path: Path, rgb: np.ndarray, **placing: object) -> Path:
    return write_raster(path, rgb, tiled=True, compress="deflate", **placing)  # type: ignore[arg-type]


def repeated(image: Path, width: int, height: int) -> Path:
    """Write a mosaic that shows one image over and over."""
    with rasterio.open(image) as raster:
        size = f'xSize="{raster.width}" ySize="{raster.height}"'
        corners = [(x, y) for y in range(0, height, raster.height) for x in range(0, width, raster.width)]
        numbers = ",".join(map(repr, raster.transform.to_gdal()))
        place = f"<SRS>{escape(raster.crs.to_wkt())}</SRS><GeoTransform>{numbers}</GeoTransform>"
    bands = (
        f'<VRTRasterBand dataType="Byte" band="{band}">'
        + "".join(
            f'<SimpleSource><SourceFilename relativeToVRT="1">{escape(image.name)}</SourceFilename>'
            f'<SourceBand>{band}</SourceBand><SrcRect xOff="0" yOff="0" {size}/>'
            f'<DstRect xOff="{x}" yOff="{y}" {size}/></SimpleSource>'
            for x, y in corners
        )
        + "</VRTRasterBand>"
        for band in (1, 2, 3)
    )
    mosaic = image.with_name(f"{image.stem}-{width}x{height}.vrt")
    mosaic.write_text(
        f'<VRTDataset rasterXSize="{width}" rasterYSize="{height}">{place}{"".join(bands)}</VRTDataset>',
        encoding="utf-8",
    )
    return mosaic


def untrained_model(folder: Path, architecture: str, encoder: str) -> Segmenter:
    """Make a model with random weights, which flags one pixel in two hundred, so that there are outlines to draw."""
    card = replace(open_model(None)[1], architecture=architecture, encoder=encoder, half_size_view=False)
    card = card.with_usual_tiling()
    torch.manual_seed(0)
    network, rgb = Segmenter(card), landslide_scene(512)[0]
    torch.optim.swa_utils.update_bn([torch.from_numpy(rgb).permute(2, 0, 1)[None] / 255], network)
    network.logit_offset = float(np.quantile(tile_logits(network.eval(), rgb), 0.995))
    save_segmenter(folder, card, network)
    return network
