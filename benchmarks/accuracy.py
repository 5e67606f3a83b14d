"""Pipeline against pipeline, without a network: each has its own features and classifier.

All get the same aligned faces and the same splits.
"""

from functools import partial

import numpy as np

from benchmarks.inputs import TITLES, downscale_images, flatten_images, load_database
from benchmarks.peers import compute_lbph_distances, create_shrinkage_lda, train_opencv_recognizer
from benchmarks.strangers import load_lfw
from workbench import Recipe
from workbench.datasets.splits import SplitProtocol
from workbench.detection.alignment import convert_to_gray
from workbench.features.cache import FeatureCache
from workbench.recognition.trial import run_trial
from workbench.utils.parallel import map_parallel

REPEATS = 20
TRAINING_COUNTS = {"orl": (1, 2, 5), "yaleb": (2, 5), "gt": (2, 5), "lfw": (1, 5)}


def load_benchmark_dataset(name):
    """Return a public database; of LFW, the people with ten photos."""
    return load_lfw() if name == "lfw" else load_database(name)


def create_splits(dataset, train_per_person, repeats=REPEATS):
    return SplitProtocol("random", train_per_person, repeats).create_splits(dataset)


def measure_accuracy(predict, dataset, splits):
    """Return the per cent of test rows that `predict(split)` labels correctly."""
    predictions = map_parallel(predict, splits, "Measuring accuracy")
    true_labels = np.concatenate([dataset.labels[split.test] for split in splits])
    return 100 * np.mean(np.concatenate(list(predictions)) == true_labels)


def predict_with_recipe(dataset, recipe, cache, split):
    return run_trial(dataset, recipe, split, cache).predicted_labels


def predict_nearest_neighbor(distances, labels, split):
    return labels[split.train][distances[np.ix_(split.test, split.train)].argmin(axis=1)]


def predict_with_fisherfaces(images, labels, split):
    recognizer = train_opencv_recognizer("Fisherfaces", images[split.train], labels[split.train])
    return np.array([recognizer.predict(image)[0] for image in images[split.test]])


def predict_with_lda(X, labels, split):
    return create_shrinkage_lda().fit(X[split.train], labels[split.train]).predict(X[split.test])


def run():
    yield (
        "Pipeline against pipeline",
        "Images each",
        "Gabor + KDCV",
        "OpenCV LBPH",
        "OpenCV Fisherfaces",
        "Pixels + shrinkage LDA",
    )
    for name, training_counts in TRAINING_COUNTS.items():
        dataset = load_benchmark_dataset(name)
        images, labels = [convert_to_gray(face.portrait) for face in dataset.faces], dataset.labels
        small_images = np.array(downscale_images(images))
        predictors = (
            partial(predict_with_recipe, dataset, Recipe(features="gabor"), FeatureCache()),
            partial(predict_nearest_neighbor, compute_lbph_distances(images), labels),
            partial(predict_with_fisherfaces, small_images, labels),
            partial(predict_with_lda, flatten_images(small_images), labels),
        )
        for count in training_counts:
            splits = create_splits(dataset, count)
            # The two discriminant peers need two images of a person.
            usable = predictors if count > 1 else predictors[:2]
            cells = [f"{measure_accuracy(predict, dataset, splits):.1f}" for predict in usable]
            yield TITLES[name], count, *cells, *"–" * (len(predictors) - len(usable))
