"""The recipe settings of a plug-in method, derived from its estimator's `get_params`."""

import math
import re
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from workbench.methods.parameters import Parameter
from workbench.utils.errors import WorkbenchError

# The names of a recipe's own settings.
_RESERVED = re.compile(
    r"method|features|preprocess|image_size|normalize|mirror|finder|false_accept|seed|version"
)
# These change no score, or follow the recipe's seed. `memory` would let a model file name a
# directory from which a pipeline unpickles.
_EXCLUDED = re.compile(
    r"(.*__)?(random_state|verbose|n_jobs|memory|transform_input|copy|copy_X|cache_size)"
)
_SOLVER_PARAMETERS = re.compile(r"(.*__)?(tol|max_iter|leaf_size|intercept_scaling)")
# Auto-tune prefers scikit-learn's usual hyperparameters to an estimator's other numbers.
_HYPERPARAMETERS = re.compile(r"(.*__)?(C|alpha|gamma|n_components|n_neighbors|max_depth)")


class PluginParameter(Parameter):
    """Only the estimator knows the valid range, so this checks the type alone."""

    def validate_value(self, value: Any) -> Any:
        value = value.item() if isinstance(value, np.generic) else value
        types = {bool: (bool,), str: (bool, int, float, str)}.get(self.kind, (int, float))
        if value is not None and not (is_scalar(value) and type(value) in types):
            raise WorkbenchError(
                f"{self.name} must be {self.describe_values()}; got {value!r:.40}."
            )
        return float(value) if self.kind is float and value is not None else value

    def parse_value(self, text: str) -> Any:
        for convert in (int, float):
            with suppress(ValueError):
                return self.validate_value(convert(text))
        # "auto" is how None is displayed, and also a value of many scikit-learn parameters.
        automatic = "auto" if isinstance(self.default, str) else None
        keywords = {"true": True, "false": False, "none": None, "auto": automatic}
        return self.validate_value(keywords.get(text.lower(), text))

    def describe_values(self) -> str:
        return {bool: "true or false", str: "a number or text"}.get(self.kind, "a number")


def is_scalar(value: Any) -> bool:
    """Return whether JSON stores `value` as one literal."""
    return isinstance(value, int | str | None) or (
        isinstance(value, float) and math.isfinite(value)
    )


def _declare_parameter(name: str, label: str, default: Any) -> Parameter:
    kind = type(default) if type(default) in (bool, int, float) else str
    slider = None
    if kind is int:
        slider = (min(default, 1), min(max(4 * default, 10), 10**9))
    elif kind is float:
        slider = (default / 100, default * 100) if default > 0 else (default, 1)
    is_rare = kind is bool or default is None or bool(_SOLVER_PARAMETERS.fullmatch(name))
    is_advanced = is_rare and not _HYPERPARAMETERS.fullmatch(name)
    help_text = f"The parameter {name} of the plug-in's estimator."
    return PluginParameter(
        name, label, kind, default, help_text, slider=slider, advanced=is_advanced
    )


def declare_parameters(factory: Callable[[], Any]) -> dict[str, Parameter]:
    """Return a declaration for each scalar parameter of the estimator that `factory` returns."""
    try:
        values = factory().get_params()
    except Exception:  # `get_params` is optional, and training reports a failing factory.
        return {}
    values = {name: v.item() if isinstance(v, np.generic) else v for name, v in values.items()}
    # A label omits the name of the pipeline step, unless two steps share the parameter.
    labels = {
        name: name.rpartition("__")[2]
        for name, value in values.items()
        if is_scalar(value)
        and value != "deprecated"
        and not (_EXCLUDED.fullmatch(name) or _RESERVED.fullmatch(name))
    }
    counts = Counter(labels.values())
    return {
        name: _declare_parameter(name, label if counts[label] == 1 else name, values[name])
        for name, label in labels.items()
    }


def select_tuning_values(parameters: dict[str, Parameter]) -> dict[str, list[float]]:
    """Return values around the default, for at most two positive numeric parameters."""
    numeric = [
        parameter
        for parameter in parameters.values()
        if parameter.slider and parameter.default > 0 and not parameter.advanced
    ]
    selected = [each for each in numeric if _HYPERPARAMETERS.fullmatch(each.name)] or numeric
    return {
        each.name: sorted({max(1, round(each.default * 2**power)) for power in range(-2, 3)})
        if each.kind is int
        else [float(f"{each.default * 10**power:.12g}") for power in range(-2, 3)]
        for each in selected[:2]
    }
