"""ICA and KICA, step by step: whitening, then a rotation toward independence."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from workbench.explanation.dependence import compute_mutual_information, match_components
from workbench.explanation.examples import Examples, create_explanation, create_matching_step
from workbench.explanation.steps import KICA_PAPER, Explanation, Frame, Step
from workbench.features.cache import FeatureCache
from workbench.features.extractors import PixelExtractor
from workbench.methods.registry import METHODS
from workbench.recognition.equivalence import create_paper_recipe
from workbench.recognition.recipe import Recipe
from workbench.recognition.training.fit import fit_model
from workbench.recognition.training.fitted_model import FittedModel
from workbench.recognition.training.preimages import create_face_image, stretch_contrast
from workbench.reporting.report import Chart, HeatMap, Montage, Panels, Series
from workbench.reporting.styles import Style, get_curve_style, get_method_styles
from workbench.utils import progress
from workbench.utils.arrays import Array
from workbench.utils.errors import WorkbenchError

MAX_COMPONENT_COUNT = 40
_MAX_FRAME_COUNT = 30
_MAX_SHOWN_IMAGES = 8
_SCATTER_LIMIT = 4.5


@dataclass(frozen=True, eq=False)
class _Iterate:
    """The unit-variance sources, one per row, after `iteration` steps; 0 is before the first."""

    label: str
    iteration: int
    sources: Array
    information: Array

    @classmethod
    def from_basis(cls, label: str, iteration: int, basis: Array) -> _Iterate:
        sources = basis * np.sqrt(basis.shape[1])
        return cls(label, iteration, sources, compute_mutual_information(sources))

    @property
    def mean_information(self) -> float:
        count = len(self.sources)
        return float(self.information.sum() / (count * (count - 1)))


def _fit_iterates(
    examples: Examples, recipe: Recipe, cache: FeatureCache | None
) -> tuple[FittedModel, list[_Iterate]]:
    """Return the model, and its whitened components followed by up to 30 of its iterations."""
    bases: list[Array] = []

    def record_iteration(get_model: Callable[[], FittedModel]) -> None:
        bases.append(get_model().estimator.components_.astype(np.float32))

    model = fit_model(examples.dataset, recipe, examples.train, cache, record_iteration)
    previous = model.estimator.principal_axes_
    if len(previous) < 2:
        raise WorkbenchError("A rotation needs at least two distinct training images.")
    bases[-1:] = [model.estimator.components_]
    iterates = [_Iterate.from_basis("Whitened", 0, previous)]
    # Most of the change is in the first iterations, so the frames thin out geometrically.
    for iteration in np.unique(np.geomspace(1, len(bases), _MAX_FRAME_COUNT).round()).astype(int):
        progress.check_cancelled()
        previous = match_components(bases[iteration - 1], previous)
        label = f"Iteration {iteration} of {len(bases)}"
        iterates.append(_Iterate.from_basis(label, int(iteration), previous))
    return model, iterates


def _create_images(vectors: Array) -> list[Array]:
    return list(stretch_contrast(vectors.reshape(-1, *PixelExtractor().image_shape)))


def _create_mixture_step(samples: Array, sources: Array, names: list[str]) -> Step:
    """Show two people's images as sums of the sources."""
    count = min(len(sources), _MAX_SHOWN_IMAGES - 2)
    offsets = samples.mean(axis=1, keepdims=True)
    mixing = (samples - offsets) @ sources.T / sources.shape[1]
    columns = np.argsort(-np.abs(mixing[[0, -1]]).sum(axis=0))[:count]
    images: list[Array] = []
    captions = []
    for row in (0, -1):
        images += map(create_face_image, (samples[row], offsets[row] + mixing[row] @ sources))
        images += _create_images(sources[columns])
        captions += ["Image", f"≈ sum of {len(sources)}"]
        captions += [f"{mixing[row, column]:+.2f} × #{column + 1}" for column in columns]
    residual = samples - offsets - mixing @ sources
    share = 1 - (residual**2).sum() / max(((samples - offsets) ** 2).sum(), 1e-300)
    montage = Montage(
        "Images as mixtures of sources", images, captions, count + 2, [names[0], names[-1]]
    )
    return Step(
        "Mixture",
        "Assume that every face X is a weighted sum of the same few source images S, whose pixel "
        "values are statistically independent. Only the weights A differ between faces.",
        r"\mathbf{X} = \mathbf{A}\mathbf{S}, \quad \tilde{\mathbf{S}} = \mathbf{W}\mathbf{X}",
        f"{KICA_PAPER}, equations 1 and 2",
        [Frame([montage])],
        f"The {len(sources)} sources that the next steps find explain {share:.0%} of the variance "
        f"of the training images. The {count} largest terms are shown.",
    )


