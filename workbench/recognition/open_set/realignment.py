"""Features of ready-made crops as a detector would have aligned them in a photo."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from workbench.datasets.dataset import Dataset
from workbench.detection.aligner import AlignmentConfig, FaceAligner
from workbench.detection.detectors import get_detector
from workbench.detection.face import CROP_MARGIN, Face
from workbench.features.base import FeatureExtractor
from workbench.utils.arrays import Array, group_indices
from workbench.utils.parallel import map_parallel

_IMAGES_PER_PERSON = 5  # Detection costs twenty times as much as the features.


@dataclass(frozen=True, eq=False)
class RealignedExtractor:
    """Applies `base` after aligning each crop to the template of `config`. Downloads nothing."""

    base: FeatureExtractor
    config: AlignmentConfig
    id = "realigned"
    version = 1
    mirror_order = None
    image_shape = None
    is_embedding = False

    @property
    def cache_key(self) -> str:
        return f"{self.id}:{self.version}:{self.base.cache_key}:{self.config.template}"

    @property
    def size(self) -> int:
        return self.base.size

    def extract(self, faces: Sequence[Face]) -> Array:
        detector, aligner = get_detector(download=False), FaceAligner(self.config)

        def realign_face(face: Face) -> Face:
            found = detector.detect_in_crop(face.portrait) if face.landmarks is None else None
            if found is None or found.landmarks is None:
                return face
            landmarks = found.landmarks + CROP_MARGIN
            return aligner.align_face(face.crop, replace(found, landmarks=landmarks))

        return self.base.extract(list(map_parallel(realign_face, faces, "Aligning faces")))


def select_realigned_rows(dataset: Dataset) -> Dataset:
    """Return a few evenly spaced crops of each person, and every face that has landmarks."""
    has_landmarks = np.array([face.landmarks is not None for face in dataset.faces])
    selected = np.flatnonzero(has_landmarks).tolist()
    for person_rows in group_indices(dataset.labels):
        rows = person_rows[~has_landmarks[person_rows]]
        indices = np.linspace(0, len(rows) - 1, min(len(rows), _IMAGES_PER_PERSON))
        selected += rows[indices.round().astype(int)].tolist()
    return dataset.select_rows(sorted(selected))
