import numpy as np
import pytest
import torch
from aftermap.models.landslide.augment import compose, photometric
from aftermap.models.landslide.sampler import CropSampler, EpochSampler
from aftermap.models.landslide.tiles import Label, Tile, TileGroup
from aftermap.models.training.batch_rng import BatchRng

CPU = torch.device("cpu")


def tile(rows, columns, blue):
    labels = np.random.default_rng(0).integers(2, size=(rows, columns), dtype=np.uint8)
    return Tile(np.dstack([labels * 255, 255 - labels * 255, np.full_like(labels, blue)]), labels, 1)


def test_crops_keep_pixels_with_their_labels_and_pad_with_nodata():
    crops = CropSampler([TileGroup([tile(40, 90, 9), tile(200, 30, 9)])], CPU, 0).draw(BatchRng(0, 0, 32, CPU), 64)
    padding = crops.labels[:, 0] == Label.NODATA
    assert torch.equal(crops.rgb[:, 0] == 1, crops.labels[:, 0] == Label.LANDSLIDE)
    assert torch.equal(crops.rgb.sum(1) == 0, padding)
    assert padding.flatten(1).any(1).all()


def test_groups_get_their_share_whatever_their_size():
    sampler = CropSampler([TileGroup([tile(20, 20, 255)], 3), TileGroup([tile(300, 300, 0)] * 4, 1)], CPU, 0)
    assert sampler.draw(BatchRng(0, 0, 800, CPU), 8).rgb[:, 2].amax((1, 2)).mean() == pytest.approx(0.75, abs=0.05)


def test_augmented_crops_are_pictures_with_black_nodata_that_repeat_under_a_seed():
    sampler = CropSampler([TileGroup([tile(50, 50, 90)])], CPU, 0)
    first, again, other = (
        photometric(compose(sampler.draw(rng, 64, 0.7, 1.6, 0.3), rng), rng)
        for rng in (BatchRng(seed, 5, 64, CPU) for seed in (1, 1, 2))
    )
    assert torch.equal(first.rgb, again.rgb)
    assert not torch.equal(first.rgb, other.rgb)
    assert 0 <= first.rgb.min() < first.rgb.max() <= 1
    assert first.rgb.masked_select(first.labels == Label.NODATA).mean() < 0.01


def test_the_papers_loader_shows_each_tile_once_an_epoch_in_a_new_order():
    sampler = EpochSampler([tile(20, 20, blue) for blue in range(12)], 0)
    blues = torch.cat([sampler.draw(BatchRng(0, step, 8, CPU), 8).rgb[:, 2, 0, 0] for step in range(3)])
    first, second = (blues * 255).round().view(2, 12).tolist()
    assert first != second
    assert sorted(first) == sorted(second) == list(range(12))


def test_the_papers_loader_bounds_the_zoom_and_pads_by_reflection_with_no_labels():
    plain = Tile(np.full((80, 160, 3), 255, np.uint8), np.ones((80, 160), np.uint8), 0.1)
    crops = EpochSampler([plain], 0, anchor=1).draw(BatchRng(0, 0, 4, CPU), 64)
    assert (crops.rgb == 1).all()
    assert crops.labels.flatten().bincount().tolist() == [0, 4 * 20 * 40, 4 * (64 * 64 - 20 * 40)]


def test_the_papers_loader_flips_and_turns_pixels_with_their_labels():
    crops = EpochSampler([tile(16, 16, 9)], 0).draw(BatchRng(0, 0, 64, CPU), 16)
    assert torch.equal(crops.rgb[:, 0] == 1, crops.labels[:, 0] == Label.LANDSLIDE)
    assert len(crops.labels.unique(dim=0)) == 8
