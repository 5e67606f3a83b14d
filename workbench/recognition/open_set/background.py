"""Backgrounds: the average faces of unrelated people, against which every score is normalized.

Faces of one age, ancestry or image quality resemble one another, and so they also resemble the
same part of the background. Subtracting that resemblance lets one threshold serve every group.
"""

import hashlib
import logging
import threading
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from pathlib import Path

import numpy as np

from workbench.datasets.sample import IMAGES_PER_PERSON, PERSON_COUNT, load_sample_dataset
from workbench.detection.alignment import TEMPLATE, resize_image
from workbench.detection.detectors import get_detector
from workbench.detection.face import CROP_MARGIN, CROP_SIZE, Face
from workbench.features.embedding import SFACE_FILE, EmbeddingExtractor
from workbench.utils import progress
from workbench.utils.arrays import Array, compute_class_means, normalize_rows
from workbench.utils.directories import get_cache_directory
from workbench.utils.errors import WorkbenchError
from workbench.utils.locks import hold_thread_lock

logger = logging.getLogger(__name__)

COHORT_SIZE = 8
SFACE_CENTROID_FILE = "sface_background.npy"  # Built by scripts/sface_background.py.
# Raw pixels accept about 0.6 of the sample's genuine pairs at a 1% false accept rate.
MIN_TRUE_ACCEPT_RATE = 0.8
_SFACE_THRESHOLD, _SFACE_DEVIATION = 0.18, 0.09
# The sample database has no children and few ancestries, so it needs a wide margin.
NETWORK_THRESHOLD_DEVIATIONS = 6.8
_SAMPLE_ROWS = np.arange(PERSON_COUNT * IMAGES_PER_PERSON).reshape(PERSON_COUNT, -1)[:, ::3].ravel()


@dataclass(frozen=True, eq=False)
class Background:
    """A background, and the scale of the scores that it normalizes.

    Attributes
    ----------
    centroids : ndarray of shape (n_centroids, size)
        Unit vectors.
    threshold : float
        The score that under 1% of impostor pairs exceed, in the hardest group that was measured.
    deviation : float
        The standard deviation of impostor scores.
    """

    centroids: Array
    threshold: float
    deviation: float

    def compute_offsets(self, vectors: Array) -> Array:
        """Return half the mean dot product of each row with its `COHORT_SIZE` nearest centroids."""
        products = np.partition(vectors @ self.centroids.T, -COHORT_SIZE, axis=1)
        return products[:, -COHORT_SIZE:].mean(axis=1) / 2

    def compute_scores(self, left: Array, right: Array) -> Array:
        """Return each dot product of a `left` and a `right` row, less both rows' offsets."""
        return left @ right.T - self.compute_offsets(left)[:, None] - self.compute_offsets(right)


def fit_background(
    vectors: Array, labels: Array, threshold_deviations: float
) -> tuple[Background, float]:
    """Return a background with one centroid per label, and the true accept rate of `vectors`.

    A row with a negative label only serves as a centroid. The threshold is `threshold_deviations`
    above the mean impostor score. The true accept rate is the fraction of genuine pairs that pass
    where 1% of impostor pairs do.
    """
    centroids = normalize_rows(compute_class_means(vectors, labels)).astype(np.float32)
    vectors, labels = vectors[labels >= 0], labels[labels >= 0]
    first, second = np.triu_indices(len(labels), 1)
    scores = Background(centroids, 0, 1).compute_scores(vectors, vectors)[first, second]
    is_genuine = labels[first] == labels[second]
    impostors = scores[~is_genuine]
    mean, deviation = float(impostors.mean()), float(impostors.std())
    true_accept_rate = float(np.mean(scores[is_genuine] > np.quantile(impostors, 0.99)))
    threshold = mean + threshold_deviations * deviation
    return Background(centroids, threshold, deviation), true_accept_rate


@cache
def load_sface_background() -> Background:
    with (files("workbench.recognition.open_set") / SFACE_CENTROID_FILE).open("rb") as file:
        return Background(np.load(file).astype(np.float32), _SFACE_THRESHOLD, _SFACE_DEVIATION)


def _degrade_face(face: Face) -> Face:
    """Return a blurred, tinted and tightly cut copy, which resembles what ORL lacks."""
    blurred = resize_image(resize_image(face.crop, (14, 16)), CROP_SIZE)
    pixels = np.zeros_like(blurred)
    pixels[35:120, 14:98] = blurred[35:120, 14:98] * (1, 0.8, 0.7)
    return Face(pixels, TEMPLATE + CROP_MARGIN)


def _embed_sample(extractor: EmbeddingExtractor, path: Path) -> tuple[Array, Array]:
    """Return embeddings and labels of the sample database, from the cache file `path` if it can."""
    sample = load_sample_dataset().select_rows(_SAMPLE_ROWS)
    labels = np.r_[sample.labels, -1 - np.arange(PERSON_COUNT)]
    with suppress(OSError, ValueError):
        return np.fromfile(path, np.float32).reshape(len(labels), extractor.size), labels
    progress.report_progress(f"Checking {extractor.name} on the sample database")
    degraded_faces = map(_degrade_face, sample.faces[:: len(sample) // PERSON_COUNT])
    vectors = extractor.extract([*sample.faces, *degraded_faces])
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        vectors.tofile(path)  # A partial file fails to reshape, and is written again.
    except OSError as error:
        logger.info("Cannot cache the network's background: %s", error)
    return vectors, labels


_measurements: dict[Path, tuple[Background, float]] = {}
_measurement_lock = threading.Lock()


def get_network_background(extractor: EmbeddingExtractor) -> Background:
    """Return SFace's own background, or else one from the sample database.

    Raises `WorkbenchError` if the network cannot tell the sample database's people apart.
    """
    if extractor.checksum == SFACE_FILE.sha256:
        return load_sface_background()
    # The detector aligns the sample's crops, so it changes their embeddings.
    digest = hashlib.sha256(f"{extractor.cache_key}:{get_detector().name}".encode()).hexdigest()
    path = get_cache_directory() / "networks" / f"{digest[:32]}.float32"
    with hold_thread_lock(_measurement_lock):
        if path not in _measurements:
            vectors, labels = _embed_sample(extractor, path)
            _measurements[path] = fit_background(vectors, labels, NETWORK_THRESHOLD_DEVIATIONS)
    background, true_accept_rate = _measurements[path]
    if true_accept_rate < MIN_TRUE_ACCEPT_RATE or background.deviation < 1e-5:
        raise WorkbenchError(
            f"The embedding model {extractor.path} cannot tell the sample database's people "
            f"apart: it accepts {true_accept_rate:.0%} of genuine pairs at a 1% false accept rate, "
            f"and {MIN_TRUE_ACCEPT_RATE:.0%} is required. Use a face recognition network that "
            "takes 112×112 pixels scaled as (x − 127.5) / 127.5."
        )
    return background
