import shutil
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import rasterio
import shapely
import torch
from aftermap.core.errors import OutputError
from aftermap.core.jobs.landslides import BUNDLED_MODEL
from aftermap.core.model_card import read_card
from aftermap.engine.landslides import sliding_windows
from aftermap.models.landslide.network import load_segmenter
from aftermap.tests.support.synthetic import placed, write_raster
from torch.nn import functional

CARD = read_card(BUNDLED_MODEL)
ANCHOR = min(CARD.anchors)
PAPER = {"preset": "paper", "adapt": False, "exact": True, "min_area": 0}


def by_the_book(rgb, corners, native_shape):
    """The paper's inference on a whole picture, in torch."""
    network = load_segmenter(BUNDLED_MODEL, CARD).eval()
    rows, columns = rgb.shape[:2]
    padded = np.pad(rgb, ((0, max(0, 512 - rows)), (0, max(0, 512 - columns)), (0, 0)), "reflect")
    picture = torch.from_numpy(padded).permute(2, 0, 1)[None] / 255
    total, count = torch.zeros(2, 1, 1, *padded.shape[:2])
    with torch.no_grad():
        for top, left in corners:
            place = np.s_[..., top : top + 512, left : left + 512]
            total[place] += network(picture[place])
            count[place] += 1
    logits = (total / count)[..., :rows, :columns]
    return functional.interpolate(logits, native_shape, mode="bilinear")[0, 0].sigmoid().numpy()


@pytest.mark.parametrize(
    ("shape", "corners", "block"),
    [((576, 400), [(0, 0), (64, 0)], 2048), ((128, 800), [(0, 0), (0, 256), (0, 288)], 320)],
)
def test_the_map_is_the_papers_whatever_the_blocks(hills, mapped, monkeypatch, tmp_path, shape, corners, block):
    monkeypatch.setattr(sliding_windows, "_BLOCK", block)
    anchored = np.tile(hills.rgb, (1, 2, 1))[-shape[0] :, -shape[1] :]
    native = anchored.repeat(4, 0).repeat(4, 1)
    # An eighth of the anchor, which the paper shrinks only four times.
    image = write_raster(tmp_path / "in.tif", native, placed(ANCHOR / 8))
    result = mapped(image, probability=tmp_path / "p.tif", **PAPER)
    expected = by_the_book(anchored, corners, native.shape[:2])
    with rasterio.open(tmp_path / "p.tif") as raster:
        assert raster.transform == placed(ANCHOR / 8)
        assert np.abs(raster.read(1) - expected).max() < 0.01
    assert result.shape.area / (ANCHOR / 8) ** 2 == pytest.approx((expected > 0.5).sum(), rel=0.02)
    assert result.count == cv2.connectedComponents((expected > 0.5).view(np.uint8))[0] - 1 > 0
    assert result.analysed.area == pytest.approx(native[..., 0].size * (ANCHOR / 8) ** 2)


def test_free_space_is_checked_for_the_native_grid(hills, mapped, tmp_path, monkeypatch):
    image = write_raster(tmp_path / "in.tif", hills.rgb.repeat(4, 0).repeat(4, 1), placed(ANCHOR / 4))
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=8e6))
    with pytest.raises(OutputError, match="needs about 24 MB"):
        mapped(image, probability=tmp_path / "p.tif", **PAPER)


def test_an_extent_and_an_earlier_image_work_on_the_native_grid(hills, mapped, tmp_path):
    image = write_raster(tmp_path / "in.tif", hills.rgb[:400, :400].repeat(2, 0).repeat(2, 1), placed(ANCHOR / 2))
    whole = mapped(image, **PAPER)
    west, south, _, north = whole.analysed.bounds
    extent = (west, south, whole.shape.centroid.x, north)
    part = mapped(image, extent=extent, probability=tmp_path / "p.tif", **PAPER)
    assert part.analysed.symmetric_difference(shapely.box(*extent)).area < 1
    assert 0 < part.shape.area == pytest.approx(whole.shape.intersection(part.analysed).area)
    with rasterio.open(tmp_path / "p.tif") as raster:
        assert raster.read(1, masked=True).count() * (ANCHOR / 2) ** 2 == pytest.approx(part.analysed.area, rel=0.01)
    assert mapped(image, before=shutil.copy(image, tmp_path / "old.tif"), **PAPER).count == 0
