from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import center_of_mass

from workbench import Recipe, Recognizer
from workbench.datasets.splits import Split
from workbench.detection.face import Face
from workbench.explanation.occlusion import (
    explain_identification,
    explain_trial_match,
    measure_occlusion,
)
from workbench.recognition.trial import run_trial

SPLIT = Split(np.flatnonzero(np.arange(60) % 5), np.arange(0, 60, 5))


def test_map_finds_the_only_region_that_the_score_uses():
    portrait = np.zeros((112, 92, 3), np.uint8)
    portrait[80:84, 20:24] = 255
    face = Face.from_portrait(portrait)

    def compute_margins(faces):
        return np.array([each.portrait[80:84, 20:24].mean() - 100 for each in faces])

    margin, drops, pixel_map = measure_occlusion(face, compute_margins)
    assert margin == 155
    assert_allclose(center_of_mass(pixel_map), [82, 22], atol=6)
    assert not pixel_map[:30].any()
    assert (drops > 155).any()
    assert_array_equal(face.portrait, portrait)


@pytest.mark.parametrize(
    "recipe",
    [
        Recipe(features="gabor"),
        Recipe(method="ica", features="pixels", n_components=8),
        Recipe(method="fisherfaces", features="lbp", preprocess="clahe"),
        Recipe(features="fused"),
    ],
    ids=lambda recipe: recipe.features,
)
def test_margin_is_the_lead_of_the_top_match(request, small_dataset, recipe):
    if recipe.features == "fused":
        request.getfixturevalue("network")
    trial = run_trial(small_dataset, recipe, SPLIT)
    explanation = explain_trial_match(trial, int(trial.rows[3]))
    second, first = np.sort(trial.scores[3])[-2:]
    assert explanation.margin == pytest.approx(first - second, rel=1e-2)
    assert explanation.summary.startswith("Correctly matched to s2")
    assert explanation.pixel_drops.max() > 0


def test_mistake_is_attributed_to_the_part_taken_from_the_other_person(small_dataset):
    portrait = small_dataset.faces[0].portrait.copy()
    portrait[:75] = small_dataset.faces[51].portrait[:75]
    dataset = replace(small_dataset, faces=(Face.from_portrait(portrait), *small_dataset.faces[1:]))
    explanation = explain_trial_match(run_trial(dataset, Recipe(features="gabor"), SPLIT), 0)
    assert explanation.summary.startswith("Mistaken for s6; this is s1.")
    assert list(explanation.montage.captions) == ["s6", "For s6", "This face", "For s1", "s1"]
    pixel_map = explanation.pixel_drops
    assert pixel_map[:70].mean() > 0 > pixel_map[90:].mean()


@pytest.mark.parametrize(("row", "headline"), [(1, "Identified as s1"), (300, "Unknown")])
def test_identification_is_explained_against_the_threshold(network, sample, row, headline):
    recognizer = Recognizer(sample.select_rows(range(10)))
    explanation = explain_identification(recognizer, sample.faces[row])
    assert explanation.summary.startswith(headline)
    assert (explanation.margin > 0) == (row == 1)
