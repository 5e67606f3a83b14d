"""LFW's pair protocol: are two images of one person, whom the method has never seen?"""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import PurePath

import numpy as np

from workbench.datasets.dataset import Dataset
from workbench.datasets.splits import Split
from workbench.evaluation.experiments import charts
from workbench.evaluation.experiments.comparison import summarize_accuracy
from workbench.evaluation.experiments.experiment import Experiment, ReportBuilders
from workbench.evaluation.experiments.pair_file import Pair, PairList
from workbench.evaluation.metrics import ScoreSet, find_best_threshold
from workbench.evaluation.results import Evaluation, SplitResult
from workbench.evaluation.split_runner import map_splits
from workbench.recognition.recipe import Recipe
from workbench.recognition.training.fit import fit_model
from workbench.reporting.report import Report
from workbench.utils.arrays import Array, group_indices, normalize_rows
from workbench.utils.errors import WorkbenchError
from workbench.utils.text import format_count

MAX_TRAIN_IMAGES = 2000
# Limits on the training images per person. Learning the within-person variation helps weak
# features, but can remove identity from an embedding, so the other folds choose between them.
TRAIN_LIMITS = (10, 1)

_NO_FACE = -1
_NO_FACE_SCORE = -1.0  # The lowest cosine, so the pair is judged to show two people.
_TRAILING_NUMBER = re.compile(r"(.*?)[_ -]?([0-9]{1,9})")
_SCORE_HEADING = (
    *("recipe", "fold", "first_person", "first_number", "second_person", "second_number"),
    *("genuine", "score"),
)


def _normalize_person(name: str) -> str:
    return name.replace("_", " ").casefold()


def _get_image_keys(path: str, person: str) -> list[tuple[str, int]]:
    """Return the (person, number) keys of "Ann_Lee/Ann_Lee_0003.jpg" or "Ann_Lee/3.jpg"."""
    if not (match := _TRAILING_NUMBER.fullmatch(PurePath(path).stem)):
        return []
    return [(_normalize_person(name), int(match[2])) for name in (person, match[1]) if name]


def find_pair_rows(dataset: Dataset, pair_list: PairList) -> list[Array]:
    """Return per fold an (n_pairs, 2) array of rows, with -1 for an image that was skipped."""
    rows: dict[tuple[str, int], list[int]] = {}
    for row, (face, name) in enumerate(zip(dataset.faces, dataset.names, strict=True)):
        for key in dict.fromkeys(_get_image_keys(face.source, name)):
            rows.setdefault(key, []).append(row)
    for skipped in dataset.skipped:
        for key in _get_image_keys(str(skipped.path), PurePath(skipped.path).parent.name):
            rows.setdefault(key, [_NO_FACE])

    def find_row(name: str, number: int, line_number: int) -> int:
        candidates = rows.get((_normalize_person(name), number), [])
        if len(candidates) != 1:
            problem = "is ambiguous in" if candidates else "is not in"
            raise WorkbenchError(
                f"Line {line_number} of {pair_list.file_name} names image {number} of "
                f"{name!r:.60}, which {problem} {dataset.title}; file names must end in that "
                "number, as Ann_Lee/Ann_Lee_0001.jpg does."
            )
        return candidates[0]

    return [
        np.array(
            [[find_row(*p[:2], p.line_number), find_row(*p[2:4], p.line_number)] for p in fold]
        )
        for fold in pair_list.folds
    ]


def create_pair_split(
    dataset: Dataset, fold: Sequence[Pair], pair_rows: Array, train_limit: int, seed: int
) -> Split:
    """Test on the images of a fold, and train only on people who do not appear in it.

    People are drawn at random, with up to `train_limit` images each, until
    there are `MAX_TRAIN_IMAGES` images.
    """
    test = np.unique(pair_rows[pair_rows != _NO_FACE])
    names = {_normalize_person(name) for pair in fold for name in (pair[0], pair[2])}
    named = [label for label, name in enumerate(dataset.people) if _normalize_person(name) in names]
    is_scored = np.isin(dataset.labels, np.union1d(dataset.labels[test], named))
    eligible = np.flatnonzero(~np.isin(dataset.groups, dataset.groups[is_scored]))
    if len(np.unique(dataset.labels[eligible])) < 2:
        raise WorkbenchError(
            "A method is trained only on people outside the fold that it scores, and the fold at "
            f"line {fold[0].line_number} leaves fewer than two."
        )
    rng = np.random.default_rng(seed)
    people = [
        rng.permutation(eligible[indices])[:train_limit]
        for indices in group_indices(dataset.labels[eligible])
    ]
    order = rng.permutation(len(people))
    return Split(np.sort(np.concatenate([people[i] for i in order])[:MAX_TRAIN_IMAGES]), test)


def cross_validate_thresholds(
    candidates: Sequence[Sequence[Array]], is_genuine: Sequence[Array]
) -> list[tuple[int, Array]]:
    """Return for each fold a candidate's index, and which of its pairs that judges correctly.

    `candidates` holds alternative scores for every fold. The candidate and the threshold are
    those with the highest accuracy on the other folds.
    """
    selections = []
    for fold, labels in enumerate(is_genuine):
        other_labels = np.concatenate([*is_genuine[:fold], *is_genuine[fold + 1 :]])
        thresholds, correct_counts = [], []
        for scores in candidates:
            other_scores = np.concatenate([*scores[:fold], *scores[fold + 1 :]])
            thresholds.append(find_best_threshold(other_scores, other_labels))
            correct_counts.append(((other_scores > thresholds[-1]) == other_labels).sum())
        best = int(np.argmax(correct_counts))
        selections.append((best, (candidates[best][fold] > thresholds[best]) == labels))
    return selections


