"""KDCV and KPCA+LDA, step by step, from the kernel matrix."""

import numpy as np

from workbench.explanation.examples import (
    Examples,
    compute_between_shares,
    create_explanation,
    create_matching_step,
    create_pairwise_map,
    create_scatter_chart,
)
from workbench.explanation.steps import KDCV_PAPER, Explanation, Frame, Step
from workbench.features.cache import FeatureCache
from workbench.methods.kernels import Kernel
from workbench.methods.parameters import KERNELS
from workbench.recognition.equivalence import create_paper_recipe
from workbench.recognition.recipe import Recipe
from workbench.recognition.training.fit import fit_model
from workbench.recognition.training.fitted_model import FittedModel
from workbench.reporting.report import Chart, HeatMap, Series
from workbench.reporting.styles import get_curve_style
from workbench.utils.arrays import Array, compute_class_means
from workbench.utils.text import format_count

_RANK_TOLERANCE = 1e-10
_MIN_PLOTTED_SHARE = 1e-3  # Per cent.
_KPCA_LDA_REFERENCE = "After Yang, Jin and Yang (2004)"


def center_kernel(matrix: Array) -> Array:
    """Return the kernel matrix of the samples minus their mean in feature space."""
    return matrix - matrix.mean(axis=0) - matrix.mean(axis=1, keepdims=True) + matrix.mean()


def compute_spectrum(matrix: Array) -> Array:
    """Return the centered matrix's eigenvalues in descending order, in per cent of their sum."""
    values = np.linalg.eigvalsh(center_kernel(matrix))[:0:-1].clip(0)
    return 100 * values / max(values.sum(), 1e-300)


def compute_common_vector_kernel(matrix: Array, labels: Array) -> Array:
    """Return the kernel between the samples' common vectors (equations 18 to 21)."""
    identity = np.eye(len(labels))
    deviations = identity - compute_class_means(identity, labels)[labels]
    products = deviations @ center_kernel(matrix)
    values, vectors = np.linalg.eigh(products @ deviations)
    is_positive = values > _RANK_TOLERANCE * center_kernel(matrix).trace()
    within = (vectors[:, is_positive] / np.sqrt(values[is_positive])).T @ products
    return center_kernel(matrix) - within.T @ within


def _create_spectrum_chart(title: str, spectra: dict[str, Array], person_count: int) -> Chart:
    """Plot the first spectrum as a solid curve and the others for reference."""
    series = [
        Series(
            label,
            np.arange(1, len(values) + 1),
            values.clip(_MIN_PLOTTED_SHARE),
            get_curve_style(index),
            "dashed" if index else "line",
            is_continuous=bool(index),
        )
        for index, (label, values) in enumerate(spectra.items())
    ]
    return Chart(
        title,
        "Eigenvalue number",
        "Share of the variance (%)",
        series,
        y_scale="log",
        y_limits=(_MIN_PLOTTED_SHARE, 100),
        marker=("People − 1", person_count - 1),
    )


def _fit_kernel_model(
    method: str,
    examples: Examples,
    features: str,
    settings: dict[str, object],
    cache: FeatureCache | None,
) -> tuple[FittedModel, Array, Array]:
    """Return the model, the input vectors of all examples and the training kernel matrix."""
    recipe = create_paper_recipe(Recipe(features=features), method).changed(gamma=None, **settings)
    model = fit_model(examples.dataset, recipe, examples.train, cache)
    assert model.kernel is not None
    inputs = model.get_input_vectors(examples.dataset.faces, cache).astype(float)
    return model, inputs, model.kernel.compute_matrix(inputs[examples.train])


def _create_kernel_step(
    model: FittedModel, examples: Examples, inputs: Array, matrix: Array
) -> Step:
    assert model.kernel is not None
    name, person_count = KERNELS[model.kernel.name], len(examples.people)
    spectra = {f"{name} kernel": compute_spectrum(matrix)}
    linear_matrix = Kernel("linear").compute_matrix(inputs[examples.train])
    spectra.setdefault("Linear kernel", compute_spectrum(linear_matrix))
    labels = examples.training_labels
    is_same = labels[:, None] == labels
    own = matrix[is_same & ~np.eye(len(labels), dtype=bool)]
    observation = f"The mean kernel value is {matrix[~is_same].mean():.3g} between people"
    observation += f" and {own.mean():.3g} within one." if len(own) else "."
    equation = {
        "linear": r"\mathbf{x}_i^T \mathbf{x}_j",
        "poly": r"(\gamma\,\mathbf{x}_i^T \mathbf{x}_j + 1)^d",
        "rbf": r"\exp(-\gamma \Vert \mathbf{x}_i - \mathbf{x}_j \Vert^2)",
        "laplacian": r"\exp(-\gamma \Vert \mathbf{x}_i - \mathbf{x}_j \Vert_1)",
    }[model.kernel.name]
    figures = (
        create_pairwise_map(f"{name} kernel matrix, by person", matrix, examples, "Kernel value"),
        _create_spectrum_chart("Spectrum of the centred kernel matrix", spectra, person_count),
    )
    return Step(
        "Kernel matrix",
        "The kernel gives the inner product of two images in a space that is never built. Sorted "
        "by person, similar images form blocks on the diagonal.",
        rf"K_{{ij}} = \langle \Phi(\mathbf{{x}}_i), \Phi(\mathbf{{x}}_j) \rangle = {equation}",
        f"{KDCV_PAPER}, section 3, which defines K; its experiments use the polynomial kernel",
        [Frame(figures)],
        f"{observation} A narrower kernel flattens the spectrum: every image gets its own axis.",
    )


