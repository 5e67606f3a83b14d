"""The four kernels, with scikit-learn's meanings of gamma, degree and coef0."""

from dataclasses import dataclass

import numpy as np

from workbench.methods.linear_algebra import compute_mean
from workbench.methods.pairwise import Metric, compute_measure_matrix
from workbench.utils.arrays import Array
from workbench.utils.errors import WorkbenchError

# The median over this many rows is within about 1% of the median over all.
_MAX_GAMMA_ROWS = 256
_BLOCK_SIZE = 60_000  # Successive passes over a block stay in the processor's cache.
# Smaller kernel values would make products of float32 numbers subnormal, which is slow.
_MIN_FLOAT32_EXPONENT = -40


@dataclass(frozen=True)
class Kernel:
    """A kernel function with concrete parameters."""

    name: str
    gamma: float = 1.0
    degree: int = 2
    coef0: float = 1.0

    @property
    def metric(self) -> Metric:
        """The pairwise measure that the kernel is a function of."""
        return "manhattan" if self.name == "laplacian" else "inner"

    @property
    def is_radial(self) -> bool:
        """Whether the kernel decays with the distance between two samples."""
        return self.name in ("rbf", "laplacian")

    def compute_matrix(self, left: Array, right: Array | None = None) -> Array:
        """Return the kernel between the rows of `left` and of `right` (default: `left`)."""
        right = left if right is None else right
        measures = compute_measure_matrix(self.metric, left, right)
        return self.convert_measures(measures, np.vecdot(left, left), np.vecdot(right, right))

    def compute_gradients(self, point: Array, samples: Array) -> Array:
        """Return the gradient of k(x, sample) with respect to x at `point`, one row per sample."""
        if self.name == "linear":
            return samples
        if self.name == "poly":
            base = self.gamma * (samples @ point) + self.coef0
            return (self.degree * self.gamma * base ** (self.degree - 1))[:, None] * samples
        directions = 2 * (samples - point) if self.name == "rbf" else np.sign(samples - point)
        return self.gamma * self.compute_matrix(samples, point[None]) * directions

    def convert_measures(self, values: Array, left_norms: Array, right_norms: Array) -> Array:
        """Convert values of `metric` to kernel values, in place. The norms are squared."""
        step = max(1, _BLOCK_SIZE // values.shape[-1])
        for start in range(0, len(left_norms), step):
            rows = slice(start, start + step)
            self._convert_block(values[..., rows, :], left_norms[rows], right_norms)
        return values

    def _convert_block(self, values: Array, left_norms: Array, right_norms: Array) -> None:
        with np.errstate(over="ignore", invalid="ignore"):
            if self.is_radial:
                if self.name == "rbf":
                    convert_to_squared_distances(values, left_norms, right_norms)
                values *= -min(self.gamma, float(np.finfo(values.dtype).max))
                if values.dtype == np.float32:
                    np.clip(values, _MIN_FLOAT32_EXPONENT, 0, out=values)
                np.exp(values, out=values)
            elif self.name == "poly":
                values *= self.gamma
                values += self.coef0
                values **= int(self.degree)
        # Squares are computed in double precision, and must be finite too.
        limit = 1e36 if values.dtype == np.float32 else 1e150
        if not values.max(initial=0) < limit:
            raise WorkbenchError("The kernel overflows; lower degree, gamma or coef0.")


def convert_to_squared_distances(products: Array, left_norms: Array, right_norms: Array) -> Array:
    """Convert inner products to squared distances, in place."""
    products *= -2
    products += left_norms[:, None]
    products += right_norms
    return np.clip(products, 0, np.inf, out=products)


def select_gamma_rows(row_count: int) -> Array:
    """Return the evenly spaced rows from which a median distance is estimated."""
    return np.arange(0, row_count, -(-row_count // _MAX_GAMMA_ROWS))


def compute_median_distance(
    metric: Metric, measures: Array, squared_norms: Array, labels: Array
) -> float:
    """Return the median squared (or Manhattan) distance between classes, or 0 if all are 0.

    `measures` is a square matrix of `metric`, and is overwritten.
    Pairs within a class are left out: the frames of one burst would otherwise set the median.
    """
    noise = 0.0
    if metric == "inner":
        convert_to_squared_distances(measures, squared_norms, squared_norms)
        noise = 100 * np.finfo(measures.dtype).eps * squared_norms.max()
    keys = labels if np.ptp(labels) else np.arange(len(labels))
    values = measures[keys[:, None] < keys]
    values = np.sort(values[values > noise])  # Three times faster than np.median.
    middle = values[(len(values) - 1) // 2 : len(values) // 2 + 1]
    return float(middle.mean()) if len(values) else 0.0


def compute_gamma(name: str, median_distance: float, squared_norms: Array) -> float:
    """Return a gamma at which typical pairs of samples are neither all alike nor all unlike."""
    scale = 2 * median_distance if Kernel(name).is_radial else float(squared_norms.mean())
    return 1 / scale if scale > 0 else 1.0


def estimate_gamma(name: str, measures: Array, squared_norms: Array, labels: Array) -> float:
    """Return the automatic gamma of kernel `name`, from the square matrix of its metric."""
    rows = select_gamma_rows(len(measures))
    sample = measures.take(rows, axis=0).take(rows, axis=1)
    median = compute_median_distance(Kernel(name).metric, sample, squared_norms[rows], labels[rows])
    return compute_gamma(name, median, squared_norms)


def check_kernel_matrix(matrix: Array) -> list[str]:
    """Raise `WorkbenchError` if `matrix` is constant; return a note if it is diagonal."""
    diagonal_mean, mean = matrix.diagonal().mean(dtype=float), compute_mean(matrix)
    if diagonal_mean - mean <= max(1e-12, 10 * np.finfo(matrix.dtype).eps) * diagonal_mean:
        raise WorkbenchError(
            "The kernel gives every pair the same value; raise gamma or, if all the images are "
            "identical, add different images."
        )
    if abs(mean * len(matrix) - diagonal_mean) <= 1e-9 * diagonal_mean:
        return ["The kernel is so narrow that no two images are similar; lower gamma."]
    return []
