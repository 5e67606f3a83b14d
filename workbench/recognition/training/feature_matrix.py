"""Input features, and the kernel matrices between them.

Mirroring an image only permutes its features, so mirror images are never stored. With a cache,
the pairwise measures of a whole dataset are computed once, and every split and parameter value
takes its kernel matrix from those tables.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from workbench.datasets.dataset import Dataset
from workbench.detection.face import Face
from workbench.features.base import FeatureExtractor
from workbench.features.cache import FeatureCache
from workbench.methods.kernels import (
    Kernel,
    compute_gamma,
    compute_median_distance,
    select_gamma_rows,
)
from workbench.methods.pairwise import BlockFunction, Metric, assemble_matrix, compute_pairwise
from workbench.utils.arrays import Array

# All tables of one metric may take this fraction of the cache; larger ones would evict each other.
MAX_TABLE_FRACTION = 0.4
# From this many rows on, splitting vectors by parity saves more than it costs.
_MIN_PARITY_ROWS = 128


@dataclass(frozen=True, eq=False)
class FeaturePart:
    """The vectors of one extractor, and the permutation that gives their mirror images."""

    vectors: Array
    squared_norms: Array
    mirror_order: Array | None

    @classmethod
    def from_vectors(cls, vectors: Array, mirror_order: Array | None = None) -> FeaturePart:
        return cls(vectors, np.vecdot(vectors, vectors), mirror_order)

    def append_rows(self, other: FeaturePart) -> FeaturePart:
        vectors = np.concatenate([self.vectors, other.vectors])
        squared_norms = np.concatenate([self.squared_norms, other.squared_norms])
        return FeaturePart(vectors, squared_norms, self.mirror_order)


@dataclass(frozen=True, eq=False)
class FeatureMatrix:
    """Selected rows of feature parts that are concatenated, each multiplied by its weight.

    Attributes
    ----------
    parts : tuple of FeaturePart
    weights : tuple of float
    rows : ndarray or None
        The selected rows of the parts; None selects all.
    cache, keys
        Where the tables of the parts are stored. Matrices with equal `keys` share their parts.
    """

    parts: tuple[FeaturePart, ...]
    weights: tuple[float, ...]
    rows: Array | None = None
    cache: FeatureCache | None = None
    keys: tuple[Hashable, ...] = ()

    @classmethod
    def from_faces(
        cls,
        faces: Sequence[Face],
        extractors: Sequence[FeatureExtractor],
        cache: FeatureCache | None = None,
    ) -> FeatureMatrix:
        """Extract features, with unit weights."""
        parts = tuple(_extract_part(faces, extractor, cache) for extractor in extractors)
        return cls(parts, (1.0,) * len(parts))

    @classmethod
    def from_dataset(
        cls,
        dataset: Dataset,
        extractors: Sequence[FeatureExtractor],
        cache: FeatureCache | None = None,
    ) -> FeatureMatrix:
        """Like `from_faces`, but the matrix and its tables are cached as a whole."""
        if cache is None:
            return cls.from_faces(dataset.faces, extractors)

        def get_part(key: Hashable, extractor: FeatureExtractor) -> FeaturePart:
            return cache.get_or_compute(key, lambda: _extract_part(dataset.faces, extractor, cache))

        keys = cls.create_keys(dataset, extractors)
        parts = tuple(map(get_part, keys, extractors, strict=True))
        return cls(parts, (1.0,) * len(parts), None, cache, keys)

    @staticmethod
    def create_keys(
        dataset: Dataset, extractors: Sequence[FeatureExtractor]
    ) -> tuple[Hashable, ...]:
        return tuple(("features", dataset.fingerprint, each.cache_key) for each in extractors)

    def __len__(self) -> int:
        return len(self.parts[0].vectors if self.rows is None else self.rows)

    @property
    def can_mirror(self) -> bool:
        """Whether any feature changes when the image is mirrored."""
        return any(part.mirror_order is not None for part in self.parts)

    def select_rows(self, rows: Array) -> FeatureMatrix:
        return replace(self, rows=rows if self.rows is None else self.rows[rows])

    def select_part(self, index: int) -> FeatureMatrix:
        """Return one part, with unit weight."""
        parts, keys = (self.parts[index],), self.keys and (self.keys[index],)
        return replace(self, parts=parts, weights=(1.0,), keys=keys)

    def with_weights(self, weights: tuple[float, ...]) -> FeatureMatrix:
        return replace(self, weights=weights)

    def split_vectors(self, vectors: Array) -> FeatureMatrix:
        """Return a matrix with these parts and weights whose `to_array` gives `vectors`."""
        boundaries = np.cumsum([part.vectors.shape[1] for part in self.parts])[:-1]
        columns = zip(np.split(vectors, boundaries, axis=1), self.parts, self.weights, strict=True)
        parts = tuple(
            FeaturePart.from_vectors(
                (values / weight).astype(part.vectors.dtype), part.mirror_order
            )
            for values, part, weight in columns
        )
        return FeatureMatrix(parts, self.weights)

    def get_part_vectors(self) -> list[Array]:
        """Return the selected rows of each part, unweighted. They must not be modified."""
        return [self._take_rows(part.vectors) for part in self.parts]

    def to_array(self, mirrored: bool = False) -> Array:
        """Return the rows, or their mirror images, as a new float64 array."""
        columns = []
        for part, weight in zip(self.parts, self.weights, strict=True):
            vectors = self._take_rows(part.vectors)
            if mirrored and part.mirror_order is not None:
                vectors = vectors.take(part.mirror_order, axis=1)
            columns.append(np.multiply(vectors, weight, dtype=np.float64))
        return columns[0] if len(columns) == 1 else np.hstack(columns)

    def to_samples(self, labels: Array, mirror: bool) -> tuple[Array, Array]:
        """Return X and y; with `mirror`, followed by the mirror images if those differ."""
        if not (mirror and self.can_mirror):
            return self.to_array(), labels
        return np.vstack([self.to_array(), self.to_array(mirrored=True)]), np.tile(labels, 2)

    def compute_squared_norms(self) -> Array:
        pairs = zip(self.parts, self.weights, strict=True)
        first, *others = (self._take_rows(part.squared_norms) * weight**2 for part, weight in pairs)
        return sum(others, first)

    def compute_kernel(
        self, kernel: Kernel, other: FeatureMatrix | None = None, mirror: bool = False
    ) -> Array:
        """Return the kernel between these rows and those of `other` (default: the same rows).

        With `mirror`, it is averaged over each row and its mirror image.
        """
        right = self if other is None else other
        compute_measures = self._create_block_function(kernel.metric, right, mirror)
        left_norms, right_norms = self.compute_squared_norms(), right.compute_squared_norms()

        def compute_block(rows: slice, columns: slice) -> Array:
            measures = compute_measures(rows, columns)
            values = kernel.convert_measures(measures, left_norms[rows], right_norms[columns])
            return values[0] if len(values) == 1 else (values[0] + values[1]) / 2

        return assemble_matrix(compute_block, len(self), len(right), other is None)

    def compute_measures(self, metric: Metric, other: FeatureMatrix, mirror: bool = False) -> Array:
        """Return a new array of shape (1, rows, other rows), or (2, ...) with mirroring."""
        return self._create_block_function(metric, other, mirror)(slice(None), slice(None))

    def compute_median_distance(self, metric: Metric, labels: Array) -> float:
        """Return the median squared (or Manhattan) distance between classes."""
        rows = select_gamma_rows(len(self))
        sample = self.select_rows(rows)
        measures = sample.compute_measures(metric, sample)
        return compute_median_distance(
            metric, measures[0], sample.compute_squared_norms(), labels[rows]
        )

    def estimate_gamma(self, kernel_name: str, labels: Array) -> float:
        """Return the gamma that an estimator would take from these rows."""
        kernel = Kernel(kernel_name)
        median = self.compute_median_distance(kernel.metric, labels) if kernel.is_radial else 0.0
        return compute_gamma(kernel_name, median, self.compute_squared_norms())

    def load_tables(self, metric: Metric) -> list[Array] | None:
        """Return each part's cached table, or None if the tables do not fit in the cache."""
        cache, size = self.cache, len(self.parts[0].vectors)
        cell_bytes = sum(
            part.vectors.itemsize * (1 if part.mirror_order is None else 2) for part in self.parts
        )
        if cache is None or cell_bytes * size**2 > MAX_TABLE_FRACTION * cache.max_bytes:
            return None

        def load_table(key: Hashable, part: FeaturePart) -> Array:
            def compute_table() -> Array:
                function = _compare_vectors(metric, part.vectors, part.vectors, part.mirror_order)
                return assemble_matrix(function, size, size, True)

            return cache.get_or_compute((metric, key), compute_table)

        return list(map(load_table, self.keys, self.parts, strict=True))

    def _take_rows(self, values: Array) -> Array:
        return values if self.rows is None else values.take(self.rows, axis=0)

    def _create_block_function(
        self, metric: Metric, other: FeatureMatrix, mirror: bool
    ) -> BlockFunction:
        """The function returns new blocks of shape (1 or 2, rows, columns); 2 with mirroring."""
        if self.keys == other.keys and (tables := self.load_tables(metric)):
            functions = [
                _index_table(table if mirror else table[:1], self.rows, other.rows)
                for table in tables
            ]
        else:
            left = self.get_part_vectors()
            right = left if other is self else other.get_part_vectors()
            orders = [part.mirror_order if mirror else None for part in self.parts]
            functions = [
                _compare_vectors(metric, *operands)
                for operands in zip(left, right, orders, strict=True)
            ]
        if self.weights == (1.0,):
            return functions[0]
        factors = [weight**2 if metric == "inner" else weight for weight in self.weights]

        def compute_block(rows: slice, columns: slice) -> Array:
            pairs = zip(functions, factors, strict=True)
            first, *others = (function(rows, columns) * factor for function, factor in pairs)
            return sum(others, first)

        return compute_block


