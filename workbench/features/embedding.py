"""Face embeddings from an ONNX network, through OpenCV's `dnn` module."""

import hashlib
import os
import threading
from collections.abc import Sequence
from functools import lru_cache
from os import PathLike
from pathlib import Path

import numpy as np
lazy import cv2

from workbench.detection import alignment
from workbench.detection.detectors import get_detector
from workbench.detection.face import CROP_MARGIN, Face
from workbench.utils.arrays import Array, normalize_rows
from workbench.utils.downloads import HubFile
from workbench.utils.errors import WorkbenchError
from workbench.utils.parallel import ObjectPool, map_parallel

EMBEDDING_MODEL_VARIABLE = "FACE_WORKBENCH_EMBEDDING_MODEL"
SFACE_FILE = HubFile(
    "opencv/face_recognition_sface",
    "face_recognition_sface_2021dec.onnx",
    "0ba9fbfa01b5270c96627c4ef784da859931e02f04419c829e83484087c34e79",
    38_696_353,
    "3d7082438a6e4551e840c9b2bb60b71e8da4b524",
)
MAX_MODEL_BYTES = 2**30

INPUT_SIZE = (112, 112)
INPUT_TEMPLATE = np.array(
    [
        [38.2946, 51.6963],
        [73.5318, 51.5014],
        [56.0252, 71.7366],
        [41.5493, 92.3655],
        [70.7299, 92.2041],
    ]
)
_EQUAL_WEIGHTS = np.full(5, 0.2)
_MIN_PARALLEL_FACES = 16


def locate_landmarks(face: Face) -> Array:
    """Return the landmarks in crop coordinates, detecting them in a ready-made crop."""
    if face.landmarks is not None:
        return face.landmarks
    detector = get_detector()
    found = detector.detect_in_crop(face.portrait) if detector.has_landmarks else None
    if found is None or found.landmarks is None:
        return alignment.TEMPLATE + CROP_MARGIN
    return found.landmarks + CROP_MARGIN


def _clear_padding(crop: Array) -> Array:
    """Blacken each margin that only repeats the portrait's edge, on which a network would match."""
    cleared = crop.copy()
    for turns in range(4):
        rows = np.rot90(crop, turns)[: CROP_MARGIN + 1]
        if (rows == rows[-1]).all():
            np.rot90(cleared, turns)[:CROP_MARGIN] = 0
    return cleared


def create_input_image(face: Face) -> Array:
    """Return the 112×112 RGB uint8 image that a network sees."""
    transform = alignment.estimate_similarity(
        locate_landmarks(face), INPUT_TEMPLATE, _EQUAL_WEIGHTS
    )
    crop = _clear_padding(face.crop) if face.landmarks is None else face.crop
    image = alignment.warp_image(crop, transform, INPUT_SIZE, black_border=True)
    return alignment.brighten_dark_face(image)


