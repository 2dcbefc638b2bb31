import string
from types import SimpleNamespace

import numpy as np
import pyproj
import pytest
import shapely
from aftermap.core.outputs.rule import Destination
from aftermap.engine.output.outputs import Result, write_results
from aftermap.engine.raster.ground import apply_affine, reproject
from aftermap.engine.vector.layers import Layer, read_layer
from aftermap.tests.support.synthetic import UTM, placed, write_raster
from aftermap.tests.support.town import town_pair


@pytest.fixture(scope="session")
def save_layer(tmp_path_factory):
    def save(polygons, crs=UTM, **fields):
        path = tmp_path_factory.mktemp("layer") / "layer.gpkg"
        geometries = reproject(np.array(list(polygons), object), pyproj.CRS(UTM), pyproj.CRS(crs))
        layer = Layer(
            geometries,
            {name: column if hasattr(column, "dtype") else np.array(column) for name, column in fields.items()},
            pyproj.CRS(crs),
        )
        write_results([Result(layer, Destination(path, "houses"), "buildings")], "")
        return path

    return save


@pytest.fixture(scope="session")
def make_town(tmp_path_factory, save_layer):
    def make(size, seed=0):
        folder, town = tmp_path_factory.mktemp("town"), town_pair(size, seed)
        houses = apply_affine(shapely.polygons(town.corners), placed(0.5))
        return SimpleNamespace(
            **town._asdict(),
            pre=write_raster(folder / "pre.tif", town.before, placed(0.5)),
            post=write_raster(folder / "post.tif", town.after, placed(0.5)),
            houses=houses,
            footprints=save_layer(houses),
            grades=np.where(town.ruined, "Destroyed", "No visible damage").astype(object),
        )

    return make


@pytest.fixture(scope="session")
def town(make_town):
    return make_town(512)


@pytest.fixture(scope="session")
def hamlet(make_town):
    return make_town(208, seed=2)


@pytest.fixture(scope="session")
def assess(run, tmp_path_factory):
    def assess(place, job="assess_damage", **options):
        output = tmp_path_factory.mktemp("assessed") / "out.gpkg"
        result = run(job, **{"pre": place.pre, "post": place.post, "output": output, **options})
        result.output, result.layer = output, read_layer(str(output), "buildings")
        result.grades, result.scores = result.layer.fields["damage_gra"], result.layer.fields["dmg_score"]
        result.origins = result.layer.fields["origin"]
        result.flagged = np.isin(result.grades, ["Destroyed", "Damaged", "Possibly damaged"])
        result.analysed = shapely.union_all(read_layer(str(output), "analysed_area").geometries)
        return result

    return assess


@pytest.fixture(scope="session")
def tiny_clip(tmp_path_factory):
    """The real classes and processor, with random weights."""
    import torch
    import transformers

    folder = tmp_path_factory.mktemp("clip")
    words = [
        *string.ascii_lowercase,
        *(f"{letter}</w>" for letter in string.ascii_lowercase),
        "<|startoftext|>",
        "<|endoftext|>",
    ]
    small = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    text = small | {"vocab_size": len(words), "bos_token_id": len(words) - 2, "eos_token_id": len(words) - 1}
    torch.manual_seed(0)
    config = transformers.CLIPConfig(
        text_config=text, vision_config=small | {"image_size": 32, "patch_size": 8}, projection_dim=16
    )
    transformers.CLIPModel(config).save_pretrained(folder)
    tokenizer = transformers.CLIPTokenizer(vocab={word: index for index, word in enumerate(words)}, merges=[])
    pictures = transformers.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size={"height": 32, "width": 32})
    transformers.CLIPProcessor(pictures, tokenizer).save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def tiny_grounding_dino(tmp_path_factory):
    """The real classes and processor, with random weights. The full stop has BERT's own number, which it looks for."""
    import torch
    import transformers

    folder = tmp_path_factory.mktemp("grounding-dino")
    words = [f"[unused{index}]" for index in range(1100)]
    for index, word in {
        0: "[PAD]",
        100: "[UNK]",
        101: "[CLS]",
        102: "[SEP]",
        103: "[MASK]",
        1012: ".",
        1050: "building",
    }.items():
        words[index] = word
    torch.manual_seed(0)
    config = transformers.GroundingDinoConfig(
        backbone_config=transformers.SwinConfig(embed_dim=8, depths=[1] * 4, num_heads=[1] * 4, out_indices=[2, 3, 4]),
        text_config={
            "hidden_size": 8,
            "num_attention_heads": 2,
            "num_hidden_layers": 1,
            "intermediate_size": 8,
            "vocab_size": 1100,
        },
        **{"d_model": 32, "encoder_layers": 1, "decoder_layers": 2, "encoder_ffn_dim": 16, "decoder_ffn_dim": 16},
        **{"encoder_attention_heads": 4, "decoder_attention_heads": 4, "num_queries": 12},
    )
    transformers.GroundingDinoForObjectDetection(config).save_pretrained(folder)
    tokenizer = transformers.BertTokenizer(vocab={word: index for index, word in enumerate(words)})
    pictures = transformers.GroundingDinoImageProcessor(size={"shortest_edge": 224, "longest_edge": 224})
    transformers.GroundingDinoProcessor(pictures, tokenizer).save_pretrained(folder)
    return folder
