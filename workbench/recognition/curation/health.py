"""Dataset health: mislabeled images, split or mixed identities, and near-duplicates."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import numpy as np

from workbench.datasets.dataset import Dataset
from workbench.datasets.names import MAX_NAME_LENGTH, normalize_name
from workbench.detection.face import Face
from workbench.features.cache import FeatureCache
from workbench.recognition.open_set.decision import OpenSetVerifier
from workbench.recognition.open_set.similarity import REFERENCE_FALSE_ACCEPT, SimilarityModel
from workbench.recognition.resolution import fit_verifier, get_dataset_similarity_model
from workbench.utils.arrays import Array, group_indices
from workbench.utils.text import format_count

FINDING_TITLES = {
    "mislabeled": "Probably mislabelled",
    "same-person": "One person under two names",
    "mixed-person": "Two people under one name",
    "near-duplicate": "Near-duplicates",
}

# Genuine scores are almost never this many deviations below the threshold for one pair.
_MISMATCH_DEVIATIONS = 1.5
_GABOR_MISMATCH_DEVIATIONS = 9.5
# A finding only asks the user, so it can use a lower Gabor threshold than a name can.
_GABOR_MARGIN_DEVIATIONS = 2.7
_MIN_LEAD_DEVIATIONS = 1.5
_MIN_MATCHING_GROUPS = 2


@dataclass(frozen=True)
class Finding:
    """One probable fault of a dataset, with its fix.

    Attributes
    ----------
    kind : str
        A key of `FINDING_TITLES`.
    rows : tuple of int
        The images concerned. Of near-duplicates, the fix keeps the first.
    message, fix_title : str
        A sentence on the fault, and a label for the fix.
    person : str
        The current name of the first row.
    suggested_person : str or None
        The name that the fix gives to `rows`; None if it removes images.
    """

    kind: str
    rows: tuple[int, ...]
    message: str
    fix_title: str
    person: str
    suggested_person: str | None = None

    def apply(self, dataset: Dataset) -> Dataset:
        """Return the checked `dataset` with this fault fixed."""
        if self.suggested_person is not None:
            return dataset.relabel_rows(self.rows, self.suggested_person)
        return dataset.remove_rows(self.rows[1:] if self.kind == "near-duplicate" else self.rows)

    def as_dict(self, dataset: Dataset) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "paths": [dataset.faces[row].source for row in self.rows],
            "person": self.person,
            "suggested_person": self.suggested_person,
            "message": self.message,
        }


def _fit_review_verifier(dataset: Dataset, cache: FeatureCache) -> OpenSetVerifier:
    similarity = get_dataset_similarity_model(dataset)
    if not similarity.uses_embedding:
        threshold = similarity.compute_threshold() - _GABOR_MARGIN_DEVIATIONS * similarity.deviation
        background = replace(similarity.background, threshold=threshold)
        similarity = replace(similarity, background=background)
    return fit_verifier(dataset, similarity, REFERENCE_FALSE_ACCEPT, cache)


def _get_mismatch_threshold(similarity: SimilarityModel) -> float:
    """Return the score below which two faces are different people."""
    deviations = _MISMATCH_DEVIATIONS if similarity.uses_embedding else _GABOR_MISMATCH_DEVIATIONS
    return similarity.compute_threshold() - deviations * similarity.deviation


class _HealthCheck:
    """Scores every image against its own person, held out, and against the closest other one."""

    def __init__(self, dataset: Dataset, verifier: OpenSetVerifier) -> None:
        self.dataset, self.verifier, self.similarity = dataset, verifier, verifier.similarity
        self.people, self.person_rows = list(dataset.people), group_indices(dataset.labels)
        self.mismatch_threshold = _get_mismatch_threshold(self.similarity)
        self.own_scores, self.other_people, self.other_scores = verifier.score_enrolled_images(
            np.arange(len(dataset))
        )

    def _compute_median_score(self, rows: Array, other_rows: Array) -> float:
        left, right = self.verifier.vectors[rows], self.verifier.vectors[other_rows]
        return float(np.median(self.similarity.compute_scores(left, right)))

    def find_same_people(self) -> Iterator[Finding]:
        # Every pair of people is compared, so the false accept rate is divided among the pairs.
        threshold = self.similarity.compute_threshold(person_count=len(self.people) ** 2)

        def is_match(rows: Array, person: int) -> bool:
            is_passing = (self.other_people[rows] == person) & (self.other_scores[rows] > threshold)
            return bool(is_passing.mean() > 0.5)

        for merged, rows in enumerate(self.person_rows):
            kept = int(np.bincount(self.other_people[rows]).argmax())
            kept_rows = self.person_rows[kept]
            is_smaller = (len(rows), -merged) < (len(kept_rows), -kept)
            # A misfiled image also makes two people match, but leaves their median score low.
            if (
                is_smaller
                and is_match(rows, kept)
                and is_match(kept_rows, merged)
                and self._compute_median_score(rows, kept_rows) > self.mismatch_threshold
            ):
                old, new = self.people[merged], self.people[kept]
                message = f"{old} and {new} look like one person."
                yield Finding(
                    "same-person", tuple(rows.tolist()), message, f"Merge into {new}", old, new
                )

    def find_misfiled_images(self, excluded_names: set[str]) -> Iterator[Finding]:
        """Yield the images that match another person clearly better than their own."""
        min_scores = self.own_scores + _MIN_LEAD_DEVIATIONS * self.similarity.deviation
        rows = np.flatnonzero(self.other_scores > np.maximum(min_scores, self.verifier.threshold))
        for row in rows:
            old, new = self.dataset.names[row], self.people[self.other_people[row]]
            if not {old, new} <= excluded_names:
                message = f"This image is filed under {old} but looks like {new}."
                yield Finding("mislabeled", (int(row),), message, f"Move to {new}", old, new)

    def find_mixed_people(self, explained_rows: set[int]) -> Iterator[Finding]:
        """Yield the clusters of a person's images that do not match their largest cluster."""
        for name, all_rows in zip(self.people, self.person_rows, strict=True):
            rows = np.array([row for row in all_rows if row not in explained_rows], int)
            if len(rows) < 4:
                continue
            clusters = self.similarity.cluster_vectors(self.verifier.vectors[rows])
            main_rows, *others = (rows[cluster] for cluster in clusters)
            names = (f"{name[: MAX_NAME_LENGTH - 10]} ({number})" for number in count(2))
            unused_names = (each for each in names if each not in self.dataset.people)
            for other_rows in others:
                is_burst = len(other_rows) > 1 and self.dataset.faces[other_rows[0]].burst
                if (is_burst or np.ptp(self.dataset.groups[other_rows])) and (
                    self._compute_median_score(other_rows, main_rows) < self.mismatch_threshold
                ):
                    new, images = next(unused_names), format_count(len(other_rows), "image")
                    message = f"{images} under {name} look like a second person."
                    moved_rows = tuple(other_rows.tolist())
                    yield Finding("mixed-person", moved_rows, message, f"Move to {new}", name, new)

    def find_mismatched_images(self, explained_rows: set[int]) -> Iterator[Finding]:
        """Yield the images that match nobody, of people whose other images agree."""
        if not self.similarity.uses_embedding:
            return  # Gabor features would flag every unusual pose or light.
        is_mismatch = self.own_scores < self.mismatch_threshold
        for name, rows in zip(self.people, self.person_rows, strict=True):
            matching_groups = np.unique(self.dataset.groups[rows[~is_mismatch[rows]]])
            if len(matching_groups) < _MIN_MATCHING_GROUPS:
                continue
            for row in rows[is_mismatch[rows]].tolist():
                if row not in explained_rows:
                    message = f"This image does not look like the other images of {name}."
                    yield Finding("mislabeled", (row,), message, "Remove the image", name)

    def find_near_duplicates(self) -> Iterator[Finding]:
        for rows in group_indices(self.dataset.groups):
            bursts = {self.dataset.faces[row].burst for row in rows}
            if len(rows) == 1 or (len(bursts) == 1 and "" not in bursts):
                continue
            if any(bursts):  # Only the copies go; the frames of a burst are distinct images.
                frames = [row for row in rows if self.dataset.faces[row].burst]
                ordered = [frames[0], *(row for row in rows if row not in frames)]
            else:
                own_scores = np.nan_to_num(self.own_scores[rows], nan=1)
                ordered = list(rows[np.argsort(-own_scores.round(1), kind="stable")])
            if len(ordered) > 1:
                names = list(dict.fromkeys(self.dataset.names[row] for row in ordered))
                owners = " and ".join(names[:4])
                message = f"{len(ordered)} images under {owners} are copies of one image."
                fix_title = "Keep one" if len(names) == 1 else f"Keep the one under {names[0]}"
                kept_first = tuple(map(int, ordered))
                yield Finding("near-duplicate", kept_first, message, fix_title, names[0])


