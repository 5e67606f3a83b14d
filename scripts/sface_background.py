"""Build SFace's background: python -m scripts.sface_background FAIRFACE_DIRECTORY

Only the centroids are written. FairFace is by Kärkkäinen and Joo (2021), under CC BY 4.0.
"""

import sys
from pathlib import Path

import numpy as np
from sklearn.cluster import KMeans

from workbench.datasets.images import read_image
from workbench.detection.aligner import AlignmentConfig, FaceAligner
from workbench.features.embedding import SFACE_FILE, load_embedding_extractor
from workbench.recognition.open_set import background
from workbench.utils.arrays import normalize_rows
from workbench.utils.parallel import map_parallel

CENTROID_COUNT = 512
MIN_MEMBER_COUNT = 3  # A centroid is an average, never one person's embedding.


def compute_centroids(vectors):
    clustering = KMeans(CENTROID_COUNT, random_state=0).fit(vectors)
    is_average = np.bincount(clustering.labels_) >= MIN_MEMBER_COUNT
    return normalize_rows(clustering.cluster_centers_[is_average]).astype(np.float16)


def align_central_face(path):
    aligner, image = FaceAligner(AlignmentConfig("yunet")), read_image(path)
    center = np.array(image.shape[1::-1]) / 2
    detections = aligner.detect_faces(image)
    central = min(detections, key=lambda each: np.linalg.norm(each.center - center), default=None)
    return central and aligner.align_face(image, central)


if __name__ == "__main__":
    paths = sorted(Path(sys.argv[1]).glob("*.jpg"))
    faces = list(filter(None, map_parallel(align_central_face, paths, "Finding faces")))
    centroids = compute_centroids(load_embedding_extractor(SFACE_FILE.get_path()).extract(faces))
    np.save(Path(background.__file__).with_name(background.SFACE_CENTROID_FILE), centroids)
    print(f"{len(centroids)} centroids of {len(faces):,} faces")