def _create_basis_montage(title: str, rows: dict[str, _Iterate], order: Array) -> Montage:
    order = order[:_MAX_SHOWN_IMAGES]
    images = [image for each in rows.values() for image in _create_images(each.sources[order])]
    captions = [f"Component {index + 1}" for index in order]
    return Montage(title, images, captions + [""] * (len(images) - len(order)), len(order), [*rows])


def _create_information_map(title: str, lower: _Iterate, upper: _Iterate) -> HeatMap:
    """The matrices are symmetric, so each triangle can show another iterate on one color scale."""
    names = [str(number) for number in range(1, len(lower.sources) + 1)]
    values = np.tril(lower.information) + np.triu(upper.information)
    np.fill_diagonal(values, np.nan)
    unit = "Mutual information (bits)"
    return HeatMap(title, values, names, names, "Component", "Component", unit)


def _create_whitening_step(whitened: _Iterate) -> Step:
    count = min(len(whitened.sources), _MAX_SHOWN_IMAGES)
    montage = Montage(
        "Whitened components",
        _create_images(whitened.sources[:count]),
        [f"Component {number}" for number in range(1, count + 1)],
        4,
    )
    heat_map = _create_information_map("Dependence after whitening", whitened, whitened)
    return Step(
        "Whitening",
        "Principal components of unit variance are uncorrelated, and stay so under any rotation. "
        "But uncorrelated is not independent: each still covers the whole face.",
        r"\mathbf{X}_1 = \mathbf{M}\mathbf{X}, \quad E(\mathbf{X}_1 \mathbf{X}_1^T) = \mathbf{I}",
        f"{KICA_PAPER}, equations 3 and 4",
        [Frame([montage, heat_map])],
        f"Every correlation is zero, yet two components share {whitened.mean_information:.3f} bits "
        "on average.",
    )


def _create_joint_chart(title: str, iterate: _Iterate, pair: Array, style: Style) -> Chart:
    x, y = iterate.sources[pair]
    limits = -_SCATTER_LIMIT, _SCATTER_LIMIT
    return Chart(
        f"{title}: {iterate.information[*pair]:.2f} bits",
        f"Component {pair[0] + 1}",
        f"Component {pair[1] + 1}",
        [Series("", x, y, style, "points")],
        x_limits=limits,
        y_limits=limits,
    )


def _create_rotation_step(model: FittedModel, iterates: list[_Iterate], style: Style) -> Step:
    first, last = iterates[0], iterates[-1]
    pair = np.array(divmod(int(first.information.argmax()), len(first.sources)))
    before = _create_joint_chart("Before rotation", first, pair, Style(get_curve_style(5).color))
    frames = [
        Frame(
            [
                Panels(
                    "Joint distribution of two components",
                    [before, _create_joint_chart(each.label, each, pair, style)],
                )
            ],
            each.label,
        )
        for each in iterates
    ]
    if METHODS[model.recipe.method].uses_source_kernel:
        text = (
            "Rotate the components so that no nonlinear function of one predicts another. The "
            "kernel generalised variance measures that from each component's Gram matrix."
        )
        equation = r"C(\mathbf{W}) = -\dfrac{1}{2} \log \dfrac{\det \mathcal{K}}{\det \mathcal{D}}"
        reference = f"{KICA_PAPER}, equation 8"
    else:
        text = (
            "A sum of independent sources is more Gaussian than each source. So FastICA rotates "
            "the components until each is as far from Gaussian as possible."
        )
        equation = (
            r"\mathbf{w} \leftarrow E\{\mathbf{x}\,g(\mathbf{w}^T\mathbf{x})\} - "
            r"E\{g'(\mathbf{w}^T\mathbf{x})\}\,\mathbf{w}"
        )
        reference = f"{KICA_PAPER}, section 1, for whitened data"
    observation = (
        "Each dot is one pixel position. This pair was the most dependent one: its mutual "
        f"information goes from {first.information[*pair]:.2f} to {last.information[*pair]:.2f} "
        "bits. Under independence, all vertical slices have one shape."
    )
    return Step("Rotation", text, equation, reference, frames, observation)


