"""The one function that runs a request."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from workbench.datasets.dataset import Dataset
from workbench.datasets.sample import load_sample_dataset
from workbench.evaluation.experiments.captions import select_references
from workbench.evaluation.experiments.comparison import compare_accuracy
from workbench.evaluation.experiments.experiment import Experiment, ReportBuilders
from workbench.evaluation.experiments.pairs import verify_pairs
from workbench.evaluation.experiments.papers import reproduce_paper
from workbench.evaluation.experiments.request import Request
from workbench.evaluation.experiments.score_export import ScoreWriter, check_scores_path
from workbench.evaluation.experiments.sweep import search_settings, sweep_variable
from workbench.evaluation.experiments.verification import verify_scores
from workbench.features.cache import FeatureCache
from workbench.reporting.report import Report
from workbench.utils.progress import get_final_result

_RUNNERS = {
    "compare": compare_accuracy,
    "verify": verify_scores,
    "pairs": verify_pairs,
    "sweep": sweep_variable,
    "tune": search_settings,
    "reproduce": reproduce_paper,
}


def run_request(
    request: Request, dataset: Dataset, cache: FeatureCache, scores_path: Path | None = None
) -> ReportBuilders:
    """Yield, as results arrive, a function that builds the report so far.

    With `scores_path`, every score is written to that CSV file when the iteration ends. A paper is
    reproduced on the sample database, whichever `dataset` is given.
    """
    if request.kind == "reproduce" and not dataset.is_sample:
        dataset = load_sample_dataset()
    if scores_path:
        check_scores_path(scores_path, get_input_paths(request, [dataset]))
    with ExitStack() as stack:
        writer = ScoreWriter(scores_path, stack) if scores_path else None
        experiment = Experiment(request, dataset, cache, writer)
        for build in _RUNNERS[request.kind](experiment):
            yield partial(_add_provenance, experiment, build)


def get_input_paths(request: Request, datasets: Sequence[Dataset]) -> list[Path]:
    pair_path = request.pair_list.path if request.pair_list else None
    return list(filter(None, [pair_path, *(each.origin for each in datasets)]))


def compute_report(
    request: Request, dataset: Dataset, cache: FeatureCache, scores_path: Path | None = None
) -> Report:
    """Return the final report of `run_request`."""
    return get_final_result(run_request(request, dataset, cache, scores_path))()


def _add_provenance(experiment: Experiment, build: Callable[[], Report]) -> Report:
    report, request, dataset = build(), experiment.request, experiment.dataset
    data: dict[str, Any] = {"fingerprint": dataset.fingerprint}
    if request.kind not in ("pairs", "reproduce"):
        protocol = request.protocol.as_dict() | {"kind": request.protocol.resolve_kind(dataset)}
        data["protocol"] = protocol
    text = list(report.text)
    if code_hashes := request.code_hashes:
        data["code_hashes"] = code_hashes
        text += [f"Plug-in {name}: code SHA-256 {value}." for name, value in code_hashes.items()]
    return replace(
        report, text=text, data=report.data | data, bibtex=select_references(report.recipes)
    )
