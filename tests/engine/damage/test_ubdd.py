import os
import shutil
import subprocess
import sys

import cv2
import numpy as np
import pytest
import shapely
import torch
import transformers
from aftermap.core.errors import ModelError
from aftermap.core.jobs.damage import UbddOptions
from aftermap.core.progress import Progress
from aftermap.engine.damage.config import PAPER_CONFIG, PipelineConfig, with_choices
from aftermap.models.damage.measures import auc
from aftermap.models.damage.stages import Instance, View
from aftermap.models.damage.ubdd import detectors
from aftermap.models.damage.ubdd.foundation import crop_around
from aftermap.models.damage.ubdd.hub import locate
from aftermap.models.damage.ubdd.hub_models import DEFAULTS
from aftermap.models.damage.ubdd.prompts import VisionLanguage, soundness
from aftermap.models.damage.ubdd.sam import Sam
from aftermap.models.runtime.cache import cache_folder

UBDD = "detect_damage_ubdd"


def test_the_default_finds_ruins_with_no_labels_and_never_says_destroyed(town, assess):
    result = assess(town, UBDD, footprints=town.footprints)
    assert auc(result.scores, town.ruined) > 0.99
    assert (result.flagged == town.ruined).mean() > 0.9
    assert result.destroyed == 0
    assert "dinov2-small" in result.provenance


def test_sam_outlines_houses_from_their_boxes(hamlet):
    houses = shapely.polygons(hamlet.corners)
    boxes = [Instance.of_box(bounds, hamlet.before.shape) for bounds in shapely.bounds(shapely.buffer(houses, 3))]
    view = View(*(np.pad(rgb, ((32, 0), (64, 0), (0, 0))) for rgb in (hamlet.before, hamlet.after)))
    boxes = [box._replace(left=box.left + 64, top=box.top + 32) for box in boxes]
    for house, patch in zip(houses, Sam(locate(DEFAULTS["segmenter"], Progress()), "cpu")(view, boxes), strict=True):
        rows, columns = np.nonzero(patch.mask)
        inside = shapely.contains_xy(house, columns + patch.left - 63.5, rows + patch.top - 31.5).sum()
        assert inside / (house.area + len(rows) - inside) > 0.7
        assert patch.proposal in [box.box for box in boxes]


def test_metas_checkpoints_give_the_masks_of_segment_anything_itself(hamlet, tmp_path):
    from segment_anything import SamPredictor, sam_model_registry

    torch.manual_seed(0)
    model = sam_model_registry["vit_b"]().eval()
    torch.save(model.state_dict(), tmp_path / "sam.pth")
    sam, box = Sam(tmp_path / "sam.pth", "cpu"), Instance.of_box((40, 60, 140, 150), hamlet.before.shape)
    # The encoder is the same object on both sides, and takes most of a minute.
    model.image_encoder.blocks = sam._model._model.image_encoder.blocks = torch.nn.ModuleList()
    (patch,) = sam(View(hamlet.before, hamlet.after), [box])
    predictor = SamPredictor(model)
    predictor.set_image(hamlet.before)
    theirs = predictor.predict(box=np.array(box.box), multimask_output=False)[0][0][patch.place]
    assert 0.05 < theirs.mean() < 0.95
    assert (theirs == patch.mask).mean() > 0.93


def test_a_checkpoint_cannot_run_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"image_encoder.pos_embed": Trap()}, tmp_path / "sam.pth")
    with pytest.raises(ModelError, match="not a SAM checkpoint"):
        Sam(tmp_path / "sam.pth", "cpu")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("kind", ["clip", "siglip"])
