"""The figures of KDCV and KPCA+LDA, from explicit coordinates in the kernel's feature space."""

from dataclasses import dataclass

import numpy as np
lazy from sklearn.decomposition import KernelPCA

from workbench.explanation.common_vectors import compute_within_basis
from workbench.explanation.examples import Examples, LessonInput
from workbench.explanation.steps import StepResult
from workbench.methods.parameters import KERNELS
from workbench.recognition.training.fit import fit_model
from workbench.recognition.training.fitted_model import FittedModel
from workbench.reporting.report import Chart, HeatMap, Series
from workbench.reporting.styles import get_curve_style, get_person_style
from workbench.utils.arrays import Array, compute_class_means
from workbench.utils.text import format_count

_MIN_PLOTTED_SHARE = 1e-3  # Per cent.
_FORMULAS = {
    "linear": "xᵀy",
    "poly": "({0.gamma:.3g} xᵀy + {0.coef0:g}) to the power {0.degree}",
    "rbf": "exp(−{0.gamma:.3g} ‖x − y‖²)",
    "laplacian": "exp(−{0.gamma:.3g} ‖x − y‖₁)",
}


@dataclass(frozen=True, eq=False)
class _KernelSpace:
    """The training images' `vectors`, kernel `matrix` and kernel principal `components`."""

    examples: Examples
    model: FittedModel
    vectors: Array
    matrix: Array
    components: Array

    @classmethod
    def from_input(cls, inputs: LessonInput, method: str) -> _KernelSpace:
        examples = inputs.examples
        model = fit_model(examples.dataset, inputs.get_recipe(method), examples.train, inputs.cache)
        assert model.kernel is not None
        vectors = model.training.to_array().astype(float)
        matrix = model.kernel.compute_matrix(vectors)
        components = KernelPCA(kernel="precomputed").fit(matrix).transform(matrix)
        return cls(examples, model, vectors, matrix, components)

    def compute_common_vectors(self) -> Array:
        """The components keep all distances, so DCV on them equals equations 17 to 21."""
        basis = compute_within_basis(self.components, self.model.labels)
        return self.components - self.components @ basis.T @ basis

    def create_pairwise_map(self, title: str, values: Array) -> HeatMap:
        names, axis = self.examples.training_names, "Training image"
        return HeatMap(title, values, names, names, axis, axis, "Inner product")

    def create_feature_map(self, title: str, features: Array) -> HeatMap:
        features = np.where(np.abs(features) > 1e-6 * np.abs(features).max(), features, 0)
        columns, rows = [str(n + 1) for n in range(features.shape[1])], self.examples.training_names
        return HeatMap(title, features, columns, rows, "Feature", "Training image", "Value")

    def create_spectrum_chart(self, title: str, point_sets: dict[str, Array]) -> Chart:
        """Plot the eigenvalues of the centered inner products of each set of points."""
        curves = {}
        for label, points in point_sets.items():
            values = np.linalg.svdvals(points - points.mean(axis=0))[: len(points) - 1] ** 2
            curves[label] = (100 * values / max(values.sum(), 1e-300)).clip(_MIN_PLOTTED_SHARE)
        labels, marker = ("Eigenvalue", "Variance (%)"), ("People − 1", len(self.model.classes) - 1)
        return Chart(title, *labels, _create_curves(curves), y_scale="log", marker=marker)

    def create_criterion_chart(self, feature_sets: dict[str, Array]) -> Chart:
        """Plot the between-person share of each feature's variance."""
        labels, curves = self.model.labels, {}
        for label, features in feature_sets.items():
            between = compute_class_means(features, labels)[labels].var(axis=0)
            curves[label] = 100 * between / np.maximum(features.var(axis=0), 1e-300)
        titles = "Fisher's criterion of each direction", "Direction", "Between people (%)"
        return Chart(*titles, _create_curves(curves), y_limits=(0, 105))

    def create_result(self, observation: str, *figures: Chart | HeatMap) -> StepResult:
        return StepResult(figures, observation, self.examples.create_caption(self.model.recipe))


