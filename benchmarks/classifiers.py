"""Method against method: all classifiers get equal Gabor features, mirror images and splits."""

from functools import partial

from sklearn.neighbors import KNeighborsClassifier

from benchmarks.accuracy import (
    TRAINING_COUNTS,
    create_splits,
    load_benchmark_dataset,
    measure_accuracy,
    predict_with_recipe,
)
from benchmarks.inputs import TITLES
from benchmarks.peers import KernelRidgeClassifier, create_shrinkage_lda
from workbench import Recipe, register_method
from workbench.features.cache import FeatureCache

REPEATS = 10
METHODS = {"KDCV": "kdcv", "DCV": "dcv", "KPCA+LDA": "kpca-lda", "ICA": "ica"}
PEERS = {
    "KernelRidge": KernelRidgeClassifier,
    "Shrinkage LDA": create_shrinkage_lda,
    "Nearest neighbour": partial(KNeighborsClassifier, 1),
}


def run():
    methods = list(METHODS.values())
    for index, factory in enumerate(PEERS.values()):
        methods.append(f"peer{index}")
        register_method(methods[-1], factory)
    yield "Method against method, Gabor features", "Images each", *METHODS, *PEERS
    for name in TRAINING_COUNTS:
        dataset, cache = load_benchmark_dataset(name), FeatureCache()
        recipes = [Recipe(method=method, features="gabor") for method in methods]
        predictors = [partial(predict_with_recipe, dataset, recipe, cache) for recipe in recipes]
        for count in (2, 5):
            splits = create_splits(dataset, count, REPEATS)
            accuracies = [measure_accuracy(predict, dataset, splits) for predict in predictors]
            yield TITLES[name], count, *(f"{accuracy:.1f}" for accuracy in accuracies)
