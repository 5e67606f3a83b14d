"""The one scale on which faces are compared: in photos, tracks, clusters, checks and imports."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
lazy import cv2

from workbench.datasets.sample import load_sample_images
from workbench.detection import alignment
from workbench.detection.aligner import AlignmentConfig
from workbench.detection.detectors import get_detector
from workbench.detection.face import Face
from workbench.features.base import FeatureExtractor
from workbench.features.cache import FeatureCache
from workbench.features.embedding import EmbeddingExtractor, get_embedding_extractor
from workbench.features.registry import get_extractors
from workbench.recognition.open_set.background import (
    Background,
    fit_background,
    get_network_background,
)
from workbench.recognition.open_set.linkage import cluster_by_average_linkage
from workbench.utils.arrays import Array, compute_class_means, normalize_rows
from workbench.utils.downloads import DownloadError

REFERENCE_FALSE_ACCEPT = 0.01  # The rate of `Background.threshold`.
# The threshold's rise for ten times the people, or a tenth of the false accept rate.
_DEVIATIONS_PER_DECADE = 0.28
_LINK_DEVIATIONS = 0.15
_GABOR_LINK_DEVIATIONS = -0.55  # Any higher, and a change of expression ends a track.
# Gabor features of different people are close where they share a camera, which ORL cannot show.
GABOR_THRESHOLD_DEVIATIONS = 13.7

_WHITENING_RANK = 64
_WHITENING_RIDGE = 0.3  # Relative to the smallest retained eigenvalue.
_BETWEEN_CLASS_WEIGHT = 0.3
# Uncovered faces lie within about 0.16 of the center; with sunglasses 0.2, and with a mask 0.25.
_MAX_WHITENED_LENGTH = 0.165
_OCCLUSION_EXPONENT = 4
_PHOTO_ALIGNMENT = AlignmentConfig("yunet")


@dataclass(frozen=True, eq=False)
class Whitening:
    """Centers Gabor features, attenuates the directions in which one person varies, and normalizes.

    A mask dominates Gabor features, so that everyone who wears it looks alike. It also moves them
    far from the center, and such a vector is shortened to match nobody.
    """

    center: Array
    axes: Array
    attenuation: Array

    def transform_rows(self, rows: Array) -> Array:
        centered = rows - self.center
        whitened = centered - (centered @ self.axes.T * self.attenuation) @ self.axes
        lengths = np.linalg.norm(whitened, axis=1, keepdims=True)
        excess = np.maximum(lengths / _MAX_WHITENED_LENGTH, 1)
        return normalize_rows(whitened) / excess**_OCCLUSION_EXPONENT


@dataclass(frozen=True, eq=False)
class SimilarityModel:
    """Maps faces to vectors, and scores them: embeddings, or without a network Gabor features."""

    extractor: FeatureExtractor
    background: Background
    whitening: Whitening | None = None

    @property
    def uses_embedding(self) -> bool:
        return self.whitening is None

    @property
    def title(self) -> str:
        """The name of the network, or "Gabor features"."""
        return getattr(self.extractor, "name", "Gabor features")

    @property
    def deviation(self) -> float:
        """The standard deviation of impostor scores."""
        return self.background.deviation

    @property
    def link_threshold(self) -> float:
        """The mean score above which two groups of faces count as one person."""
        deviations = _LINK_DEVIATIONS if self.uses_embedding else _GABOR_LINK_DEVIATIONS
        return self.background.threshold + deviations * self.deviation

    def compute_threshold(
        self, false_accept: float = REFERENCE_FALSE_ACCEPT, person_count: int = 1
    ) -> float:
        """Return the score that `false_accept` of strangers may exceed among `person_count`."""
        decades = math.log10(person_count * REFERENCE_FALSE_ACCEPT / false_accept)
        return self.background.threshold + _DEVIATIONS_PER_DECADE * self.deviation * decades

    def compute_scores(self, vectors: Array, means: Array) -> Array:
        """Return an array of shape (len(vectors), len(means)). Either can hold means of vectors."""
        return self.background.compute_scores(vectors, means)

    def embed_faces(self, faces: Sequence[Face], cache: FeatureCache | None = None) -> Array:
        """Return one vector per face, of unit length unless `whitening` finds it occluded."""
        features = (cache or FeatureCache()).get_features(self.extractor, faces)
        if self.whitening:
            features = self.whitening.transform_rows(_symmetrize_rows(features, self.extractor))
        return features.astype(np.float32, copy=False)

    def cluster_vectors(self, vectors: Array, photos: Array | None = None) -> list[list[int]]:
        """Return each person's rows, largest cluster first. Rows with equal `photos` stay apart."""
        offsets = self.background.compute_offsets(vectors)
        photos = np.arange(len(vectors)) if photos is None else photos
        return cluster_by_average_linkage(vectors, offsets, photos, self.link_threshold)


def _symmetrize_rows(features: Array, extractor: FeatureExtractor) -> Array:
    """Average each face with its mirror image, which cancels much of a side light or a turn."""
    return (features + features[:, extractor.mirror_order]) / 2


def create_gabor_model(
    background_images: Array, config: AlignmentConfig = _PHOTO_ALIGNMENT
) -> SimilarityModel:
    """Learn from gray portraits of shape (n_people, n_images, 112, 92), framed as by `config`."""
    extractor = get_extractors("gabor")[0]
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
    whitening = Whitening(*(array.astype(np.float32) for array in (center, axes, attenuation)))
    vectors = whitening.transform_rows(features)
    background, _ = fit_background(vectors, labels, GABOR_THRESHOLD_DEVIATIONS)
    return SimilarityModel(extractor, background, whitening)


@lru_cache(maxsize=4)
def get_gabor_model(config: AlignmentConfig) -> SimilarityModel:
    return create_gabor_model(load_sample_images()[:, ::2], config)


def find_network(download: bool = True) -> EmbeddingExtractor | None:
    """Return the embedding extractor, or None if SFace is needed and not available."""
    try:
        return get_embedding_extractor(download)
    except DownloadError:
        return None


def get_similarity_model(
    download: bool = True, config: AlignmentConfig = _PHOTO_ALIGNMENT
) -> SimilarityModel:
    """Return the model for faces aligned by `config`: the network's if there is one, else Gabor.

    Without `download`, the network is used only if YuNet, which aligns its input, is local too.
    """
    extractor = find_network(download)
    if extractor is None or not (download or get_detector(download=False).has_landmarks):
        return get_gabor_model(config)
    return SimilarityModel(extractor, get_network_background(extractor))
