"""LFW's pair protocol: are two images of one person, whom the method has never seen?"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import PurePath
from typing import Any

import numpy as np

from workbench.datasets.dataset import Dataset
from workbench.datasets.splits import Split
from workbench.evaluation import statistics
from workbench.evaluation.experiments import charts
from workbench.evaluation.experiments.captions import create_caption, create_titles
from workbench.evaluation.experiments.experiment import (
    RecipeExperiment,
    ReportBuilders,
    group_notes,
)
from workbench.evaluation.experiments.pair_file import Pair, PairList
from workbench.evaluation.experiments.score_export import ScoredExperiment, ScoreWriter
from workbench.evaluation.metrics import ScoreSet, find_best_threshold
from workbench.evaluation.split_runner import RecipeProgress, map_splits
from workbench.features.cache import FeatureCache
from workbench.recognition.recipe import Recipe
from workbench.recognition.training.fit import fit_model
from workbench.reporting.report import Estimate, Report, Table, find_best_cells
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


@dataclass(frozen=True, eq=False)
class _FoldResult:
    """The scores of one fold's pairs, from a model with at most `train_limit` images each."""

    train_limit: int
    scores: Array
    seconds: float
    notes: tuple[str, ...]


type _RecipeState = RecipeProgress[list[_FoldResult]]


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
) -> list[tuple[int, float]]:
    """Return for each fold a candidate's index and its accuracy on that fold.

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
        is_correct = (candidates[best][fold] > thresholds[best]) == labels
        selections.append((best, 100 * float(is_correct.mean())))
    return selections


@dataclass(frozen=True)
class PairVerification(RecipeExperiment, ScoredExperiment):
    """Verification of listed pairs by the cosine between the method's features."""

    kind = "pairs"

    pair_list: PairList

    @property
    def title(self) -> str:
        return "Pair verification"

    @classmethod
    def _get_decoders(cls) -> dict[str, Callable[[Any], Any]]:
        return super()._get_decoders() | {"pair_list": PairList.from_dict}

    def run(
        self, dataset: Dataset, cache: FeatureCache | None = None, writer: ScoreWriter | None = None
    ) -> ReportBuilders:
        cache = FeatureCache() if cache is None else cache
        pair_rows = find_pair_rows(dataset, self.pair_list)
        splits = [
            {
                limit: create_pair_split(dataset, fold, rows, limit, self.recipes[0].seed)
                for limit in TRAIN_LIMITS
            }
            for fold, rows in zip(self.pair_list.folds, pair_rows, strict=True)
        ]

        def score_pairs(recipe: Recipe, fold: int, train_limit: int) -> _FoldResult:
            split, rows = splits[fold][train_limit], pair_rows[fold]
            model = fit_model(dataset, recipe, split.train, cache)
            features = model.transform_rows(dataset, split.test, cache)
            if recipe.mirror:
                mirrored_faces = [dataset.faces[row].mirror() for row in split.test]
                features = (features + model.transform_faces(mirrored_faces, cache)) / 2
            features = normalize_rows(features - model.prototypes.mean(axis=0))
            is_complete = (rows != _NO_FACE).all(axis=1)
            first, second = features[np.searchsorted(split.test, rows[is_complete]).T]
            scores = np.full(len(rows), _NO_FACE_SCORE)
            scores[is_complete] = np.vecdot(first, second)
            return _FoldResult(train_limit, scores, model.seconds, tuple(model.notes))

        def score_fold(index: int, recipe: Recipe, fold: int) -> list[_FoldResult]:
            results = [score_pairs(recipe, fold, TRAIN_LIMITS[0])]
            with suppress(WorkbenchError):  # Some methods need several images of a person.
                results += [score_pairs(recipe, fold, limit) for limit in TRAIN_LIMITS[1:]]
            return results

        largest_splits = [by_limit[TRAIN_LIMITS[0]] for by_limit in splits]
        states: list[_RecipeState] = []
        for states in map_splits(dataset, self.recipes, largest_splits, cache, score_fold):
            if max(len(state.results) for state in states) > 1:
                yield partial(self._create_report, dataset, pair_rows, states)
        if writer:
            writer.write_rows(_SCORE_HEADING, self._iterate_score_rows(states))

    def _select_results(self, state: _RecipeState) -> tuple[list[_FoldResult], list[float]]:
        """Return the selected result and the accuracy of each finished fold."""
        folds = self.pair_list.folds[: len(state.results)]
        is_genuine = [np.array([pair.is_genuine for pair in fold]) for fold in folds]
        candidates = list(zip(*state.results, strict=False))  # Those that every fold has.
        scores = [[result.scores for result in results] for results in candidates]
        selections = cross_validate_thresholds(scores, is_genuine)
        results = [candidates[index][fold] for fold, (index, _) in enumerate(selections)]
        return results, [accuracy for _, accuracy in selections]

    def _iterate_score_rows(self, states: Sequence[_RecipeState]) -> Iterable[Sequence[Any]]:
        titles = create_titles([state.recipe for state in states], self.titles)
        for title, state in zip(titles, states, strict=True):
            for fold, result in enumerate(self._select_results(state)[0]):
                pairs = zip(self.pair_list.folds[fold], result.scores.tolist(), strict=True)
                for pair, score in pairs:
                    yield title, fold + 1, *pair[:4], int(pair.is_genuine), score

    def _create_report(
        self, dataset: Dataset, pair_rows: list[Array], states: list[_RecipeState]
    ) -> Report:
        titles = create_titles([state.recipe for state in states], self.titles)
        folds = self.pair_list.folds[: max(len(state.results) for state in states)]
        all_genuine = np.array([pair.is_genuine for fold in folds for pair in fold])
        pair_count = len(all_genuine)
        entries, rows, score_sets = [], [], []
        notes: dict[str, list[str]] = {}
        for title, style, state in zip(titles, self.get_styles(), states, strict=True):
            entry: dict[str, Any] = {"title": title, "recipe": state.recipe.as_dict()}
            if state.error:
                entries.append(entry | {"accuracy": None, "error": state.error})
                continue
            results, accuracies = self._select_results(state)
            pooled = np.concatenate([result.scores for result in results])
            limit, fold_count = Counter(result.train_limit for result in results).most_common(1)[0]
            notes[title] = [
                f"the other folds chose at most {format_count(limit, 'training image')} per person "
                f"in {fold_count} of {len(results)} folds.",
                *(note for result in results for note in result.notes),
            ]
            score_set = ScoreSet(pooled[all_genuine], pooled[~all_genuine])
            roc, mean = score_set.roc, float(np.mean(accuracies))
            entry |= {"accuracy": mean, "std": statistics.compute_std(accuracies)}
            entry |= {"accuracies": accuracies, "eer": roc and roc.eer, "auc": roc and roc.auc}
            entry["seconds"] = float(np.median([result.seconds for result in results]))
            entries.append(entry | {"tested": pair_count, "fingerprint": dataset.fingerprint})
            rows.append([title, Estimate(mean, entry["std"]), entry["eer"], roc and 100 * roc.auc])
            score_sets.append((title, style, score_set))
        split_text = (
            f"{pair_count:,} pairs of {self.pair_list.file_name} in {len(folds)} folds, each "
            "scored by a model of other people at the other folds' best threshold"
        )
        if len(folds) < len(self.pair_list.folds):
            split_text += f" ({len(folds)} of {len(self.pair_list.folds)} done)"
        valid_recipes = [state.recipe for state in states if not state.error]
        caption = create_caption(dataset, split_text, valid_recipes, list(notes))
        text = [caption]
        if missing_count := sum(int((each == _NO_FACE).any(axis=1).sum()) for each in pair_rows):
            text.append(
                f"{format_count(missing_count, 'pair')} with an image that the import skipped: "
                "judged to show two people."
            )
        text += group_notes(
            (title, state.error, notes.get(title, []))
            for title, state in zip(titles, states, strict=True)
        )
        heading = ["Recipe", "Accuracy (%)", "EER (%)", "AUC (%)"]
        best = find_best_cells(rows, {1: True, 2: False, 3: True})
        return Report(
            self.title,
            text,
            [Table(self.title, heading, rows, caption=caption, best=best)],
            charts.create_verification_charts(score_sets, caption),
            [state.recipe.as_dict() for state in states],
            {"results": entries, "split": split_text, "fingerprint": dataset.fingerprint},
        )
