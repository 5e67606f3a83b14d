"""Verification and open-set identification, from each method's own scores."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from workbench.datasets.dataset import Dataset
from workbench.datasets.splits import Conditions, Split, format_conditions, match_conditions
from workbench.evaluation.experiments import charts, comparison
from workbench.evaluation.experiments.experiment import Experiment, ReportBuilder, ReportBuilders
from workbench.evaluation.experiments.score_export import DEVELOPMENT_SUFFIX, OPEN_SET_SUFFIX
from workbench.evaluation.metrics import ScoreSet, compute_open_set_curve
from workbench.evaluation.results import Evaluation
from workbench.evaluation.split_runner import is_leave_one_out
from workbench.evaluation.statistics import compute_std
from workbench.reporting.report import Estimate, Panels, Report, Table, find_best_cells
from workbench.utils.arrays import Array
from workbench.utils.errors import WorkbenchError
from workbench.utils.progress import get_final_result

STRANGER_FRACTION = 1 / 3
MAX_GROUPS = 200

_MIN_ENROLLED_COUNT = 2
_MAX_HISTOGRAM_PANELS = 12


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


def _create_stranger_splits(dataset: Dataset, repeats: int, seed: int) -> list[Split]:
    """Enroll a random half of the images; the others are probes of people who are not enrolled."""
    rng, groups = np.random.default_rng(seed), np.unique(dataset.groups)
    masks = (np.isin(dataset.groups, rng.permutation(groups)[::2]) for _ in range(repeats))
    return [Split(np.flatnonzero(mask), np.flatnonzero(~mask)) for mask in masks]


def _get_development_conditions(experiment: Experiment) -> Conditions:
    """A given split's validation partition is the default, if there is also a test partition."""
    request, dataset = experiment.request, experiment.dataset
    has_both = {"validation", "test"} <= dataset.metadata_counts.get("partition", {}).keys()
    is_default = has_both and request.protocol.resolve_kind(dataset) == "given"
    return request.development_where or (("partition", ("validation",)),) * is_default


def separate_development_rows(
    dataset: Dataset, splits: Sequence[Split], conditions: Conditions
) -> tuple[list[Split], list[Split]]:
    """Return `splits` without the probes that meet `conditions`, and with only those probes."""
    if not conditions:
        return list(splits), []
    groups, rows = dataset.groups, np.flatnonzero(match_conditions(dataset, conditions))
    test = [replace(s, test=s.test[~np.isin(groups[s.test], groups[rows])]) for s in splits]
    development = [replace(s, test=rows[~np.isin(groups[rows], groups[s.train])]) for s in splits]
    test, development = ([s for s in side if len(s.test)] for side in (test, development))
    if not test or not development:
        raise WorkbenchError(
            f"development_where {' '.join(format_conditions(conditions))} must select some, but "
            "not all, of the images that are not trained on."
        )
    return test, development


def _get_score_groups(dataset: Dataset, field_name: str) -> dict[str, tuple[Array, Array]]:
    """Return the probes and the people of each value's comparisons.

    For a field that describes the person, impostors come from the probe's own group, where false
    matches concentrate. For one that describes the image, all people are compared.
    """
    masks = comparison.get_group_masks(dataset, field_name)
    if (value_count := len(dataset.metadata_counts[field_name])) > MAX_GROUPS:
        raise WorkbenchError(
            f"group_by {field_name} has {value_count:,} values; the limit is {MAX_GROUPS}."
        )
    people = np.arange(len(dataset.people))
    members = np.array([np.isin(people, dataset.labels[mask]) for mask in masks.values()])
    members |= members.sum() > len(people)
    return dict(zip(masks, zip(masks.values(), members, strict=True), strict=True))


