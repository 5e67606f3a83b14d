"""The filters, patterns, prototypes or reconstructions of several models, one model per row."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from workbench.detection.alignment import resize_image
from workbench.features.cache import FeatureCache
from workbench.features.extractors import PixelExtractor
from workbench.recognition.training.preimages import (
    BasisKind,
    PreImageRegressor,
    create_face_image,
)
from workbench.recognition.trial import Trial
from workbench.reporting.report import Montage
from workbench.utils.arrays import Array

VIEW_TITLES = {
    "patterns": "Patterns",
    "filters": "Filters",
    "prototypes": "Prototypes",
    "reconstructions": "Reconstructions",
}
MAX_IMAGE_COUNT = 200  # Of basis images, and of people.
_PIXELS = PixelExtractor()
_BASIS_CAPTIONS = {
    "patterns": "What changes in the image with each feature.",
    "filters": "What each feature reads: its gradient at the mean face.",
}


@dataclass(frozen=True, eq=False)
class ImageTable:
    """Labeled rows of gray images. A row can be shorter than `column_titles`."""

    title: str
    rows: Mapping[str, Array]
    column_titles: list[str]
    caption: str

    def create_montage(self, start: int, count: int) -> Montage:
        """Return `count` columns from `start`, at one size. White images show as empty cells."""
        size, titles = _PIXELS.image_shape[::-1], self.column_titles[start : start + count]
        images = [
            resize_image(row[index], size) if index < len(row) else np.full(size[::-1], 255, "u1")
            for row in self.rows.values()
            for index in range(start, start + len(titles))
        ]
        captions = titles + [""] * (len(images) - len(titles))
        return Montage(self.title, images, captions, len(titles), list(self.rows), self.caption)


def create_image_table(
    trials: Mapping[str, Trial], view: str, row: int = 0, cache: FeatureCache | None = None
) -> ImageTable:
    """Return the images of a key of `VIEW_TITLES`. `row` is the image to reconstruct."""
    trial = next(iter(trials.values()))
    if not trial.dataset.has_images:
        return ImageTable(VIEW_TITLES[view], {}, [], "A feature matrix has no images to show.")
    regressors = {
        title: PreImageRegressor(trial.model, trial.dataset, cache)
        for title, trial in trials.items()
    }
    if view == "prototypes":
        return _create_prototype_table(regressors, trial)
    if view == "reconstructions":
        return _create_reconstruction_table(regressors, trial, row, cache)
    return _create_basis_table(regressors, "filters" if view == "filters" else "patterns")


def _create_basis_table(regressors: Mapping[str, PreImageRegressor], kind: BasisKind) -> ImageTable:
    rows, missing, caption = {}, set(), _BASIS_CAPTIONS[kind]
    for title, regressor in regressors.items():
        if (images := regressor.create_basis_images(kind, MAX_IMAGE_COUNT)) is None:
            missing.add(regressor.model.recipe.features_title)
        else:
            rows[title] = images
    if missing:
        notice = (
            f"{' and '.join(sorted(missing))} features have no filters; choose Pixels or Wavelet."
        )
        caption = f"{caption} {notice}" if rows else notice
    titles = [str(index + 1) for index in range(max(map(len, rows.values()), default=0))]
    return ImageTable(VIEW_TITLES[kind], rows, titles, caption)


def _create_prototype_table(
    regressors: Mapping[str, PreImageRegressor], trial: Trial
) -> ImageTable:
    """The models share one split, and so their classes."""
    model, people, rows = trial.model, list(trial.dataset.people), {}
    indices = np.sort(np.argsort(-np.bincount(model.labels), kind="stable")[:MAX_IMAGE_COUNT])
    for title, regressor in regressors.items():
        prototypes = regressor.create_prototype_images(indices)
        rows[title if prototypes.is_exact else f"≈ {title}"] = prototypes.images
    caption = (
        "The face at each person's prototype. ≈ marks a regression from features to pixels. The "
        "other rows are exact; those of DCV are common vectors, with faint differences amplified."
    )
    return ImageTable("Prototypes", rows, [people[i] for i in model.classes[indices]], caption)


def _create_reconstruction_table(
    regressors: Mapping[str, PreImageRegressor], trial: Trial, row: int, cache: FeatureCache | None
) -> ImageTable:
    """Reconstruct the image at `row` from 1, 2, 4 and so on of each model's features."""
    face, rows = trial.dataset.faces[row], {}
    original = create_face_image(_PIXELS.extract([face])[0])
    common_count = np.median([regressor.feature_count for regressor in regressors.values()])
    counts = [2**power for power in range(7) if 2**power < common_count]
    for title, regressor in regressors.items():
        features = regressor.model.transform_faces([face], cache)[0]
        images = [regressor.reconstruct_face(features[:count]) for count in counts]
        complete = regressor.create_reconstruction(features, face)
        label = f"{title}\n{complete.title}, {complete.error_text}"
        rows[label] = np.array([*images, complete.image, original])
    titles = [f"First {count}" for count in counts]
    side = "trained on" if row in trial.model.rows else "held out"
    caption = (
        f"{trial.dataset.get_caption(row)}, {side}, rebuilt from the leading features. A "
        "regression gives a blend of training faces for any input. Errors are RMS grey levels."
    )
    return ImageTable("Reconstructions", rows, [*titles, "All", "Original"], caption)
