"""Open-set identification: some people are enrolled, and everyone else is a stranger.

Each cell is the per cent of genuine images named rightly, and of strangers' images named at all.
The people are the held-out half of each database, except where 79 are enrolled.
"""

import os
from functools import cache, partial
from unittest import mock

import numpy as np

from benchmarks.inputs import SCRATCH_DIRECTORY, SHARED_DIRECTORY, TITLES, load_database
from testkit import open_set
from workbench import load_dataset
from workbench.features.cache import FeatureCache
from workbench.features.embedding import EMBEDDING_MODEL_VARIABLE
from workbench.recognition.resolution import get_dataset_similarity_model

IMAGE_COUNTS = (1, 2, 5, 8)
STRANGER_COUNT = 500


@cache
def load_lfw(with_strangers=False):
    """Return LFW's people with ten photos, optionally with some who have one."""
    source, directory = SHARED_DIRECTORY / "data" / "lfw", SCRATCH_DIRECTORY / "lfw-ten"
    if not with_strangers:
        return load_dataset(open_set.link_people(source, directory, 10))
    directory = SCRATCH_DIRECTORY / "lfw-one"
    strangers = load_dataset(open_set.link_people(source, directory, 1, 2, STRANGER_COUNT))
    return load_lfw().add_faces(strangers.faces, strangers.names)


def get_gabor_model(dataset):
    variables = {EMBEDDING_MODEL_VARIABLE: "", "HF_HUB_OFFLINE": "1"}
    with mock.patch.dict(os.environ, variables):
        return get_dataset_similarity_model(dataset)


def create_rows(title, identifiers, labels, groups, person_counts):
    for person_count in person_counts:
        repeats = max(10, 200 // person_count)
        for name, identify_rows in identifiers.items():
            rates = (
                open_set.measure_open_set(identify_rows, labels, groups, person_count, n, repeats)
                for n in IMAGE_COUNTS
            )
            yield title, person_count, name, *(f"{a:.1f} / {b:.2f}" for a, b in rates)


def create_dataset_rows(title, dataset, person_counts, feature_cache):
    labels, groups, identifiers = dataset.labels, dataset.groups, {}
    network = get_dataset_similarity_model(dataset, feature_cache)
    for similarity in (network, get_gabor_model(dataset)):
        vectors = similarity.embed_faces(dataset.faces, feature_cache)
        identifiers[f"Verifier, {similarity.title}"] = partial(
            open_set.identify_with_verifier, similarity, vectors, labels, groups
        )
    vectors = network.embed_faces(dataset.faces, feature_cache)
    peer_title = f"Nearest neighbour at {open_set.PEER_THRESHOLD}, {network.title}"
    identifiers[peer_title] = partial(open_set.identify_with_peer, vectors, labels)
    return create_rows(title, identifiers, labels, groups, person_counts)


def run():
    feature_cache, headings = FeatureCache(), [f"{count} each" for count in IMAGE_COUNTS]
    lfw = open_set.select_held_out_half(load_lfw())
    yield "Database", "People", "Default recipe", *headings
    identifiers = {"Recognizer": partial(open_set.identify_with_recognizer, lfw, feature_cache)}
    yield from create_rows("LFW", identifiers, lfw.labels, lfw.groups, [20])
    yield ()
    yield "Database", "People", "Decision", *headings
    yield from create_dataset_rows("LFW", lfw, (1, 5, 20), feature_cache)
    yield from create_dataset_rows("LFW", load_lfw(with_strangers=True), [79], feature_cache)
    for name in ("gt", "yale", "yaleb"):
        dataset = open_set.select_held_out_half(load_database(name))
        yield from create_dataset_rows(TITLES[name], dataset, (1, 5), feature_cache)
    path = SHARED_DIRECTORY / "data" / "dlib-embeddings.npz"
    similarity, all_vectors, all_labels = open_set.load_dlib_vectors(path)
    for is_included, person_counts in ((all_labels % 2 == 1, (1, 5, 20)), (all_labels >= 0, [79])):
        vectors, labels = all_vectors[is_included], all_labels[is_included]
        groups = np.arange(len(labels))
        identify_rows = partial(
            open_set.identify_with_verifier, similarity, vectors, labels, groups
        )
        yield from create_rows(
            "LFW", {"Verifier, dlib": identify_rows}, labels, groups, person_counts
        )