def check_dataset_health(dataset: Dataset, cache: FeatureCache | None = None) -> list[Finding]:
    """Find probable labelling faults and near-duplicates.

    Without an embedding network, only clear cases are reported. Nothing is downloaded for a
    dataset of ready-made crops.

    Returns
    -------
    list of Finding
        In the order of `FINDING_TITLES`.
    """
    if not len(dataset):
        return []
    check = _HealthCheck(dataset, _fit_review_verifier(dataset, cache or FeatureCache()))
    findings = list(check.find_same_people())
    merged_names = {
        name for each in findings for name in (each.person, each.suggested_person or "")
    }
    findings += check.find_misfiled_images(merged_names)
    for find in (check.find_mixed_people, check.find_mismatched_images):
        findings += find({row for finding in findings for row in finding.rows})
    findings += check.find_near_duplicates()
    return sorted(findings, key=lambda finding: list(FINDING_TITLES).index(finding.kind))


def _format_subject(faces: Sequence[Face]) -> tuple[str, str]:
    """Return a subject such as "2 images (a.jpg, b.jpg)", and the ending of its verb."""
    sources = list(dict.fromkeys(face.source for face in faces if face.source))
    listed = f" ({', '.join(sources[:3])}{', …' if len(sources) > 3 else ''})" if sources else ""
    return format_count(len(faces), "image") + listed, "s" if len(faces) == 1 else ""


