import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics.pairwise import pairwise_kernels

from workbench.features.cache import FeatureCache
from workbench.methods.kernels import Kernel
from workbench.methods.linear_algebra import CholeskyFactor
from workbench.recognition.training.feature_matrix import FeatureMatrix, FeaturePart
from workbench.utils import progress

MIRROR_ORDER = np.arange(5)[::-1]


def create_matrix(dtype=np.float64, cache=None):
    rng = np.random.default_rng(0)
    parts = (
        FeaturePart.from_vectors(rng.random((600, 5)).astype(dtype), MIRROR_ORDER),
        FeaturePart.from_vectors(rng.random((600, 3)).astype(dtype)),
    )
    return FeatureMatrix(parts, (0.5, 2.0), None, cache, ("first", "second"))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ["linear", "poly", "rbf", "laplacian"])
@pytest.mark.parametrize("cache_bytes", [1000, 2**28], ids=["vectors", "tables"])
def test_kernel_matrices_equal_those_of_scikit_learn(name, dtype, cache_bytes):
    matrix, kernel = create_matrix(dtype, FeatureCache(cache_bytes)), Kernel(name, 0.1, 3, 1.0)
    assert (matrix.load_tables(kernel.metric) is None) == (cache_bytes == 1000)
    training = matrix.select_rows(np.random.default_rng(1).permutation(600)[:530])

    def compute_expected(left, right):
        return pairwise_kernels(left, right, name, filter_params=True, gamma=0.1, degree=3)

    probes = matrix.select_rows(np.array([7, 2]))
    for left, right in ((training, None), (matrix, None), (probes, training), (matrix, probes)):
        vectors = (right or left).to_array()
        direct = compute_expected(left.to_array(), vectors)
        mirrored = compute_expected(left.to_array(mirrored=True), vectors)
        assert_allclose(left.compute_kernel(kernel, right), direct, rtol=1e-5)
        assert_allclose(
            left.compute_kernel(kernel, right, True), (direct + mirrored) / 2, rtol=1e-5
        )


def test_a_cached_table_is_readable_while_another_is_computed():
    matrix, is_finished = create_matrix(cache=FeatureCache()), []
    matrix.load_tables("inner")

    def read_table():
        reader = threading.Thread(target=matrix.load_tables, args=("inner",))
        reader.start()
        reader.join(60)
        is_finished.append(not reader.is_alive())

    with progress.track_progress(None, read_table):
        matrix.load_tables("manhattan")
    assert set(is_finished) == {True}


def test_a_packed_and_extended_factor_solves_the_whole_system():
    rng = np.random.default_rng(0)
    X, right = rng.normal(size=(700, 30)), rng.normal(size=(700, 2))
    matrix = X @ X.T
    factor = CholeskyFactor.factorize(matrix[:650, :650], 1.0, 0)
    factor = CholeskyFactor.unpack(*factor.pack(matrix.dtype)).extend(matrix[650:], 1.0)
    inverse = np.linalg.inv(matrix + np.eye(700))
    assert_allclose(factor.solve_transposed(factor.solve(right.copy())), inverse @ right, atol=1e-9)
    root = factor.invert_transposed()
    assert_allclose(root @ root.T, inverse, atol=1e-9)