def _score_pairs(
    experiment: Experiment, recipe: Recipe, split: Split, pair_rows: Array
) -> SplitResult:
    """Return a result whose `best_scores` are the cosines between each pair's features."""
    dataset, cache = experiment.dataset, experiment.cache
    model = fit_model(dataset, recipe, split.train, cache)
    features = model.transform_rows(dataset, split.test, cache)
    if recipe.mirror:
        mirrored_faces = [dataset.faces[row].mirror() for row in split.test]
        features = (features + model.transform_faces(mirrored_faces, cache)) / 2
    features = normalize_rows(features - model.prototypes.mean(axis=0))
    is_complete = (pair_rows != _NO_FACE).all(axis=1)
    first, second = features[np.searchsorted(split.test, pair_rows[is_complete]).T]
    scores = np.full(len(pair_rows), _NO_FACE_SCORE)
    scores[is_complete] = np.vecdot(first, second)
    notes = [*model.notes]
    if not model.has_feature_space:
        notes.append("it has no feature space, so its scores for the trained people are compared.")
    return SplitResult(recipe, best_scores=scores, seconds=model.seconds, notes=notes)


def _apply_thresholds(evaluation: Evaluation, pair_list: PairList) -> Evaluation:
    """Reduce the results for all `TRAIN_LIMITS` to one per fold, in which a probe is a pair."""
    if evaluation.error:
        return evaluation
    candidates = [evaluation.results[i :: len(TRAIN_LIMITS)] for i in range(len(TRAIN_LIMITS))]
    folds = pair_list.folds[: len(candidates[0])]
    is_genuine = [np.array([pair.is_genuine for pair in fold]) for fold in folds]
    scores = [[result.best_scores for result in results] for results in candidates]
    results = []
    for fold, (index, is_correct) in enumerate(cross_validate_thresholds(scores, is_genuine)):
        limit = format_count(TRAIN_LIMITS[index], "training image")
        results.append(
            replace(
                candidates[index][fold],
                rows=sum(map(len, folds[:fold])) + np.arange(len(is_correct)),
                ranks=np.where(is_correct, 1, 2),
                test_train_ratio=1 / (len(folds) - 1),
                scores=ScoreSet.from_matrix(scores[index][fold], is_genuine[fold]),
                tuning_note=f"the other folds chose at most {limit} per person",
            )
        )
    return replace(evaluation, results=tuple(results))


def verify_pairs(experiment: Experiment) -> ReportBuilders:
    """Verify the listed pairs by the cosine between the method's features."""
    request, dataset = experiment.request, experiment.dataset
    pair_list = request.pair_list
    assert pair_list
    pair_rows = find_pair_rows(dataset, pair_list)
    splits = [
        [
            create_pair_split(dataset, *fold, limit, request.recipes[0].seed)
            for limit in TRAIN_LIMITS
        ]
        for fold in zip(pair_list.folds, pair_rows, strict=True)
    ]

    def score_fold(index: int, recipe: Recipe, fold: int) -> list[SplitResult]:
        largest, smallest = splits[fold]
        result = _score_pairs(experiment, recipe, largest, pair_rows[fold])
        try:
            return [result, _score_pairs(experiment, recipe, smallest, pair_rows[fold])]
        except WorkbenchError:  # Some methods need several images of a person.
            return [result, result]

    largest_splits = [largest for largest, _ in splits]
    for each in map_splits(dataset, request.recipes, largest_splits, experiment.cache, score_fold):
        if max(len(evaluation.results) for evaluation in each) > len(TRAIN_LIMITS):
            yield partial(_create_report, experiment, pair_list, pair_rows, each)
    if experiment.writer:
        rows = (
            (title, fold + 1, *pair[:4], int(pair.is_genuine), score)
            for title, evaluation in experiment.select_valid(each).items()
            for fold, result in enumerate(_apply_thresholds(evaluation, pair_list).results)
            for pair, score in zip(pair_list.folds[fold], result.best_scores.tolist(), strict=True)
        )
        experiment.writer.write_rows(_SCORE_HEADING, rows)


def _create_report(
    experiment: Experiment, pair_list: PairList, pair_rows: list[Array], results: list[Evaluation]
) -> Report:
    evaluations = [_apply_thresholds(each, pair_list) for each in results]
    pair_count, valid = sum(map(len, pair_rows)), experiment.select_valid(evaluations)
    split_text = (
        f"{pair_count:,} pairs of {pair_list.file_name} in {len(pair_rows)} folds, each scored by "
        "a model of other people at the other folds' best threshold"
    )
    builder = experiment.start_report(evaluations, split_text, len(pair_rows))
    summarize_accuracy(builder, valid, np.arange(pair_count), experiment.request.title)
    builder.figures += charts.create_verification_charts(valid, experiment.styles, builder.caption)
    if missing_count := sum(int((each == _NO_FACE).any(axis=1).sum()) for each in pair_rows):
        builder.text.append(
            f"{format_count(missing_count, 'pair')} with an image that the import skipped: "
            "judged to show two people."
        )
    return builder.create_report()