def test_text_embedded_once_gives_the_models_own_logits(hamlet, tiny_clip, kind):
    language = VisionLanguage(tiny_clip if kind == "clip" else locate(DEFAULTS["vision_language"], Progress()), "cpu")
    prompts, patch = (
        ["a building", "a photo of a ruin", "grass"],
        Instance.of_box((60, 60, 90, 90), hamlet.before.shape),
    )
    ours = language.embed_crops(hamlet.before, [patch], 100, Progress()) @ language.embed_texts(prompts).T
    padding = True if kind == "clip" else "max_length"
    inputs = language.processor(
        text=prompts, images=hamlet.before[25:125, 25:125], padding=padding, return_tensors="pt"
    )
    with torch.inference_mode():
        theirs = language.model(**inputs).logits_per_image.numpy()
    assert np.ptp(theirs) > 0.1
    assert ours - ours.mean() == pytest.approx(theirs - theirs.mean(), abs=1e-3)


def test_the_papers_score_flags_an_unchanged_building_below_its_known_point():
    logits = np.array([[np.log(p / (1 - p)), -9, 0, -9] for p in (0.094, 0.096)])
    assert list(soundness(logits, logits, 2) < -0.4) == [True, False]
    assert soundness(np.array([[30.0, 0]]), np.array([[0, 30.0]]), 1) == pytest.approx(-0.995)


@pytest.mark.parametrize("proposals", [False, True])
def test_the_papers_pipeline_runs_through_the_real_classes(hamlet, assess, tiny_clip, tiny_grounding_dino, proposals):
    models = {"detector": tiny_grounding_dino, "vision_language": tiny_clip, "outliner": "none"}
    result = assess(hamlet, UBDD, preset="paper", proposals=proposals, box_threshold=0, **models)
    assert "Detector: grounding-dino" in result.provenance
    assert "shift" not in result.log
    if not proposals:
        assert 0 < result.count <= 12
        assert np.isfinite(result.scores).all()
        assert assess(hamlet, UBDD, preset="paper", box_threshold=1, **models).count == 0


def test_grounding_dino_gets_its_full_stop(tiny_grounding_dino, hamlet):
    detector, seen = detectors.GroundingDino(tiny_grounding_dino, "cpu", " Building ", 0), []
    with detector._model.register_forward_pre_hook(lambda _, __, inputs: seen.append(inputs), with_kwargs=True):
        detectors.whole_window(detector)(View(hamlet.before, hamlet.after))
    assert seen[0]["input_ids"].tolist() == [[101, 1050, 1012, 102]]


@pytest.mark.parametrize(("scales", "patches"), [(1, 1), (2, 10), (3, 59)])
def test_proposals_use_the_papers_patches_and_keep_each_building_once(scales, patches):
    rgb = np.full((1024, 1024, 3), 60, np.uint8)
    rgb[500:530, 300:340] = 255
    shapes = []

    def detector(pictures):
        shapes.extend(picture.shape for picture in pictures)
        rows, columns = np.nonzero(pictures[0][..., 0] > 100)
        roof = [[columns.min(), rows.min(), columns.max() + 1, rows.max() + 1, len(rows) / 1200]] if len(rows) else []
        side = len(pictures[0])
        return [torch.tensor([*roof, [0, 0, 0.8 * side, 4, 1], [0, 0, 0.2 * side, 0.2 * side, 1]], dtype=torch.float32)]

    detector.device = "cpu"
    found = detectors.proposals(detector, scales, lambda _, boxes: boxes)(View(rgb, rgb))
    assert len(shapes) == patches
    assert [patch.box for patch in found] == [(300, 500, 340, 530)]


@pytest.mark.parametrize("side", [256, 1024, 1216])
def test_proposals_keep_a_house_whole_whatever_the_size_of_the_view(side):
    rgb = np.full((side, side, 3), 60, np.uint8)
    top = side // 2 - 22  # A patch's edge cuts it.
    rgb[top : top + 50, top : top + 50] = 255

    def detector(pictures):
        left, top, width, height = cv2.boundingRect(cv2.inRange(pictures[0][..., 0], 100, 255))
        # A fragment scores higher than the whole.
        return [torch.tensor([[left, top, left + width, top + height, 1 - width * height / 5000]])[: bool(width)]]

    detector.device = "cpu"
    found = detectors.proposals(detector, 2, lambda _, boxes: boxes)(View(rgb, rgb))
    assert [each.box for each in found] == [(top, top, top + 50, top + 50)]


