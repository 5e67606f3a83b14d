"""Other libraries' recognizers, set up as their documentation describes."""

from pathlib import Path

import cv2
import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.decomposition import PCA, KernelPCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.pipeline import make_pipeline

OPENCV_FACTORIES = {
    "Fisherfaces": cv2.face.FisherFaceRecognizer.create,
    "LBPH": cv2.face.LBPHFaceRecognizer.create,
}


def train_opencv_recognizer(name, images, labels):
    recognizer = OPENCV_FACTORIES[name]()
    recognizer.train(list(images), np.asarray(labels, np.int32))
    return recognizer


def compute_lbph_distances(images):
    """Return the distances that OpenCV's LBPH recognizer minimizes, between all gray `images`."""
    histograms = train_opencv_recognizer("LBPH", images, range(len(images))).getHistograms()
    distances = np.zeros((len(images), len(images)))
    for row, column in zip(*np.triu_indices(len(images), 1), strict=True):
        pair = histograms[row], histograms[column]
        distances[row, column] = cv2.compareHist(*pair, cv2.HISTCMP_CHISQR_ALT)
    return distances + distances.T


def create_shrinkage_lda():
    return make_pipeline(
        PCA(0.99, svd_solver="full"), LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.3)
    )


def create_kernel_pca_lda(component_count=None, **kernel):
    return make_pipeline(KernelPCA(component_count, **kernel), LinearDiscriminantAnalysis())


class KernelRidgeClassifier(ClassifierMixin, BaseEstimator):
    """`KernelRidge` on one-hot labels. `gamma=None` follows the median rule, as KDCV does."""

    def __init__(self, alpha=1e-4, kernel="rbf", gamma=None, degree=2):
        self.alpha, self.kernel, self.gamma, self.degree = alpha, kernel, gamma, degree

    def fit(self, X, y):
        self.classes_, labels = np.unique(y, return_inverse=True)
        gamma = self.gamma or 0.5 / np.median(euclidean_distances(X[::2], squared=True))
        self.regressor_ = KernelRidge(
            self.alpha, kernel=self.kernel, gamma=gamma, degree=self.degree
        )
        self.regressor_.fit(X, np.eye(len(self.classes_), dtype=X.dtype)[labels])
        return self

    def predict(self, X):
        return self.classes_[self.regressor_.predict(X).argmax(axis=1)]


class HaarAndLBPH:
    """OpenCV's classic video pipeline."""

    def __init__(self, frames, labels):
        cascade = Path(cv2.data.haarcascades) / "haarcascade_frontalface_default.xml"
        self._cascade = cv2.CascadeClassifier(str(cascade))
        pairs = zip(map(self._crop_faces, frames), labels, strict=True)
        faces, labels = zip(*((faces[0], label) for faces, label in pairs if faces), strict=True)
        self._recognizer = train_opencv_recognizer("LBPH", faces, labels)

    def _crop_faces(self, frame):
        gray = cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)
        boxes = self._cascade.detectMultiScale(gray, 1.2, 5, minSize=(60, 60))
        return [cv2.resize(gray[y : y + h, x : x + w], (92, 92)) for x, y, w, h in boxes]

    def identify(self, frame):
        return [self._recognizer.predict(face)[0] for face in self._crop_faces(frame)]
