"""The papers' steps, transcribed literally. Nothing here shares code with the product."""

import numpy as np


def orthonormalize(vectors):
    basis = []
    for vector in vectors:
        for _ in range(2):
            vector = vector - sum((unit @ vector) * unit for unit in basis)
        basis.append(vector / np.linalg.norm(vector))
    return np.array(basis)


def _compute_distances(W, common, probes):
    return np.linalg.norm((probes @ W.T)[:, None] - common @ W.T, axis=2)


def solve_dcv_by_eigenproblems(X, y, probes):
    """Algorithm 1: the null space of the within-class scatter, then the common vectors' scatter."""
    classes = [X[y == label] for label in np.unique(y)]
    within = sum((own - own.mean(0)).T @ (own - own.mean(0)) for own in classes)
    Q = np.linalg.eigh(within).eigenvectors[:, -(len(X) - len(classes)) :]
    common = np.array([own[0] - Q @ Q.T @ own[0] for own in classes])
    scatter = (common - common.mean(0)).T @ (common - common.mean(0))
    W = np.linalg.eigh(scatter).eigenvectors[:, -(len(classes) - 1) :].T
    return _compute_distances(W, common, probes), common


def solve_dcv_by_gram_schmidt(X, y, probes):
    """Algorithm 2."""
    classes = [X[y == label] for label in np.unique(y)]
    B = orthonormalize([sample - own[0] for own in classes for sample in own[1:]])
    common = np.array([own[-1] - B.T @ B @ own[-1] for own in classes])
    return _compute_distances(orthonormalize(common[1:] - common[0]), common, probes), common


def solve_kdcv(kernel, X, y, probes):
    """Section 4: one Cholesky factor of the differences' kernel matrix does both Gram-Schmidts."""
    unit = np.eye(len(X))
    firsts = [np.flatnonzero(y == label)[0] for label in np.unique(y)]
    within = [unit[i] - unit[first] for first in firsts for i in np.flatnonzero(y == y[first])[1:]]
    between = [unit[first] - unit[firsts[0]] for first in firsts[1:]]
    D, K = np.array(within + between), kernel(X, X)
    orthonormal = np.linalg.solve(np.linalg.cholesky(D @ K @ D.T), D)
    W = orthonormal[len(within) :]
    features, prototypes = kernel(probes, X) @ W.T, K[firsts] @ W.T
    return np.linalg.norm(features[:, None] - prototypes, axis=2)


def solve_kpca_lda(kernel, X, y, probes):
    """Every positive kernel component, then between-class over total scatter; nearest neighbor."""
    K, centering = kernel(X, X), np.eye(len(X)) - 1 / len(X)
    values, vectors = np.linalg.eigh(centering @ K @ centering)
    whitening = vectors[:, values > 1e-9] / values[values > 1e-9]
    whitened = centering @ K @ centering @ whitening
    means = np.array([whitened[y == label].mean(0) for label in y])
    W = np.linalg.eigh(means.T @ means).eigenvectors[:, -(len(set(y)) - 1) :]
    features = (kernel(probes, X) - K.mean(0)) @ centering @ whitening @ W
    distances = np.linalg.norm(features[:, None] - whitened @ W, axis=2)
    return np.array([distances[:, y == label].min(axis=1) for label in np.unique(y)]).T


def compute_exact_kgv(sources, kappa, kernel=lambda differences: np.exp(-0.5 * differences**2)):
    """Bach and Jordan's contrast from full Gram matrices."""
    size, factors = sources.shape[1], []
    for source in sources:
        gram = kernel(source[:, None] - source)
        gram = gram - gram.mean(0) - gram.mean(1)[:, None] + gram.mean()
        values, vectors = np.linalg.eigh(gram)
        kept = values > 1e-7
        factors.append(vectors[:, kept] * values[kept] / (values[kept] + size * kappa / 2))
    blocks = [[np.eye(a.shape[1]) if a is b else a.T @ b for b in factors] for a in factors]
    return -0.5 * np.linalg.slogdet(np.block(blocks)).logabsdet