def _create_curves(curves: dict[str, Array]) -> list[Series]:
    return [
        Series(label, np.arange(1, len(values) + 1), values, get_curve_style(index))
        for index, (label, values) in enumerate(curves.items())
    ]


def explain_kernel_matrix(inputs: LessonInput) -> StepResult:
    space = _KernelSpace.from_input(inputs, "kdcv")
    kernel = space.model.kernel
    assert kernel is not None
    title = f"{KERNELS[kernel.name]} kernel"
    point_sets = {title: space.components, "Linear kernel": space.vectors}
    return space.create_result(
        f"Here k(x, y) = {_FORMULAS[kernel.name].format(kernel)}. A higher gamma scale flattens "
        "the spectrum, until every image has its own axis.",
        space.create_pairwise_map(f"{title} matrix, by person", space.matrix),
        space.create_spectrum_chart("Spectrum of the centred kernel matrix", point_sets),
    )


def explain_common_vectors(inputs: LessonInput) -> StepResult:
    space = _KernelSpace.from_input(inputs, "kdcv")
    common = space.compute_common_vectors()
    point_sets = {"Common vectors": common, "Images": space.components}
    chart = space.create_spectrum_chart("Spectrum of the common vectors", point_sets)
    rank = int((chart.series[0].y > _MIN_PLOTTED_SHARE).sum())
    return space.create_result(
        f"Every block is now constant: {len(common)} images have become "
        f"{len(space.model.classes)} points, which span {format_count(rank, 'dimension')}.",
        space.create_pairwise_map("Centred kernel between common vectors", common @ common.T),
        chart,
    )


def explain_cholesky_factor(inputs: LessonInput) -> StepResult:
    space = _KernelSpace.from_input(inputs, "kdcv")
    common, (first, *others) = space.compute_common_vectors(), inputs.examples.people
    offsets = common - common[0]
    differences = compute_class_means(offsets, space.model.labels)[1:]
    # The R of a QR decomposition is the Cholesky factor, up to signs (equations 13 and 14).
    axes, factor = np.linalg.qr(differences.T)
    features = offsets @ (axes * np.sign(factor.diagonal()))
    title, axis = "Kernel between differences of common vectors", f"Person minus {first}"
    return space.create_result(
        f"With {first} at the origin, each further person adds one feature, so the features form "
        "the triangle of R. All images of a person have the same row.",
        HeatMap(title, differences @ differences.T, others, others, axis, axis, "Inner product"),
        space.create_feature_map("Features of the training images", features),
    )


def explain_kernel_pca(inputs: LessonInput) -> StepResult:
    space = _KernelSpace.from_input(inputs, "kpca-lda")
    points, series = np.pad(space.components, [(0, 0), (0, 2)])[:, :2], []
    for label, name in enumerate(inputs.examples.people):
        x, y = points[space.model.labels == label].T
        series.append(Series(name, x, y, get_person_style(inputs.styles[name]), "points"))
    chart = space.create_criterion_chart({"Kernel principal components": space.components})
    return space.create_result(
        f"All {format_count(space.components.shape[1], 'component')} with a positive eigenvalue "
        f"are kept. At best, {chart.series[0].y.max():.0f}% of one's variance is between people.",
        Chart("The training images in two components", "Component 1", "Component 2", series),
        chart,
    )


def explain_fisher_criterion(inputs: LessonInput) -> StepResult:
    space = _KernelSpace.from_input(inputs, "kpca-lda")
    features = space.model.transform_matrix(space.model.training)
    feature_sets = {"Kernel principal components": space.components, "Discriminants": features}
    chart = space.create_criterion_chart(feature_sets)
    return space.create_result(
        f"The lowest criterion of a discriminant is {chart.series[1].y.min():.0f}%. Unlike KDCV's, "
        "these directions are scaled to equal variance and are not orthonormal.",
        chart,
        space.create_feature_map("Discriminant features", features),
    )
