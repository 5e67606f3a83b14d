"""Degradations of test images. Each is seeded per image, so all recipes get the same probes."""

import hashlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from workbench.detection.face import CROP_MARGIN, CROP_SIZE, PORTRAIT_SIZE, Face
from workbench.methods.parameters import Parameter
from workbench.utils.arrays import Array


def _add_noise(crop: Array, sigma: float, rng: np.random.Generator) -> Array:
    noise = sigma * rng.standard_normal((*crop.shape[:2], 1), np.float32)
    return (crop + noise).round().clip(0, 255).astype(np.uint8)


def _blur_crop(crop: Array, sigma: float, rng: np.random.Generator) -> Array:
    return cv2.GaussianBlur(crop, (0, 0), sigma)


def _occlude_crop(crop: Array, area_fraction: float, rng: np.random.Generator) -> Array:
    portrait_size = np.array(PORTRAIT_SIZE)
    size = (portrait_size * math.sqrt(area_fraction)).round().astype(int)
    left, top = CROP_MARGIN + (rng.random(2) * (portrait_size - size)).round().astype(int)
    occluded = crop.copy()
    occluded[top : top + size[1], left : left + size[0]] = 0
    return occluded


def _reduce_resolution(crop: Array, scale: float, rng: np.random.Generator) -> Array:
    size = [max(1, round(scale * side)) for side in CROP_SIZE]
    return cv2.resize(cv2.resize(crop, size, interpolation=cv2.INTER_AREA), CROP_SIZE)


def _shift_crop(crop: Array, distance: float, rng: np.random.Generator) -> Array:
    angle = rng.uniform(0, 2 * math.pi)
    matrix = np.array([[1, 0, distance * math.cos(angle)], [0, 1, distance * math.sin(angle)]])
    return cv2.warpAffine(crop, matrix, CROP_SIZE, borderMode=cv2.BORDER_REPLICATE)


@dataclass(frozen=True, kw_only=True)
class Perturbation(Parameter):
    """One kind of degradation. Its `default` leaves the image unchanged."""

    default_values: tuple[float, ...]
    transform: Callable[[Array, float, np.random.Generator], Array]


# fmt: off
PERTURBATIONS = {perturbation.name: perturbation for perturbation in (
    Perturbation("noise", "Noise σ (grey levels)", float, 0,
                 "It is the standard deviation of Gaussian noise, in grey levels of 0 to 255.",
                 (0, 255), default_values=(0, 10, 20, 40, 60, 80), transform=_add_noise),
    Perturbation("blur", "Blur σ (pixels)", float, 0,
                 "It is the standard deviation of a Gaussian blur, in pixels of the 92×112 face.",
                 (0, 50), default_values=(0, 1, 2, 3, 4, 6), transform=_blur_crop),
    Perturbation("occlusion", "Occluded fraction of the area", float, 0,
                 "It is the fraction of the face that a black block covers at a random position.",
                 (0, 1), default_values=(0, 0.1, 0.2, 0.3, 0.4, 0.5), transform=_occlude_crop),
    Perturbation("resolution", "Resolution (fraction of the width)", float, 1,
                 "It is the factor by which the face is scaled down before it is scaled back.",
                 (0.01, 1), default_values=(1, 0.5, 0.25, 0.15, 0.1, 0.05),
                 transform=_reduce_resolution),
    Perturbation("shift", "Shift (pixels)", float, 0,
                 "It is the misalignment in a random direction, in pixels of the 92×112 face.",
                 (0, 50), default_values=(0, 2, 4, 6, 8, 10), transform=_shift_crop),
)}
# fmt: on


@dataclass(frozen=True, eq=False)
class _PerturbedPixels:
    """A `PixelSource` that degrades on demand, so that a sweep holds no copies of the images."""

    face: Face
    perturbation: Perturbation
    value: float
    seed: int

    @property
    def digest(self) -> str:
        key = f"{self.face.digest} {self.perturbation.name} {self.value!r} {self.seed}"
        return hashlib.sha256(key.encode()).hexdigest()[:32]

    def read(self) -> Array:
        # Independent of `value`, so that the points of a curve differ in strength only.
        rng = np.random.default_rng([self.seed, *self.face.digest.encode()])
        return self.perturbation.transform(self.face.crop, self.value, rng)


def perturb_faces(faces: Sequence[Face], name: str, value: float, seed: int) -> Sequence[Face]:
    """Return degraded copies of `faces`, which keep their landmarks."""
    perturbation = PERTURBATIONS[name]
    if value == perturbation.default:
        return faces
    return [
        replace(face, pixels=_PerturbedPixels(face, perturbation, value, seed)) for face in faces
    ]