def _extract_part(
    faces: Sequence[Face], extractor: FeatureExtractor, cache: FeatureCache | None
) -> FeaturePart:
    # A cache of zero bytes still batches the work and reports its progress.
    vectors = (FeatureCache(0) if cache is None else cache).get_features(extractor, faces)
    return FeaturePart.from_vectors(vectors, extractor.mirror_order)


def _index_table(table: Array, left_rows: Array | None, right_rows: Array | None) -> BlockFunction:
    def get_block(rows: slice, columns: slice) -> Array:
        strip = table[:, rows] if left_rows is None else table.take(left_rows[rows], axis=1)
        if right_rows is None:
            return strip[:, :, columns].copy()
        return strip.take(right_rows[columns], axis=2)

    return get_block


def _compare_vectors(
    metric: Metric, left: Array, right: Array, mirror_order: Array | None
) -> BlockFunction:
    if mirror_order is None:
        return lambda rows, columns: compute_pairwise(metric, left[rows], right[columns])[None]
    if metric == "inner" and min(len(left), len(right)) >= _MIN_PARITY_ROWS:
        return _compare_by_parity(left, right, mirror_order)

    def compute_block(rows: slice, columns: slice) -> Array:
        both = np.concatenate([left[rows], left[rows].take(mirror_order, axis=1)])
        return compute_pairwise(metric, both, right[columns]).reshape(2, len(both) // 2, -1)

    return compute_block


def _compare_by_parity(left: Array, right: Array, mirror_order: Array) -> BlockFunction:
    """Get direct and mirrored inner products for the cost of one, as even ± odd."""
    left_even, left_odd = left_halves = _split_by_parity(left, mirror_order)
    right_even, right_odd = left_halves if right is left else _split_by_parity(right, mirror_order)

    def compute_block(rows: slice, columns: slice) -> Array:
        even = left_even[rows] @ right_even[columns].T
        odd = left_odd[rows] @ right_odd[columns].T
        block = np.empty((2, *even.shape), even.dtype)
        np.add(even, odd, out=block[0])
        np.subtract(even, odd, out=block[1])
        return block

    return compute_block


def _split_by_parity(vectors: Array, mirror_order: Array) -> tuple[Array, Array]:
    """Return the orthonormal coordinates that mirroring keeps, and those that it negates."""
    indices = np.arange(len(mirror_order))
    paired = np.flatnonzero(indices < mirror_order)
    first = vectors.take(paired, axis=1) * 0.5**0.5
    second = vectors.take(mirror_order[paired], axis=1) * 0.5**0.5
    central = vectors.compress(indices == mirror_order, axis=1)
    return np.hstack([first + second, central]), first - second
