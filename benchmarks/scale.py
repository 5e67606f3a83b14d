"""Large synthetic datasets: an edit and auto-tune at 4,000 images, and the shape of all LFW.

No embedding network is used: it would add its own time per image to every training run.
"""

import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from threading import Event, Thread

import cv2
import numpy as np
import psutil

from benchmarks.inputs import IMAGES_PER_PERSON, generate_synthetic_faces, hide_embedding_network
from benchmarks.measure import (
    RATIO_HEADING,
    create_ratio_row,
    format_seconds,
    measure_interleaved,
    measure_seconds,
)
from workbench import Recipe, Recognizer
from workbench.datasets.dataset import Dataset
from workbench.datasets.sample import load_sample_images
from workbench.detection.aligner import AlignmentConfig
from workbench.detection.face import PORTRAIT_SIZE, Face
from workbench.evaluation.tuning import run_auto_tune
from workbench.features.cache import FeatureCache
from workbench.recognition.training.memory import estimate_memory

LFW_IMAGE_COUNT, LFW_PERSON_COUNT, LFW_SINGLE_COUNT = 13_233, 5_749, 4_069


def create_face(image):
    return Face.from_portrait(cv2.cvtColor(image, cv2.COLOR_GRAY2RGB))


def create_dataset(labeled_images):
    names, faces = zip(*((f"p{p}", create_face(image)) for p, image in labeled_images), strict=True)
    return Dataset(faces, names, np.arange(len(faces)), AlignmentConfig("none", PORTRAIT_SIZE))


def generate_lfw_shape():
    """Yield (person, gray crop) with LFW's counts: most people have one, and a few hundreds."""
    rng, sample = np.random.default_rng(0), load_sample_images()
    weights = 1 / np.arange(1, LFW_PERSON_COUNT - LFW_SINGLE_COUNT + 1) ** 0.9
    extra_count = LFW_IMAGE_COUNT - LFW_PERSON_COUNT - len(weights)
    sizes = [*2 + rng.multinomial(extra_count, weights / weights.sum()), *[1] * LFW_SINGLE_COUNT]
    for person, size in enumerate(sizes):
        sources = rng.choice(len(sample), 3, replace=False)
        for _ in range(size):
            blend = sample[sources, rng.integers(0, 10, 3)].mean(axis=0)
            yield person, (blend + rng.normal(0, 2, blend.shape)).clip(0, 255).astype(np.uint8)


def measure_peak(function):
    """Return the result of `function`, its seconds and the peak resident bytes while it ran."""
    process, finished, samples = psutil.Process(), Event(), []

    def sample_memory():
        while not finished.wait(0.02):
            samples.append(process.memory_info().rss)

    (sampler := Thread(target=sample_memory)).start()
    start_time = time.perf_counter()
    try:
        result = function()
    finally:
        finished.set()
        sampler.join()
    return result, time.perf_counter() - start_time, max(samples)


def measure_lfw_shape():
    dataset = create_dataset(generate_lfw_shape())
    _, seconds, peak = measure_peak(lambda: Recognizer(dataset))
    estimate = estimate_memory(len(dataset), len(dataset.people), Recipe(features="gabor"))
    cells = format_seconds(seconds), f"{peak / 2**30:.2f}", f"{estimate / 2**30:.2f}"
    return f"Train on {dataset.describe()}", *cells


def measure_4000_images():
    everyone = create_dataset(generate_synthetic_faces(201))
    size = len(everyone) - IMAGES_PER_PERSON
    dataset, added_faces = everyone.select_rows(range(size)), everyone.faces[size:][:10]
    recognizer, cache = Recognizer(dataset), FeatureCache()
    adding, training = measure_interleaved(
        lambda: recognizer.with_faces("new", added_faces), lambda: Recognizer(dataset), rounds=2
    )
    yield create_ratio_row("Add a person to 4,000 crops; training on them", adding, training)
    recognizer.seed_cache(cache)
    tuning = measure_seconds(lambda: run_auto_tune(dataset, Recipe(), np.arange(size), cache))
    yield create_ratio_row("Auto-tune on 4,000 crops, 65 settings; training once", tuning, training)


def run():
    hide_embedding_network()
    yield RATIO_HEADING
    yield from measure_4000_images()
    yield ()
    yield "Work", "Time", "Peak memory (GiB)", "Estimate, which covers an edit (GiB)"
    with ProcessPoolExecutor(1, get_context("spawn")) as executor:  # For an unused heap.
        yield executor.submit(measure_lfw_shape).result()
