"""The variables that a sweep can vary, and their values."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from workbench.evaluation.perturbations import PERTURBATIONS, Perturbation
from workbench.methods.parameters import Parameter, format_value
from workbench.recognition.recipe import AUTO_FEATURES, SETTINGS, Recipe
from workbench.utils.errors import WorkbenchError

MAX_VALUES = 200
LOG_AXIS_RATIO = 16
TRAIN_SIZE = Parameter(
    "train_per_person", "Training images per person", int, 1, "", (1, 1_000_000), (1, 5)
)
IMAGE_VARIABLES = ("features", "preprocess", "image_size", "mirror", *PERTURBATIONS)

# A sweep has one curve per method, uses one set of aligned faces, and has no verifier.
_FIXED_SETTINGS = ("method", "finder", "false_accept")
_DEFAULT_VALUE_COUNT = 7


def get_sweep_variables(recipes: Sequence[Recipe], has_images: bool = True) -> dict[str, Parameter]:
    """Return the declaration of each variable that affects at least one of `recipes`."""
    settings: dict[str, Parameter] = {}
    for recipe in recipes:
        for name, declaration in recipe.declarations.items():
            if name not in _FIXED_SETTINGS and recipe.uses_setting(name):
                settings.setdefault(name, declaration)
    variables = settings | {TRAIN_SIZE.name: TRAIN_SIZE, **PERTURBATIONS}
    return {n: each for n, each in variables.items() if has_images or n not in IMAGE_VARIABLES}


def get_default_values(declaration: Parameter) -> tuple[Any, ...]:
    """Return values that span the useful range of a variable."""
    if isinstance(declaration, Perturbation):
        return tuple(map(float, declaration.default_values))
    if declaration.choices:
        return tuple(
            choice for choice in declaration.choices if choice not in (AUTO_FEATURES, "supplied")
        )
    if declaration.kind is bool:
        return False, True
    if declaration.name == "image_size":
        return "12x14", "23x28", "46x56", "92x112"
    if declaration.kind not in (int, float):  # The other values of a plug-in's text are unknown.
        return (declaration.default,)
    low, high = declaration.slider or (0, 4)
    if low <= 0 or high < LOG_AXIS_RATIO * low:
        values = np.linspace(low, high, 5 if low <= 0 else _DEFAULT_VALUE_COUNT + 1)
    elif low * high == 1 and np.log2(high).is_integer():
        values = 2.0 ** np.arange(np.log2(low), np.log2(high) + 1)
        return tuple(values.tolist())
    elif high >= 10_000 * low:
        values = 10.0 ** np.arange(np.ceil(np.log10(low)), np.log10(high) + 1)
    else:
        values = np.geomspace(low, high, _DEFAULT_VALUE_COUNT)
    rounded = (round(v) if declaration.kind is int else float(f"{v:.2g}") for v in values)
    return tuple(dict.fromkeys(rounded))


def parse_values(variable: str, values: Any, recipes: Sequence[Recipe]) -> tuple[Any, ...]:
    """Validate `values`: comma-separated text, an iterable, one value, or None for the default."""
    variables = get_sweep_variables(recipes)
    if (declaration := variables.get(variable)) is None:
        if variable in SETTINGS and variable not in _FIXED_SETTINGS:
            raise WorkbenchError(
                f"{variable} has no effect on {recipes[0].describe()}; choose a method and kernel "
                "that use it."
            )
        raise WorkbenchError(
            f"Cannot sweep {variable!r:.40}; the variables are {', '.join(variables)}."
        )
    if values is None:
        values = get_default_values(declaration)
    elif isinstance(values, str):
        values = map(declaration.parse_value, filter(None, map(str.strip, values.split(","))))
    listed = list(values) if isinstance(values, Iterable) else [values]
    if not 1 <= len(listed) <= MAX_VALUES:
        raise WorkbenchError(f"A sweep takes 1 to {MAX_VALUES} values; got {len(listed)}.")
    return tuple(dict.fromkeys(map(declaration.validate_value, listed)))


def format_values(values: Sequence[Any]) -> list[str]:
    """Return the texts that `parse_values` reads back, when they are joined with commas."""
    return [format_value(v).removesuffix(".0" * isinstance(v, float)) for v in values]
