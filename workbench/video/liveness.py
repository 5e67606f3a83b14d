"""Telling a person from a printed photo, with MiniFASNetV2 (Minivision, Apache-2.0)."""

import os
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from workbench.detection.detectors import Box
from workbench.utils.arrays import Array
from workbench.utils.downloads import HubFile
from workbench.utils.errors import WorkbenchError
from workbench.utils.parallel import ObjectPool

LIVENESS_MODEL_VARIABLE = "FACE_WORKBENCH_LIVENESS_MODEL"
MINIFASNET_FILE = HubFile(
    "garciafido/minifasnet-v2-anti-spoofing-onnx",
    "minifasnet_v2.onnx",
    "d7b3cd9ba8a7ceb13baa8c4720902e27ca3112eff52f926c08804af6b6eecc7b",
    1_744_116,
    "d29c87568ca9b5662da803b10f217c4db20b142b",
)

_INPUT_SIZE = (80, 80)
_CONTEXT_SCALE = 2.7  # The network was trained on face boxes enlarged by this factor.
_CLASS_COUNT, _LIVE_CLASS = 3, 1
_MIN_FACE_WIDTH = 32
_MIN_CHROMA_DEVIATION = 1.2  # Monochrome video with noise measures 0.5, and dim colour 1.9.


def _is_monochrome(image: Array) -> bool:
    """Return whether the colours of `image` lie on one line: gray, or gray with a tint.

    The whole frame counts, so that a gray print before a colour camera is still judged.
    """
    pixels = cv2.resize(image[::4, ::4], (16, 16), interpolation=cv2.INTER_AREA).reshape(-1, 3)
    return bool(np.linalg.eigvalsh(np.cov(pixels.T))[1] < _MIN_CHROMA_DEVIATION**2)


def _crop_context(image: Array, box: Box) -> Array:
    """Return the enlarged `box`, shifted to lie inside `image`, at the network's input size."""
    image_size, box_size = np.array(image.shape[1::-1]), np.array(box[2:])
    size = box_size * min(_CONTEXT_SCALE, *(image_size / box_size))
    corner = np.clip(box[:2] + (box_size - size) / 2, 0, image_size - size)
    (left, top), (right, bottom) = np.rint([corner, corner + size]).astype(int)
    return cv2.resize(image[top:bottom, left:right], _INPUT_SIZE)


class LivenessClassifier:
    """The MiniFASNet in the ONNX file at `path`. Thread-safe."""

    def __init__(self, path: Path) -> None:
        try:
            model = np.frombuffer(path.read_bytes(), np.uint8)
            self._networks = ObjectPool(lambda: cv2.dnn.readNetFromONNX(model))
            is_valid = len(self._compute_logits(np.zeros((*_INPUT_SIZE, 3)))) == _CLASS_COUNT
        except OSError as error:
            raise WorkbenchError(
                f"Cannot read the liveness model {path}: {error.strerror}."
            ) from error
        except cv2.error:
            is_valid = False
        if not is_valid:
            raise WorkbenchError(
                f"The liveness model {path} must be a MiniFASNet: an ONNX network from an 80×80 "
                f"image to {_CLASS_COUNT} logits. Check {LIVENESS_MODEL_VARIABLE}."
            )

    def _compute_logits(self, crop: Array) -> Array:
        with self._networks.acquire() as network:
            network.setInput(crop.transpose(2, 0, 1)[None, ::-1].astype(np.float32, "C"))  # BGR.
            return network.forward().astype(float).ravel()

    def compute_probability(self, image: Array, box: Box) -> float | None:
        """Return the probability that the face in `box` of the RGB `image` is a live person's.

        It is None for a small face or a monochrome image, which the network takes for a photo.
        """
        if box[2] < _MIN_FACE_WIDTH or _is_monochrome(image):
            return None
        logits = self._compute_logits(_crop_context(image, box))
        return float(np.exp(logits[_LIVE_CLASS] - np.logaddexp.reduce(logits)))


_load_classifier = lru_cache(maxsize=1)(LivenessClassifier)


def get_liveness_classifier() -> LivenessClassifier:
    """Return the classifier of the chosen file, or else of the hub's, which may be downloaded.

    Raises
    ------
    DownloadError
        If the hub's file is needed and not available.
    WorkbenchError
        If the chosen file is missing or is no MiniFASNet.
    """
    chosen_path = os.environ.get(LIVENESS_MODEL_VARIABLE)
    path = Path(chosen_path).expanduser() if chosen_path else MINIFASNET_FILE.get_path()
    return _load_classifier(path)
