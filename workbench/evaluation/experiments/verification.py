"""Verification and open-set identification, from each method's own scores."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from workbench.datasets.dataset import Dataset
from workbench.datasets.splits import Split
from workbench.evaluation import statistics
from workbench.evaluation.experiments import charts
from workbench.evaluation.experiments.comparison import explain_equal_results
from workbench.evaluation.experiments.experiment import (
    LabeledEvaluation,
    ReportBuilders,
    SplitExperiment,
    collect_notes,
    create_evaluation_caption,
)
from workbench.evaluation.experiments.score_export import ScoredExperiment, ScoreWriter
from workbench.evaluation.metrics import RocCurve, compute_open_set_curve
from workbench.evaluation.split_runner import (
    Evaluation,
    Evaluator,
    RecipeProgress,
    ScoreSink,
    is_leave_one_out,
    map_splits,
)
from workbench.features.cache import FeatureCache
from workbench.recognition.recipe import Recipe
from workbench.recognition.trial import run_trial
from workbench.reporting.report import Estimate, Panels, Report, Table, find_best_cells
from workbench.utils.arrays import Array
from workbench.utils.errors import WorkbenchError
from workbench.utils.parallel import MAX_WORKERS

DEFAULT_FAR = 0.01
STRANGER_FRACTION = 1 / 3
OPEN_SET_SUFFIX = "-open-set"

_MIN_ENROLLED_COUNT = 2
_MAX_HISTOGRAM_PANELS = 12


@dataclass(frozen=True, eq=False)
class _OpenSetResult:
    """Per probe: its best score, whether its person is enrolled, and whether rank 1 is right."""

    best_scores: Array
    is_mated: Array
    is_correct: Array


def check_far(far: Any) -> None:
    if isinstance(far, bool) or not isinstance(far, Real) or not 0 < float(far) < 1:
        raise WorkbenchError(f"far must be a fraction between 0 and 1, such as 0.01; got {far!r}.")


def create_open_set_splits(dataset: Dataset, splits: Sequence[Split], seed: int) -> list[Split]:
    """Remove a random third of each split's tested people from its training rows.

    Their test images become non-mated probes, of people whom the method has never seen.
    """
    rng, labels, open_splits = np.random.default_rng(seed), dataset.labels, []
    for split in splits:
        tested, trained_count = np.unique(labels[split.test]), len(np.unique(labels[split.train]))
        max_count = min(len(tested) - 1, trained_count - _MIN_ENROLLED_COUNT)
        if (count := min(max(1, round(STRANGER_FRACTION * len(tested))), max_count)) > 0:
            is_stranger = np.isin(labels[split.train], rng.choice(tested, count, replace=False))
            open_splits.append(Split(split.train[~is_stranger], split.test))
    return open_splits


@dataclass(frozen=True)
class Verification(SplitExperiment, ScoredExperiment):
    """Each test image scored against every person: its own (genuine) and the others (impostor).

    `far` is the false accept rate, as a fraction, at which TAR and DIR are reported.
    """

    kind = "verify"

    far: float = DEFAULT_FAR
    tune: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        check_far(self.far)

    @property
    def title(self) -> str:
        return "Verification"

    def run(
        self, dataset: Dataset, cache: FeatureCache | None = None, writer: ScoreWriter | None = None
    ) -> ReportBuilders:
        if len(dataset.people) < 2:
            raise WorkbenchError("Verification needs impostor scores; add a second person.")
        cache = FeatureCache() if cache is None else cache
        splits, titles = self.protocol.create_splits(dataset), self.resolve_titles(dataset)
        sink = writer.create_matrix_sink(dataset, titles) if writer else None
        evaluator = Evaluator(dataset, splits, cache, self.tune, score_sink=sink)
        evaluations: list[Evaluation] = []
        for evaluations in evaluator.evaluate_recipes(self.recipes):
            yield partial(self._create_report, dataset, splits, evaluations, [], "")
        protocol = self.protocol
        if is_leave_one_out(dataset, splits):  # A split with one probe has no stranger to add.
            protocol = replace(protocol, kind="k-fold", train_where=(), test_where=())
        open_splits = create_open_set_splits(
            dataset, protocol.create_splits(dataset), protocol.seed
        )
        if not open_splits:
            return
        sink = writer.create_matrix_sink(dataset, titles, OPEN_SET_SUFFIX) if writer else None
        run_job = partial(_run_open_set_job, replace(evaluator, splits=open_splits), sink)
        max_workers = 1 if sink else MAX_WORKERS
        open_text = (
            f"{protocol.describe(dataset)}, with a third of the tested people not trained on"
        )
        for states in map_splits(dataset, self.recipes, open_splits, cache, run_job, max_workers):
            yield partial(self._create_report, dataset, splits, evaluations, states, open_text)

    def _create_report(
        self,
        dataset: Dataset,
        splits: Sequence[Split],
        evaluations: list[Evaluation],
        open_states: list[RecipeProgress[_OpenSetResult]],
        open_text: str,
    ) -> Report:
        labeled, far = self.label_evaluations(evaluations), 100 * self.far
        valid = [each for each in labeled if not each.evaluation.error and each.evaluation.roc]
        if not valid:
            raise WorkbenchError("Verification needs impostor scores; train on a second person.")
        split_text = self.describe_splits(dataset, len(valid[0].evaluation.results), len(splits))
        caption = create_evaluation_caption(dataset, split_text, valid)
        open_curves, stranger_count = {}, 0
        for each, state in zip(labeled, open_states, strict=False):
            if not state.error and each in valid:
                open_curves[each.title], stranger_count = _pool_open_set_results(state.results)
        entries = {
            each.title: {"title": each.title, **each.evaluation.as_dict()} for each in labeled
        }
        rows = []
        for each in valid:
            roc, entry = each.evaluation.roc, entries[each.title]
            assert roc
            curve = open_curves.get(each.title)
            entry |= {"tar": roc.get_tar(far), "dir": curve.get_tar(far) if curve else None}
            split_rocs = _get_split_curves(each)
            eer = Estimate(roc.eer, statistics.compute_std([one.eer for one in split_rocs]))
            tar_std = statistics.compute_std([one.get_tar(far) for one in split_rocs])
            rows.append(
                [each.title, eer, 100 * roc.auc, Estimate(entry["tar"], tar_std), entry["dir"]]
            )
        heading = ["Recipe", "EER (%)", "AUC (%)"]
        heading += [f"TAR at {far:g}% FAR (%)", f"DIR at {far:g}% FAR (%)"]
        scores = valid[0].evaluation.scores
        counts = (
            f"{len(scores.genuine):,} genuine and {scores.impostor_total:,} impostor scores per "
            "recipe, pooled over the splits."
        )
        text = [caption, counts]
        score_sets = [(each.title, each.style, each.evaluation.scores) for each in valid]
        figures: list[Any] = charts.create_verification_charts(score_sets, caption)
        if open_curves:
            curves = [
                (e.title, e.style, open_curves[e.title]) for e in valid if e.title in open_curves
            ]
            open_caption = create_evaluation_caption(dataset, open_text, valid)
            figures.append(charts.create_open_set_chart(curves, stranger_count, open_caption))
            text.append(f"DIR: {open_text}; {stranger_count:,} probes show those people.")
        if len(dataset.people) <= _MIN_ENROLLED_COUNT:
            text.append("Open-set identification needs a third person, who is not trained on.")
        table_caption = " ".join(text)
        for metric, count in (("TAR", scores.impostor_total), ("DIR", stranger_count)):
            if 0 < count * self.far < 1:
                text.append(
                    f"{count:,} impostor scores cannot resolve a FAR of {far:g}%, so {metric} is "
                    "given at no false accept."
                )
        best = find_best_cells(rows, {1: False, 2: True, 3: True, 4: True})
        table = Table("Verification", heading, rows, caption=table_caption, best=best)
        figures.append(_create_histogram_panels(valid, caption))
        text += [*explain_equal_results(dataset, splits[0], valid), *collect_notes(labeled)]
        data = {"results": list(entries.values()), "far": self.far, **self.describe_source(dataset)}
        recipes = [evaluation.recipe.as_dict() for evaluation in evaluations]
        return Report(self.title, text, [table], figures, recipes, data)


def _run_open_set_job(
    evaluator: Evaluator, sink: ScoreSink | None, index: int, recipe: Recipe, split_index: int
) -> _OpenSetResult:
    split = evaluator.splits[split_index]
    recipe = evaluator.select_recipe(recipe, split)
    trial = run_trial(evaluator.dataset, recipe, split, evaluator.cache)
    if sink:
        sink(index, split_index, split.test, trial.model.classes, trial.scores)
    is_mated = np.isin(trial.true_labels, trial.model.classes)
    return _OpenSetResult(trial.scores.max(axis=1), is_mated, trial.is_correct)


def _pool_open_set_results(results: Sequence[_OpenSetResult]) -> tuple[RocCurve, int]:
    """Return the DIR curve of all splits, and the number of non-mated probes."""
    scores = np.concatenate([result.best_scores for result in results])
    is_mated = np.concatenate([result.is_mated for result in results])
    is_correct = np.concatenate([result.is_correct for result in results])
    curve = compute_open_set_curve(scores[is_mated], is_correct[is_mated], scores[~is_mated])
    return curve, int((~is_mated).sum())


def _get_split_curves(labeled: LabeledEvaluation) -> list[RocCurve]:
    if labeled.evaluation.is_leave_one_out:
        return []
    results = labeled.evaluation.results
    return [result.scores.roc for result in results if result.scores and result.scores.roc]


def _create_histogram_panels(labeled: Sequence[LabeledEvaluation], caption: str) -> Panels:
    panels = []
    for each in labeled[:_MAX_HISTOGRAM_PANELS]:
        scores = each.evaluation.scores
        chart = charts.create_score_histograms(
            scores.genuine, scores.impostor, impostor_counts=scores.impostor_counts
        )
        panels.append(replace(chart, title=each.title))
    return Panels("Score histograms", panels, caption)
