"""SCALAR's loop, on a network whose learning can be predicted: a pixel's logit is linear in its colour."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from aftermap.core.model_card import ModelCard
from aftermap.core.progress import Progress
from aftermap.models.landslide import network as networks
from aftermap.models.landslide.scalar import self_training
from aftermap.models.landslide.scalar.self_training import PRESETS, AdaptationData, self_train
from aftermap.models.landslide.scoring import pooled_iou
from aftermap.models.landslide.tiles import Label, Tile
from aftermap.models.landslide.training import PaperBatches
from aftermap.models.training.loop import Schedule, fit
from torch import nn

FOREST, SCAR, BLUE_SCAR = (40, 110, 40), (170, 110, 40), (40, 110, 220)
both_presets = pytest.mark.parametrize("preset", PRESETS)


@pytest.fixture
def network(monkeypatch):
    """It ranks brown over green, and calls neither a landslide: their logits are about -2 and -6."""
    body = nn.Sequential()
    body.encoder = nn.Conv2d(3, 1, 1)
    body.encoder.weight.data, body.encoder.bias.data = torch.tensor([2.0, 0, 0]).view(1, 3, 1, 1), torch.tensor([-3.0])
    monkeypatch.setattr(networks, "_build", lambda *_: body)
    return networks.Segmenter(ModelCard("linear", "", "", [1], [1])).eval()


@pytest.fixture
def taught(monkeypatch):
    """Every batch that enters the loss."""
    batches, loss = [], self_training._loss
    monkeypatch.setattr(self_training, "_loss", lambda network, batch: batches.append(batch) or loss(network, batch))
    return batches


def tile(scar=SCAR, side=32, labelled=False):
    rgb, labels = np.full((side, side, 3), FOREST, np.uint8), np.zeros((side, side), np.uint8)
    rgb[: side // 4], labels[: side // 4] = scar, labelled
    return Tile(rgb, labels, 1)


def short(preset, **changes):
    return replace(PRESETS[preset], **{"epochs": 1, "steps": 4, "warm_up": 0, "crop": 32, "frozen": 0} | changes)


def adapt(network, preset, target, source=(), method="loc"):
    return self_train(network, AdaptationData(target, 1, source), preset, method, 0, Progress())


@both_presets
@pytest.mark.parametrize(("method", "iou"), [("loc", 1), ("dacs", 0)])
def test_loc_mends_a_threshold_that_a_fixed_boundary_cannot(network, preset, method, iou):
    assert pooled_iou(network, [tile(labelled=True)]) == 0
    adapt(network, short(preset, steps=40, encoder_rate=0.2), [tile()], method=method)
    assert pooled_iou(network, [tile(labelled=True)]) == iou


@both_presets
def test_classmix_alone_teaches_the_sources_landslides(network, preset):
    source = [tile(BLUE_SCAR, labelled=True)]
    adapt(network, short(preset, steps=80, encoder_rate=0.2, source_weight=0), [tile()], source)
    assert pooled_iou(network, source) == 1


@both_presets
def test_with_no_source_the_teachers_surest_landslides_are_pasted(network, taught, preset):
    adapt(network, short(preset, steps=8, encoder_rate=0), [tile()])
    labels = torch.cat([batch.labels for batch in taught])
    assert (labels == Label.LANDSLIDE).sum() / (labels < Label.UNMAPPED).sum() > 0.33


@both_presets
def test_padding_never_counts_in_the_loss(network, taught, preset):
    # The source has no landslide to paste, and the teacher labels every pixel that it is shown.
    adapt(network, short(preset, crop=64), [tile(side=16)], [tile(side=16)])
    assert len(taught) == 8
    assert max((crop < Label.UNMAPPED).sum() for batch in taught for crop in batch.labels) == 16 * 16


@both_presets
def test_only_the_mix_is_strongly_jittered_and_it_waits_for_the_warm_up(network, taught, preset):
    adapt(network, short(preset, steps=3, warm_up=2), [tile()], [tile(FOREST)])
    drifts = [(rgb[:, 1] - rgb[:, 0] * FOREST[1] / FOREST[0]).abs().max() for rgb, _ in taught]
    assert [drift > 1e-5 for drift in drifts] == [False, False, False, True]


@pytest.mark.parametrize(("preset", "tiles", "pixels"), [("quick", 96, 1_500_000), ("paper", 256, 4_000_000)])
def test_loc_samples_its_pixels_from_the_whole_pool(network, preset, tiles, pixels):
    # Only the pool's last tile has a scar, and the tiles after the pool would show in the count.
    target = [tile(FOREST, 256)] * (tiles - 1) + [tile(side=256)] * 20
    (epoch,) = adapt(network, short(preset, steps=1), target)
    forest, scar = epoch.counts[epoch.counts > 0]
    assert forest + scar == pixels
    assert scar / pixels == pytest.approx(0.25 / tiles, rel=0.1)


def test_with_no_valid_split_only_the_pasted_source_is_taught(network, taught):
    (epoch,) = adapt(network, short("paper", steps=1), [tile(FOREST)], [tile(labelled=True)])
    source, mix = taught
    assert epoch.rule.threshold_logit is None
    assert torch.equal(mix.labels != Label.UNMAPPED, source.labels == Label.LANDSLIDE)


def test_the_papers_source_training_warms_up_for_500_steps_and_averages_nothing(network):
    batches = PaperBatches([tile(labelled=True)], 1, Schedule(2, 2, 32, 0.501, 0), torch.device("cpu"))
    fit(network, batches, None, Progress())
    # Adam's first steps are each about as long as their rate, and weight decay adds a hundredth of the weight.
    assert network.body.encoder.bias.item() + 3 == pytest.approx((0.001 + 0.002) * 1.03, rel=0.02)
