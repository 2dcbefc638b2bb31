"""A small network that tells thick cloud and smoke from ground. recipes/clouds.py trains it, and OpenVINO runs it."""

from __future__ import annotations

import functools
from typing import Any

import cv2
import numpy as np

from ....core.jobs.common import RESOURCES

NETWORK = RESOURCES / "imagery" / "clouds.onnx"
# The network sees a picture at half size, and halves that three times.
STRIDE = 16
# A patch reaches to the first logit. It needs so many half-size pixels past the second, or if in doubt the third.
_EDGE_LOGIT, _LIKELY_LOGIT, _SURE_LOGIT, _FEWEST = -0.6, 1.0, 3.3, 6
# Cloud fades out: at its edge, a step between two pixels is under this share of the whole fall. A scar or a lake ends.
_SOFT_EDGE = 0.27
_EVEN_STEP = 2  # in grey levels. A town makes any edge look sharp, but a dark scar is never this even inside.
# What is this bright, and redder than it is blue by this share, is soil or a muddy river. Brown smoke is darker.
_SOIL_LEVEL, _SOIL_WARMTH = 160, 0.05
# In grey levels. No roof is 75 half-size pixels, or 300 m, wide in both directions.
_WHITE, _SMOOTH, _ROOF_SHADES = 200, 1.0, 25
_WIDER_THAN_ROOFS = np.ones((75, 75), np.uint8)
_AROUND = np.ones((49, 49), np.uint8)


@functools.cache
def _network() -> Any:
    from ....models.runtime.quiet_openvino import compile_for_cpu, openvino

    return compile_for_cpu(openvino.Core().read_model(NETWORK.read_bytes()))


def network_input(rgb: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Return colours, pallor, fine detail and validity at half size, channels first. The sides must be even."""
    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    known = cv2.erode(valid.view(np.uint8), np.ones((3, 3), np.uint8))
    fine = cv2.absdiff(grey.astype(np.float32), cv2.boxFilter(grey, cv2.CV_32F, (3, 3))) * known
    colours, detail, share = (
        cv2.resize(each, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        for each in (rgb, fine, valid * np.uint8(255))
    )
    whole = (share == 255).astype(np.float32)
    red, green, blue = (band * np.float32(1 / 64) for band in cv2.split(colours))
    darkest = np.minimum(np.minimum(red, green), blue)
    # Cloud is paler than the darkest ground around it, whatever the exposure and the haze.
    floor = cv2.erode(np.where(whole > 0, cv2.blur(darkest + 4 * (1 - whole), (3, 3)), 4), _AROUND)
    pallor = (darkest - cv2.blur(floor, (15, 15))).clip(-0.5)
    features = [green - 2, 3 * (red - green), 3 * (blue - green), np.log(pallor + 0.6) * 2, np.log(detail + 0.5)]
    return np.stack([*features, np.ones_like(whole)]) * whole


def cloud_logits(rgb: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Return the logit of cloud at half size, rounded up to whole strides."""
    padding = [(0, -side % STRIDE) for side in valid.shape]
    features = network_input(np.pad(rgb, [*padding, (0, 0)]), np.pad(valid, padding))
    answer = _network().create_infer_request().infer(features[None], share_inputs=True)[0]
    logits = np.where(features[-1] > 0, answer[0, 0], _EDGE_LOGIT - 1)
    logits[_wide_white(features)] = _SURE_LOGIT + 1
    # A half-size pixel at the edge of the data follows its neighbours.
    return np.where(features[-1] > 0, logits, cv2.dilate(logits, np.ones((3, 3))))


def _wide_white(features: np.ndarray) -> np.ndarray:
    """Mark the inside of a large cloud, where the network has no ground to compare it with."""
    green, redness, blueness, _, detail, whole = features
    is_white = (green > _WHITE / 64 - 2) & (redness < 0.7) & (np.abs(blueness) < 1.5) & (whole > 0)
    if np.count_nonzero(is_white) < _WIDER_THAN_ROOFS.size:
        return np.zeros_like(is_white)
    is_smooth = cv2.blur(detail, (5, 5)) < np.log(_SMOOTH + 0.5)
    share = cv2.blur((is_white & is_smooth).astype(np.float32), _WIDER_THAN_ROOFS.shape, borderType=cv2.BORDER_CONSTANT)
    return (cv2.dilate((share > 0.9).view(np.uint8), _WIDER_THAN_ROOFS) > 0) & (whole > 0)


def find_cloud(rgb: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Mark the thick cloud and smoke in a picture."""
    logits = cloud_logits(rgb, valid)
    logits = logits.repeat(2, 0).repeat(2, 1)[: valid.shape[0], : valid.shape[1]]
    count, patches = cv2.connectedComponents((logits > _EDGE_LOGIT).view(np.uint8))
    is_cloud, is_sure = (
        np.bincount(patches[logits > each], minlength=count) >= 4 * _FEWEST for each in (_LIKELY_LOGIT, _SURE_LOGIT)
    )
    if not is_cloud.any():
        return np.zeros_like(valid)
    level, inside = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), (patches > 0).view(np.uint8)
    step, fall, rim = (
        cv2.morphologyEx(each, cv2.MORPH_GRADIENT, np.ones((side, side)))
        for each, side in ((level, 2), (level, 17), (inside, 5))
    )
    sharpness = cv2.dilate(step, np.ones((7, 7))) / (fall + np.float32(5))
    is_rim = (rim > 0) & (cv2.erode(valid.view(np.uint8), np.ones((17, 17))) > 0)
    for number in np.flatnonzero(is_cloud):
        patch = patches == number
        red, green, blue, _ = cv2.mean(rgb, patch.view(np.uint8))
        is_soil = green > _SOIL_LEVEL and red - blue > _SOIL_WARMTH * green
        edge = sharpness[patch & is_rim]
        is_soft = not len(edge) or np.median(edge) < _SOFT_EDGE
        is_smoke = green < _SOIL_LEVEL and np.median(step[patch]) <= _EVEN_STEP
        is_likely = is_sure[number] or is_soft or is_smoke
        is_cloud[number] = is_likely and not is_soil and not _is_roof(patch, level, valid)
    return is_cloud[np.asarray(patches, int)]


def _is_roof(patch: np.ndarray, level: np.ndarray, valid: np.ndarray) -> bool:
    """Tell whether a patch lies on a rectangle of one shade with ground all round it. The network sees less wide."""
    usual = np.median(level[patch])
    like = cv2.inRange(level, np.array([usual - _ROOF_SHADES]), np.array([usual + _ROOF_SHADES])) & valid.view(np.uint8)
    parts = cv2.connectedComponents(cv2.morphologyEx(like, cv2.MORPH_OPEN, np.ones((3, 3))))[1]
    surface = parts == np.bincount(parts[patch & (parts > 0)], minlength=1).argmax()
    border = cv2.dilate(np.pad(~valid, 1, constant_values=True).view(np.uint8), np.ones((5, 5)))[1:-1, 1:-1] > 0
    if not surface.any() or (surface & border).any() or (surface & patch).sum() < 0.6 * patch.sum():
        return False
    width, height = cv2.minAreaRect(cv2.findNonZero(surface.view(np.uint8)))[1]
    return bool(surface.sum() > 0.92 * width * height + (width + height) / 2)
