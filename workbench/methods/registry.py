"""The declarations of the methods. No estimator is imported until one is created."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pkgutil import resolve_name
from typing import Any, Protocol, runtime_checkable

from workbench.methods.parameters import KERNELS, PARAMETERS, Parameter
from workbench.methods.plugin_parameters import declare_parameters, select_tuning_values
from workbench.utils.code_hash import compute_code_hash
from workbench.utils.errors import WorkbenchError


@runtime_checkable
class Estimator(Protocol):
    """The least that a method provides: a classifier with one sample per row of `X`."""

    def fit(self, X: Any, y: Any) -> object: ...
    def predict(self, X: Any) -> Any: ...


@dataclass(frozen=True)
class GridAxis:
    """One axis of a tuning grid. `steps` maps each tick label to its settings."""

    title: str
    steps: Mapping[str, Mapping[str, Any]]


_SINGLE_COLUMN = GridAxis("", {"Accuracy": {}})


@dataclass(frozen=True, eq=False)
class MethodSpec:
    """The parameters, defaults and capabilities of a method.

    Attributes
    ----------
    name, title, help : str
        The value of `Recipe.method`, the display name and a one-sentence description.
    factory : callable
        Returns an unfitted estimator. That of a built-in method takes the parameters as keywords.
    parameters : mapping of str to Parameter
        With this method's own defaults.
    family : str
        Methods of one family, if it is not empty, give their shared parameters the same meaning.
    fixed_settings : mapping
        Parameters of the family that this method fixes, such as the kernel of DCV.
    paper_settings : mapping
        The parameter values with which the method is the one that its paper defines.
    tuning_grid : tuple of two GridAxis, or None
        The rows and columns that auto-tune searches.
    is_iterative : bool
        Fitting reports iterations and has a convergence record.
    has_common_vectors : bool
        With a linear projection, each class has a common vector. Held-out scores need no refit.
    uses_sample_kernel : bool
        The estimator takes a kernel matrix between images.
    uses_source_kernel : bool
        The estimator minimises a kernel contrast between component values.
    has_feature_space : bool
        `transform` gives ordered features, any leading number of which can be scored.
    is_plugin : bool
        The method is user code, so its fitted state cannot be stored as data.
    code_hash : str
        The SHA-256 of a plug-in's source.
    """

    name: str
    title: str
    help: str
    factory: Callable[..., Estimator]
    parameters: Mapping[str, Parameter] = field(default_factory=dict)
    family: str = ""
    fixed_settings: Mapping[str, Any] = field(default_factory=dict)
    paper_settings: Mapping[str, Any] = field(default_factory=dict)
    tuning_grid: tuple[GridAxis, GridAxis] | None = None
    is_iterative: bool = False
    has_common_vectors: bool = False
    uses_sample_kernel: bool = False
    uses_source_kernel: bool = False
    has_feature_space: bool = True
    is_plugin: bool = False
    code_hash: str = ""

    def create_estimator(self, seed: int = 0, **parameters: Any) -> Estimator:
        """Create an unfitted estimator. Omitted parameters have the estimator's defaults."""
        if self.is_plugin:
            return self._create_plugin_estimator(seed, parameters)
        if self.is_iterative:
            parameters["random_state"] = seed
        return self.factory(**parameters)

    def _create_plugin_estimator(self, seed: int, parameters: dict[str, Any]) -> Estimator:
        from sklearn.base import clone

        # A factory may return the same object every time, which parallel fits would share.
        estimator = clone(self.factory(), safe=False)
        if not isinstance(estimator, Estimator):
            raise TypeError(
                "its factory must return a classifier with fit and predict; got "
                f"{type(estimator).__name__}"
            )
        changes = {}
        for name, value in getattr(estimator, "get_params", dict)().items():
            if name.rpartition("__")[2] == "random_state" and value is None:
                changes[name] = seed
            elif name in parameters and parameters[name] != value:
                changes[name] = parameters[name]
        if changes:
            estimator.set_params(**changes)  # type: ignore[attr-defined]
        return estimator


def _create_lazy_factory(path: str) -> Callable[..., Estimator]:
    return lambda **parameters: resolve_name(f"workbench.methods.{path}")(**parameters)


def _select_parameters(*names: str, **defaults: Any) -> dict[str, Parameter]:
    return {
        name: replace(PARAMETERS[name], default=defaults.get(name, PARAMETERS[name].default))
        for name in names
    }


