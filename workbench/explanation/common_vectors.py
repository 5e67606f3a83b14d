"""The figures of DCV: each image is a common vector plus a within-person part."""

import numpy as np

from workbench.detection.face import PORTRAIT_SIZE
from workbench.explanation.examples import LessonInput
from workbench.explanation.steps import StepResult
from workbench.recognition.training.preimages import convert_to_uint8, stretch_contrast
from workbench.reporting.report import Montage
from workbench.utils.arrays import Array, compute_class_means
from workbench.utils.text import format_count

_MAX_SHOWN_PEOPLE = 10
_CAPTION = "DCV as the paper defines it, on 92×112 pixels"


def compute_within_basis(samples: Array, labels: Array) -> Array:
    """Return orthonormal rows Qᵀ that span the within-person differences."""
    deviations = samples - compute_class_means(samples, labels)[labels]
    _, values, axes = np.linalg.svd(deviations, full_matrices=False)
    return axes[values > 1e-9 * np.linalg.norm(samples)]


def _decompose_images(inputs: LessonInput) -> tuple[Array, Array, int]:
    """Return the pixels of the examples, their common vectors, and the rank of Q."""
    examples = inputs.examples
    pixels = examples.extract_pixels(PORTRAIT_SIZE)
    basis = compute_within_basis(pixels[examples.train], examples.training_labels)
    # Without centering, the mean face's projection dominates and all common vectors look alike.
    within = (pixels - pixels[examples.train].mean(axis=0)) @ basis.T @ basis
    return pixels, pixels - within, len(basis)


def _create_images(*blocks: Array) -> Array:
    return convert_to_uint8(np.vstack(blocks)).reshape(-1, *PORTRAIT_SIZE[::-1])


def explain_differences(inputs: LessonInput) -> StepResult:
    examples, (pixels, _, rank) = inputs.examples, _decompose_images(inputs)
    own = pixels[examples.train[examples.training_labels == inputs.person_label]]
    numbers = range(1, len(own) + 1)
    montage = Montage(
        f"Differences between the images of {examples.people[inputs.person_label]}",
        _create_images(own, (own - own[0]) / 2 + 0.5),
        [f"Image {n}" for n in numbers] + [f"{n} minus 1" for n in numbers],
        len(own),
        ["Training image", "Difference"],
    )
    observation = (
        f"Mid-grey is zero. The differences of all people span {rank} of the "
        f"{pixels.shape[1]:,} pixel dimensions; the others form the null space."
    )
    return StepResult([montage], observation, examples.create_caption(_CAPTION))


def explain_decomposition(inputs: LessonInput) -> StepResult:
    examples, (pixels, common, _) = inputs.examples, _decompose_images(inputs)
    is_own = examples.dataset.labels == inputs.person_label
    train, test = (rows[is_own[rows]] for rows in (examples.train, examples.test))
    rows = np.r_[train, test]
    montage = Montage(
        f"Image = common vector + within-person part, for {examples.people[inputs.person_label]}",
        _create_images(pixels[rows], common[rows], pixels[rows] - common[rows] + 0.5),
        ["Training"] * len(train) + ["Held out"] * len(test) + [""] * (2 * len(rows)),
        len(rows),
        ["Image", "= common vector", "+ within-person part"],
    )
    errors = 255 * np.sqrt(np.mean((common - common[train[0]]) ** 2, axis=1))
    observation = f"Training images give the same vector to {errors[train].max():.2f} grey levels"
    if len(test):
        observation += f", and held-out images to {errors[test].mean():.0f}"
    observation += ". The mean face is taken as the origin, which changes no match."
    return StepResult([montage], observation, examples.create_caption(_CAPTION))


def explain_discriminants(inputs: LessonInput) -> StepResult:
    examples, (pixels, common, _) = inputs.examples, _decompose_images(inputs)
    rows = examples.train[np.unique(examples.training_labels, return_index=True)[1]]
    shown = rows[:_MAX_SHOWN_PEOPLE]
    filters = np.linalg.qr((common[shown[1:]] - common[shown[0]]).T).Q.T
    filter_images = stretch_contrast(filters.reshape(-1, *PORTRAIT_SIZE[::-1]))
    count = len(shown)
    montage = Montage(
        "Common vectors, and the columns of W as filters",
        [*_create_images(pixels[shown], common[shown]), *filter_images],
        examples.people[:count] + [""] * count + [f"w{n}" for n in range(1, count)],
        count,
        ["Person", "Common vector", "Filter"],
    )
    observation = (
        f"A filter shows what a feature reads. With {len(rows)} people, an image of "
        f"{pixels.shape[1]:,} pixels becomes {format_count(len(rows) - 1, 'feature')}."
    )
    return StepResult([montage], observation, examples.create_caption(_CAPTION))
