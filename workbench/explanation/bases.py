"""The basis images, prototypes and reconstructions of several methods, one method per row."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from workbench.datasets.dataset import Dataset
from workbench.detection.alignment import resize_image
from workbench.features.cache import FeatureCache
from workbench.features.extractors import PixelExtractor
from workbench.recognition.training.fitted_model import FittedModel
from workbench.recognition.training.preimages import (
    ModelImages,
    PreImageRegressor,
    create_face_image,
)
from workbench.reporting.report import Montage
from workbench.utils.arrays import Array, group_indices

MAX_IMAGE_COUNT = 200  # Of basis images, and of people.
_MAX_TRAINING_ROWS = 1000
_PIXELS = PixelExtractor()
_APPROXIMATE_NOTE = (
    "≈ marks approximations by a regression from features to pixels; only a linear method on "
    "pixels has exact images."
)


def limit_training_rows(dataset: Dataset, rows: Array) -> Array:
    """Return `rows`, or if they exceed 1,000, an equal share of the 200 largest classes."""
    if len(rows) <= _MAX_TRAINING_ROWS:
        return rows
    classes = sorted(group_indices(dataset.labels[rows]), key=len, reverse=True)[:MAX_IMAGE_COUNT]
    count = _MAX_TRAINING_ROWS // len(classes)
    return np.sort(rows[np.concatenate([indices[:count] for indices in classes])])


@dataclass(frozen=True, eq=False)
class MethodImages:
    """The images of one model; `labels` are the dataset labels of `prototypes`."""

    title: str
    regressor: PreImageRegressor
    basis: ModelImages
    prototypes: ModelImages
    labels: list[int]


def create_method_images(
    title: str, model: FittedModel, dataset: Dataset, cache: FeatureCache | None = None
) -> MethodImages:
    regressor = PreImageRegressor(model, dataset, cache)
    indices = np.sort(np.argsort(-np.bincount(model.labels), kind="stable")[:MAX_IMAGE_COUNT])
    return MethodImages(
        title,
        regressor,
        regressor.create_basis_images(MAX_IMAGE_COUNT),
        regressor.create_prototype_images(indices),
        model.classes[indices].tolist(),
    )


def _create_montage(
    title: str,
    rows: Sequence[tuple[str, Sequence[Array | None]]],
    column_titles: Sequence[str],
    caption: str,
) -> Montage:
    """Bring all images to one shape. A missing one is white, which shows as an empty cell."""
    size = _PIXELS.image_shape[::-1]
    images = [
        np.full(size[::-1], 255, np.uint8) if image is None else resize_image(image, size)
        for _, row in rows
        for image in row
    ]
    captions = [*column_titles, *[""] * (len(images) - len(column_titles))]
    labels = [label for label, _ in rows]
    return Montage(title, images, captions, len(column_titles), labels, caption)


def _format_label(method: MethodImages, images: ModelImages) -> str:
    return method.title if images.is_exact else f"≈ {method.title}"


def create_basis_montage(methods: Sequence[MethodImages], indices: Sequence[int]) -> Montage:
    rows = [
        (
            _format_label(method, method.basis),
            [method.basis.images[i] if i < len(method.basis.images) else None for i in indices],
        )
        for method in methods
    ]
    titles = [f"Basis {index + 1}" for index in indices]
    return _create_montage("Basis images", rows, titles, _APPROXIMATE_NOTE)


def get_shared_labels(methods: Sequence[MethodImages]) -> list[int]:
    """Return the dataset labels of which every method has a prototype image."""
    return sorted(set.intersection(*(set(method.labels) for method in methods)))


def create_prototype_montage(
    methods: Sequence[MethodImages], dataset: Dataset, labels: Sequence[int]
) -> Montage:
    rows = [
        (
            _format_label(method, method.prototypes),
            [method.prototypes.images[method.labels.index(label)] for label in labels],
        )
        for method in methods
    ]
    people = list(dataset.people)
    caption = (
        "Exact rows are common vectors, with faint differences amplified; ≈ marks the face at each "
        "person's prototype, by a regression from features to pixels."
    )
    return _create_montage("Prototypes", rows, [people[label] for label in labels], caption)


def create_reconstruction_montage(
    methods: Sequence[MethodImages], dataset: Dataset, row: int, cache: FeatureCache | None = None
) -> Montage:
    """Reconstruct the image at `row` from 1, 2, 4 and so on of each method's features."""
    face = dataset.faces[row]
    original = create_face_image(_PIXELS.extract([face])[0])
    max_count = max(method.regressor.feature_count for method in methods)
    common_count = np.median([method.regressor.feature_count for method in methods])
    counts = [2**power for power in range(7) if 2**power < common_count]
    rows = []
    for method in methods:
        regressor = method.regressor
        features = regressor.model.transform_faces([face], cache)[0]
        images = [regressor.reconstruct_face(features[:count]) for count in (*counts, max_count)]
        error = np.sqrt(np.mean((images[-1] - original.astype(float)) ** 2))
        rows.append((f"{method.title}\nRMSE {error:.1f}", [*images, original]))
    titles = [f"{count} feature{'s' * (count > 1)}" for count in counts]
    side = "trained on" if row in methods[0].regressor.model.rows else "held out"
    caption = (
        f"{dataset.get_caption(row)}, {side}, rebuilt by a regression from the leading features to "
        "pixels. RMSE is the error with all features, in grey levels."
    )
    return _create_montage("Reconstructions", rows, [*titles, "All", "Original"], caption)
