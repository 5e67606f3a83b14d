"""DCV, step by step: each image is a common vector plus a within-person part."""

import numpy as np

from workbench.explanation.examples import Examples, create_explanation, create_matching_step
from workbench.explanation.steps import KDCV_PAPER, Explanation, Frame, Step
from workbench.features.cache import FeatureCache
from workbench.features.extractors import PixelExtractor
from workbench.recognition.equivalence import create_paper_recipe
from workbench.recognition.recipe import Recipe
from workbench.recognition.training.fit import fit_model
from workbench.recognition.training.preimages import convert_to_uint8, stretch_contrast
from workbench.reporting.report import Montage
from workbench.utils.arrays import Array, compute_class_means
from workbench.utils.text import format_count

# The full portrait, because these images are drawn large.
IMAGE_RECIPE = Recipe(features="pixels", image_size="92x112")
IMAGE_SHAPE = PixelExtractor(image_size=IMAGE_RECIPE.image_dimensions).image_shape
_MAX_SHOWN_PEOPLE = 10


def compute_within_basis(samples: Array, labels: Array) -> Array:
    """Return orthonormal rows Qᵀ that span the within-person differences."""
    deviations = samples - compute_class_means(samples, labels)[labels]
    _, values, axes = np.linalg.svd(deviations, full_matrices=False)
    return axes[values > 1e-9 * np.linalg.norm(samples)]


def _create_images(vectors: Array, offset: float = 0) -> list[Array]:
    return list(convert_to_uint8(vectors + offset).reshape(-1, *IMAGE_SHAPE))


def _create_difference_step(name: str, samples: Array, rank: int) -> Step:
    count = len(samples)
    montage = Montage(
        f"Differences between the images of {name}",
        _create_images(samples) + _create_images((samples - samples[0]) / 2, 0.5),
        [f"Image {n + 1}" for n in range(count)] + [f"{n + 1} minus 1" for n in range(count)],
        count,
        ["Training image", "Difference"],
    )
    observation = (
        f"Mid-grey is zero. The differences of all people span {rank} of the "
        f"{samples.shape[1]:,} pixel dimensions."
        if rank
        else "Everyone has one distinct image, so there is nothing to remove; add more images."
    )
    return Step(
        "Differences",
        "Subtract a person's first image from their others. Identity cancels, and what is left is "
        "pose, expression and lighting. Q is an orthonormal basis of all these differences.",
        r"\mathbf{b}_k^i = \mathbf{x}_{k+1}^i - \mathbf{x}_1^i",
        f"{KDCV_PAPER}, algorithm 2, steps 1 and 2",
        [Frame([montage])],
        observation,
    )


def _create_decomposition_step(
    name: str, train: Array, test: Array, basis: Array, mean: Array
) -> Step:
    samples = np.vstack([train, test])
    within = (samples - mean) @ basis.T @ basis
    common = samples - within
    captions = [f"Training {n + 1}" for n in range(len(train))]
    captions += [f"Held out {n + 1}" for n in range(len(test))]
    montage = Montage(
        f"Image = common vector + within-person part, for {name}",
        _create_images(samples) + _create_images(common) + _create_images(within, 0.5),
        captions + [""] * (2 * len(samples)),
        len(samples),
        ["Image", "= common vector", "+ within-person part"],
    )
    errors = 255 * np.sqrt(np.mean((common - common[0]) ** 2, axis=1))
    observation = (
        f"Training images give the same vector to {errors[: len(train)].max():.2f} grey levels"
    )
    if len(test):
        observation += f", and held-out images to {errors[len(train) :].mean():.0f}"
    return Step(
        "Common vector",
        "Remove from an image its projection on Q. Whichever training image of a person you "
        "start from, the same remainder is left: that person's common vector.",
        r"\mathbf{x}_{\mathrm{com}}^i = \mathbf{x}_m^i - \mathbf{Q}\mathbf{Q}^T \mathbf{x}_m^i",
        f"{KDCV_PAPER}, equation 5",
        [Frame([montage])],
        f"{observation}. The mean face is taken as the origin, which changes no match.",
    )


def _create_discriminant_step(
    people: list[str], first_images: Array, basis: Array, mean: Array
) -> Step:
    common = first_images - (first_images - mean) @ basis.T @ basis
    discriminants = np.linalg.qr((common[1:] - common[0]).T).Q.T
    count = min(len(people), _MAX_SHOWN_PEOPLE)
    montage = Montage(
        "Common vectors and discriminant vectors",
        _create_images(first_images[:count])
        + _create_images(common[:count])
        + list(stretch_contrast(discriminants[: count - 1].reshape(-1, *IMAGE_SHAPE))),
        people[:count] + [""] * count + [f"w{n}" for n in range(1, count)],
        count,
        ["Person", "Common vector", "Column of W"],
    )
    return Step(
        "Discriminants",
        "Orthonormalise the differences between the common vectors into the columns of W. "
        "Projecting on W keeps all that separates the people and none of their own variation.",
        r"\mathbf{\Omega}_i = \mathbf{W}_{\mathrm{opt}}^T \mathbf{x}_m^i",
        f"{KDCV_PAPER}, equation 6",
        [Frame([montage])],
        f"{len(people)} people give {format_count(len(people) - 1, 'discriminant vector')}, so an "
        f"image of {common.shape[1]:,} pixels becomes {format_count(len(people) - 1, 'number')}.",
    )


def explain_dcv(
    examples: Examples, person: str = "", cache: FeatureCache | None = None
) -> Explanation:
    """Explain DCV on pixels; the first two steps show `person`, by default the first one."""
    dataset, people, labels = examples.dataset, examples.people, examples.training_labels
    dataset.require_images("This explanation")
    model = fit_model(dataset, create_paper_recipe(IMAGE_RECIPE, "dcv"), examples.train, cache)
    samples = model.get_input_vectors(dataset.faces, cache).astype(float)
    basis = compute_within_basis(samples[examples.train], labels)
    # Without centering, the mean face's projection dominates and all common vectors look alike.
    mean = samples[examples.train].mean(axis=0)
    label = people.index(person) if person in people else 0
    train, test = (
        samples[rows[dataset.labels[rows] == label]] for rows in (examples.train, examples.test)
    )
    first_rows = examples.train[np.unique(labels, return_index=True)[1]]
    steps = [
        _create_difference_step(people[label], train, len(basis)),
        _create_decomposition_step(people[label], train, test, basis, mean),
        _create_discriminant_step(people, samples[first_rows], basis, mean),
        create_matching_step(
            model,
            examples,
            cache,
            "All training images of a person now lie on one point. A new image is projected in "
            "the same way, and gets the name of the nearest point.",
            r"c = \arg\min_i\,\Vert \mathbf{\Omega}_{\mathrm{test}} - \mathbf{\Omega}_i \Vert",
            f"{KDCV_PAPER}, equations 7 and 8",
        ),
    ]
    return create_explanation(model, examples, steps, cache)
