"""Rank-1 accuracy with the embedding, beside the same network with the nearest neighbor.

The peer is given the workbench's embeddings, so it shares the alignment and the brightening of
dark faces. The held-out people are those on whom no constant was chosen.
"""

from functools import partial

import numpy as np

from benchmarks.accuracy import (
    create_splits,
    load_benchmark_dataset,
    measure_accuracy,
    predict_nearest_neighbor,
    predict_with_recipe,
)
from benchmarks.inputs import TITLES
from workbench import Recipe
from workbench.features.cache import FeatureCache
from workbench.features.embedding import get_embedding_extractor

TRAINING_COUNTS = {"lfw": (1, 5), "yaleb": (1, 5), "orl": (1,), "gt": (1,)}


def measure_row(dataset, train_per_person, cache):
    embeddings = cache.get_features(get_embedding_extractor(), dataset.faces)
    predictors = (
        partial(predict_with_recipe, dataset, Recipe(features="fused"), cache),
        partial(predict_with_recipe, dataset, Recipe(features="deep"), cache),
        partial(predict_nearest_neighbor, -embeddings @ embeddings.T, dataset.labels),
    )
    splits = create_splits(dataset, train_per_person)
    return [f"{measure_accuracy(predict, dataset, splits):.2f}" for predict in predictors]


def run():
    heading = f"Rank 1 with {get_embedding_extractor().name}", "People", "Images each"
    yield *heading, "Fused + KDCV", "Embedding + KDCV", "Embedding + nearest neighbour"
    for name, training_counts in TRAINING_COUNTS.items():
        everyone, cache = load_benchmark_dataset(name), FeatureCache()
        held_out = everyone.select_rows(np.flatnonzero(everyone.labels % 2))
        for dataset, title in ((held_out, "held out"), (everyone, "in all")):
            for count in training_counts:
                people = f"{len(dataset.people)} {title}"
                yield TITLES[name], people, count, *measure_row(dataset, count, cache)
