"""Face similarity: unit vectors whose dot products have a known impostor distribution.

The verifier, clustering and the health check state every threshold in impostor standard
deviations, so that none of them depends on one network.
"""

import hashlib
import json
import logging
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import astuple, dataclass
from functools import lru_cache
from pathlib import Path
from statistics import NormalDist
from typing import Any

import numpy as np
lazy import cv2

from workbench.datasets.sample import load_sample_dataset, load_sample_images
from workbench.detection import alignment
from workbench.detection.aligner import AlignmentConfig
from workbench.detection.detectors import get_detector
from workbench.detection.face import Face
from workbench.features.base import FeatureExtractor
from workbench.features.cache import FeatureCache
from workbench.features.embedding import EmbeddingExtractor, get_embedding_extractor
from workbench.features.registry import get_extractors
from workbench.recognition.open_set.linkage import cluster_by_average_linkage
from workbench.utils import progress
from workbench.utils.arrays import Array, compute_class_means, normalize_rows
from workbench.utils.directories import get_cache_directory
from workbench.utils.downloads import DownloadError
from workbench.utils.errors import WorkbenchError
from workbench.utils.files import write_text
from workbench.utils.locks import hold_thread_lock

logger = logging.getLogger(__name__)

# Raw pixels accept about 0.6 of the sample's genuine pairs at a 1% false accept rate.
MIN_TRUE_ACCEPT_RATE = 0.8
_CHECKED_IMAGE_INDICES = (0, 3, 6, 9)
_STATISTICS_VERSION = 1

_WHITENING_RANK = 64
_WHITENING_RIDGE = 0.3  # Relative to the smallest retained eigenvalue.
_BETWEEN_CLASS_WEIGHT = 0.3
# Uncovered faces lie within about 0.16 of the center; with sunglasses 0.2, and with a mask 0.25.
_MAX_WHITENED_LENGTH = 0.165
_OCCLUSION_EXPONENT = 4
_WHITENING_ARRAYS = ("center", "axes", "attenuation")
_EMBEDDING_LINK_DEVIATIONS = 2.6
_GABOR_LINK_DEVIATIONS = 3.3


@dataclass(frozen=True)
class ImpostorStatistics:
    """The mean and standard deviation of the similarity between images of different people."""

    mean: float
    std: float

    @classmethod
    def from_values(cls, values: Sequence[float]) -> ImpostorStatistics:
        """Restore stored values; raises `TypeError` or `ValueError` if they are impossible."""
        mean, std = map(float, values)
        if not (-1 < mean < 1 and 0 < std < 1):
            raise ValueError(f"the impostor mean {mean} or deviation {std} is out of range")
        return cls(mean, std)

    def compute_threshold(self, false_accept: float) -> float:
        """Return the similarity that a fraction `false_accept` of impostor pairs exceeds."""
        return self.mean - self.std * NormalDist().inv_cdf(false_accept)


# Unlike an embedding, Gabor features of different people are closer when they share a camera and
# a light, which the sample database cannot show. These cover the worst development database.
_GABOR_STATISTICS = ImpostorStatistics(mean=0.14, std=0.11)
_GABOR_TIGHT_STATISTICS = ImpostorStatistics(mean=0.23, std=0.11)
# Crops that are cut this much tighter than the sample's lose the hair, ears and chin, and share
# their border instead, so different people are closer. The shift is in standard deviations.
_TIGHT_SCALE = 1.15
_TIGHT_MEAN_SHIFT = 0.5
_TIGHT_STD_FACTOR = 1.35
_PHOTO_ALIGNMENT = AlignmentConfig("yunet")


@dataclass(frozen=True, eq=False)
class Whitening:
    """Centers vectors, attenuates the directions in which one person varies, and normalizes.

    A mask dominates Gabor features, so that everyone who wears it looks alike. It also moves them
    further than `max_length` from the center, and such a vector is shortened to match nobody.
    """

    center: Array
    axes: Array
    attenuation: Array
    max_length: float = _MAX_WHITENED_LENGTH

    def transform_rows(self, rows: Array) -> Array:
        centered = rows - self.center
        whitened = centered - (centered @ self.axes.T * self.attenuation) @ self.axes
        excess = np.maximum(np.linalg.norm(whitened, axis=1, keepdims=True) / self.max_length, 1)
        return normalize_rows(whitened) / excess**_OCCLUSION_EXPONENT


