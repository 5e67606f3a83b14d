"""Open-set trials and label faults, for tests and benchmarks. Rates are in per cent."""

import csv
from dataclasses import replace

import av
import numpy as np
from natsort import natsorted

from workbench import Recognizer
from workbench.datasets.dataset import create_empty_dataset
from workbench.detection.aligner import AlignmentConfig, FaceAligner
from workbench.recognition.curation.health import check_dataset_health
from workbench.recognition.open_set.background import NETWORK_THRESHOLD_DEVIATIONS, fit_background
from workbench.recognition.open_set.decision import OpenSetVerifier
from workbench.recognition.open_set.similarity import SimilarityModel
from workbench.utils.arrays import group_indices, normalize_rows

PEER_THRESHOLD = 0.363  # OpenCV's cosine threshold for one pair of SFace embeddings.


def link_people(source, directory, image_count, step=1, limit=None):
    """Fill `directory` with links to the people in `source` who have `image_count` images."""
    people = [path for path in natsorted(source.iterdir()) if len([*path.iterdir()]) == image_count]
    directory.mkdir(parents=True, exist_ok=True)
    for path in people[step - 1 :: step][:limit]:
        (directory / path.name).symlink_to(path)
    return directory


def select_held_out_half(dataset):
    """Return the people at odd indices. Constants were chosen on those at even indices."""
    return dataset.select_rows(np.flatnonzero(dataset.labels % 2))


def load_dlib_vectors(path):
    """Return a similarity model from ORL, and the unit vectors and labels of the LFW photos."""
    with np.load(path) as arrays:
        vectors = normalize_rows(arrays["embeddings"])
        parts = [str(image_path).split("/") for image_path in arrays["paths"]]
    is_orl, names = np.array(["orl" in each[:-2] for each in parts]), [each[-2] for each in parts]
    indices = {name: index for index, name in enumerate(natsorted(set(names)))}
    labels = np.array([indices[name] for name in names])
    background, _ = fit_background(vectors[is_orl], labels[is_orl], NETWORK_THRESHOLD_DEVIATIONS)
    lfw_labels = np.unique(labels[~is_orl], return_inverse=True)[1]
    return SimilarityModel(None, background), vectors[~is_orl], lfw_labels


def score_enrollments(score_rows, labels, groups, person_count, image_count, repeats, bursts=False):
    """Enrol random people, and return the genuine images' and the strangers' best scores.

    `score_rows(enrolled_rows)` returns every row's best label and its score. A genuine image whose
    best label is wrong scores -inf. Only people with more than `image_count` images are enrolled,
    if there are any; with `bursts`, from one group each.
    """
    rng, person_rows = np.random.default_rng(0), group_indices(labels)
    candidates = [rows for rows in person_rows if len(rows) > image_count] or person_rows
    genuine_scores, stranger_scores = [], []
    for _ in range(repeats):
        chosen = [candidates[i] for i in rng.choice(len(candidates), person_count, replace=False)]
        if bursts:
            chosen = [rows[groups[rows] == groups[rng.choice(rows)]] for rows in chosen]
        enrolled = np.concatenate([rng.permutation(rows)[:image_count] for rows in chosen])
        (predicted, scores), is_known = score_rows(enrolled), np.isin(labels, labels[enrolled])
        is_genuine = is_known & ~np.isin(groups, groups[enrolled])
        genuine_scores.append(np.where(predicted == labels, scores, -np.inf)[is_genuine])
        stranger_scores.append(scores[~is_known])
    return np.concatenate(genuine_scores), np.concatenate(stranger_scores)


def compute_named_rates(all_scores, threshold=0):
    """Return the rates of genuine images named rightly, and of strangers' images named at all."""
    return [100 * np.mean(scores > threshold) if len(scores) else np.nan for scores in all_scores]


def score_with_verifier(similarity, vectors, labels, groups, enrolled):
    """Scores are less the threshold. No method can name more strangers than this does."""
    classes, indices = np.unique(labels[enrolled], return_inverse=True)
    verifier = OpenSetVerifier(similarity, vectors[enrolled], indices, groups[enrolled])
    scores = verifier.score_vectors(vectors)
    return classes[scores.argmax(axis=1)], scores.max(axis=1) - verifier.threshold


def score_with_peer(vectors, labels, enrolled):
    cosines = vectors @ vectors[enrolled].T
    return labels[enrolled][cosines.argmax(axis=1)], cosines.max(axis=1)


def score_with_recognizer(dataset, cache, enrolled):
    """Scores are less the threshold."""
    recognizer = Recognizer(dataset.select_rows(enrolled), cache=cache)
    indices = {name: index for index, name in enumerate(dataset.people)}
    all_scores = recognizer.score_faces(dataset.faces, cache)
    matches = [recognizer.identify_face(each, None, ()).matches[0] for each in all_scores]
    scores = np.array([score for _, score in matches]) - recognizer.threshold
    return np.array([indices[name] for name, _ in matches]), scores


def create_photo_dataset(faces, names):
    dataset = create_empty_dataset(AlignmentConfig("yunet"), "Faces")
    return dataset.add_faces(faces, names)


def load_clip_frames(directory, frame_count):
    """Return the largest face of some frames of each person's clips. A clip is one burst."""
    aligner, faces, names = FaceAligner(AlignmentConfig("yunet")), [], []
    for path in sorted(directory.glob("*/*.m*")):
        with av.open(path) as container:
            frames = list(container.decode(video=0))
        for index in np.linspace(0, len(frames) - 1, frame_count).astype(int):
            image = frames[index].to_ndarray(format="rgb24")
            for found in aligner.detect_faces(image)[:1]:
                faces.append(aligner.align_face(image, found, burst=str(path)))
                names.append(path.parent.name)
    return create_photo_dataset(faces, names)


def read_fairface_labels(data_directory):
    with (data_directory / "fairface-labels.csv").open(encoding="utf-8") as stream:
        return list(csv.DictReader(stream))


def measure_swap_detection(dataset, cache, repeats):
    """Swap 5% of the labels; return the rates of swapped and of right labels that are flagged."""
    rng, people = np.random.default_rng(0), list(dataset.people)
    swapped_flags, right_flags = [], []
    for _ in range(repeats):
        rows = rng.permutation(len(dataset))[: round(0.05 * len(dataset))]
        labels = dataset.labels.copy()
        labels[rows] = (labels[rows] + rng.integers(1, len(people), len(rows))) % len(people)
        swapped = replace(dataset, names=tuple(people[label] for label in labels))
        is_flagged = np.zeros(len(dataset), bool)
        for finding in check_dataset_health(swapped, cache):
            is_flagged[list(finding.rows)] |= finding.kind != "near-duplicate"
        swapped_flags.append(is_flagged[rows])
        right_flags.append(np.delete(is_flagged, rows))
    return 100 * np.mean(swapped_flags), 100 * np.mean(right_flags)


def measure_clusters(clusters, labels):
    """Return the pairwise precision and recall of `clusters` of row indices."""

    def count_pairs(values):
        counts = np.bincount(values)
        return (counts * (counts - 1) // 2).sum()

    correct_count = sum(count_pairs(labels[rows]) for rows in clusters)
    linked_count = sum(len(rows) * (len(rows) - 1) // 2 for rows in clusters)
    return 100 * correct_count / linked_count, 100 * correct_count / count_pairs(labels)