def test_prompts_see_the_detectors_box_and_not_that_of_the_mask(hamlet, tiny_clip):
    box, mask = (Instance.of_box(each, hamlet.before.shape) for each in ((20, 20, 170, 170), (30, 30, 60, 60)))
    instances = [box, mask._replace(proposal=box.box).trimmed(), mask]
    of_box, outlined, of_mask = VisionLanguage(tiny_clip, "cpu").embed_crops(hamlet.before, instances, 50, Progress())
    assert outlined == pytest.approx(of_box, abs=1e-5)
    assert outlined != pytest.approx(of_mask, abs=1e-3)


def test_crops_have_a_margin_and_a_least_size_even_at_an_edge():
    rgb = np.zeros((200, 200, 3), np.uint8)
    assert crop_around(rgb, (50, 50, 150, 60), 10, 50).shape == (50, 120, 3)
    assert crop_around(rgb, (0, 190, 6, 200), 10, 100).shape == (100, 100, 3)


def test_a_named_model_or_prompt_switches_its_stage_on():
    def chosen(config, **options):
        return with_choices(config, UbddOptions(pre="a", post="b", output="c", **options))

    assert chosen(PAPER_CONFIG) == PAPER_CONFIG
    assert (chosen(PAPER_CONFIG).least_box_score, chosen(PAPER_CONFIG, proposals=True).least_box_score) == (0.35, 0.14)
    assert chosen(PipelineConfig(), segmenter="sam.pth").uses_sam
    assert chosen(PipelineConfig(), detector="x").finder == "grounding-dino"
    assert chosen(PipelineConfig(), damaged_prompts="rubble").scorer == "prompts"
    assert chosen(PipelineConfig(), vision_language="x").scorer == "prompts"
    assert chosen(PipelineConfig(), prompt_threshold=0).prompt_threshold == 0


def test_offline_the_error_says_which_model_and_where_to_put_it_and_that_works(hamlet, run, tmp_path):
    command = [
        sys.executable,
        "-m",
        "aftermap.engine.cli",
        "ubdd",
        hamlet.pre,
        hamlet.post,
        "-o",
        tmp_path / "out.gpkg",
    ]
    offline = os.environ | {
        "HF_HUB_OFFLINE": "1",
        "HF_HOME": str(tmp_path / "empty"),
        "HF_HUB_CACHE": str(tmp_path / "empty"),
    }
    refused = subprocess.run(command, env=offline, capture_output=True, text=True, cwd=tmp_path)
    place = cache_folder("models") / "facebook--dinov2-small"
    assert refused.returncode == 1
    assert "facebook/dinov2-small is not on this computer" in refused.stderr
    assert str(place) in refused.stderr
    assert run("download_damage_models", output=tmp_path / "stick").megabytes == pytest.approx(88 + 156, abs=1)
    shutil.move(tmp_path / "stick" / place.name, place)
    try:
        assert subprocess.run(command, env=offline, capture_output=True, cwd=tmp_path).returncode == 0
    finally:
        shutil.rmtree(place)


def test_a_wrong_or_damaged_model_is_refused_by_name(hamlet, assess, tiny_clip, tmp_path):
    cut = shutil.copytree(tiny_clip, tmp_path / "cut")
    (cut / "model.safetensors").write_bytes(b"half")
    hollow = shutil.copytree(tiny_clip, tmp_path / "hollow")
    transformers.CLIPModel.from_pretrained(tiny_clip).save_pretrained(
        hollow, state_dict={"logit_scale": torch.ones(())}
    )
    for options, words in (
        ({"features": tiny_clip}, "not DINOv2 .it is a clip model"),
        ({"vision_language": cut}, "cut is damaged"),
        ({"vision_language": hollow}, "weights are missing"),
        ({"segmenter": "nowhere/sam.pth"}, "does not exist"),
    ):
        with pytest.raises(ModelError, match=words):
            assess(hamlet, UBDD, **options)
