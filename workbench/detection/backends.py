"""Single detection passes at one scale and orientation: YuNet and the Haar cascade."""

from pathlib import Path
from typing import Any

import numpy as np
lazy import cv2

from workbench.detection.alignment import convert_to_gray
from workbench.utils.arrays import Array
from workbench.utils.parallel import ObjectPool

ROW_LENGTH = 15  # A result row: left, top, width, height, five (x, y) landmarks, score.

_STRIDES = (8, 16, 32)
_OUTPUTS = [f"{head}_{stride}" for stride in _STRIDES for head in ("cls", "obj", "bbox", "kps")]
_NMS_IOU = 0.3
_MAX_PATCH_SIDE = 96


class YuNetBackend:
    """Runs YuNet (Wu, Peng and Yu, 2023) through `cv2.dnn`. Thread-safe.

    `cv2.FaceDetectorYN` gives the same rows, but OpenCV 5 logs a warning on creating it that only
    a process-wide log level suppresses.
    """

    def __init__(self, model: bytes) -> None:
        buffer = np.frombuffer(model, np.uint8)
        # A network reallocates its buffers when the input size changes, so patches get their own.
        self._patch_networks = ObjectPool(lambda: cv2.dnn.readNetFromONNX(buffer))
        self._image_networks = ObjectPool(lambda: cv2.dnn.readNetFromONNX(buffer))

    def detect_rows(self, image: Array, min_score: float) -> Array:
        """Return one row per face in the RGB `image`, by descending score."""
        height, width = image.shape[:2]
        blob = np.zeros((1, 3, height + -height % 32, width + -width % 32), np.float32)
        blob[0, :, :height, :width] = image.transpose(2, 0, 1)[::-1]
        is_patch = max(height, width) <= _MAX_PATCH_SIDE
        with (self._patch_networks if is_patch else self._image_networks).acquire() as network:
            network.setInput(blob)
            outputs = network.forward(_OUTPUTS)
            rows = np.concatenate(
                [
                    _decode_level(outputs[4 * level : 4 * level + 4], stride, blob, min_score)
                    for level, stride in enumerate(_STRIDES)
                ]
            )
        if not len(rows):
            return rows
        rows = rows[np.isfinite(rows).all(axis=1)]
        return rows[list(cv2.dnn.NMSBoxes(rows[:, :4].tolist(), rows[:, 14].tolist(), 0, _NMS_IOU))]


def _decode_level(outputs: Any, stride: int, blob: Array, min_score: float) -> Array:
    classification, objectness, boxes, landmarks = outputs
    squared_scores = (classification * objectness).ravel()
    indices = np.flatnonzero(squared_scores >= min_score**2)
    rows = np.empty((len(indices), ROW_LENGTH))
    if len(indices):
        cells = np.array(np.divmod(indices, blob.shape[3] // stride)[::-1]).T
        boxes = boxes[0, indices]
        rows[:, 2:4] = np.exp(boxes[:, 2:]) * stride
        rows[:, :2] = (cells + boxes[:, :2]) * stride - rows[:, 2:4] / 2
        rows[:, 4:14] = (landmarks[0, indices] + np.tile(cells, 5)) * stride
        rows[:, 14] = np.sqrt(squared_scores[indices])
    return rows


class HaarBackend:
    """Runs OpenCV's frontal cascade. It finds boxes only, so landmarks are their mean positions."""

    _MEAN_LANDMARKS = np.array([[0.31, 0.39], [0.69, 0.39], [0.5, 0.6], [0.34, 0.76], [0.66, 0.76]])
    _NEIGHBORS_AT_HALF_SCORE = 5

    def __init__(self) -> None:
        self._classifiers = ObjectPool(_load_cascade)

    def detect_rows(self, image: Array, min_score: float) -> Array:
        """Return one row per face, by descending score, which grows with the neighbor count."""
        min_side = max(24, max(image.shape) // 48)  # Smaller boxes are mostly false positives.
        with self._classifiers.acquire() as classifier:
            boxes, counts = classifier.detectMultiScale2(
                convert_to_gray(image), 1.1, 1, minSize=(min_side, min_side)
            )
        rows = np.empty((len(boxes), ROW_LENGTH))
        for row, box, count in zip(rows, np.array(boxes, float), np.ravel(counts), strict=True):
            row[:4] = box
            row[4:14] = (box[:2] + self._MEAN_LANDMARKS * box[2:]).ravel()
            row[14] = count / (count + self._NEIGHBORS_AT_HALF_SCORE)
        rows = rows[rows[:, 14] >= min_score]
        return rows[np.argsort(-rows[:, 14])]


def _load_cascade() -> Any:
    # From memory, because CascadeClassifier cannot open a non-ASCII path on Windows.
    path = Path(cv2.data.haarcascades) / "haarcascade_frontalface_alt2.xml"  # type: ignore[attr-defined]
    storage = cv2.FileStorage(
        path.read_text(encoding="utf-8"), cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY
    )
    classifier = cv2.CascadeClassifier()
    classifier.read(storage.getFirstTopLevelNode())
    return classifier