def _create_kernel_axis(
    gaussian_scales: tuple[float, ...], laplacian_scales: tuple[float, ...], degrees: range
) -> GridAxis:
    defaults = {name: PARAMETERS[name].default for name in _KERNEL}
    steps: dict[str, dict[str, Any]] = {"Linear": {"kernel": "linear"}}
    for degree in degrees:
        steps[f"Polynomial, degree {degree}"] = {"kernel": "poly", "degree": degree}
    for kernel, scales in (("rbf", gaussian_scales), ("laplacian", laplacian_scales)):
        for scale in scales:
            title = f"{KERNELS[kernel]}, gamma scale {scale:g}"
            steps[title] = {"kernel": kernel, "gamma_scale": scale}
    return GridAxis("Kernel", {title: defaults | step for title, step in steps.items()})


def _create_axis(name: str, *values: Any) -> GridAxis:
    titles = ("all" if v is None else v if isinstance(v, str) else f"{v:g}" for v in values)
    steps = {title: {name: value} for title, value in zip(titles, values, strict=True)}
    return GridAxis(PARAMETERS[name].label if name in PARAMETERS else name, steps)


_KERNEL = ("kernel", "gamma_scale", "degree", "gamma", "coef0")
_COMMON_VECTORS = ("ridge", "decision", "n_components")
_ROTATION = ("n_components", "n_selected", "max_iter", "tol")

_KERNEL_AXIS = _create_kernel_axis((0.25, 0.5, 1, 2, 4, 8), (0.25, 1, 4), range(2, 5))
_RIDGE_AXIS = _create_axis("ridge", 1e-4, 1e-3, 1e-2, 1e-1, 1)
_COMPONENT_AXIS = _create_axis("n_components", 10, 20, 40, 60, 80, 120)
_SELECTION_AXIS = _create_axis("n_selected", 10, 20, 30, None)

# The kernel (xᵀy + 1)² of the KDCV paper's experiments.
_PAPER_KERNEL = {"kernel": "poly", "degree": 2, "gamma": 1.0, "gamma_scale": 1.0, "coef0": 1.0}

_SPECS = (
    MethodSpec(
        "kdcv",
        "KDCV",
        "Discriminative common vectors in a kernel's feature space.",
        _create_lazy_factory("kernel_methods:KDCV"),
        _select_parameters(*_KERNEL, *_COMMON_VECTORS),
        family="kernel",
        paper_settings=_PAPER_KERNEL | {"ridge": 0.0, "decision": "distance"},
        tuning_grid=(_KERNEL_AXIS, _RIDGE_AXIS),
        has_common_vectors=True,
        uses_sample_kernel=True,
    ),
    MethodSpec(
        "dcv",
        "DCV",
        "Removes all within-person variation, leaving one vector per person.",
        _create_lazy_factory("kernel_methods:DCV"),
        _select_parameters(*_COMMON_VECTORS, ridge=None, decision="auto"),
        family="kernel",
        fixed_settings={"kernel": "linear"},
        paper_settings={"ridge": 0.0, "decision": "distance"},
        tuning_grid=(_create_axis("decision", "score", "distance"), _RIDGE_AXIS),
        has_common_vectors=True,
        uses_sample_kernel=True,
    ),
    MethodSpec(
        "kpca-lda",
        "KPCA+LDA",
        "Kernel principal components, then Fisher's criterion.",
        _create_lazy_factory("kernel_methods:KPCALDA"),
        _select_parameters(*_KERNEL, "ridge", "n_components"),
        family="kernel",
        paper_settings=_PAPER_KERNEL | {"ridge": 0.0},
        tuning_grid=(_KERNEL_AXIS, _RIDGE_AXIS),
        uses_sample_kernel=True,
    ),
    MethodSpec(
        "ica",
        "ICA",
        "Independent basis images, found by FastICA.",
        _create_lazy_factory("ica:ICA"),
        _select_parameters(*_ROTATION),
        family="independent",
        tuning_grid=(_COMPONENT_AXIS, _SELECTION_AXIS),
        is_iterative=True,
    ),
    MethodSpec(
        "kica",
        "KICA",
        "Independent basis images, by the kernel generalised variance.",
        _create_lazy_factory("ica:KICA"),
        _select_parameters(*_KERNEL, *_ROTATION, "kappa"),
        family="independent",
        # Each row costs an optimisation, so there are fewer.
        tuning_grid=(_create_kernel_axis((0.25, 1, 4), (1,), range(3, 4)), _SELECTION_AXIS),
        is_iterative=True,
        uses_source_kernel=True,
    ),
    MethodSpec(
        "eigenfaces",
        "Eigenfaces",
        "Baseline: principal components and the nearest neighbour.",
        _create_lazy_factory("baselines:Eigenfaces"),
        _select_parameters("n_components"),
        family="baseline",
        tuning_grid=(_COMPONENT_AXIS, _SINGLE_COLUMN),
    ),
    MethodSpec(
        "fisherfaces",
        "Fisherfaces",
        "Baseline: principal components, then linear discriminants.",
        _create_lazy_factory("baselines:Fisherfaces"),
        _select_parameters("n_components"),
        family="baseline",
        tuning_grid=(_COMPONENT_AXIS, _SINGLE_COLUMN),
    ),
    MethodSpec(
        "nearest-neighbor",
        "Nearest neighbour",
        "Baseline: the nearest training image, by Euclidean distance.",
        _create_lazy_factory("classifiers:NearestNeighbor"),
        has_feature_space=False,
    ),
    MethodSpec(
        "crc",
        "CRC",
        "Baseline: the person whose images contribute most to a least-squares code of the face.",
        _create_lazy_factory("classifiers:CRC"),
        _select_parameters("ridge", ridge=None),
        tuning_grid=(_RIDGE_AXIS, _SINGLE_COLUMN),
        has_feature_space=False,
    ),
    MethodSpec(
        "linear-svm",
        "Linear SVM",
        "Baseline: a linear support vector machine for each person against the rest.",
        _create_lazy_factory("classifiers:LinearSVM"),
        _select_parameters("ridge", ridge=None),
        tuning_grid=(_RIDGE_AXIS, _SINGLE_COLUMN),
        has_feature_space=False,
    ),
)