def verify_scores(experiment: Experiment) -> ReportBuilders:
    """Score each test image against every person: its own (genuine) and the others (impostor)."""
    request, dataset = experiment.request, experiment.dataset
    protocol, conditions = request.protocol, _get_development_conditions(experiment)
    if len(dataset.people) < 2:
        raise WorkbenchError("Verification needs impostor scores; add a second person.")
    if len(dataset.people) < 3 and request.normalize_scores:
        raise WorkbenchError("normalize_scores makes two people's scores ±1; add a third person.")
    has_genuine = len(np.unique(np.c_[dataset.labels, dataset.groups], axis=0)) > len(
        dataset.people
    )
    if has_genuine or not protocol.group_by:
        all_splits, split_text = protocol.create_splits(dataset), protocol.describe(dataset)
    else:
        all_splits = _create_stranger_splits(dataset, protocol.repeats, protocol.seed)
        split_text = (
            f"{protocol.repeats} random halves of the people enrolled, seed {protocol.seed}"
        )
    splits, development_splits = separate_development_rows(dataset, all_splits, conditions)
    development: list[Evaluation] = []
    if conditions:
        split_text += f"; {' and '.join(format_conditions(conditions))} only sets the threshold"
        partial_results = experiment.evaluate_splits(development_splits, DEVELOPMENT_SUFFIX)
        development = get_final_result(partial_results)
    groups = _get_score_groups(dataset, protocol.group_by) if protocol.group_by else {}

    def create_report(evaluations: list[Evaluation], open_set: Sequence[Evaluation] = ()) -> Report:
        builder = experiment.start_report(evaluations, split_text, len(splits))
        builder.data["far"], valid = request.far, experiment.select_valid(evaluations)
        if not next(iter(valid.values())).scores.impostor_total:
            raise WorkbenchError("Verification needs impostor scores; train on a second person.")
        if has_genuine:
            _add_curves(builder, experiment, valid, experiment.select_valid(open_set), open_text)
            builder.text += comparison.explain_equal_results(dataset, splits[0], valid)
        else:
            builder.text.append("Everyone has one image, so there are only impostor scores.")
            for title in valid:
                builder.entries[title] |= dict.fromkeys(("accuracy", "accuracies", "tar", "dir"))
        if development:
            _add_thresholds(builder, valid, experiment.select_valid(development))
        if protocol.group_by:
            is_within_group = not all(people.all() for _, people in groups.values())
            _add_groups(builder, valid, protocol.group_by, is_within_group)
        builder.figures.append(_create_histogram_panels(valid, builder.caption))
        return builder.create_report()

    open_protocol = protocol
    if is_leave_one_out(dataset, splits):  # A split with one probe has no stranger to add.
        open_protocol = replace(protocol, kind="k-fold", train_where=(), test_where=())
        all_splits = open_protocol.create_splits(dataset)
    open_text = (
        f"{open_protocol.describe(dataset)}, with a third of the tested people not trained on"
    )
    for evaluations in experiment.evaluate_splits(splits, "", score_groups=groups):
        yield partial(create_report, evaluations)
    closed_splits, _ = separate_development_rows(dataset, all_splits, conditions)
    if has_genuine and (
        open_splits := create_open_set_splits(dataset, closed_splits, protocol.seed)
    ):
        for open_set in experiment.evaluate_splits(open_splits, OPEN_SET_SUFFIX, keep_scores=False):
            yield partial(create_report, evaluations, open_set)


def _add_curves(
    builder: ReportBuilder,
    experiment: Experiment,
    valid: dict[str, Evaluation],
    open_set: dict[str, Evaluation],
    open_text: str,
) -> None:
    """Add the DET, ROC and open-set curves, and the table of the figures that are read on them."""
    far, rows, open_curves, stranger_count = 100 * experiment.request.far, [], [], 0
    for title, each in valid.items():
        entry, roc = builder.entries[title], each.scores.roc
        assert roc
        entry |= {"tar": roc.get_tar(far), "dir": None}
        if probes := open_set.get(title):
            best_scores, is_mated = (
                probes.concatenate("best_scores"),
                probes.concatenate("ranks") > 0,
            )
            curve = compute_open_set_curve(
                best_scores[is_mated], probes.is_correct[is_mated], best_scores[~is_mated]
            )
            open_curves.append((title, experiment.styles[title], curve))
            entry["dir"], stranger_count = curve.get_tar(far), int((~is_mated).sum())
        split_rocs = [scores.roc for scores in each.get_split_scores() if scores.roc]
        eer = Estimate(roc.eer, compute_std([one.eer for one in split_rocs]))
        tar = Estimate(entry["tar"], compute_std([one.get_tar(far) for one in split_rocs]))
        rows.append([title, eer, 100 * roc.auc, tar, entry["dir"]])
    builder.text.append(
        f"{len(each.scores.genuine):,} genuine and {each.scores.impostor_total:,} impostor scores "
        "per recipe, pooled over the splits."
    )
    builder.figures += charts.create_verification_charts(valid, experiment.styles, builder.caption)
    if open_curves:
        labels = "Open-set identification", "DIR at rank 1 (%)"
        caption = experiment.create_caption(open_text, valid)
        builder.figures.append(
            charts.create_log_far_chart(*labels, open_curves, stranger_count, caption)
        )
        builder.text.append(f"DIR: {open_text}; {stranger_count:,} probes show those people.")
    if len(experiment.dataset.people) <= _MIN_ENROLLED_COUNT:
        builder.text.append("Open-set identification needs a third person, who is not trained on.")
    heading = ["Recipe", "EER (%)", "AUC (%)"]
    heading += [f"TAR at {far:g}% FAR (%)", f"DIR at {far:g}% FAR (%)"]
    best = find_best_cells(rows, {1: False, 2: True, 3: True, 4: True})
    caption = " ".join([builder.caption, *builder.text])
    builder.tables.append(Table("Verification", heading, rows, caption=caption, best=best))
    for metric, count in (("TAR", each.scores.impostor_total), ("DIR", stranger_count)):
        if 0 < count * experiment.request.far < 1:
            builder.text.append(
                f"{count:,} impostor scores cannot resolve a FAR of {far:g}%, so {metric} is "
                "given at no false accept."
            )


