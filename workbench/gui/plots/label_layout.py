"""Layout of labels beside their anchors so that no two overlap."""

import numpy as np

from workbench.utils.arrays import Array

_CELL_SIZE = 5
_LABEL_GAP = 2
_DIRECTIONS = np.array([(0, -1), (1, 0), (-1, 0), (0, 1), (1, -1), (-1, -1), (1, 1), (-1, 1)])
_DISTANCES = (8, 22, 40)
# Costs, in covered points.
_DISTANCE_COST = 0.2
_CHANGE_COST = 7
_COVERED_ANCHOR_COST = 40


def _sum_weights(boxes: Array, points: Array, weights: Array, bounds: Array) -> Array:
    """Sum the `weights` of the `points` in each of `boxes`, with a summed-area table."""
    shape = ((bounds[2:] - bounds[:2]) / _CELL_SIZE).astype(int) + 1
    cells = ((points - bounds[:2]) / _CELL_SIZE).clip(0, shape - 1).astype(int) + 1
    table = np.bincount(cells @ (shape[1] + 1, 1), weights, (shape + 1).prod())
    table = table.reshape(shape + 1).cumsum(axis=0).cumsum(axis=1)
    edges = (boxes - np.tile(bounds[:2], 2)) / _CELL_SIZE + (0, 0, 1, 1)
    left, top, right, bottom = np.moveaxis(edges.clip(0, np.tile(shape, 2)).astype(int), -1, 0)
    return table[right, bottom] - table[left, bottom] - table[right, top] + table[left, top]


def _is_clear(box: list[float], occupied_boxes: list[list[float]]) -> bool:
    left, top, right, bottom = box
    for other in occupied_boxes:
        if left < other[2] and right > other[0] and top < other[3] and bottom > other[1]:
            return False
    return True


def position_labels(
    anchors: Array,
    anchor_radii: Array,
    sizes: Array,
    bounds: Array,
    points: Array,
    occupied_boxes: Array,
    previous_choices: Array,
) -> tuple[Array, Array]:
    """Choose a box for each label greedily, in order. All lengths are in pixels.

    Parameters
    ----------
    anchors, anchor_radii, sizes : ndarray of shape (n_labels, 2)
        A label keeps `anchor_radii` of extra distance from its anchor.
    bounds : ndarray of shape (4,)
        The (left, top, right, bottom) that every label stays within.
    points : ndarray of shape (n_points, 2)
        Markers that labels should cover as few of as possible.
    occupied_boxes : ndarray of shape (n_boxes, 4)
        Areas that no label may overlap.
    previous_choices : ndarray of shape (n_labels,)
        The result of the last layout, or -1; it is preferred, so that labels do not flicker.

    Returns
    -------
    boxes : ndarray of shape (n_labels, 4)
    choices : ndarray of shape (n_labels,)
        The index of the chosen candidate, or -1 for a label that does not fit.
    """
    directions = np.tile(_DIRECTIONS, (len(_DISTANCES), 1))
    distances = np.repeat(_DISTANCES, len(_DIRECTIONS))
    gaps = (distances / np.linalg.norm(directions, axis=1))[:, None]
    half_sizes = sizes[:, None] / 2
    centers = anchors[:, None] + directions * (half_sizes + anchor_radii[:, None] + gaps)
    corners = (centers - half_sizes).round()
    candidates = np.concatenate([corners, corners + sizes[:, None]], axis=2)
    indices = np.arange(len(directions))
    weights = np.repeat([1, _COVERED_ANCHOR_COST], [len(points), len(anchors)])
    costs = (
        _sum_weights(candidates, np.vstack([points, anchors]), weights, bounds)
        + _DISTANCE_COST * distances
        + 0.02 * (indices % len(_DIRECTIONS))
        + _CHANGE_COST * (indices != previous_choices[:, None])
    )
    is_inside = (candidates[..., :2] >= bounds[:2]) & (candidates[..., 2:] <= bounds[2:])
    costs[~is_inside.all(axis=2)] = np.inf
    choices, occupied = np.full(len(anchors), -1), occupied_boxes.tolist()
    orders, fitting_counts = costs.argsort(axis=1).tolist(), np.isfinite(costs).sum(axis=1)
    for index, order in enumerate(orders):
        for choice in order[: fitting_counts[index]]:
            if _is_clear(box := candidates[index, choice].tolist(), occupied):
                choices[index] = choice
                occupied.append([box[0] - _LABEL_GAP, box[1], box[2] + _LABEL_GAP, box[3]])
                break
    return candidates[np.arange(len(anchors)), choices], choices


def select_disjoint_boxes(boxes: Array) -> list[int]:
    """Return the indices of boxes that overlap no earlier selected box."""
    overlaps = ((boxes[:, None, :2] < boxes[:, 2:]) & (boxes[:, None, 2:] > boxes[:, :2])).all(
        axis=2
    )
    is_blocked, selected = np.zeros(len(boxes), bool), []
    for index, overlap in enumerate(overlaps):
        if not is_blocked[index]:
            selected.append(index)
            is_blocked |= overlap
    return selected