BUILT_IN_METHODS = {spec.name: spec for spec in _SPECS}
METHODS = dict(BUILT_IN_METHODS)
PAPER_METHODS = ("kdcv", "dcv", "kpca-lda", "ica", "kica")


def register_method(name: str, factory: Callable[[], Estimator]) -> None:
    """Add a method, after which `Recipe(method=name)` works everywhere.

    Parameters
    ----------
    name : str
        Up to 64 letters, digits and `_ . + -`. It replaces an earlier plug-in of this name, or
        the baseline `nearest-neighbor`, `crc` or `linear-svm`.
    factory : callable
        Takes no arguments and returns an unfitted scikit-learn classifier or `Pipeline`, whose
        scalar parameters become settings of the recipe, under their `get_params` names.

    Raises
    ------
    WorkbenchError
        If `name` is invalid or is that of another built-in method, or `factory` is not callable.
    """
    if not isinstance(name, str) or not re.fullmatch(r"\w[\w.+-]{0,63}", name):
        raise WorkbenchError(
            f"The method name must be 1 to 64 letters, digits or _ . + -; got {name!r:.80}."
        )
    if (existing := BUILT_IN_METHODS.get(name.lower())) and existing.has_feature_space:
        raise WorkbenchError(f"{name!r} is a built-in method; register another name.")
    if not callable(factory):
        raise WorkbenchError(
            f"factory for method {name!r} must be a callable that returns a classifier, such as "
            f"`lambda: SVC()`; got an instance of {type(factory).__name__}."
        )
    parameters = declare_parameters(factory)
    axes = [_create_axis(key, *values) for key, values in select_tuning_values(parameters).items()]
    METHODS[name] = MethodSpec(
        name,
        name,
        "A plug-in classifier.",
        factory,
        parameters,
        tuning_grid=(axes[0], axes[1] if len(axes) > 1 else _SINGLE_COLUMN) if axes else None,
        has_feature_space=False,
        is_plugin=True,
        code_hash=compute_code_hash(factory),
    )


def unregister_method(name: str) -> None:
    """Remove a plug-in method, and restore any baseline that it replaced."""
    if name in BUILT_IN_METHODS:
        METHODS[name] = BUILT_IN_METHODS[name]
    else:
        METHODS.pop(name, None)
