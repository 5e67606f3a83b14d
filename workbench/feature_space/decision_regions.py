"""Which of two or three people a model prefers at each point of a projection's plane."""

from dataclasses import dataclass

import cv2
import numpy as np

from workbench.feature_space.projection import ScatterProjection
from workbench.recognition.training.fitted_model import FittedModel
from workbench.utils.arrays import Array

REGION_PERSON_COUNTS = (2, 3)
_OUTPUT_SIZE = 512
_MIN_GRID_SIZE, _MAX_GRID_SIZE = 10, 64
_MAX_MULTIPLICATIONS = 3e8  # Keeps one evaluation short enough to follow a slider.
_MARGIN = 0.35


@dataclass(frozen=True, eq=False)
class DecisionRegions:
    """A label image over the rectangle from `low` to `high`.

    `labels[i, j]` is the best-scoring dataset label; i increases with y and j with x.
    """

    low: Array
    high: Array
    labels: Array


def compute_decision_regions(
    model: FittedModel, projection: ScatterProjection, covered_points: Array
) -> DecisionRegions | None:
    """Score the plane of `projection` over an area that contains `covered_points`.

    The model is evaluated on a coarse grid, whose scores are interpolated. Returns None unless
    the projection is affine and shows two or three people.
    """
    plane = projection.plane
    if plane is None or len(projection.people) not in REGION_PERSON_COUNTS:
        return None
    low, high = covered_points.min(axis=0), covered_points.max(axis=0)
    margin = _MARGIN * np.maximum(high - low, 0.5 * (high - low).max() or 1)
    low, high = low - margin, high + margin
    affordable_size = (_MAX_MULTIPLICATIONS / len(plane.center) / len(model.rows)) ** 0.5
    size = int(np.clip(affordable_size, _MIN_GRID_SIZE, _MAX_GRID_SIZE))
    x, y = (low + (high - low) * (np.arange(size)[:, None] + 0.5) / size).T
    vectors = plane.lift_points(np.stack(np.meshgrid(x, y), axis=2).reshape(-1, 2))
    features = model.transform_inputs(vectors) if projection.space == "input" else vectors
    scores = model.score_features(features)[:, np.searchsorted(model.classes, projection.people)]
    # Differences are interpolated, since a term common to all people may not be smooth.
    margins = (scores - scores[:, :1]).reshape(size, size, -1).astype(np.float32)
    upsampled = cv2.resize(margins, (_OUTPUT_SIZE, _OUTPUT_SIZE), interpolation=cv2.INTER_LINEAR)
    return DecisionRegions(low, high, projection.people[upsampled.argmax(axis=2)])
