"""The tests between recipes, against SciPy and literal loops on the exported scores."""

import re
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from workbench import Recipe, WorkbenchError, compare_recipes, verify_recipes
from workbench.methods.registry import BUILT_IN_METHODS

WAVELET = Recipe(features="wavelet", mirror=False)
RECIPES = {
    "KDCV": WAVELET,
    **{f"PCA {n}": WAVELET.changed(method="eigenfaces", n_components=n) for n in (1, 3, 4)},
}


def read_outcomes(path):
    """Return one row per recipe, split and probe, with `genuine` true for a right answer."""
    scores = pd.read_csv(path, encoding="utf-8-sig")
    return scores.loc[scores.groupby(["recipe", "split", "image"])["score"].idxmax()]


def adjust_by_holm(p_values):
    adjusted, highest = {}, 0
    for index, key in enumerate(sorted(p_values, key=p_values.get)):
        adjusted[key] = highest = max(highest, min(1, (len(p_values) - index) * p_values[key]))
    return adjusted


def test_every_pair_of_recipes_gets_a_corrected_t_test(session_dataset, tmp_path):
    path = tmp_path / "s.csv"
    result = compare_recipes(session_dataset, RECIPES, train_per_person=4, repeats=6, scores=path)
    rates = read_outcomes(path).groupby(["recipe", "split"])["genuine"].mean()
    expected = {}
    for first, second in combinations(RECIPES, 2):
        statistic = stats.ttest_rel(rates[first], rates[second]).statistic
        expected[first, second] = 2 * stats.t.sf(abs(statistic) / np.sqrt(1 + 6 * 72 / 48), 5)
    entries = {entry["title"]: entry for entry in result.results}
    for (first, second), p_value in adjust_by_holm(expected).items():
        assert entries[first]["p_values"][second] == pytest.approx(p_value)
        assert entries[second]["p_values"][first] == pytest.approx(p_value)
    assert entries["PCA 3"]["p_value"] == entries["KDCV"]["p_values"]["PCA 3"]
    assert result.tables[-1].heading == ["Recipe", *RECIPES]


def test_a_group_is_marked_where_mcnemars_test_puts_it_below_the_best(session_dataset, tmp_path):
    options = {"train_where": "session=a", "group_by": "session", "scores": tmp_path / "s.csv"}
    result = compare_recipes(session_dataset, RECIPES, **options)
    outcomes = read_outcomes(tmp_path / "s.csv").pivot(index="image", columns="recipe")["genuine"]
    sessions = pd.Series({f.source: f.metadata["session"] for f in session_dataset.faces})
    table, marks = result.tables[1], set()
    for column, session in enumerate("bc", 1):
        own, p_values = outcomes[sessions[outcomes.index] == session], {}
        for first, second in combinations(RECIPES, 2):
            wins, losses = (own[first] > own[second]).sum(), (own[first] < own[second]).sum()
            p_values[first, second] = stats.binomtest(wins, wins + losses or 1).pvalue
        expected = adjust_by_holm(p_values)
        assert own.mean().idxmax() == "KDCV"
        for entry, row in zip(result.results[1:], table.rows[1:], strict=True):
            p_value = expected["KDCV", entry["title"]]
            assert entry["group_p_values"][session] == pytest.approx(p_value)
            assert row[column].mark == ("*" if p_value < 0.05 else "")
            marks.add(row[column].mark)
    assert marks == {"*", ""}


def test_several_datasets_give_one_table_of_their_separate_results(session_dataset, small_dataset):
    datasets = [session_dataset, small_dataset]
    table = compare_recipes(datasets, RECIPES, repeats=3).tables[0]
    assert table.heading == ["Recipe", "ORL sample", "ORL sample (2)"]
    for column, dataset in enumerate(datasets, 1):
        separate = compare_recipes(dataset, RECIPES, repeats=3).results
        assert [(row[column].mean, row[column].std, row[column].mark) for row in table.rows] == [
            (each["accuracy"], each["std"], "*" * ((each["p_value"] or 1) < 0.05))
            for each in separate
        ]
        assert dataset.describe() in table.caption
    result = verify_recipes(datasets, WAVELET, repeats=1)
    assert result.tables[1].rows[0][1:] == [entry["eer"] for entry in result.results]
    with pytest.raises(WorkbenchError, match="one dataset"):
        compare_recipes(datasets, RECIPES, scores="s.csv")


@pytest.mark.parametrize("method", BUILT_IN_METHODS)
def test_a_report_cites_its_methods_and_no_others(small_dataset, method):
    bibtex = compare_recipes(small_dataset, WAVELET.changed(method=method), repeats=1).bibtex
    keywords = re.findall(r"keywords = \{(.*)\}", bibtex)
    assert keywords
    assert all(f"method={method}" in each.split(", ") for each in keywords)
