"""Verification and open-set identification, from each method's own scores."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from workbench.datasets.dataset import Dataset
from workbench.datasets.splits import (
    Conditions,
    Split,
    SplitProtocol,
    format_conditions,
    get_groups_by_person,
    match_conditions,
)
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


def get_default_development(dataset: Dataset, protocol: SplitProtocol) -> Conditions:
    """Return a given split's validation partition, if there is also a test partition."""
    has_both = {"validation", "test"} <= dataset.metadata_counts.get("partition", {}).keys()
    is_given = has_both and protocol.resolve_kind(dataset) == "given"
    return (("partition", ("validation",)),) if is_given else ()


def _separate_development_rows(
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
    if members.sum() > len(people):  # Someone has images with two values.
        members[:] = True
    return dict(zip(masks, zip(masks.values(), members, strict=True), strict=True))


def verify_scores(experiment: Experiment) -> ReportBuilders:
    """Score each test image against every person: its own (genuine) and the others (impostor)."""
    request, dataset = experiment.request, experiment.dataset
    protocol, seed = request.protocol, request.protocol.seed
    conditions = request.development_where or get_default_development(dataset, protocol)
    if len(dataset.people) < 2:
        raise WorkbenchError("Verification needs impostor scores; add a second person.")
    if len(dataset.people) < 3 and request.normalize_scores:
        raise WorkbenchError("normalize_scores makes two people's scores ±1; add a third person.")
    has_genuine = any(len(own) > 1 for own in get_groups_by_person(dataset.labels, dataset.groups))
    if has_genuine or not protocol.group_by:
        all_splits, split_text = protocol.create_splits(dataset), protocol.describe(dataset)
    else:
        all_splits = _create_stranger_splits(dataset, protocol.repeats, seed)
        split_text = f"{protocol.repeats} random halves of the people enrolled, seed {seed}"
    groups = _get_score_groups(dataset, protocol.group_by) if protocol.group_by else {}
    splits, development_splits = _separate_development_rows(dataset, all_splits, conditions)
    development: list[Evaluation] = []
    if conditions:
        split_text += f"; {' and '.join(format_conditions(conditions))} only sets the threshold"
        partial_results = experiment.evaluate_splits(development_splits, DEVELOPMENT_SUFFIX)
        development = get_final_result(partial_results)

    def create_report(
        evaluations: list[Evaluation], open_set: list[Evaluation], open_text: str
    ) -> Report:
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

    for evaluations in experiment.evaluate_splits(splits, "", score_groups=groups):
        yield partial(create_report, evaluations, [], "")
    if is_leave_one_out(dataset, splits):  # A split with one probe has no stranger to add.
        protocol = replace(protocol, kind="k-fold", train_where=(), test_where=())
        all_splits = protocol.create_splits(dataset)
    closed_splits, _ = _separate_development_rows(dataset, all_splits, conditions)
    if open_splits := has_genuine and create_open_set_splits(dataset, closed_splits, seed):
        text = f"{protocol.describe(dataset)}, with a third of the tested people not trained on"
        for open_set in experiment.evaluate_splits(open_splits, OPEN_SET_SUFFIX, keep_scores=False):
            yield partial(create_report, evaluations, open_set, text)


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
            best_scores = probes.concatenate("best_scores")
            is_mated = probes.concatenate("ranks") > 0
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
    fmr, fnmr = (None if np.isnan(r) else float(r) for r in scores.compute_error_rates(threshold))
    return {
        "threshold": threshold,
        "fmr": fmr,
        "fnmr": fnmr,
        "hter": None if fmr is None or fnmr is None else (fmr + fnmr) / 2,
        "genuine_count": len(scores.genuine),
        "impostor_count": scores.impostor_total,
    }


def _add_thresholds(
    builder: ReportBuilder, valid: dict[str, Evaluation], development: dict[str, Evaluation]
) -> None:
    """Add the errors on the test images at two thresholds from the development images."""
    far, rows = 100 * builder.data["far"], defaultdict[str, list[Any]](list)
    for title in filter(valid.__contains__, development):
        scores, points = development[title].scores, {}
        thresholds = {"eer": scores.find_eer_threshold()} if len(scores.genuine) else {}
        for key, threshold in (thresholds | {"far": scores.find_far_threshold(far)}).items():
            points[key] = errors = _measure_errors(valid[title].scores, threshold)
            rates = (errors[name] for name in ("fmr", "fnmr", "hter"))
            rows[key].append([title, f"{threshold:.4g}", *rates])
        builder.entries[title]["thresholds"] = points
    text = (
        "FMR, FNMR and HTER are those of the test images. The thresholds were set on "
        f"the development images' {len(scores.genuine):,} genuine and {scores.impostor_total:,} "
        "impostor scores."
    )
    builder.text.insert(0, text)
    heading = ["Recipe", "Threshold", "FMR (%)", "FNMR (%)", "HTER (%)"]
    titles = {"eer": "Errors at the development EER", "far": f"Errors at {far:g}% development FMR"}
    builder.tables[:0] = [
        Table(
            titles[key],
            heading,
            own,
            2,
            f"{builder.caption} {text}",
            find_best_cells(own, {4: False}),
        )
        for key, own in rows.items()
    ]


def _add_groups(
    builder: ReportBuilder, valid: dict[str, Evaluation], field_name: str, is_within_group: bool
) -> None:
    """Add each value's FMR and FNMR, at one threshold per recipe."""
    far, origin, errors = 100 * builder.data["far"], "all test images", {}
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
        entry["groups"] = errors[title] = {
            value: _measure_errors(scores, threshold)
            for value, scores in pooled.items()
            if len(scores.genuine) + len(scores.impostor)
        }
    text = f"Groups share one threshold per recipe, for an FMR of {far:g}% on {origin}."
    text += f" Impostors have the probe's {field_name}." * is_within_group
    builder.text.append(text)
    for rate, kind in (("fmr", "impostor"), ("fnmr", "genuine")):
        counts = {value: each[f"{kind}_count"] for value, each in errors[title].items()}
        if any(counts.values()):
            cells = {t: {value: own[value][rate] for value in own} for t, own in errors.items()}
            count_text = comparison.describe_group_counts(counts, f"{kind} scores")
            labels = f"{rate.upper()} (%) by {field_name}", field_name
            caption = f"{builder.caption} {text} {count_text}"
            builder.tables.append(charts.create_grid_table(*labels, cells, caption, False))


def _create_histogram_panels(valid: dict[str, Evaluation], caption: str) -> Panels:
    panels = []
    for title, each in list(valid.items())[:_MAX_HISTOGRAM_PANELS]:
        scores = each.scores
        chart = charts.create_score_histograms(
            scores.genuine, scores.impostor, impostor_counts=scores.impostor_counts
        )
        panels.append(replace(chart, title=title))
    return Panels("Score histograms", panels, caption)
