"""Which parts of a face decided a match, measured by covering them (Zeiler and Fergus, 2014)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from workbench.datasets.dataset import Dataset
from workbench.detection.alignment import convert_to_gray
from workbench.detection.face import CROP_MARGIN, PORTRAIT_SIZE, Face
from workbench.evaluation.experiments.captions import describe_recipe
from workbench.features.cache import FeatureCache
from workbench.recognition.recognizer import Recognizer
from workbench.recognition.trial import Trial
from workbench.reporting.report import Montage
from workbench.utils import progress
from workbench.utils.arrays import Array

type ScoreFunction = Callable[[Sequence[Face]], Array]

PATCH_SIDE = 24
_GRID_SHAPE = (9, 7)  # Rows and columns of patches, which overlap by about half.
_SUPPORT_COLOR, _OPPOSITION_COLOR = (255, 150, 20), (40, 170, 255)


@dataclass(frozen=True, eq=False)
class MatchExplanation:
    """A face's score `margin`, the mean drop when each pixel is covered, a figure and a summary."""

    margin: float
    pixel_drops: Array
    montage: Montage
    summary: str


def measure_occlusion(face: Face, compute_margins: ScoreFunction) -> tuple[float, Array, Array]:
    """Cover each patch with the mean color; return the margin, and its drop by patch and pixel."""
    tops, lefts = (
        np.linspace(0, length - PATCH_SIDE, count).round().astype(int)
        for length, count in zip(PORTRAIT_SIZE[::-1], _GRID_SHAPE, strict=True)
    )
    margin, color = float(compute_margins([face])[0]), face.portrait.mean(axis=(0, 1)).round()
    drops, (total, count) = [], np.zeros((2, *PORTRAIT_SIZE[::-1]))
    regions = [np.s_[y : y + PATCH_SIDE, x : x + PATCH_SIDE] for y in tops for x in lefts]
    for region in progress.iterate_with_progress(regions, "Covering the face", len(regions)):
        covered = face.crop.copy()
        covered[CROP_MARGIN:, CROP_MARGIN:][region] = color
        with progress.track_progress(None):
            drops.append(margin - compute_margins([replace(face, pixels=covered)])[0])
        total[region] += drops[-1]
        count[region] += 1
    return margin, np.array(drops), cv2.GaussianBlur(total / count, (0, 0), 3)


def _draw_highlight(face: Face, weights: Array, color: tuple[int, int, int]) -> Array:
    """Darken the portrait except where `weights` is high, so that it reads in grayscale too."""
    gray, weights = convert_to_gray(face.portrait)[..., None], weights.clip(0, 1)[..., None]
    highlighted = 0.45 * gray + 0.65 * np.array(color)
    return ((1 - weights) * 0.4 * gray + weights * highlighted).clip(0, 255).astype(np.uint8)


def _explain_margin(
    face: Face,
    compute_margins: ScoreFunction,
    candidates: Sequence[tuple[str, Face]],
    headline: str,
    caption: str,
) -> MatchExplanation:
    """`candidates` has the name and an image of the person that a positive margin favors, and
    those of the rival if there is one.
    """
    margin, drops, pixel_drops = measure_occlusion(face, compute_margins)
    weights = pixel_drops / max(float(np.abs(pixel_drops).max()), 1e-300)
    (name, example), *rivals = candidates
    tiles = [
        (example.portrait, name),
        (_draw_highlight(face, weights, _SUPPORT_COLOR), f"For {name}"),
        (face.portrait, "This face"),
        (
            _draw_highlight(face, -weights, _OPPOSITION_COLOR),
            f"For {rivals[0][0]}" if rivals else f"Against {name}",
        ),
        *((rival.portrait, rival_name) for rival_name, rival in rivals),
    ]
    images, captions = zip(*tiles, strict=True)
    reversal_count = ((margin - drops >= 0) != (margin >= 0)).sum()
    summary = (
        f"{headline}\nThe score margin is {margin:.3g}, and covering one patch changes it by up to "
        f"{np.abs(drops).max():.2g}: {reversal_count} of {len(drops)} patches reverse its sign."
    )
    caption = f"{' '.join(summary.splitlines())} {caption}"
    montage = Montage("Occlusion map", images, captions, len(tiles), caption=caption)
    return MatchExplanation(margin, pixel_drops, montage, summary)


def _get_candidate(dataset: Dataset, rows: Array, label: int, face: Face) -> tuple[str, Face]:
    """Return the person's name, and their training image whose pixels are closest to `face`."""
    faces = [dataset.faces[row] for row in rows[dataset.labels[rows] == label][:50]]
    closest = min(faces, key=lambda other: cv2.norm(other.crop, face.crop))
    return list(dataset.people)[label], closest


def explain_trial_match(
    trial: Trial, row: int, cache: FeatureCache | None = None
) -> MatchExplanation:
    """Explain the top match of dataset `row`: against the true person, or else the runner-up."""
    dataset, model, face = trial.dataset, trial.model, trial.dataset.faces[row]
    ranking = np.argsort(-model.score_faces([face], cache)[0])
    labels, true_label = model.classes[ranking], dataset.labels[row]
    is_correct = labels[0] == true_label
    positions = [0, max(1, int((labels == true_label).argmax()))][: len(labels)]
    candidates = [_get_candidate(dataset, model.rows, labels[i], face) for i in positions]

    def compute_margins(faces: Sequence[Face]) -> Array:
        scores = model.score_faces(faces)[:, ranking[positions]]
        return scores @ [1, -1][: len(positions)]

    headline = (
        f"Correctly matched to {candidates[0][0]}, ahead of {candidates[-1][0]}."
        if is_correct
        else f"Mistaken for {candidates[0][0]}; this is {dataset.names[row]}."
    )
    caption = f"{dataset.get_caption(row)}. {describe_recipe(model.recipe)}."
    return _explain_margin(face, compute_margins, candidates, headline, caption)


def explain_identification(recognizer: Recognizer, face: Face) -> MatchExplanation:
    """Explain the verifier's score for the top match of `face`, against the threshold."""
    dataset, scores = recognizer.dataset, recognizer.score_faces([face])[0]
    identification = recognizer.identify_face(scores, face, (0, 0, *PORTRAIT_SIZE))
    name = identification.name or identification.matches[0][0]
    label = recognizer.people.index(name)

    def compute_margins(faces: Sequence[Face]) -> Array:
        values = [each.scores[label] for each in recognizer.score_faces(faces)]
        return np.array(values) - recognizer.threshold

    headline = (
        f"Identified as {name}, above the threshold."
        if identification.name
        else f"Unknown: the closest match, {name}, is not accepted."
    )
    candidates = [_get_candidate(dataset, np.arange(len(dataset)), label, face)]
    caption = f"The verifier's score. {describe_recipe(recognizer.recipe)}."
    return _explain_margin(face, compute_margins, candidates, headline, caption)
