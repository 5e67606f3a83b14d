import json
from types import SimpleNamespace

import pytest

from workbench import Recipe, WorkbenchError
from workbench.datasets.splits import SplitProtocol
from workbench.evaluation.experiments.history import RunSummary, compare_runs
from workbench.evaluation.experiments.pair_file import parse_pairs
from workbench.evaluation.experiments.request import Request
from workbench.reporting.serialization import deserialize_report, serialize_report

RECIPES = (
    Recipe(features="wavelet"),
    Recipe(features="wavelet", method="eigenfaces", n_components=2),
)
PROTOCOL = SplitProtocol(train_where="session=a", group_by="session")
EXPERIMENTS = [
    Request("compare", RECIPES, PROTOCOL, curve="features", titles=("Mine", "")),
    Request(
        "verify", RECIPES, PROTOCOL, far=0.05, development_where="session=b", normalize_scores=True
    ),
    Request("sweep", RECIPES, PROTOCOL, variable="n_components", values=(2, None), metric="eer"),
    Request("pairs", RECIPES, pair_list=parse_pairs("s1 1 2\ns1 1 s2 1\ns3 1 2\ns3 1 s4 1")),
]


def pass_through_json(value):
    return json.loads(json.dumps(value, allow_nan=False))


def create_run(title, report, fingerprint="a"):
    stored = pass_through_json(serialize_report(report))
    return SimpleNamespace(title=title, report=stored, fingerprint=fingerprint)


@pytest.mark.parametrize(
    "experiment", [*EXPERIMENTS, Request("reproduce", paper="kica")], ids=lambda e: e.kind
)
def test_an_experiment_survives_json(experiment):
    assert Request(**pass_through_json(experiment.as_dict())) == experiment


@pytest.mark.parametrize("experiment", EXPERIMENTS, ids=lambda experiment: experiment.kind)
def test_a_report_survives_json_and_holds_no_path(experiment, session_dataset, run_experiment):
    report = run_experiment(experiment, session_dataset)
    stored = create_run("Run", report).report
    restored = deserialize_report(stored)
    assert serialize_report(restored) == stored
    assert restored.data == pass_through_json(report.data)
    assert [t.format_rows() for t in restored.tables] == [t.format_rows() for t in report.tables]
    assert restored.figures[0].series[0].y.tolist() == report.figures[0].series[0].y.tolist()
    assert len(json.dumps(stored)) < 100_000


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"kind": "other"}, "kind is invalid"),
        ({"recipes": 3}, "recipes is invalid"),
        ({"extra": 1}, "extra is invalid"),
        ({"kind": "pairs"}, "pair_list must be given"),
        ({"protocol": {"repeats": "x"}}, "repeats must be"),
        ({"recipes": [{"method": "absent"}], "titles": []}, "--plugin"),
    ],
)
def test_a_damaged_experiment_is_refused(changes, cause):
    with pytest.raises(WorkbenchError, match=cause):
        Request(**EXPERIMENTS[0].as_dict() | changes)


@pytest.mark.parametrize("data", [None, 3, {"results": 3}, {"results": [{"accuracy": "x"}, 1]}])
def test_a_damaged_run_has_an_empty_summary(data):
    assert RunSummary.from_run(SimpleNamespace(report={"data": data})).describe() == ""


def test_runs_are_stacked_overlaid_and_flagged_if_not_comparable(session_dataset, run_experiment):
    reports = [
        run_experiment(
            Request("compare", [r.changed(preprocess=name) for r in RECIPES], PROTOCOL),
            session_dataset,
        )
        for name in ("none", "tan-triggs")
    ]
    runs = [create_run("Run", report) for report in reports]
    assert (
        RunSummary.from_run(runs[0])
        .describe()
        .startswith(f"KDCV: {reports[0].data['results'][0]['accuracy']:.2f}%")
    )
    comparison = compare_runs(runs)
    table = next(table for table in comparison.tables if table.title == "Accuracy by session")
    assert [row[:2] for row in table.rows] == [
        [run, recipe] for run in ("Run", "Run (2)") for recipe in ("KDCV", "Eigenfaces")
    ]
    best_rows = [row for row, column in table.best if column == 2]
    assert {table.rows[row][2].mean for row in best_rows} == {max(r[2].mean for r in table.rows)}
    assert "Tan-Triggs" in table.caption
    assert len({series.style for series in comparison.figures[0].series}) == 4
    assert not comparison.text
    assert "tan2010lighting" in comparison.bibtex
    comparison = compare_runs([runs[0], create_run("Other", reports[1], fingerprint="b")])
    assert "not comparable" in comparison.text[0]
    assert not any(table.best for table in comparison.tables)
