"""Grouping unlabelled faces by person."""

from collections.abc import Sequence

from workbench.detection.face import Face
from workbench.features.cache import FeatureCache
from workbench.recognition.open_set.similarity import get_similarity_model


def cluster_faces(faces: Sequence[Face], cache: FeatureCache | None = None) -> list[list[int]]:
    """Return the indices of each person's `faces`, largest cluster first."""
    if not faces:
        return []
    similarity = get_similarity_model(cache)
    return similarity.cluster_vectors(similarity.embed_faces(faces, cache))