def _create_common_vector_step(examples: Examples, matrix: Array, common_kernel: Array) -> Step:
    spectrum = compute_spectrum(common_kernel)
    spectra = {"Common vectors": spectrum, "Images": compute_spectrum(matrix)}
    figures = (
        create_pairwise_map(
            "Centred kernel between common vectors", common_kernel, examples, "Inner product"
        ),
        _create_spectrum_chart("Spectrum of the common vectors", spectra, len(examples.people)),
    )
    rank = int((spectrum > _MIN_PLOTTED_SHARE).sum())
    return Step(
        "Common vectors",
        "As in DCV, remove each image's part in the span B of the within-person differences. "
        "That needs only inner products, so the kernel matrix is enough.",
        r"\Phi(\mathbf{x}_{\mathrm{com}}^i) = \Phi(\mathbf{x}_1^i) - "
        r"\mathbf{B}_\phi \mathbf{K}_B^{-1} \mathbf{B}_\phi^T \Phi(\mathbf{x}_1^i)",
        f"{KDCV_PAPER}, equations 18 to 21",
        [Frame(figures)],
        f"Every block is now constant: {len(matrix)} images have become {len(examples.people)} "
        f"points, which span {format_count(rank, 'dimension')}.",
    )


def _create_feature_map(title: str, features: Array, examples: Examples) -> HeatMap:
    features = np.where(np.abs(features) > 1e-6 * np.abs(features).max(), features, 0)
    columns = [str(number) for number in range(1, features.shape[1] + 1)]
    return HeatMap(
        title, features, columns, examples.training_names, "Feature", "Training image", "Value"
    )


def _create_cholesky_step(examples: Examples, common_kernel: Array) -> Step:
    labels = examples.training_labels
    first = np.unique(labels, return_index=True)[1]
    to_differences = np.eye(len(labels))[first[1:]] - np.eye(len(labels))[first[0]]
    difference_kernel = to_differences @ common_kernel @ to_differences.T
    jitter = _RANK_TOLERANCE * max(difference_kernel.trace(), 1e-200) * np.eye(len(first) - 1)
    values, vectors = np.linalg.eigh(difference_kernel)  # Clipping removes negative rounding.
    factor = np.linalg.cholesky((vectors * values.clip(0)) @ vectors.T + jitter)
    # Relative to the first person, so that the factor's triangle shows.
    products = to_differences @ (common_kernel - common_kernel[:, first[:1]])
    names, axis = examples.people[1:], f"Person minus {examples.people[0]}"
    figures = (
        HeatMap(
            "Kernel between differences of common vectors",
            difference_kernel,
            names,
            names,
            axis,
            axis,
            "Inner product",
        ),
        _create_feature_map(
            "Features of the training images", np.linalg.solve(factor, products).T, examples
        ),
    )
    return Step(
        "Cholesky factor",
        "Gram-Schmidt cannot run on vectors that are never built. The Cholesky factor R of their "
        "kernel matrix gives the same orthonormal discriminants W.",
        r"\mathbf{K}_{\mathrm{com}} = \mathbf{R}^T \mathbf{R}, \quad "
        r"\mathbf{W}_\phi = \mathbf{B}_{\mathrm{com}}^\phi \mathbf{R}^{-1}",
        f"{KDCV_PAPER}, equations 25 and 26",
        [Frame(figures)],
        f"With {examples.people[0]} at the origin, each further person adds one feature, so the "
        "features form the triangle of R. All images of a person have the same row.",
    )