def _create_iteration_step(model: FittedModel, iterates: list[_Iterate], style: Style) -> Step:
    iterations = np.array([each.iteration for each in iterates])
    means = np.array([each.mean_information for each in iterates])
    curve = Series("", iterations, means, style, is_continuous=True)
    frames = [
        Frame(
            [
                _create_information_map(
                    "Dependence: whitened (below the diagonal) and rotated (above)",
                    iterates[0],
                    each,
                ),
                Chart(
                    "Mean dependence of a pair",
                    "Iteration",
                    "Mutual information (bits)",
                    [curve, Series("", iterations[[index]], means[[index]], style)],
                    y_limits=(0, 1.05 * max(means.max(), 1e-6)),
                    marker=(f"{means[index]:.3f} bits", each.iteration),
                ),
            ],
            each.label,
        )
        for index, each in enumerate(iterates)
    ]
    observation = f"The mean mutual information goes from {means[0]:.3f} to {means[-1]:.3f} bits."
    assert model.convergence is not None
    if METHODS[model.recipe.method].uses_source_kernel:
        text = (
            "Descend the contrast's gradient over rotations until it stops falling. Here the first "
            "iteration is FastICA's solution, and L-BFGS replaces the paper's steepest descent."
        )
        equation = r"\mathbf{W}(i+1) = \mathbf{W}(i) - \lambda \nabla C"
        reference = f"{KICA_PAPER}, section 2, step 4"
        contrast = model.convergence.curve
        observation += (
            f" KICA's own contrast goes from FastICA's {contrast[0]:.2f} to {contrast[-1]:.2f}."
        )
    else:
        text = (
            "Start from a random rotation, and repeat the update on all components, keeping them "
            "orthonormal, until the rotation stops changing."
        )
        equation = r"\mathbf{S} = \mathbf{W}^T \mathbf{X}_1 = \mathbf{W}^T \mathbf{M} \mathbf{X}"
        reference = f"{KICA_PAPER}, equation 5"
    return Step("Iterations", text, equation, reference, frames, observation)


def _create_basis_step(iterates: list[_Iterate]) -> Step:
    first, last = iterates[0], iterates[-1]
    order = np.arange(len(first.sources))
    frames = [
        Frame(
            [_create_basis_montage("Basis images", {"Whitened": first, "Rotated": each}, order)],
            each.label,
        )
        for each in iterates
    ]
    before, after = (float((each.sources**4).mean()) - 3 for each in (first, last))
    return Step(
        "Basis images",
        "The rotated components are the basis images. An image's features are its projections "
        "on them.",
        r"\mathbf{X}_{\mathrm{ICA}} = \mathbf{S}\mathbf{X}^T",
        f"{KICA_PAPER}, equation 6",
        frames,
        f"The mean excess kurtosis goes from {before:.1f} to {after:.1f}; the higher it is, the "
        "more a basis image is confined to one part of the face.",
    )


def explain_rotation(
    method: str, examples: Examples, component_count: int = 12, cache: FeatureCache | None = None
) -> Explanation:
    """Explain the `method` "ica" or "kica" on pixels."""
    examples.dataset.require_images("This explanation")
    recipe = create_paper_recipe(Recipe(features="pixels", image_size="46x56"), method)
    recipe = recipe.changed(n_components=min(component_count, len(examples.train)))
    model, iterates = _fit_iterates(examples, recipe, cache)
    samples = model.get_input_vectors([examples.dataset.faces[r] for r in examples.train], cache)
    style = Style(get_method_styles([method])[0].color)
    steps = [
        _create_mixture_step(samples, iterates[-1].sources, examples.training_names),
        _create_whitening_step(iterates[0]),
        _create_rotation_step(model, iterates, style),
        _create_iteration_step(model, iterates, style),
        _create_basis_step(iterates),
        create_matching_step(
            model,
            examples,
            cache,
            "A new image gets the name of the training image whose features correlate best with "
            "its own. The names played no part in the rotation, so a person does not collapse.",
            r"c = \arg\max_j\,\mathrm{corr}(\mathbf{S}\mathbf{x}_{\mathrm{test}},\,"
            r"\mathbf{S}\mathbf{x}_j)",
            f"{KICA_PAPER}, section 1",
        ),
    ]
    return create_explanation(model, examples, steps, cache)
