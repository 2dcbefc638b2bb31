import json
import math
from dataclasses import replace

import pytest
from aftermap.core.errors import ModelError
from aftermap.core.model_card import AFTER, BEFORE, Input, RoofFinder, Tiling, read_card

FORMAT_1 = {
    "name": "Old",
    "architecture": "LightFPN",
    "encoder": "efficientnet_lite0.ra_in1k",
    "anchors": [0.8, 3],
    "source_gsds": [0.8],
    "task": "landslide",
    "levels": [2.0, 1.5, 1.0, 0.1, 0.0, 0.2],
    "boundary": -0.5,
    "format_version": 1,
}


@pytest.fixture
def read(tmp_path):
    def read(fields):
        (tmp_path / "weights.safetensors").touch()
        (tmp_path / "model.json").write_text(json.dumps(fields))
        return read_card(tmp_path)

    return read


@pytest.mark.parametrize(
    ("change", "bands", "tiling", "finder"),
    [
        ({}, 3, Tiling(1024, 96), None),
        ({"architecture": "Segformer", "encoder": "mit_b0"}, 3, Tiling(384, 64, fixed=True), None),
        ({"architecture": "PairFPN", "task": "damage"}, 6, Tiling(1024, 96), RoofFinder(0.4, 0.72, 5)),
    ],
)
def test_a_format_1_card_opens_whole_and_is_saved_as_format_2(read, tmp_path, change, bands, tiling, finder):
    card = read(FORMAT_1 | change)
    assert (card.bands, card.tiling, card.roof_finder, card.format_version) == (bands, tiling, finder, 2)
    assert (card.colour_correction, card.logit_offset) == (FORMAT_1["levels"], -0.5)
    card.write(tmp_path)
    assert read_card(tmp_path) == card


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("logit_offset", math.nan),
        ("logit_offset", "0"),
        ("logit_offset", 1e9),
        ("mean", [0.5, math.nan, 0.5]),
        ("mean", [124, 116, 104]),
        ("std", [0.2, 0.2, math.inf]),
        ("std", [0.2, 0.2]),
        ("anchors", [math.nan]),
        ("anchors", []),
        ("colour_correction", [0, 1, 1, 0, 0, 0]),
        ("half_size_view", "no"),
        ("inputs", [{"name": "before"}]),
        ("inputs", [{"name": "after"}, {"name": "radar"}]),
        ("tiling", {"block": 1000}),
        ("roof_finder", None),
        ("roof_finder", {"edge_logit": 0.4, "least_confidence": 72, "reach": 5}),
    ],
)
def test_an_impossible_value_is_refused_by_name(read, tmp_path, key, value):
    read(FORMAT_1 | {"architecture": "PairFPN", "task": "damage"}).write(tmp_path)
    with pytest.raises(ModelError, match=rf"model\.json is damaged \({key} cannot be"):
        read(json.loads((tmp_path / "model.json").read_bytes()) | {key: value})


def test_a_format_1_card_is_checked_too(read):
    with pytest.raises(ModelError, match="logit_offset cannot be nan"):
        read(FORMAT_1 | {"boundary": math.nan})


def test_only_an_optional_input_may_be_left_out(read):
    card = replace(read(FORMAT_1), inputs=(Input(BEFORE, optional=True), Input(AFTER)))
    assert (card.given([AFTER]).bands, card.given([AFTER, BEFORE]).bands) == (3, 6)
    with pytest.raises(ModelError, match="needs the after image"):
        card.given([BEFORE])