class EmbeddingExtractor:
    """Unit-length embeddings from the ONNX file at `path`. Thread-safe.

    SFace, which is recognized by its checksum, takes RGB values from 0 to 255. Any other network
    gets (x - 127.5) / 127.5, as RGB and as BGR, because its file does not state the order.

    Attributes
    ----------
    name : str
        "SFace", or the stem of the file name.
    checksum : str
        The SHA-256 of the file.
    """

    id = "deep"
    version = 1
    mirror_order = None  # The networks are trained to be invariant to mirroring.
    image_shape = None

    def __init__(self, path: Path) -> None:
        model = np.frombuffer(path.read_bytes(), np.uint8)
        self.path = path
        self.checksum = hashlib.sha256(model.data).hexdigest()
        is_sface = self.checksum == SFACE_FILE.sha256
        self.name = "SFace" if is_sface else path.stem
        self.cache_key = f"{self.id}:{self.version}:{self.checksum}"
        self._offset, self._scale = (0.0, 1.0) if is_sface else (127.5, 1 / 127.5)
        self._channel_steps = (1,) if is_sface else (1, -1)
        self._networks = ObjectPool(lambda: cv2.dnn.readNetFromONNX(model))
        try:
            self.size = len(self.embed_image(np.full((*INPUT_SIZE, 3), 100, np.uint8)))
        except cv2.error as error:
            raise WorkbenchError(
                f"The embedding model {path} is not an ONNX network that takes one 112×112 RGB "
                f"image: {str(error.err).strip().splitlines()[0]}"
            ) from error

    def __reduce__(self) -> tuple[object, ...]:
        return load_embedding_extractor, (self.path,)

    def embed_image(self, image: Array) -> Array:
        """Return the embedding of an aligned 112×112 RGB uint8 `image`."""
        planes = (image.transpose(2, 0, 1).astype(np.float32) - self._offset) * self._scale
        outputs = [self._run_network(planes[::step]) for step in self._channel_steps]
        return normalize_rows(np.sum(outputs, axis=0))

    def _run_network(self, planes: Array) -> Array:
        # One image per pass: batches are no faster on a CPU, and many exports fix the batch size.
        with self._networks.acquire() as network:
            network.setInput(np.ascontiguousarray(planes[None]))
            outputs = network.forward(network.getUnconnectedOutLayersNames())
            # Some networks also output the embedding's norm.
            output = max(outputs, key=np.size).astype(np.float32).ravel()
        if not (2 <= len(output) <= 4096 and np.isfinite(output).all()):
            raise WorkbenchError(
                f"The embedding model {self.path} must output 2 to 4,096 finite values; got "
                f"{len(output):,} values, of which {np.isfinite(output).sum():,} are finite."
            )
        return normalize_rows(output)

    def extract(self, faces: Sequence[Face]) -> Array:
        def embed_face(face: Face) -> Array:
            return self.embed_image(create_input_image(face))

        if len(faces) < _MIN_PARALLEL_FACES:
            vectors = list(map(embed_face, faces))
        else:
            vectors = list(map_parallel(embed_face, faces, "Computing embeddings"))
        return np.array(vectors, np.float32).reshape(len(faces), self.size)


_load_lock = threading.Lock()


@lru_cache(maxsize=2)
def _load_revision(path: Path, size: int, modified_time: int) -> EmbeddingExtractor:
    return EmbeddingExtractor(path)


def load_embedding_extractor(path: Path) -> EmbeddingExtractor:
    """Return the extractor for the ONNX file at `path`, which is read again only if it changes."""
    try:
        status = path.stat()
        if not path.is_file() or not 0 < status.st_size <= MAX_MODEL_BYTES:
            raise WorkbenchError(
                f"The embedding model {path} must be an ONNX file of at most 1 GiB, and not empty."
            )
        with _load_lock:
            return _load_revision(path, status.st_size, status.st_mtime_ns)
    except OSError as error:
        raise WorkbenchError(
            f"Cannot read the embedding model {path}: {error.strerror}."
        ) from error


def get_embedding_model() -> Path | None:
    """Return the network that replaces SFace, if one is chosen."""
    value = os.environ.get(EMBEDDING_MODEL_VARIABLE)
    return Path(value).expanduser() if value else None


def set_embedding_model(path: str | PathLike[str] | None) -> None:
    """Choose the ONNX network for this process and its children; None selects SFace."""
    os.environ[EMBEDDING_MODEL_VARIABLE] = str(Path(path).expanduser().absolute()) if path else ""


def get_embedding_extractor(download: bool = True) -> EmbeddingExtractor:
    """Return the extractor of the chosen network, or else of SFace.

    Raises
    ------
    DownloadError
        If SFace is needed and not available.
    WorkbenchError
        If the chosen file is missing or is not an embedding network.
    """
    return load_embedding_extractor(get_embedding_model() or SFACE_FILE.get_path(download))
