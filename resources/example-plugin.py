"""A plug-in with one method and one extractor.

face-workbench compare --plugin example-plugin.py --variant kdcv --variant svm
face-workbench evaluate --plugin example-plugin.py --method svm --features gradients
"""

import cv2
import numpy as np
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from workbench import register_extractor, register_method


def create_svm():
    """Return an unfitted classifier. Its decision function or probabilities rank the people."""
    return make_pipeline(StandardScaler(), SVC(kernel="linear"))


def extract_gradients(portrait):
    """The gradient magnitudes of the grey image, at 23×28."""
    gray = cv2.cvtColor(portrait, cv2.COLOR_RGB2GRAY).astype(np.float32) / 255
    magnitudes = np.hypot(*np.gradient(gray))
    return np.sqrt(cv2.resize(magnitudes, (23, 28), interpolation=cv2.INTER_AREA)).ravel()


register_method("svm", create_svm)
register_extractor("gradients", extract_gradients)
