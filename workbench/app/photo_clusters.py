"""Sorting the faces in unlabelled photos by person, for the `cluster` command and its dialog."""

from collections.abc import Sequence
from dataclasses import dataclass
from os.path import commonpath
from pathlib import Path

import numpy as np

from workbench.datasets.dataset import Dataset, create_empty_dataset
from workbench.datasets.images import read_image
from workbench.datasets.listing import Skipped, check_image_count
from workbench.datasets.names import escape_undecodable
from workbench.detection.aligner import AlignmentConfig, FaceAligner
from workbench.detection.detectors import MIN_FACE_SIZE, get_detector, get_fallback_notice
from workbench.detection.face import Face
from workbench.features.cache import FeatureCache
from workbench.recognition.curation.editing import expand_paths
from workbench.recognition.open_set.similarity import get_similarity_model
from workbench.recognition.recognizer import clip_box
from workbench.recognition.resolution import describe_missing_network
from workbench.utils.errors import WorkbenchError
from workbench.utils.parallel import map_parallel
from workbench.utils.text import format_count


@dataclass(frozen=True, eq=False)
class PhotoFace:
    path: Path
    box: tuple[int, ...]
    face: Face

    def as_dict(self) -> dict[str, object]:
        return {"path": str(self.path), "box": self.box}


@dataclass(frozen=True, eq=False)
class PhotoClusters:
    """`clusters` holds each person's faces, largest first; `small_faces` are too small for it."""

    clusters: tuple[tuple[PhotoFace, ...], ...]
    small_faces: tuple[PhotoFace, ...]
    alignment: AlignmentConfig
    skipped: tuple[Skipped, ...]
    notices: tuple[str, ...]

    def get_default_name(self, index: int) -> str:
        return f"Person {index + 1}"

    def create_dataset(self, names: Sequence[str | None], title: str = "Clusters") -> Dataset:
        """Label each cluster with its entry of `names`. None omits it; equal names merge."""
        pairs = [
            (item.face, name)
            for cluster, name in zip(self.clusters, names, strict=True)
            for item in cluster
            if name
        ]
        if not pairs:
            raise WorkbenchError("No cluster is kept; a dataset needs at least one face.")
        faces, face_names = zip(*pairs, strict=True)
        return create_empty_dataset(self.alignment, title).add_faces(faces, face_names)


def _get_source_names(paths: Sequence[Path]) -> list[str]:
    absolute_paths = [path.absolute() for path in paths]
    try:
        root = commonpath([path.parent for path in absolute_paths])
    except ValueError:  # They are on several drives.
        return [escape_undecodable(path.name) for path in paths]
    return [escape_undecodable(path.relative_to(root).as_posix()) for path in absolute_paths]


def cluster_photos(paths: Sequence[Path], cache: FeatureCache | None = None) -> PhotoClusters:
    """Find every face in the images and directories `paths`, and group the faces by person.

    Raises `WorkbenchError` if a path does not exist, or no face is found.
    """
    files = list(dict.fromkeys(expand_paths(paths)))
    if not files:
        raise WorkbenchError(f"There is no image in {', '.join(map(str, paths))}.")
    check_image_count(len(files))
    aligner = FaceAligner(AlignmentConfig(get_detector().name))

    def find_faces(item: tuple[Path, str]) -> list[PhotoFace] | Skipped:
        path, source = item
        try:
            image = read_image(path)
        except WorkbenchError as error:
            return Skipped(str(path), str(error).removeprefix(f"{path}: "))
        size = image.shape[1], image.shape[0]
        return [
            PhotoFace(
                path, clip_box(each.box, size), aligner.align_face(image, each, source=source)
            )
            for each in aligner.detect_faces(image, small_faces=True)
        ] or Skipped(str(path), "no face was found")

    found: list[PhotoFace] = []
    skipped = []
    items = list(zip(files, _get_source_names(files), strict=True))
    for result in map_parallel(find_faces, items, "Finding faces"):
        if isinstance(result, Skipped):
            skipped.append(result)
        else:
            found += result
            check_image_count(len(found))
    if not found:
        raise WorkbenchError(f"No face was found ({skipped[0].path}: {skipped[0].reason}).")
    small_faces = tuple(item for item in found if min(item.box[2:]) < MIN_FACE_SIZE)
    found = [item for item in found if min(item.box[2:]) >= MIN_FACE_SIZE]
    similarity, photo_indices = get_similarity_model(), {path: i for i, path in enumerate(files)}
    clusters = similarity.cluster_vectors(
        similarity.embed_faces([item.face for item in found], cache),
        np.array([photo_indices[item.path] for item in found], int),
    )
    notices = [get_fallback_notice(), describe_missing_network()]
    if small_faces:
        count = format_count(len(small_faces), "face")
        notices.append(f"Left out {count} under {MIN_FACE_SIZE} pixels wide, as too small.")
    return PhotoClusters(
        tuple(tuple(found[index] for index in cluster) for cluster in clusters),
        small_faces,
        aligner.config,
        tuple(skipped),
        tuple(filter(None, notices)),
    )
