"""The parameters of the methods. Forms, flags and validation derive from these declarations."""

import numbers
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from workbench.utils.errors import WorkbenchError

KERNELS = {"linear": "Linear", "poly": "Polynomial", "rbf": "Gaussian", "laplacian": "Laplacian"}


@dataclass(frozen=True)
class Parameter:
    """The declaration of one setting.

    Attributes
    ----------
    name, label, help : str
        The identifier, the same words as a form label, and the tooltip.
    kind : type
        `int`, `float`, `bool` or `str`.
    default : object
        None means "estimated from the data"; None is then a valid value.
    limits, slider : tuple of float
        The valid range, and the range of a slider.
    choices : mapping of str to str, optional
        The valid values and their titles.
    kernels : tuple of str
        The kernels with which the setting has an effect.
    advanced : bool
        Whether forms hide the setting by default.
    nullable : bool
        Whether None is valid although it is not the default.
    """

    name: str
    label: str
    kind: type
    default: Any
    help: str
    limits: tuple[float, float] = (0, 0)
    slider: tuple[float, float] | None = None
    choices: Mapping[str, str] | None = None
    kernels: tuple[str, ...] = tuple(KERNELS)
    advanced: bool = False
    nullable: bool = False

    def validate_value(self, value: Any) -> Any:
        """Return `value` converted to `kind`, or raise `WorkbenchError`."""
        if value is None and (self.nullable or self.default is None):
            return None
        if self.choices:
            is_valid = isinstance(value, str) and value in self.choices
        elif self.kind is bool:
            is_valid = isinstance(value, bool)
        else:
            is_valid = (
                isinstance(value, numbers.Real)
                and not isinstance(value, bool)
                and self.limits[0] <= value <= self.limits[1]  # type: ignore[operator]
                and self.kind(value) == value
            )
        if not is_valid:
            raise WorkbenchError(
                f"{self.name} must be {self.describe_values()}; got {value!r:.40}."
            )
        return self.kind(value)

    def parse_value(self, text: str) -> Any:
        """Parse and validate a command-line value."""
        keywords = {"auto": None, "true": True, "false": False}
        if self.choices or text in keywords:
            return self.validate_value(text if self.choices else keywords[text])
        try:
            number = float(text)
        except ValueError:
            return self.validate_value(text)
        return self.validate_value(int(number) if number.is_integer() else number)

    def describe_values(self) -> str:
        """Describe the valid values, such as "an integer from 1 to 8"."""
        if self.choices:
            return "one of " + ", ".join(self.choices)
        if self.kind is bool:
            return "true or false"
        minimum, maximum = self.limits
        if self.kind is int:
            return f"an integer from {minimum} to {maximum}"
        return f"a number from {minimum:g} to {maximum:g}"


def format_value(value: Any) -> str:
    """Format a value so that `Parameter.parse_value` reads it back."""
    if isinstance(value, str):
        return value
    return "auto" if value is None else str(value).lower()


_SCALED = ("poly", "rbf", "laplacian")

# fmt: off
PARAMETERS = {parameter.name: parameter for parameter in (
    Parameter("kernel", "Kernel", str, "rbf",
              "The similarity function between two samples.", choices=KERNELS),
    Parameter("gamma_scale", "Gamma scale", float, 1.0,
              "Multiplies gamma. Higher makes the kernel more local, lower more nearly linear.",
              (1e-6, 1e6), (1 / 32, 32), kernels=_SCALED),
    Parameter("degree", "Degree", int, 2,
              "The degree of the polynomial kernel.", (1, 1000), (1, 8), kernels=("poly",)),
    Parameter("gamma", "Gamma", float, None,
              "The kernel coefficient, as in scikit-learn; estimated from the data unless given.",
              (1e-300, 1e300), (1e-4, 100), kernels=_SCALED, advanced=True),
    Parameter("coef0", "Coef0", float, 1.0,
              "The constant term of the polynomial kernel.", (0, 1e12), (0, 10),
              kernels=("poly",), advanced=True),
    Parameter("ridge", "Ridge", float, 1e-4,
              "Added to the diagonal of the kernel or Gram matrix. Higher fits the training images "
              "more loosely; auto is 5% of the samples' variance in the kernel's feature space.",
              (0, 1e12), (1e-6, 10), nullable=True),
    Parameter("decision", "Decision", str, "score",
              "The largest label score, or the paper's distance to the nearest common vector. "
              "Automatic is the distance for pixels and wavelets, and otherwise the score.",
              choices={"auto": "Automatic", "score": "Score", "distance": "Distance"}),
    Parameter("n_components", "N components", int, None,
              "The number of components; capped at the rank of the data.", (1, 20_000), (1, 200)),
    Parameter("n_selected", "N selected", int, None,
              "Keep only this many components: those that best separate the people.",
              (1, 20_000), (2, 100)),
    Parameter("kappa", "Kappa", float, 0.02,
              "Regularises the kernel generalised variance.", (1e-4, 10), (2e-3, 0.2),
              advanced=True),
    Parameter("max_iter", "Max iter", int, 400,
              "The maximum number of iterations.", (1, 100_000), (1, 1000), advanced=True),
    Parameter("tol", "Tol", float, None,
              "The tolerance: stop when an iteration changes less than this.", (0, 1),
              (1e-6, 0.1), advanced=True),
)}
# fmt: on