def check_new_faces(
    dataset: Dataset, name: str, faces: Sequence[Face], cache: FeatureCache | None = None
) -> list[str]:
    """Return warnings about `faces`, which are about to be added to the person `name`."""
    if not (faces and len(dataset)):
        return []
    name, cache = normalize_name(name), cache or FeatureCache()
    verifier, people = _fit_review_verifier(dataset, cache), list(dataset.people)
    similarity = verifier.similarity
    vectors = similarity.embed_faces(faces, cache)
    scores = verifier.score_vectors(vectors)
    matches = [
        people[row.argmax()] if row.max() > verifier.threshold else None for row in list(scores)
    ]
    warnings = []
    for other in Counter(match for match in matches if match not in (None, name)):
        subject, ending = _format_subject(
            [f for f, m in zip(faces, matches, strict=True) if m == other]
        )
        warnings.append(f"{subject} added to {name} look{ending} like {other}.")
    if name in dataset.people:
        own_scores = scores[:, people.index(name)]
    else:
        main_vectors = vectors[similarity.cluster_vectors(vectors)[0]]
        own_scores = similarity.compute_scores(vectors, main_vectors).mean(axis=1)
    is_mismatch = similarity.uses_embedding & (own_scores < _get_mismatch_threshold(similarity))
    if rows := [row for row in np.flatnonzero(is_mismatch).tolist() if matches[row] is None]:
        subject, ending = _format_subject([faces[row] for row in rows])
        warnings.append(f"{subject} look{ending} unlike the other images of {name}.")
    groups = dataset.add_faces(faces, [name] * len(faces)).groups
    is_copy = np.isin(groups[len(dataset) :], groups[: len(dataset)])
    if rows := np.flatnonzero(is_copy).tolist():
        subject, ending = _format_subject([faces[row] for row in rows])
        warnings.append(f"{subject} duplicate{ending} what is already enrolled.")
    return warnings
