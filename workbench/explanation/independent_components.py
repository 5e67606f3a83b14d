"""The figures of ICA and KICA: whitening, then a rotation toward independence."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np
lazy from scipy.optimize import linear_sum_assignment

from workbench.explanation.examples import COMPONENT_IMAGE_SIZE, LessonInput
from workbench.explanation.steps import StepResult
from workbench.recognition.training.fit import fit_model
from workbench.recognition.training.fitted_model import FittedModel
from workbench.recognition.training.preimages import create_face_image, stretch_contrast
from workbench.reporting.report import Chart, Figure, HeatMap, Montage, Series
from workbench.reporting.styles import get_method_styles
from workbench.utils.arrays import Array
from workbench.utils.errors import WorkbenchError
lazy from workbench.methods.ica import ICA

_BIN_COUNT = 8
_MAX_FRAME_COUNT = 30
_MAX_SHOWN_IMAGES = 8
_SCATTER_LIMITS = -4.5, 4.5


@dataclass(frozen=True, eq=False)
class _Iterate:
    """The unit-variance `sources`, one per row, after `iteration` steps of a method."""

    label: str
    iteration: int
    sources: Array

    @cached_property
    def information(self) -> Array:
        return compute_mutual_information(self.sources)

    @property
    def mean_information(self) -> float:
        return float(self.information[np.triu_indices(len(self.sources), 1)].mean())

    def create_images(self, indices: Array | slice = slice(_MAX_SHOWN_IMAGES)) -> Array:
        return stretch_contrast(self.sources[indices].reshape(-1, *COMPONENT_IMAGE_SIZE[::-1]))


def compute_mutual_information(sources: Array) -> Array:
    """Return the mutual information in bits between the rows of `sources`; the diagonal is 0.

    Each row is quantized into `_BIN_COUNT` equally filled bins. Neither ICA nor KICA optimizes this
    estimate, so it compares them fairly.
    """
    source_count, sample_count = sources.shape
    bins = np.empty(sources.shape, int)
    np.put_along_axis(
        bins, sources.argsort(axis=1), np.arange(sample_count) * _BIN_COUNT // sample_count, axis=1
    )
    indicators = (bins[:, None] == np.arange(_BIN_COUNT)[:, None]).reshape(-1, sample_count)
    indicators = indicators.astype(np.float32)
    joint = (indicators @ indicators.T).astype(float) / sample_count
    independent = np.outer(joint.diagonal(), joint.diagonal())
    terms = joint * np.log2(np.maximum(joint, 1e-300) / independent)
    information = terms.reshape(source_count, _BIN_COUNT, source_count, _BIN_COUNT).sum(axis=(1, 3))
    np.fill_diagonal(information, 0)
    return information.clip(0)


def match_components(components: Array, reference: Array) -> Array:
    """Reorder and negate the orthonormal rows of `components` to follow those of `reference`."""
    products = reference @ components.T
    rows, order = linear_sum_assignment(-np.abs(products))
    return components[order] * np.where(products[rows, order] < 0, -1, 1)[:, None]


def _fit_iterates(inputs: LessonInput, method: str) -> tuple[list[_Iterate], str]:
    """Return the starting point and up to 30 iterations, with a caption. KICA starts from ICA."""
    examples, recipe, bases = inputs.examples, inputs.get_recipe(method), []

    def record_iteration(get_model: Callable[[], FittedModel]) -> None:
        bases.append(cast("ICA", get_model().estimator).components_.astype(np.float32))

    model = fit_model(examples.dataset, recipe, examples.train, inputs.cache, record_iteration)
    if len(axes := cast("ICA", model.estimator).principal_axes_) < 2:
        raise WorkbenchError("A rotation needs at least two distinct training images.")
    scale = np.sqrt(axes.shape[1])
    iterates = [_Iterate("Whitened", 0, scale * axes)]
    if method == "kica":
        iterates = [_Iterate("ICA", 0, _fit_iterates(inputs, "ica")[0][-1].sources)]
    # Most of the change is in the first iterations, so the frames thin out geometrically.
    for iteration in np.unique(np.geomspace(1, len(bases), _MAX_FRAME_COUNT).round()).astype(int):
        sources = match_components(scale * bases[iteration - 1], iterates[-1].sources)
        iterates.append(_Iterate(f"{recipe.title} iteration {iteration}", iteration, sources))
    return iterates, " ".join([examples.create_caption(recipe), *model.notes])


def _create_information_map(lower: _Iterate, upper: _Iterate) -> HeatMap:
    """The matrices are symmetric, so each triangle can show another iterate on one color scale."""
    names = [str(number) for number in range(1, len(lower.sources) + 1)]
    values = np.tril(lower.information) + np.triu(upper.information)
    np.fill_diagonal(values, np.nan)
    axis = "Component" if upper is lower else f"Below the diagonal: {lower.label}"
    return HeatMap("Mutual information", values, names, names, axis, "", "Bits")


def explain_mixture(inputs: LessonInput) -> StepResult:
    """Show the first and the last training image as sums of the sources."""
    (*_, last), caption = _fit_iterates(inputs, "ica")
    pixels = inputs.examples.extract_pixels(COMPONENT_IMAGE_SIZE)[inputs.examples.train]
    offsets, sources = pixels.mean(axis=1, keepdims=True), last.sources
    mixing = (pixels - offsets) @ sources.T / sources.shape[1]
    sums = offsets + mixing @ sources
    columns = np.argsort(-np.abs(mixing[[0, -1]]).sum(axis=0))[: _MAX_SHOWN_IMAGES - 2]
    images, captions, names = [], [], inputs.examples.training_names
    for row in (0, -1):
        images += [*map(create_face_image, (pixels[row], sums[row])), *last.create_images(columns)]
        captions += ["Image", f"≈ sum of {len(sources)}"]
        captions += [f"{mixing[row, column]:+.2f} × #{column + 1}" for column in columns]
    title, row_labels = "Images as mixtures of sources", [names[0], names[-1]]
    share = 1 - (pixels - sums).var() / (pixels - offsets).var()
    observation = (
        f"The {len(sources)} sources that ICA finds explain {share:.0%} of the variance of the "
        f"training images. The {len(columns)} largest terms are shown."
    )
    montage = Montage(title, images, captions, len(columns) + 2, row_labels)
    return StepResult([montage], observation, caption)


def explain_whitening(inputs: LessonInput) -> StepResult:
    (whitened, *_), caption = _fit_iterates(inputs, "ica")
    images = whitened.create_images()
    montage = Montage("Components as filters", images, [f"#{n + 1}" for n in range(len(images))], 4)
    observation = (
        "The images are filters: what each component reads. Every correlation is zero, yet two "
        f"components share {whitened.mean_information:.3f} bits on average."
    )
    return StepResult([montage, _create_information_map(whitened, whitened)], observation, caption)


def explain_rotation(method: str, inputs: LessonInput) -> StepResult:
    """Follow the most dependent pair, and the dependence of all pairs, over the iterations."""
    iterates, caption = _fit_iterates(inputs, method)
    first, last, (style,) = iterates[0], iterates[-1], get_method_styles([method])
    pair = np.array(divmod(int(first.information.argmax()), len(first.sources)))
    means = np.array([each.mean_information for each in iterates])
    curve = Series("", np.array([each.iteration for each in iterates]), means, style)

    def create_figures(iterate: _Iterate) -> list[Figure]:
        (x, y), (x_label, y_label) = iterate.sources[pair], (f"Component {i + 1}" for i in pair)
        title = f"One pair: {iterate.information[*pair]:.2f} bits"
        points, limits = [Series("", x, y, style, "points")], _SCATTER_LIMITS
        marker = f"{iterate.mean_information:.3f} bits", iterate.iteration
        return [
            Chart(title, x_label, y_label, points, x_limits=limits, y_limits=limits),
            _create_information_map(first, iterate),
            Chart("Mean of all pairs", "Iteration", "", [curve], marker=marker),
        ]

    frames = [(each.label, create_figures(each)) for each in iterates]
    observation = (
        "Each dot is a pixel position. The mutual information of the most dependent pair goes from "
        f"{first.information[*pair]:.2f} to {last.information[*pair]:.2f} bits, and the mean from "
        f"{means[0]:.3f} to {means[-1]:.3f}."
    )
    return StepResult(frames[-1][1], observation, caption, frames)


def explain_basis_images(inputs: LessonInput) -> StepResult:
    (whitened, *ica), _ = _fit_iterates(inputs, "ica")
    (_, *kica), caption = _fit_iterates(inputs, "kica")
    stages = [(whitened, each, each) for each in ica] + [(whitened, ica[-1], each) for each in kica]
    count, frames = len(whitened.create_images()), []
    captions = [f"#{n + 1}" for n in range(count)] + [""] * (2 * count)
    for rows in stages:
        images, labels = np.vstack([r.create_images() for r in rows]), ["Whitened", "ICA", "KICA"]
        frames.append((rows[-1].label, [Montage("Filters", images, captions, count, labels)]))
    kurtoses = ", ".join(f"{(each.sources**4).mean() - 3:.1f}" for each in stages[-1])
    observation = (
        f"The rows have a mean excess kurtosis of {kurtoses}. The higher it is, the more a filter "
        "is confined to one part of the face."
    )
    return StepResult(frames[-1][1], observation, caption, frames)
