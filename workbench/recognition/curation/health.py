"""Dataset health: mislabeled images, split or mixed identities, and near-duplicates."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np

from workbench.datasets.dataset import Dataset
from workbench.datasets.names import MAX_NAME_LENGTH, normalize_name
from workbench.detection.face import Face
from workbench.features.cache import FeatureCache
from workbench.recognition.open_set.gallery import fit_gallery, get_burst_mask
from workbench.recognition.open_set.linkage import cluster_by_average_linkage, find_nearest_rows
from workbench.recognition.open_set.similarity import SimilarityModel
from workbench.recognition.open_set.verifier import fit_verifier
from workbench.recognition.resolution import get_dataset_similarity_model
from workbench.utils import progress
from workbench.utils.arrays import Array, group_indices
from workbench.utils.text import format_count

FINDING_TITLES = {
    "mislabeled": "Probably mislabelled",
    "same-person": "One person under two names",
    "mixed-person": "Two people under one name",
    "near-duplicate": "Near-duplicates",
}

_FALSE_ACCEPT = 0.01
_MISMATCH_FALSE_ACCEPT = 0.05  # A score that this fraction of impostors exceeds is a mismatch.
_SUGGESTION_FALSE_ACCEPT = 0.1
_MIN_LEAD_DEVIATIONS = 1.5
_MIN_GROUPS_FOR_MISMATCH = 3
_BLOCK_ROWS = 1024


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


class _HealthCheck:
    """Scores every image against its own person, held out, and against the closest other one."""

    def __init__(self, dataset: Dataset, similarity: SimilarityModel, vectors: Array) -> None:
        self.dataset, self.similarity, self.vectors = dataset, similarity, vectors
        self.statistics = similarity.statistics
        self.people = list(dataset.people)
        self.person_rows = group_indices(dataset.labels)
        self.gallery, self.own_scores = fit_gallery(
            vectors, dataset.labels, dataset.groups, get_burst_mask(dataset.faces), self.statistics
        )
        self.mismatch_threshold = self.statistics.compute_threshold(_MISMATCH_FALSE_ACCEPT)
        self.match_thresholds = self._compute_thresholds(_FALSE_ACCEPT / len(self.people))
        self.other_people, self.other_scores = np.empty(len(dataset), int), np.empty(len(dataset))
        for start in range(0, len(dataset), _BLOCK_ROWS):
            progress.report_progress("Checking the labels", start, len(dataset))
            block = slice(start, start + _BLOCK_ROWS)
            scores = self.gallery.compute_similarities(vectors[block])
            scores[np.arange(len(scores)), dataset.labels[block]] = -np.inf
            self.other_people[block] = scores.argmax(axis=1)
            self.other_scores[block] = scores.max(axis=1)

    def _compute_thresholds(self, false_accept: float) -> Array:
        threshold = self.statistics.compute_threshold(false_accept)
        return self.gallery.compute_thresholds(threshold, self.statistics.mean)

    def find_same_people(self) -> Iterator[Finding]:
        person_count = len(self.people)
        if person_count < 2:
            return
        # Every pair of people is compared, so the false accept rate is divided among the pairs.
        thresholds = self._compute_thresholds(_FALSE_ACCEPT / person_count**2)
        nearest, cosines = find_nearest_rows(self.gallery.prototypes, np.arange(person_count))
        scores = cosines - self.gallery.offsets - self.gallery.offsets[nearest]
        matched = np.flatnonzero(scores > np.maximum(thresholds, thresholds[nearest]))
        for pair in sorted({tuple(sorted((person, nearest[person]))) for person in matched}):
            kept, merged = sorted(pair, key=lambda person: -len(self.person_rows[person]))
            rows, own_score = self.person_rows[merged], self.gallery.own_scores[merged]
            # One misfiled image among few also pulls two means together.
            if np.mean(self.other_people[rows] == kept) > 0.5 and (
                np.median(self.other_scores[rows]) > own_score - 2 * self.statistics.std
            ):
                old, new = self.people[merged], self.people[kept]
                message = f"{old} and {new} look like one person."
                yield Finding(
                    "same-person", tuple(rows.tolist()), message, f"Merge into {new}", old, new
                )

    def find_misfiled_images(self, excluded_names: set[str]) -> Iterator[Finding]:
        """Yield the images that match another person clearly better than their own."""
        lead = self.other_scores - self.own_scores
        threshold = self.statistics.compute_threshold(_SUGGESTION_FALSE_ACCEPT / len(self.people))
        is_match = self.other_scores > self.match_thresholds[self.other_people]
        if self.similarity.uses_embedding:
            is_match |= (self.other_scores > threshold) & (
                self.own_scores < self.mismatch_threshold
            )
        for row in np.flatnonzero(is_match & (lead > _MIN_LEAD_DEVIATIONS * self.statistics.std)):
            old, new = self.dataset.names[row], self.people[self.other_people[row]]
            if not {old, new} <= excluded_names:
                message = f"This image is filed under {old} but looks like {new}."
                yield Finding("mislabeled", (int(row),), message, f"Move to {new}", old, new)

    def find_mixed_people(self, explained_rows: set[int]) -> Iterator[Finding]:
        if self.similarity.is_tight and not self.similarity.uses_embedding:
            return  # Gabor features of tight crops cluster by lighting.
        for name, all_rows in zip(self.people, self.person_rows, strict=True):
            rows = np.array([row for row in all_rows if row not in explained_rows], int)
            if len(rows) < 4:
                continue
            threshold = self.statistics.compute_threshold(_FALSE_ACCEPT)
            main, *others = cluster_by_average_linkage(self.vectors[rows], threshold)
            names = (f"{name[: MAX_NAME_LENGTH - 10]} ({number})" for number in count(2))
            unused_names = (each for each in names if each not in self.dataset.people)
            for cluster in others:
                if self._is_other_person(rows[cluster], rows[main]):
                    new, images = next(unused_names), format_count(len(cluster), "image")
                    message = f"{images} under {name} look like a second person."
                    moved_rows = tuple(rows[cluster].tolist())
                    yield Finding("mixed-person", moved_rows, message, f"Move to {new}", name, new)

    def _is_other_person(self, rows: Array, main_rows: Array) -> bool:
        """Return whether `rows` match one another and not `main_rows`."""
        groups = self.dataset.groups[rows]
        is_pair = groups[:, None] != groups
        if not is_pair.any():
            if len(rows) < 2 or not self.dataset.faces[rows[0]].burst:
                return False
            is_pair = ~np.eye(len(rows), dtype=bool)
        vectors = self.vectors[rows]
        within = (vectors @ vectors.T)[is_pair].mean()
        between = vectors.mean(axis=0) @ self.vectors[main_rows].mean(axis=0)
        limit = self.mismatch_threshold if self.similarity.uses_embedding else self.statistics.mean
        return bool(
            within > self.statistics.compute_threshold(_FALSE_ACCEPT / 10) and between < limit
        )

    def find_mismatched_images(self, explained_rows: set[int]) -> Iterator[Finding]:
        """Yield the images that match nobody. Gabor features would flag every odd pose."""
        if not self.similarity.uses_embedding:
            return
        is_mismatch = self.own_scores < self.mismatch_threshold
        for name, rows in zip(self.people, self.person_rows, strict=True):
            matching_groups = np.unique(self.dataset.groups[rows[~is_mismatch[rows]]])
            if len(matching_groups) < _MIN_GROUPS_FOR_MISMATCH - 1:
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


def find_faults(dataset: Dataset, similarity: SimilarityModel, vectors: Array) -> list[Finding]:
    """Return the findings of `check_dataset_health`, given each face's unit vector."""
    check = _HealthCheck(dataset, similarity, vectors)
    findings = list(check.find_same_people())
    merged_names = {
        name for each in findings for name in (each.person, each.suggested_person or "")
    }
    findings += check.find_misfiled_images(merged_names)
    for find in (check.find_mixed_people, check.find_mismatched_images):
        findings += find({row for finding in findings for row in finding.rows})
    findings += check.find_near_duplicates()
    return sorted(findings, key=lambda finding: list(FINDING_TITLES).index(finding.kind))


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
    cache = cache or FeatureCache()
    similarity = get_dataset_similarity_model(dataset, cache)
    return find_faults(dataset, similarity, similarity.embed_faces(dataset.faces, cache))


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
    similarity = get_dataset_similarity_model(dataset, cache)
    vectors, people = similarity.embed_faces(faces, cache), list(dataset.people)
    features = cache.get_features(similarity.extractor, dataset.faces)
    verifier = fit_verifier(dataset, similarity, features, _FALSE_ACCEPT)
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
    if similarity.uses_embedding:
        if name in dataset.people:
            own_scores = verifier.gallery.compute_similarities(vectors)[:, people.index(name)]
        else:
            main = similarity.cluster_vectors(vectors)[0]
            own_scores = vectors @ vectors[main].mean(axis=0)
        is_mismatch = own_scores < similarity.statistics.compute_threshold(_MISMATCH_FALSE_ACCEPT)
        if rows := [row for row in np.flatnonzero(is_mismatch).tolist() if matches[row] is None]:
            subject, ending = _format_subject([faces[row] for row in rows])
            warnings.append(f"{subject} look{ending} unlike the other images of {name}.")
    groups = dataset.add_faces(faces, [name] * len(faces)).groups
    is_copy = np.isin(groups[len(dataset) :], groups[: len(dataset)])
    if rows := np.flatnonzero(is_copy).tolist():
        subject, ending = _format_subject([faces[row] for row in rows])
        warnings.append(f"{subject} duplicate{ending} what is already enrolled.")
    return warnings
