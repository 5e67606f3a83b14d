import numpy as np
import pytest

from workbench.evaluation.experiments import papers
from workbench.evaluation.experiments.request import Request


def test_table_1_is_near_the_published_one_and_kdcv_leads(sample, run_experiment):
    report = run_experiment(Request("reproduce", paper="kdcv"), sample)
    table = {title: list(row.values()) for title, row in report.data["table"].items()}
    for title, published in papers.KDCV_PUBLISHED.items():
        gaps = np.array(table[title]) - published
        assert -1.5 <= gaps.min() <= gaps.max() <= 5
    assert max(table, key=lambda title: np.mean(table[title])) == "KDCV"
    assert [figure.title[:8] for figure in report.figures] == ["Table 1,", "Figure 1", "Figure 2"]


def test_ica_and_kica_reach_ninety_per_cent_on_the_papers_protocol(small_dataset, run_experiment):
    report = run_experiment(
        Request("reproduce", paper="kica"), small_dataset
    )  # It loads the whole sample.
    ica, kica = (report.data["table"][title]["test"] for title in ("ICA", "KICA"))
    assert min(ica, kica) >= 90
    assert any(f"Here it is {kica - ica:+.1f}" in text for text in report.text)
    assert "200 images of 20 people" in report.tables[0].caption


@pytest.mark.parametrize(("kica_count", "reproduces"), [(95, True), (82, False), (60, False)])
def test_the_kica_verdict_follows_the_measurement(kica_count, reproduces):
    text = papers.describe_lead(np.arange(100) < 80, np.arange(100) < kica_count)
    assert ("so that reproduces" in text) == reproduces
    assert ("does not reproduce" in text) != reproduces
