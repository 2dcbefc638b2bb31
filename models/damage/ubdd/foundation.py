"""What U-BDD's pretrained models share: loading, batching, and crops around buildings."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from pickle import UnpicklingError  # nosec B403: only its error is used
from typing import Any, TypeVar

import cv2
import numpy as np
import torch
import transformers
from safetensors import SafetensorError
from sentencepiece import SentencePieceProcessor

from ....core.errors import ModelError
from ....core.progress import Progress
from ...runtime.batches import in_batches
from ...runtime.devices import ONE_MODEL_AT_A_TIME

Item = TypeVar("Item")

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()
# SigLIP's tokenizer cannot open a path with non-ASCII letters on Windows, and transformers gives it only paths.
SentencePieceProcessor.LoadFromFile = lambda self, path: self.LoadFromSerializedProto(Path(path).read_bytes())  # type: ignore[method-assign,assignment]


@contextmanager
def loading(path: Path, role: str) -> Iterator[None]:
    """Turn a failure to read a model's files into an error that names them. Move it to a GPU outside this."""
    try:
        yield
    except (
        OSError,
        ValueError,
        KeyError,
        TypeError,
        RuntimeError,
        EOFError,
        SafetensorError,
        UnpicklingError,
    ) as error:
        if "DefaultCPUAllocator" in str(error):
            raise MemoryError from error
        reason = str(error).strip().partition("\n")[0].partition(". ")[0][:120]
        raise ModelError(f"{path} is damaged or is not {role} ({reason}); copy it again, or choose another.") from error


def read_pretrained(kind: Any, folder: Path, **settings: Any) -> Any:
    return kind.from_pretrained(folder, local_files_only=True, trust_remote_code=False, **settings)  # nosec B615


@functools.lru_cache(maxsize=5)
def load_model(kind: Any, folder: Path, role: str, types: tuple[str, ...], device: str, _stamp: float) -> Any:
    with loading(folder, role):
        found = read_pretrained(transformers.AutoConfig, folder).model_type
        if not any(each in found for each in types):
            raise ValueError(f"it is a {found} model")
        model, report = read_pretrained(kind, folder, dtype=torch.float32, output_loading_info=True)
        # transformers would fill the gaps with random numbers.
        if report["missing_keys"]:
            raise ValueError("some weights are missing")
    with ONE_MODEL_AT_A_TIME:
        return model.to(device).eval()


def open_pretrained(kind: Any, folder: Path, role: str, types: tuple[str, ...], device: str) -> tuple[Any, Any]:
    """Return a model, which is kept warm between jobs, and its processor."""
    stamp = max((file.stat().st_mtime for file in folder.glob("*")), default=0.0)
    model = load_model(kind, folder, role, types, device, stamp)
    with loading(folder, role):
        return model, read_pretrained(transformers.AutoProcessor, folder)


def infer(
    function: Callable[[Sequence[Item]], Any], items: Sequence[Item], size: int, device: str, progress: Progress
) -> list[Any]:
    """Return `function` of each batch of `size` items, in inference mode. A GPU takes eight times as many."""
    with ONE_MODEL_AT_A_TIME, torch.inference_mode(), torch.autocast(device, torch.float16, enabled=device == "cuda"):
        return list(in_batches(function, items, size * (1 if device == "cpu" else 8), progress))


def crop_around(rgb: np.ndarray, box: Sequence[float], margin: float, least: float, square: bool = False) -> np.ndarray:
    """Crop a box with a margin, grown to at least `least` pixels each way, and mirrored past the image's edge."""
    sides = np.maximum(np.subtract(box[2:], box[:2]) + 2 * margin, least)
    width, height = (np.full(2, sides.max()) if square else sides).round().astype(int)
    left, top = round((box[0] + box[2] - width) / 2), round((box[1] + box[3] - height) / 2)
    past = np.maximum([-top, top + height - rgb.shape[0], -left, left + width - rgb.shape[1]], 0).tolist()
    inside = np.ascontiguousarray(rgb[max(top, 0) : top + height, max(left, 0) : left + width])
    return cv2.copyMakeBorder(inside, past[0], past[1], past[2], past[3], cv2.BORDER_REFLECT)


def with_data(rgb: np.ndarray) -> tuple[int, int, np.ndarray]:
    """Return left, top and pixels of a window without its black margin, which would waste a model's resolution."""
    left, top, width, height = cv2.boundingRect(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY))
    return (left, top, rgb[top : top + height, left : left + width]) if min(width, height) > 8 else (0, 0, rgb)
