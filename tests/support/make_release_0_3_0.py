"""Writes release_0_3_0.zip: results and model folders that release 0.3.0 made from generated scenes.

Run it with that release (commit 3df267c) on the path as `aftermap`. The networks are tiny and mostly zeros, so that
they compress.
"""

import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
import pyogrio
import shapely
import torch
from aftermap.engine.cli import main
from aftermap.models.card import ModelCard
from aftermap.models.damage.network import PairNetwork
from aftermap.models.landslide import chips
from aftermap.models.landslide.network import Segmenter, save_segmenter
from aftermap.models.landslide.tiles import Tile
from aftermap.models.weights import load_weights, save_weights
from aftermap.tools.scenery import landslide_scene
from aftermap.tools.synthetic import UTM, placed, write_raster
from aftermap.tools.town import town_pair
from torch.nn.functional import binary_cross_entropy_with_logits, interpolate

ENCODER = "test_efficientnet"
JPEG = {"compress": "jpeg", "photometric": "ycbcr", "jpeg_quality": 85, "tiled": True}


def run(*arguments):
    assert main([*map(str, arguments)]) == 0


def prune(network):
    """Keep a fixed few of each large kernel's weights."""
    for kernel in network.parameters():
        if kernel.ndim > 1 and kernel.numel() > 600:
            kernel.data *= torch.rand(kernel.shape, generator=torch.Generator().manual_seed(0)) < 600 / kernel.numel()


def train(network, outputs, pixels, *masks):
    layers = [torch.tensor(each).permute(2, 0, 1).float() for each in (pixels / 255, *masks)]
    optimiser = torch.optim.Adam(network.parameters(), 0.01)
    for corners in torch.randint(len(pixels) - 128, (60, 3, 2)):
        crops, *truths = (torch.stack([each[:, y : y + 128, x : x + 128] for y, x in corners]) for each in layers)
        pairs = [(each, interpolate(true, each.shape[2:])) for each, true in zip(outputs(crops), truths)]
        optimiser.zero_grad()
        sum(binary_cross_entropy_with_logits(*pair) for pair in pairs).backward()
        optimiser.step()
        prune(network)


def review(path, layer):
    """Mark the first two features as reviewed."""
    with closing(sqlite3.connect(path)) as database, database:
        for name in ("IsEmpty", "MinX", "MaxX", "MinY", "MaxY"):  # The index's triggers name them, but do not fire.
            database.create_function(f"ST_{name}", 1, int)
        database.execute(f"UPDATE {layer} SET reviewed = 1, det_method = 'Semi-automatic extraction' WHERE fid <= 2")


def landslides(folder):
    rgb, scars = landslide_scene(768, seed=1)
    image, model = write_raster(folder / "hills.tif", rgb, **JPEG), folder / "landslide_model"
    for suffix in ("gpkg", "shp", "geojson"):
        run("landslides", image, "-o", folder / f"landslides.{suffix}")
    review(folder / "landslides.gpkg", "landslides")
    levels = [1.5, 1.2, 0.8, 0.1, 0.05, 0.0]  # As adapting leaves them, with a boundary.
    card = ModelCard("Tiny", "LightFPN", ENCODER, [0.8], [0.8], half_size_view=True, levels=levels, boundary=-3.0)
    network = Segmenter(card)
    train(network, lambda crops: [network.predict(crops)], rgb, scars[..., None])
    save_segmenter(model, card, network)
    chips.COUNT, chips.SIZE = 2, 64
    chips.save_chips(model, [Tile(rgb, scars.astype(np.uint8), 0.8)])
    run("landslides", image, "--model", model, "--exact", "-o", folder / "by_landslide_model.gpkg")


def damage(folder, scratch):
    town = town_pair(512, seed=1)
    pair = [write_raster(folder / f"{date}.tif", getattr(town, date), placed(0.5), **JPEG) for date in town._fields[:2]]
    run("damage", *pair, "-o", folder / "buildings.gpkg")
    review(folder / "buildings.gpkg", "buildings")
    houses = shapely.to_wkb(shapely.polygons(np.stack(placed(0.5) * np.moveaxis(town.corners, -1, 0), -1)))
    grades = np.where(town.ruined, "Destroyed", "No visible damage").astype(object)
    footprints = folder / "footprints.geojson"
    pyogrio.raw.write(footprints, houses, [grades], ["grade"], geometry_type="Polygon", crs=UTM)
    card = ModelCard("Tiny", "PairFPN", ENCODER, [0.5], [0.5], task="damage")
    network, blank = PairNetwork(card), np.zeros((512, 512, 2), np.uint8)
    corners = town.corners.round().astype(np.int32)
    masks = [cv2.fillPoly(blank.copy(), list(each), (1, 1)) for each in (corners, corners[town.ruined])]
    train(network, lambda crops: network(crops)[:2], np.dstack(town[:2]), *masks)
    save_weights(scratch, network)
    card.write(scratch)
    model, given = folder / "damage_model", (*pair, "--footprints", footprints)
    run("train-damage", *given, "--model", scratch, "--scorer", "pair", "--steps", 2, "-o", model)
    prune(load_weights(model, network))
    save_weights(model, network)
    run("damage", *given, "--model", model, "--exact", "-o", folder / "by_damage_model.gpkg")


if __name__ == "__main__":
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as made, tempfile.TemporaryDirectory() as scratch:
        landslides(Path(made))
        damage(Path(made), Path(scratch))
        shutil.make_archive(str(Path(__file__).with_name("release_0_3_0")), "zip", made)
