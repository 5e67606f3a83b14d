"""The public databases, and synthetic ones of any size. Synthetic faces serve for timing only."""

import os
import shutil
import tempfile
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from workbench import load_dataset
from workbench.datasets.sample import load_sample_images
from workbench.detection.detectors import YUNET_FILE

SHARED_DIRECTORY = Path(__file__).resolve().parents[2] / "shared"
TITLES = {"orl": "ORL", "yale": "Yale", "yaleb": "Yale B", "gt": "Georgia Tech", "lfw": "LFW"}
IMAGES_PER_PERSON = 20

_scratch = tempfile.TemporaryDirectory(prefix="face-workbench-benchmarks-")
SCRATCH_DIRECTORY = Path(_scratch.name)


def hide_embedding_network():
    """Leave YuNet as the only network that this process can find."""
    (directory := SCRATCH_DIRECTORY / "detector").mkdir(exist_ok=True)
    shutil.copy(YUNET_FILE.get_path(), directory)
    os.environ |= {"FACE_WORKBENCH_MODELS": str(directory), "HF_HUB_OFFLINE": "1"}


@cache
def load_database(name, finder="auto"):
    return load_dataset(SHARED_DIRECTORY / "data" / name, finder)


def generate_synthetic_faces(person_count):
    """Yield (person, gray crop). A person blends two sample people, and no pair is used twice."""
    rng, sample = np.random.default_rng(0), load_sample_images()
    pairs = rng.permutation(np.transpose(np.triu_indices(len(sample), 1)))
    for person, pair in enumerate(pairs[:person_count]):
        for poses in rng.permutation(100)[:IMAGES_PER_PERSON]:
            blend = sample[pair, divmod(poses, 10)].mean(axis=0)
            transform = cv2.getRotationMatrix2D((46, 56), rng.normal(0, 3), rng.uniform(1, 1.06))
            warped = cv2.warpAffine(blend, transform, (92, 112), borderMode=cv2.BORDER_REPLICATE)
            yield person, (warped + rng.normal(0, 2, warped.shape)).clip(0, 255).astype(np.uint8)


@cache
def write_synthetic_dataset(person_count, photos=False):
    """Return a directory of people's 92×112 PNG crops, or of their 640×480 JPEG photos."""
    root = SCRATCH_DIRECTORY / f"{person_count}-people-{'photos' if photos else 'crops'}"
    rng = np.random.default_rng(1)
    for index, (person, image) in enumerate(generate_synthetic_faces(person_count)):
        (directory := root / f"p{person + 1}").mkdir(parents=True, exist_ok=True)
        if photos:
            background = rng.integers(20, 140, (24, 32, 3), np.uint8)
            left, top = rng.integers(60, 380), rng.integers(40, 200)
            face, image = cv2.resize(image, (184, 224)), cv2.resize(background, (640, 480))
            image[top : top + 224, left : left + 184] = face[..., None]
        file_name = f"{index % IMAGES_PER_PERSON}.{'jpg' if photos else 'png'}"
        cv2.imwrite(str(directory / file_name), image)
    return root


def downscale_images(images):
    """Return the 46×56 versions of gray crops, on which the methods are timed."""
    return [cv2.resize(image, (46, 56), interpolation=cv2.INTER_AREA) for image in images]


def flatten_images(images):
    return np.array(images).reshape(len(images), -1) / 255


def create_crops(image_count):
    """Return gray crops and labels: 200 are five of each sample person, and more are synthetic."""
    if image_count == 200:
        return list(load_sample_images()[:, :5].reshape(-1, 112, 92)), np.arange(200) // 5
    step = 200 * IMAGES_PER_PERSON // image_count
    people, images = zip(*list(generate_synthetic_faces(200))[::step], strict=True)
    return list(images), np.array(people)
