"""Training time, method against method, on equal arrays and equal numbers of BLAS threads."""

import itertools
import warnings

import cv2
import numpy as np
import scipy.linalg
from sklearn.decomposition import FastICA
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel
from threadpoolctl import threadpool_limits

from benchmarks.inputs import create_crops, downscale_images, flatten_images, hide_embedding_network
from benchmarks.measure import RATIO_HEADING, create_ratio_row, measure_interleaved
from benchmarks.peers import create_kernel_pca_lda, train_opencv_recognizer
from workbench import ICA, KDCV, KICA, KPCALDA, Recognizer
from workbench.datasets.dataset import create_empty_dataset
from workbench.detection.aligner import AlignmentConfig
from workbench.detection.face import PORTRAIT_SIZE, Face

RIDGE = 1e-4


def load_arrays(image_count):
    images, y = create_crops(image_count)
    return flatten_images(downscale_images(images)), y


def compare_with_kernel_ridge(X, y):
    """The peers are given the gamma that KDCV estimates in its own time."""
    rounds, gamma = 21 if len(X) == 200 else 5, KDCV().fit(X, y).kernel_.gamma

    def factorize_gram_matrix():
        matrix = rbf_kernel(X, gamma=gamma)
        matrix[np.diag_indices_from(matrix)] += RIDGE
        scipy.linalg.cholesky(matrix, overwrite_a=True)

    targets = np.eye(y.max() + 1, dtype=X.dtype)[y]
    own, kernel_ridge, floor = measure_interleaved(
        lambda: KDCV(ridge=RIDGE).fit(X, y),
        lambda: KernelRidge(RIDGE, kernel="rbf", gamma=gamma).fit(X, targets),
        factorize_gram_matrix,
        rounds=rounds,
    )
    title = f"KDCV fit, {len(X):,} {X.dtype} images"
    yield create_ratio_row(f"{title}; KernelRidge", own, kernel_ridge)
    if X.dtype == np.float64 and len(X) > 200:
        yield create_ratio_row(f"{title}; one Gram matrix and one Cholesky factor", own, floor)


def compare_with_kernel_pca(X, y):
    peer = create_kernel_pca_lda(len(X) * 4 // 5, kernel="rbf")
    times = measure_interleaved(
        lambda: KPCALDA().fit(X, y), lambda: peer.fit(X, y), rounds=21 if len(X) == 200 else 1
    )
    return create_ratio_row(f"KPCA+LDA fit, {len(X):,} images; KernelPCA + LDA", *times)


def compare_with_fastica(X, y):
    """Each round takes another seed, as the number of iterations varies with it."""
    seeds, curves = [itertools.count() for _ in range(3)], []
    with warnings.catch_warnings(action="ignore"):  # FastICA does not always converge.
        ica, kica, peer = measure_interleaved(
            lambda: ICA(40, random_state=next(seeds[0])).fit(X, y),
            lambda: curves.append(KICA(40, random_state=next(seeds[1])).fit(X, y).curve_),
            lambda: FastICA(40, random_state=next(seeds[2])).fit(X.T),
        )
    yield create_ratio_row("ICA fit, 100 images, 40 components; FastICA", ica, peer)
    yield create_ratio_row("KICA fit, the same input; FastICA", kica, peer)
    initial, final = np.median([(curve[0], curve[-1]) for curve in curves], axis=0)
    cells = f"{final:.2f}", f"{initial:.2f}", f"{final / initial:.2f}×"
    yield "KICA's contrast; that of its FastICA start", *cells


def compare_with_lbph(image_count):
    images, y = create_crops(image_count)
    faces = [Face.from_portrait(cv2.cvtColor(image, cv2.COLOR_GRAY2RGB)) for image in images]
    empty = create_empty_dataset(AlignmentConfig("none", PORTRAIT_SIZE))
    recognizer = Recognizer(empty.add_faces(faces, list(map(str, y))))
    peer = train_opencv_recognizer("LBPH", images, y)
    probes = [np.fliplr(image).copy() for image in images[:20]]
    times = measure_interleaved(
        lambda: list(map(recognizer.identify, probes)),
        lambda: list(map(peer.predict, probes)),
        rounds=5,
    )
    title = f"One crop to a name, {image_count:,} enrolled, no network; LBPH"
    return create_ratio_row(title, *(seconds / len(probes) for seconds in times))


def run():
    hide_embedding_network()
    small, large = load_arrays(200), load_arrays(2000)
    yield "Method against method, one thread", *RATIO_HEADING[1:]
    with threadpool_limits(1):
        for X, y in (small, large):
            yield from compare_with_kernel_ridge(X.astype(np.float32), y)
            yield from compare_with_kernel_ridge(X, y)
            yield compare_with_kernel_pca(X, y)
        yield from compare_with_fastica(small[0][:100], small[1][:100])
    yield ()
    yield "Method against method, all threads", *RATIO_HEADING[1:]
    yield from compare_with_kernel_ridge(large[0].astype(np.float32), large[1])
    yield from compare_with_kernel_ridge(*large)
    yield ()
    yield "Pipeline against pipeline, one thread", *RATIO_HEADING[1:]
    with threadpool_limits(1):
        yield from map(compare_with_lbph, (200, 2000))
