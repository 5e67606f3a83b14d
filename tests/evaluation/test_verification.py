"""Thresholds, group error rates and normalisation, recomputed from the exported scores."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import confusion_matrix, roc_auc_score, roc_curve

from workbench import Recipe, WorkbenchError, verify_recipes

RECIPE = Recipe(features="wavelet", mirror=False, method="eigenfaces", n_components=5)


def set_field(dataset, name, values):
    faces = (
        replace(face, metadata={name: v}) for face, v in zip(dataset.faces, values, strict=True)
    )
    return replace(dataset, faces=tuple(faces))


def read_scores(path):
    return pd.read_csv(path, encoding="utf-8-sig")


def count_errors(scores, threshold):
    """Return the FMR and FNMR in per cent."""
    matrix = confusion_matrix(scores["genuine"], scores["score"] > threshold, normalize="true")
    return 100 * matrix[0, 1], 100 * matrix[1, 0]


@pytest.mark.parametrize("is_given", [False, True])
def test_development_thresholds_are_applied_to_other_images(session_dataset, tmp_path, is_given):
    dataset, options = (
        session_dataset,
        {"train_where": "session=a", "development_where": "session=b"},
    )
    sessions = dict(
        zip((f.source for f in dataset.faces), dataset.get_field("session"), strict=True)
    )
    if is_given:
        partitions = {"a": "train", "b": "validation", "c": "test"}
        dataset, options = (
            set_field(dataset, "partition", map(partitions.get, sessions.values())),
            {},
        )
    result = verify_recipes(dataset, RECIPE, far=0.05, scores=tmp_path / "s.csv", **options)
    test, development, open_set = (
        read_scores(tmp_path / f"s{suffix}.csv") for suffix in ("", "-development", "-open-set")
    )
    assert [set(s["image"].map(sessions)) for s in (development, test, open_set)] == [
        {"b"},
        {"c"},
        {"c"},
    ]
    points = result.results[0]["thresholds"]
    fmr, tar, _ = roc_curve(development["genuine"], development["score"], drop_intermediate=False)
    equal_fmr, equal_fnmr = count_errors(development, points["eer"]["threshold"])
    assert abs(equal_fmr - equal_fnmr) == pytest.approx(100 * np.abs(fmr + tar - 1).min())
    assert count_errors(development, points["far"]["threshold"])[0] == pytest.approx(
        100 * fmr[fmr <= 0.05].max()
    )
    for point, table in zip(points.values(), result.tables[:2], strict=True):
        (row,) = table.rows
        errors = count_errors(test, point["threshold"])
        assert row[2:] == [point["fmr"], point["fnmr"], point["hter"]]
        assert row[2:] == pytest.approx([*errors, np.mean(errors)])


@pytest.mark.parametrize("split", ["random", "k-fold", "leave-one-out"])
def test_no_development_image_is_ever_tested(session_dataset, tmp_path, split):
    options = {"split": split, "development_where": "session=b", "scores": tmp_path / "s.csv"}
    verify_recipes(session_dataset.select_rows(range(40)), RECIPE, **options)
    test, development = (
        set(read_scores(tmp_path / n)["image"]) for n in ("s.csv", "s-development.csv")
    )
    assert (len(test), len(development), test & development) == (28, 12, set())


@pytest.mark.parametrize("condition", ["session=a", "session=b,c"])
def test_development_images_must_leave_both_sides_some_probes(session_dataset, condition):
    with pytest.raises(WorkbenchError, match="some, but not all"):
        verify_recipes(
            session_dataset, RECIPE, train_where="session=a", development_where=condition
        )


@pytest.mark.parametrize("describes_person", [False, True])
def test_group_rates_share_one_threshold(session_dataset, tmp_path, describes_person):
    indices = session_dataset.labels if describes_person else range(120)
    dataset = set_field(session_dataset, "site", ["xyz"[index % 3] for index in indices])
    result = verify_recipes(
        dataset, RECIPE, far=0.05, repeats=2, group_by="site", scores=tmp_path / "s.csv"
    )
    scores, groups = read_scores(tmp_path / "s.csv"), result.results[0]["groups"]
    impostors = np.sort(scores["score"][scores["genuine"] == 0])[::-1]
    threshold = impostors[int(0.05 * len(impostors))]
    sites = scores["image"].map({face.source: face.metadata["site"] for face in dataset.faces})
    assert list(groups) == ["x", "y", "z"]
    for site, errors in groups.items():
        own = scores[sites == site]
        if describes_person:
            own = own[own["claimed"].isin(own["person"])]
        assert (errors["fmr"], errors["fnmr"]) == pytest.approx(count_errors(own, threshold))
        assert errors["genuine_count"] + errors["impostor_count"] == len(own)
    assert [table.title for table in result.tables[1:]] == ["FMR (%) by site", "FNMR (%) by site"]
    assert ("Impostors have the probe's site" in result.tables[1].caption) == describes_person


def test_one_image_per_person_gives_false_match_rates_alone(sample):
    dataset = set_field(sample.select_rows(range(0, 400, 10)), "site", "xy" * 20)
    result = verify_recipes(dataset, RECIPE, far=0.1, repeats=2, group_by="site")
    (entry,) = result.results
    assert [table.title for table in result.tables] == ["FMR (%) by site"]
    assert (entry["accuracy"], entry["eer"], entry["groups"]["x"]["fnmr"]) == (None, None, None)
    assert all(0 < errors["fmr"] < 30 for errors in entry["groups"].values())


def test_normalised_scores_are_z_scores_of_each_probe(session_dataset, tmp_path):
    plain, normalized = (
        verify_recipes(
            session_dataset,
            RECIPE,
            repeats=2,
            normalize_scores=flag,
            scores=tmp_path / f"{flag}.csv",
        )
        for flag in (False, True)
    )
    scores = read_scores(tmp_path / "False.csv")
    expected = stats.zscore(scores["score"].to_numpy().reshape(-1, 12), axis=1).ravel()
    assert read_scores(tmp_path / "True.csv")["score"].tolist() == pytest.approx(expected, abs=1e-4)
    assert normalized.results[0]["auc"] == pytest.approx(
        roc_auc_score(scores["genuine"], expected), abs=1e-4
    )
    assert normalized.results[0]["accuracy"] == plain.results[0]["accuracy"]
    assert "standardised" in normalized.tables[0].caption
    with pytest.raises(WorkbenchError, match="add a third person"):
        verify_recipes(session_dataset.select_rows(range(20)), RECIPE, normalize_scores=True)
