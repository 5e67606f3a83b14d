"""The open-set verifier, which decides between a name and "unknown". See docs/recognition.md."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, fields, replace

import numpy as np

from workbench.datasets.dataset import Dataset
from workbench.recognition.open_set.gallery import Gallery, fit_gallery, get_burst_mask
from workbench.recognition.open_set.similarity import ImpostorStatistics, SimilarityModel
from workbench.utils import progress
from workbench.utils.arrays import Array

_MIN_PEOPLE_FOR_MEAN = 4
_MIN_PEOPLE_FOR_STD = 10
_FEW_IMAGES_DEVIATIONS = 0.8  # For one image; it falls in proportion to their number.
_MAX_CALIBRATION_IMAGES = 2000
_MAX_THRESHOLD_FRACTION = 0.95  # Of the range from the impostor mean to 1.


@dataclass(frozen=True, eq=False)
class Calibration:
    """Scores of enrolled images, on the scale of `OpenSetVerifier.threshold`.

    Attributes
    ----------
    genuine_scores : ndarray
        Each image against its own person, without the image, its copies and its burst.
    impostor_scores : ndarray
        Each image against the closest other person.
    """

    genuine_scores: Array
    impostor_scores: Array


@dataclass(frozen=True, eq=False)
class OpenSetVerifier:
    """Scores faces against each person's mean vector, with a threshold per person.

    Attributes
    ----------
    similarity : SimilarityModel
        Maps faces to unit vectors.
    gallery : Gallery
        The enrolled people.
    statistics : ImpostorStatistics
        The impostor distribution, from the sample database and the enrolled people.
    false_accept : float
        The fraction of strangers' images that may pass for any enrolled person.
    genuine_pairs, impostor_pairs : ndarray of shape (n, 2)
        The person's index and the similarity, for each image of `calibration`.
    features : ndarray of shape (n_images, size) or None
        Each enrolled image's features, if they are costly enough to keep for later edits.
    """

    similarity: SimilarityModel
    gallery: Gallery
    statistics: ImpostorStatistics
    false_accept: float
    genuine_pairs: Array
    impostor_pairs: Array
    features: Array | None = None

    @property
    def uses_embedding(self) -> bool:
        return self.similarity.uses_embedding

    @property
    def score_scale(self) -> float:
        """The standard deviation of impostor scores."""
        return self.statistics.std

    @property
    def threshold(self) -> float:
        """The score that a face must exceed; the same for every person."""
        mean = self.statistics.mean
        value = self.statistics.compute_threshold(self.false_accept / len(self.gallery.prototypes))
        # However unlike one another the enrolled people are, each needs the threshold for one.
        value = max(value, self.similarity.statistics.compute_threshold(self.false_accept))
        return min(value, mean + _MAX_THRESHOLD_FRACTION * (1 - mean))

    @property
    def thresholds(self) -> Array:
        """For each person, the similarity that maps to the score `threshold`."""
        min_thresholds = np.full(len(self.gallery.prototypes), self.threshold)
        if self.similarity.whitening:
            # Gabor features of few images also match a stranger in the same light and pose.
            margins = _FEW_IMAGES_DEVIATIONS * self.statistics.std / self.gallery.group_counts
            min_thresholds = np.minimum(min_thresholds + margins, 0.99)
        return self.gallery.compute_thresholds(min_thresholds, self.statistics.mean)

    @property
    def calibration(self) -> Calibration:
        genuine, impostor = (
            self._rescale_similarities(pairs[:, 1], pairs[:, 0].astype(int), self.threshold)
            for pairs in (self.genuine_pairs, self.impostor_pairs)
        )
        return Calibration(genuine, impostor)

    def with_false_accept(self, false_accept: float) -> OpenSetVerifier:
        return replace(self, false_accept=false_accept)

    def score_vectors(self, vectors: Array, threshold: float | None = None) -> Array:
        """Return scores of shape (n_vectors, n_people) for unit `vectors`.

        A row is rescaled as a whole, so that its order is kept and its closest person's
        threshold becomes `threshold` (by default, this verifier's).
        """
        similarities = self.gallery.compute_similarities(vectors)
        closest_people = similarities.argmax(axis=1)[:, None]
        return self._rescale_similarities(similarities, closest_people, threshold or self.threshold)

    def _rescale_similarities(self, similarities: Array, people: Array, common: float) -> Array:
        """Map the thresholds of `people` to `common`; the impostor mean and 1 stay fixed."""
        mean, own = self.statistics.mean, self.thresholds[people]
        slope_above = (1 - common) / (1 - own)
        slope_below = (common - mean) / np.maximum(own - mean, 1e-9)
        excess = similarities - own
        return np.clip(common + excess * np.where(excess > 0, slope_above, slope_below), -1, 1)

    def to_state(self) -> tuple[list[float], dict[str, Array]]:
        """Return the statistics and arrays for `from_state`."""
        arrays = {"genuine_pairs": self.genuine_pairs, "impostor_pairs": self.impostor_pairs}
        if self.features is not None:
            arrays["features"] = self.features
        return list(astuple(self.statistics)), arrays | vars(self.gallery)

    @classmethod
    def from_state(
        cls,
        statistics: Sequence[float],
        arrays: Mapping[str, Array],
        similarity: SimilarityModel,
        dataset: Dataset,
        false_accept: float,
    ) -> OpenSetVerifier:
        """Raises `KeyError`, `TypeError` or `ValueError` if the state does not fit `dataset`."""
        _check_arrays(arrays, len(dataset), len(dataset.people), similarity.extractor.size)
        return cls(
            similarity,
            Gallery(*(arrays[field.name] for field in fields(Gallery))),
            ImpostorStatistics.from_values(statistics),
            false_accept,
            arrays["genuine_pairs"],
            arrays["impostor_pairs"],
            arrays.get("features"),
        )


def _check_arrays(
    arrays: Mapping[str, Array], image_count: int, person_count: int, size: int
) -> None:
    expected_shapes = {
        "prototypes": (person_count, size),
        "offsets": (person_count,),
        "own_scores": (person_count,),
        "group_counts": (person_count,),
        "genuine_pairs": (len(arrays["genuine_pairs"]), 2),
        "impostor_pairs": (len(arrays["impostor_pairs"]), 2),
        "features": (image_count, size),
    }
    if not (arrays["group_counts"] >= 1).all():
        raise ValueError("group_counts must be at least 1")
    for name, array in arrays.items():
        if array.shape != expected_shapes[name] or not np.isfinite(array).all():
            raise ValueError(f"{name} must be finite, with shape {expected_shapes[name]}")
        if name.endswith("_pairs") and not np.isin(array[:, 0], np.arange(person_count)).all():
            raise ValueError(f"{name} must refer to people 0 to {person_count - 1}")


def _estimate_statistics(
    similarity: SimilarityModel, similarities: Array, person_count: int
) -> ImpostorStatistics:
    """Combine the background with the enrolled people's impostor `similarities` (-inf: own)."""
    background, values = similarity.statistics, similarities[np.isfinite(similarities)]
    # A misfiled image, or one person under two names, contributes genuine scores.
    values = values[values < background.compute_threshold(1e-6)]
    if person_count < _MIN_PEOPLE_FOR_MEAN or len(values) < person_count:
        return background
    mean, std = float(np.median(values)), float(values.std())
    if person_count < _MIN_PEOPLE_FOR_STD:  # Few people can only make the verifier stricter.
        return replace(background, mean=max(background.mean, (background.mean + mean) / 2))
    if similarity.is_tight:
        return ImpostorStatistics(max(mean, background.mean), max(std, background.std))
    # The impostor scores of Gabor features have a heavier tail than their deviation implies.
    min_std = background.std if similarity.whitening else (background.std + std) / 2
    return ImpostorStatistics(max(mean, (background.mean + mean) / 2), max(std, min_std))


def fit_verifier_to_vectors(
    similarity: SimilarityModel,
    vectors: Array,
    labels: Array,
    groups: Array,
    is_burst: Array,
    false_accept: float,
) -> OpenSetVerifier:
    """Fit on unit `vectors`. `labels` counts from 0; copies and bursts share a `groups` value."""
    gallery, held_out_scores = fit_gallery(vectors, labels, groups, is_burst, similarity.statistics)
    # The statistics need only a sample, which keeps the cost linear in the number of people.
    rows = np.random.default_rng(0).permutation(len(labels))[:_MAX_CALIBRATION_IMAGES]
    similarities = gallery.compute_similarities(vectors[rows])
    similarities[np.arange(len(rows)), labels[rows]] = -np.inf
    impostor_pairs = np.column_stack([similarities.argmax(axis=1), similarities.max(axis=1)])
    genuine_pairs = np.column_stack([labels[rows], held_out_scores[rows]])
    return OpenSetVerifier(
        similarity,
        gallery,
        _estimate_statistics(similarity, similarities, len(gallery.prototypes)),
        false_accept,
        *(pairs[np.isfinite(pairs[:, 1])] for pairs in (genuine_pairs, impostor_pairs)),
    )


def fit_verifier(
    dataset: Dataset, similarity: SimilarityModel, features: Array, false_accept: float
) -> OpenSetVerifier:
    """Fit on every image of `dataset`, whose `features` are those of `similarity.extractor`."""
    progress.report_progress("Calibrating the verifier")
    vectors, is_burst = similarity.transform_features(features), get_burst_mask(dataset.faces)
    return fit_verifier_to_vectors(
        similarity, vectors, dataset.labels, dataset.groups, is_burst, false_accept
    )
