"""A ten-value sweep beside GridSearchCV, on equal features, splits, gamma values and threads."""

import os
from unittest import mock

import numpy as np
from joblib import parallel_config
from sklearn.decomposition import KernelPCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from benchmarks.inputs import TITLES, load_database
from benchmarks.measure import RATIO_HEADING, create_ratio_row, measure_interleaved
from workbench import Recipe, run_sweep
from workbench.datasets.splits import SplitProtocol
from workbench.features.cache import FeatureCache
from workbench.features.registry import get_extractors
from workbench.utils.parallel import get_worker_count, limit_blas_threads
from workbench.utils.text import format_count

GAMMA_SCALES = 2.0 ** np.arange(-5, 5)
PEERS = {
    "KernelPCA and LDA": (
        make_pipeline(KernelPCA(60, kernel="rbf"), LinearDiscriminantAnalysis()),
        "kernelpca__gamma",
    ),
    "SVC": (make_pipeline(StandardScaler(with_std=False), SVC(C=100)), "svc__gamma"),
}


def measure_sweep(name, features, repeats, peers):
    dataset, recipe = load_database(name), Recipe(features=features, mirror=False)
    splits = SplitProtocol("random", 5, repeats).create_splits(dataset)
    (extractor,) = get_extractors(features)
    X = extractor.extract(dataset.faces)
    gammas = GAMMA_SCALES / (4 * X.var(axis=0).sum())
    accuracies = {}

    # Both sides start from the features; each run computes its own Gram matrices.
    def run_own_sweep():
        cache = FeatureCache()
        cache.put_features(extractor, dataset.faces, X)
        options = {"split": "random", "train_per_person": 5, "repeats": repeats}
        result = run_sweep(dataset, recipe, "gamma", gammas, cache=cache, **options)
        accuracies["own"] = max(result.results[0]["accuracy"])

    def run_grid_search(title):
        pipeline, parameter = PEERS[title]
        folds = [(split.train, split.test) for split in splits]
        search = GridSearchCV(pipeline, {parameter: gammas}, cv=folds, refit=False)
        with limit_blas_threads(), parallel_config("threading", n_jobs=get_worker_count()):
            search.fit(X, dataset.labels)
        accuracies[title] = 100 * search.best_score_

    peer_functions = [lambda title=title: run_grid_search(title) for title in peers]
    own_seconds, *peer_seconds = measure_interleaved(run_own_sweep, *peer_functions, rounds=1)
    for title, seconds in zip(peers, peer_seconds, strict=True):
        work = f"{TITLES[name]}, {features}, {format_count(get_worker_count(), 'thread')}: {title}"
        best = f"{accuracies['own']:.1f} / {accuracies[title]:.1f}"
        yield *create_ratio_row(work, own_seconds, seconds), best


def run():
    work = "KDCV, 10 gammas × 10 splits, against GridSearchCV"
    yield work, *RATIO_HEADING[1:], "Best accuracy (%), ours / peer"
    fastest_peer = list(PEERS)[:1]
    with mock.patch.dict(os.environ, LOKY_MAX_CPU_COUNT="1"), limit_blas_threads():
        yield from measure_sweep("orl", "pixels", 10, PEERS)
        yield from measure_sweep("orl", "gabor", 10, fastest_peer)
    yield from measure_sweep("orl", "gabor", 10, fastest_peer)