@dataclass(frozen=True, eq=False)
class SimilarityModel:
    """Maps faces to unit vectors: embeddings, or whitened Gabor features without a network.

    With `is_tight`, `statistics` is for tight crops, and the enrolled people never lower it.
    """

    extractor: FeatureExtractor
    statistics: ImpostorStatistics
    whitening: Whitening | None = None
    is_tight: bool = False

    @property
    def uses_embedding(self) -> bool:
        return self.extractor.is_embedding

    @property
    def title(self) -> str:
        """The name of the network, or "Gabor features"."""
        return getattr(self.extractor, "name", "Gabor features")

    @property
    def link_threshold(self) -> float:
        """The mean similarity above which two groups of faces count as one person."""
        deviations = _EMBEDDING_LINK_DEVIATIONS if self.uses_embedding else _GABOR_LINK_DEVIATIONS
        return min(self.statistics.mean + deviations * self.statistics.std, 0.99)

    def embed_faces(self, faces: Sequence[Face], cache: FeatureCache | None = None) -> Array:
        """Return one vector per face, of unit length unless `whitening` finds it occluded."""
        return self.transform_features(
            (cache or FeatureCache()).get_features(self.extractor, faces)
        )

    def transform_features(self, features: Array) -> Array:
        """Return what `embed_faces` does, given rows from `extractor`."""
        if self.whitening:
            vectors = self.whitening.transform_rows(_symmetrize_rows(features, self.extractor))
        else:
            vectors = normalize_rows(features)
        return vectors.astype(np.float32, copy=False)

    def cluster_vectors(self, vectors: Array) -> list[list[int]]:
        """Return the row indices of each person, largest cluster first."""
        return cluster_by_average_linkage(np.asarray(vectors), self.link_threshold)

    def to_state(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """Return JSON metadata and arrays for `from_state`."""
        metadata = {
            "extractor": self.extractor.cache_key,
            "network": self.title if self.uses_embedding else None,
            "impostor_statistics": astuple(self.statistics),
        }
        if not self.whitening:
            return metadata, {}
        arrays = {
            name: getattr(self.whitening, name).astype(np.float16) for name in _WHITENING_ARRAYS
        }
        return metadata | {"max_length": self.whitening.max_length}, arrays

    @classmethod
    def from_state(
        cls, metadata: Mapping[str, Any], arrays: Mapping[str, Array]
    ) -> SimilarityModel | None:
        """Restore a model, or return None if its extractor is not the one available now."""
        extractor = find_network() if metadata["network"] else _get_gabor_extractor()
        if extractor is None or extractor.cache_key != metadata["extractor"]:
            return None
        statistics = ImpostorStatistics.from_values(metadata["impostor_statistics"])
        if extractor.is_embedding:
            return cls(extractor, statistics)
        center, axes, attenuation = (arrays[name].astype(np.float32) for name in _WHITENING_ARRAYS)
        if center.shape != (extractor.size,) or axes.shape != attenuation.shape + center.shape:
            raise ValueError(f"the whitening axes have shape {axes.shape}")
        max_length = float(metadata["max_length"])
        if not (
            all(np.isfinite(a).all() for a in (center, axes, attenuation)) and max_length > 0.01
        ):
            raise ValueError("the whitening must be finite, with a max_length above 0.01")
        return cls(extractor, statistics, Whitening(center, axes, attenuation, max_length))


def _get_gabor_extractor() -> FeatureExtractor:
    return get_extractors("gabor")[0]


def _is_tight_crop(config: AlignmentConfig) -> bool:
    transform = alignment.estimate_similarity(alignment.TEMPLATE, np.array(config.template))
    return alignment.get_scale(transform) > _TIGHT_SCALE


def _symmetrize_rows(features: Array, extractor: FeatureExtractor) -> Array:
    """Average each face with its mirror image, which cancels much of a side light or a turn."""
    return (features + features[:, extractor.mirror_order]) / 2


def create_gabor_model(
    background_images: Array, config: AlignmentConfig = _PHOTO_ALIGNMENT
) -> SimilarityModel:
    """Learn the whitening from gray portraits of shape (n_people, n_images, 112, 92)."""
    extractor = _get_gabor_extractor()
    transform = alignment.estimate_similarity(alignment.TEMPLATE, np.array(config.template))
    height, width = background_images.shape[2:]
    faces = [
        Face.from_portrait(
            cv2.cvtColor(alignment.warp_image(gray, transform, (width, height)), cv2.COLOR_GRAY2RGB)
        )
        for gray in background_images.reshape(-1, height, width)
    ]
    features = _symmetrize_rows(extractor.extract(faces), extractor).astype(np.float64)
    labels = np.arange(len(faces)) // background_images.shape[1]
    center, class_means = features.mean(axis=0), compute_class_means(features, labels)[labels]
    residuals = features - class_means + _BETWEEN_CLASS_WEIGHT * (class_means - center)
    eigenvalues, eigenvectors = np.linalg.eigh(residuals @ residuals.T)
    eigenvalues, eigenvectors = eigenvalues[-_WHITENING_RANK:], eigenvectors[:, -_WHITENING_RANK:]
    axes = (eigenvectors / np.sqrt(eigenvalues)).T @ residuals
    ridge = _WHITENING_RIDGE * eigenvalues[0]
    attenuation = 1 - np.sqrt(ridge / (eigenvalues + ridge))
    # Rounded to the precision of a model file, so that saving changes no score.
    center, axes, attenuation = (
        array.astype(np.float16).astype(np.float32) for array in (center, axes, attenuation)
    )
    is_tight = _is_tight_crop(config)
    statistics = _GABOR_TIGHT_STATISTICS if is_tight else _GABOR_STATISTICS
    return SimilarityModel(extractor, statistics, Whitening(center, axes, attenuation), is_tight)


@lru_cache(maxsize=4)
def _get_gabor_model(config: AlignmentConfig) -> SimilarityModel:
    return create_gabor_model(load_sample_images()[:, ::2], config)


def measure_impostors(vectors: Array, labels: Array) -> tuple[ImpostorStatistics, float]:
    """Return the impostor statistics, and the true accept rate at a 1% false accept rate."""
    first, second = np.triu_indices(len(labels), 1)
    similarities = (vectors @ vectors.T)[first, second]
    is_genuine = labels[first] == labels[second]
    impostors = similarities[~is_genuine]
    true_accept_rate = np.mean(similarities[is_genuine] > np.quantile(impostors, 0.99))
    statistics = ImpostorStatistics(float(impostors.mean()), float(impostors.std()))
    return statistics, float(true_accept_rate)


def _get_summary_path(extractor: FeatureExtractor) -> Path:
    # The detector aligns the sample's crops, so it changes the statistics.
    key = f"{_STATISTICS_VERSION}:{extractor.cache_key}:{get_detector().name}"
    digest = hashlib.sha256(key.encode()).hexdigest()[:32]
    return get_cache_directory() / "networks" / f"{digest}.json"


def _read_summary(path: Path) -> tuple[ImpostorStatistics, float] | None:
    with suppress(OSError, ValueError, TypeError):
        *statistics, true_accept_rate = json.loads(path.read_bytes())
        return ImpostorStatistics.from_values(statistics), float(true_accept_rate)
    return None


def _measure_network(
    extractor: EmbeddingExtractor, cache: FeatureCache
) -> tuple[ImpostorStatistics, float]:
    progress.report_progress(f"Checking {extractor.name} on the sample database")
    sample = load_sample_dataset()
    rows = [sample.get_rows(name)[i] for name in sample.people for i in _CHECKED_IMAGE_INDICES]
    vectors = cache.get_features(extractor, [sample.faces[row] for row in rows])
    return measure_impostors(vectors, sample.labels[rows])


_summaries: dict[Path, tuple[ImpostorStatistics, float]] = {}
_summary_lock = threading.Lock()


def validate_network(
    extractor: EmbeddingExtractor, cache: FeatureCache | None = None
) -> ImpostorStatistics:
    """Return a network's impostor statistics, which are measured once and cached on disk.

    Raises `WorkbenchError` if the network cannot tell the sample database's people apart.
    """
    path = _get_summary_path(extractor)
    with hold_thread_lock(_summary_lock):
        if not (summary := _summaries.get(path) or _read_summary(path)):
            summary = _measure_network(extractor, cache or FeatureCache())
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                write_text(path, json.dumps([*astuple(summary[0]), summary[1]]))
            except (OSError, WorkbenchError) as error:
                logger.info("Cannot cache the network's statistics: %s", error)
        statistics, true_accept_rate = _summaries[path] = summary
    if true_accept_rate < MIN_TRUE_ACCEPT_RATE or statistics.std < 1e-5:
        raise WorkbenchError(
            f"The embedding model {extractor.path} cannot tell the sample database's people "
            f"apart: it accepts {true_accept_rate:.0%} of genuine pairs at a 1% false accept rate, "
            f"and {MIN_TRUE_ACCEPT_RATE:.0%} is required. Use a face recognition network that "
            "takes 112×112 RGB scaled as (x − 127.5) / 127.5."
        )
    return statistics


def find_network(download: bool = True) -> EmbeddingExtractor | None:
    """Return the embedding extractor, or None if SFace is needed and not available."""
    try:
        return get_embedding_extractor(download)
    except DownloadError:
        return None


def get_similarity_model(
    cache: FeatureCache | None = None,
    download: bool = True,
    config: AlignmentConfig = _PHOTO_ALIGNMENT,
) -> SimilarityModel:
    """Return the model for faces aligned by `config`: the network's if there is one, else Gabor.

    Without `download`, the network is used only if YuNet, which aligns its input, is local too.
    """
    extractor = find_network(download)
    if extractor is None or not (download or get_detector(download=False).has_landmarks):
        return _get_gabor_model(config)
    statistics = validate_network(extractor, cache)
    if is_tight := _is_tight_crop(config):
        mean = min(statistics.mean + _TIGHT_MEAN_SHIFT * statistics.std, 0.999)
        statistics = ImpostorStatistics(mean, _TIGHT_STD_FACTOR * statistics.std)
    return SimilarityModel(extractor, statistics, is_tight=is_tight)