def explain_kdcv(
    examples: Examples,
    features: str = "pixels",
    cache: FeatureCache | None = None,
    **kernel_settings: object,
) -> Explanation:
    """Explain KDCV; `kernel_settings` are `kernel`, `gamma_scale` and `degree`."""
    model, inputs, matrix = _fit_kernel_model("kdcv", examples, features, kernel_settings, cache)
    common_kernel = compute_common_vector_kernel(matrix, examples.training_labels)
    steps = [
        _create_kernel_step(model, examples, inputs, matrix),
        _create_common_vector_step(examples, matrix, common_kernel),
        _create_cholesky_step(examples, common_kernel),
        create_matching_step(
            model,
            examples,
            cache,
            "A new image is projected through its kernel values with the training images, and "
            "gets the name of the nearest common vector.",
            r"c = \arg\min_i\,\Vert \mathbf{\Omega}_i^\phi - "
            r"\mathbf{\Omega}_{\mathrm{test}}^\phi \Vert",
            f"{KDCV_PAPER}, equations 29 and 30",
        ),
    ]
    return create_explanation(model, examples, steps, cache)


def compute_kernel_components(cross_kernel: Array, train: Array) -> Array:
    """Return every row's kernel principal components, from its kernel with the rows `train`."""
    matrix = cross_kernel[train]
    values, vectors = np.linalg.eigh(center_kernel(matrix))
    order = np.flatnonzero(values > _RANK_TOLERANCE * values[-1])[::-1]
    centered = cross_kernel - matrix.mean(axis=0)
    centered -= centered.mean(axis=1, keepdims=True)
    return centered @ (vectors[:, order] / np.sqrt(values[order]))


def _create_share_chart(title: str, curves: dict[str, Array]) -> Chart:
    series = [
        Series(label, np.arange(1, len(shares) + 1), 100 * shares, get_curve_style(index))
        for index, (label, shares) in enumerate(curves.items())
    ]
    return Chart(title, "Component", "Between-person variance (%)", series, y_limits=(0, 105))


def explain_kpca_lda(
    examples: Examples,
    features: str = "pixels",
    cache: FeatureCache | None = None,
    **kernel_settings: object,
) -> Explanation:
    """Explain KPCA+LDA; `kernel_settings` are `kernel`, `gamma_scale` and `degree`."""
    model, inputs, matrix = _fit_kernel_model(
        "kpca-lda", examples, features, kernel_settings, cache
    )
    assert model.kernel is not None
    train, labels = examples.train, examples.training_labels
    components = compute_kernel_components(
        model.kernel.compute_matrix(inputs, inputs[train]), train
    )
    discriminants = model.transform_rows(examples.dataset, train, cache)
    component_shares = compute_between_shares(components[train], labels)
    discriminant_shares = compute_between_shares(discriminants, labels)
    curves = {"Kernel principal components": component_shares}
    scatter = create_scatter_chart(
        "The first two kernel principal components",
        np.pad(components, [(0, 0), (0, 1)]),
        examples,
        ("Component 1", "Component 2"),
    )
    share_chart = _create_share_chart("How much of each component is identity", curves)
    curves["Discriminants"] = discriminant_shares
    steps = [
        _create_kernel_step(model, examples, inputs, matrix),
        Step(
            "Kernel PCA",
            "The eigenvectors of the centred kernel matrix give every image explicit coordinates. "
            "They are ordered by variance, and know nothing of who is who.",
            r"\tilde{\mathbf{K}} \mathbf{u}_j = \lambda_j \mathbf{u}_j, \quad "
            r"y_j = \mathbf{u}_j^T \tilde{\mathbf{k}}(\mathbf{x}) / \sqrt{\lambda_j}",
            _KPCA_LDA_REFERENCE,
            [Frame([scatter, share_chart])],
            f"All {format_count(components.shape[1], 'component')} with a positive eigenvalue are "
            f"kept. At best, {component_shares.max():.0%} of one's variance is between people.",
        ),
        Step(
            "Fisher's criterion",
            "Combine those components into the directions whose variance lies between people "
            "rather than within them. The denominator is the total scatter, which is invertible.",
            r"J(\mathbf{w}) = \dfrac{\mathbf{w}^T \mathbf{S}_b \mathbf{w}}"
            r"{\mathbf{w}^T \mathbf{S}_t \mathbf{w}}, \quad \mathbf{S}_t = \mathbf{S}_b + "
            r"\mathbf{S}_w",
            f"{KDCV_PAPER}, equations 1 to 3 and section 5",
            [
                Frame(
                    [
                        _create_share_chart("Fisher's criterion of each direction", curves),
                        _create_feature_map("Discriminant features", discriminants, examples),
                    ]
                )
            ],
            f"The lowest criterion of a discriminant is {discriminant_shares.min():.0%}. Unlike "
            "KDCV's, these directions are scaled to equal variance and are not orthonormal.",
        ),
        create_matching_step(
            model,
            examples,
            cache,
            "A new image goes through both projections, and gets the name of its nearest "
            "training image.",
            r"c = \arg\min_i\,\Vert \mathbf{W}^T (\mathbf{y}_{\mathrm{test}} - \mathbf{y}_i) \Vert",
            f"{KDCV_PAPER}, section 5",
        ),
    ]
    return create_explanation(model, examples, steps, cache)