def _measure_errors(scores: ScoreSet, threshold: float) -> dict[str, Any]:
    """Return the JSON keys of one threshold. A rate is None without scores of its kind."""
    fmr, fnmr = map(float, scores.compute_error_rates(threshold))
    rates = {"fmr": fmr, "fnmr": fnmr, "hter": (fmr + fnmr) / 2}
    counts = {"genuine_count": len(scores.genuine), "impostor_count": scores.impostor_total}
    return (
        {"threshold": threshold}
        | {k: None if np.isnan(v) else v for k, v in rates.items()}
        | counts
    )


def _add_thresholds(
    builder: ReportBuilder, valid: dict[str, Evaluation], development: dict[str, Evaluation]
) -> None:
    """Add the errors on the test images at two thresholds from the development images."""
    far, rows = 100 * builder.data["far"], []
    for title in filter(valid.__contains__, development):
        scores, points = development[title].scores, {}
        criteria = [("far", f"FMR {far:g}%", scores.find_far_threshold(far))]
        if len(scores.genuine):
            criteria.insert(0, ("eer", "Equal error", scores.find_eer_threshold()))
        for key, label, threshold in criteria:
            points[key] = errors = _measure_errors(valid[title].scores, threshold)
            rates = (errors[name] for name in ("fmr", "fnmr", "hter"))
            rows.append([title, label, f"{threshold:.4g}", *rates])
        builder.entries[title]["thresholds"] = points
    heading = ["Recipe", "Set at", "Threshold", "FMR (%)", "FNMR (%)", "HTER (%)"]
    caption = (
        f"{builder.caption} Test errors at thresholds set on {len(scores.genuine):,} "
        f"genuine and {scores.impostor_total:,} impostor development scores."
    )
    builder.tables.insert(0, Table("Errors at development thresholds", heading, rows, 2, caption))


def _add_groups(
    builder: ReportBuilder, valid: dict[str, Evaluation], field_name: str, is_within_group: bool
) -> None:
    """Add each value's FMR and FNMR, at one threshold per recipe."""
    far, origin = 100 * builder.data["far"], "all test images"
    for title, each in valid.items():
        entry = builder.entries[title]
        if "thresholds" in entry:
            threshold, origin = entry["thresholds"]["far"]["threshold"], "the development images"
        else:
            threshold = each.scores.find_far_threshold(far)
        pooled = {
            value: ScoreSet.concatenate([result.group_scores[value] for result in each.results])
            for value in each.results[0].group_scores
        }
        entry["groups"] = groups = {
            value: _measure_errors(scores, threshold)
            for value, scores in pooled.items()
            if len(scores.genuine) + len(scores.impostor)
        }
    text = f"{builder.caption} One threshold per recipe, for an FMR of {far:g}% on {origin}."
    text += f" Impostors have the probe's {field_name}." * is_within_group
    for rate, kind in (("fmr", "impostor"), ("fnmr", "genuine")):
        counts = {value: errors[f"{kind}_count"] for value, errors in groups.items()}
        cells = {
            title: {
                value: errors[rate] for value, errors in builder.entries[title]["groups"].items()
            }
            for title in valid
        }
        if any(counts.values()):
            caption = f"{text} {comparison.describe_group_counts(counts, f'{kind} scores')}"
            title = f"{rate.upper()} (%) by {field_name}"
            builder.tables.append(
                charts.create_grid_table(title, field_name, cells, caption, False)
            )


def _create_histogram_panels(valid: dict[str, Evaluation], caption: str) -> Panels:
    panels = []
    for title, each in list(valid.items())[:_MAX_HISTOGRAM_PANELS]:
        scores = each.scores
        chart = charts.create_score_histograms(
            scores.genuine, scores.impostor, impostor_counts=scores.impostor_counts
        )
        panels.append(replace(chart, title=title))
    return Panels("Score histograms", panels, caption)
