"""LFW's pair protocol on the shared subset, beside the cosine of the network's own embeddings."""

import numpy as np

from benchmarks.inputs import SHARED_DIRECTORY, load_database
from workbench import Recipe, evaluate_recipe, extract_features
from workbench.evaluation.experiments.pair_file import read_pair_file
from workbench.evaluation.experiments.pairs import cross_validate_thresholds, find_pair_rows
from workbench.features.cache import FeatureCache
from workbench.features.embedding import get_embedding_extractor

PAIR_PATH = SHARED_DIRECTORY / "data" / "lfw-pairs.txt"


def measure_network(dataset, pair_list, cache):
    """Return the accuracy of each fold; a pair with a skipped image gets the lowest score."""
    embeddings = extract_features(dataset, Recipe(features="deep"), cache=cache)
    scores = [
        np.where((rows >= 0).all(axis=1), np.vecdot(*embeddings[rows.T]), -1)
        for rows in find_pair_rows(dataset, pair_list)
    ]
    is_genuine = [np.array([pair.is_genuine for pair in fold]) for fold in pair_list.folds]
    return [
        100 * is_correct.mean() for _, is_correct in cross_validate_thresholds([scores], is_genuine)
    ]


def run():
    dataset, pair_list, cache = load_database("lfw"), read_pair_file(PAIR_PATH), FeatureCache()
    pair_count = sum(map(len, pair_list.folds))
    yield f"{pair_count} LFW pairs, network {get_embedding_extractor().name}", "Accuracy (%)"
    result = evaluate_recipe(dataset, Recipe(features="deep"), pairs=PAIR_PATH, cache=cache)
    for title, accuracies in (
        ("KDCV on deep features", result.accuracies),
        ("The network alone, by cosine", measure_network(dataset, pair_list, cache)),
    ):
        yield title, f"{np.mean(accuracies):.2f} ± {np.std(accuracies, ddof=1):.2f}"
