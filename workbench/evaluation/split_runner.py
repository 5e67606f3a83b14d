"""Several recipes on one series of splits. A recipe that fails does not stop the others."""

import functools
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from workbench.datasets.dataset import Dataset
from workbench.datasets.splits import Split
from workbench.detection.face import Face
from workbench.evaluation import statistics
from workbench.evaluation.label_scores import LabelScorer, SharingKey, get_sharing_key
from workbench.evaluation.metrics import MAX_IMPOSTOR_SCORES, RocCurve, ScoreSet
from workbench.evaluation.tuning import tune_recipe
from workbench.features.cache import FeatureCache
from workbench.methods.registry import METHODS
from workbench.recognition.recipe import Recipe
from workbench.recognition.resolution import get_recipe_extractors, resolve_recipe
from workbench.recognition.training.cross_validation import (
    compute_held_out_scores,
    supports_closed_form,
)
from workbench.recognition.training.fit import fit_model
from workbench.recognition.training.fitted_model import FittedModel
from workbench.recognition.training.memory import check_memory
from workbench.recognition.trial import Trial, compute_ranks, run_trial
from workbench.utils.arrays import Array
from workbench.utils.errors import WorkbenchError
from workbench.utils.parallel import MAX_WORKERS, map_parallel

# Above this many leave-one-out splits, a method with a closed form is fitted once.
MAX_REFITTED_SPLITS = 50

_MAX_FEATURE_COUNTS = 40
_MAX_PARTIAL_RESULTS = 200
_MIN_IMPOSTOR_SCORES = 200  # Per split.

# Receives the recipe index, split index, test rows, class labels and score matrix.
type ScoreSink = Callable[[int, int, Array, Array, Array], None]
# Per split: a rate in per cent, and the number of test images behind it.
type Rates = tuple[Array, Array]


@dataclass(frozen=True, eq=False)
class _SplitScores:
    """The scores of a split's test images; columns follow `classes`."""

    recipe: Recipe
    classes: Array
    scores: Array
    seconds: float
    notes: tuple[str, ...] = ()
    feature_accuracies: dict[int, float] = field(default_factory=dict)

    @classmethod
    def from_model(cls, model: FittedModel, scores: Array) -> _SplitScores:
        return cls(model.recipe, model.classes, scores, model.seconds, tuple(model.notes))


@dataclass(frozen=True, eq=False)
class SplitResult:
    """The part of a trial that an evaluation keeps: a few numbers per test image.

    `feature_accuracies` maps a number of leading features to the accuracy with them.
    """

    rows: Array
    train_count: int
    recipe: Recipe
    ranks: Array
    predicted_labels: Array
    scores: ScoreSet | None
    seconds: float
    notes: tuple[str, ...]
    feature_accuracies: dict[int, float] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Evaluation:
    """One recipe's results in split order, or its `error`. Rates are in per cent."""

    recipe: Recipe
    results: tuple[SplitResult, ...] = ()
    error: str = ""
    is_leave_one_out: bool = False

    def concatenate(self, attribute: str) -> Array:
        """Join a per-image attribute of `results` over all splits."""
        return np.concatenate([getattr(result, attribute) for result in self.results])

    @functools.cached_property
    def test_counts(self) -> Array:
        return np.array([len(result.rows) for result in self.results])

    def get_accuracies(self, rank: int = 1) -> Array:
        return np.array([100 * (result.ranks <= rank).mean() for result in self.results])

    def get_rates(self, rank: int = 1) -> Rates:
        """Return the accuracies within `rank`; leave-one-out counts as one split."""
        if self.is_leave_one_out:
            ranks = self.concatenate("ranks")
            return np.array([100 * (ranks <= rank).mean()]), np.array([len(ranks)])
        return self.get_accuracies(rank), self.test_counts

    @property
    def accuracy(self) -> float:
        return 100 * float((self.concatenate("ranks") == 1).mean())

    @functools.cached_property
    def scores(self) -> ScoreSet:
        """The scores of all splits, pooled."""
        return ScoreSet.concatenate([result.scores for result in self.results if result.scores])

    @property
    def roc(self) -> RocCurve | None:
        return self.scores.roc

    @property
    def seconds(self) -> float:
        return float(np.median([result.seconds for result in self.results]))

    @property
    def notes(self) -> list[str]:
        return list(dict.fromkeys(note for result in self.results for note in result.notes))

    def as_dict(self) -> dict[str, Any]:
        """Return the keys that `evaluate --json` prints."""
        if self.error:
            return {"accuracy": None, "error": self.error, "recipe": self.recipe.as_dict()}
        accuracies = self.get_accuracies()
        return {
            "accuracy": self.accuracy,
            "std": statistics.compute_std(accuracies) or 0.0,
            "accuracies": accuracies.tolist(),
            "correct": int((self.concatenate("ranks") == 1).sum()),
            "tested": int(self.test_counts.sum()),
            "eer": self.roc.eer if self.roc else None,
            "auc": self.roc.auc if self.roc else None,
            "seconds": self.seconds,
            "recipe": self.recipe.as_dict(),
        }


@dataclass(frozen=True, eq=False)
class RecipeProgress[T]:
    """A resolved recipe, and either its results for the splits so far or its error."""

    recipe: Recipe
    results: tuple[T, ...]
    error: str


def map_splits[T](
    dataset: Dataset,
    recipes: Sequence[Recipe],
    splits: Sequence[Split],
    cache: FeatureCache,
    run_job: Callable[[int, Recipe, int], T],
    max_workers: int = MAX_WORKERS,
) -> Iterator[list[RecipeProgress[T]]]:
    """Call `run_job(recipe_index, resolved_recipe, split_index)` in parallel for every pair.

    Yields the progress of all recipes after complete splits. A `WorkbenchError` ends only its
    own recipe, and is raised if no recipe is left.
    """
    resolved, errors = list(recipes), dict[int, WorkbenchError]()
    train_count = max(len(split.train) for split in splits)
    prepared_keys = set()
    for index, recipe in enumerate(recipes):
        try:
            resolved[index] = recipe = resolve_recipe(recipe, dataset)
            fit_count = check_memory(len(dataset), len(dataset.people), recipe, train_count)
            max_workers = min(max_workers, fit_count)
            for extractor in get_recipe_extractors(recipe):
                if extractor.cache_key not in prepared_keys:  # Workers cannot report progress.
                    cache.get_features(extractor, dataset.faces)
                    prepared_keys.add(extractor.cache_key)
        except WorkbenchError as error:
            errors[index] = error

    def try_job(job: tuple[int, int]) -> T | WorkbenchError:
        split_index, index = job
        try:
            return errors.get(index) or run_job(index, resolved[index], split_index)
        except WorkbenchError as error:
            return error

    jobs = [(split, index) for split in range(len(splits)) for index in range(len(recipes))]
    results: list[list[T]] = [[] for _ in recipes]
    interval = 1 + len(splits) // _MAX_PARTIAL_RESULTS
    for job_index, result in enumerate(map_parallel(try_job, jobs, "Evaluating", max_workers)):
        split_index, index = jobs[job_index]
        if isinstance(result, WorkbenchError):
            errors.setdefault(index, result)
        else:
            results[index].append(result)
        if len(errors) == len(recipes):
            raise errors[0]
        if index == len(recipes) - 1 and (len(splits) - 1 - split_index) % interval == 0:
            yield [
                RecipeProgress(recipe, (), str(errors[i]))
                if i in errors
                else RecipeProgress(recipe, tuple(results[i]), "")
                for i, recipe in enumerate(resolved)
            ]


def is_leave_one_out(dataset: Dataset, splits: Sequence[Split]) -> bool:
    """Return whether each of several splits tests one group and trains on all other rows."""
    return len(splits) > 1 and all(
        len(split.train) + len(split.test) == len(dataset)
        and np.ptp(dataset.groups[split.test]) == 0
        for split in splits
    )


def _get_feature_counts(max_count: int) -> list[int]:
    if max_count <= _MAX_FEATURE_COUNTS:
        return list(range(1, max_count + 1))
    return sorted({round(count) for count in np.geomspace(1, max_count, _MAX_FEATURE_COUNTS)})


def _compute_feature_accuracies(trial: Trial) -> dict[int, float]:
    if not METHODS[trial.recipe.method].has_feature_space:
        return {}
    counts = _get_feature_counts(trial.features.shape[1])
    return {count: 100 * float((trial.compute_ranks(count) == 1).mean()) for count in counts}


@dataclass(frozen=True, eq=False)
class Evaluator:
    """Evaluates recipes on `splits` of `dataset`.

    Attributes
    ----------
    tune : bool
        Choose each split's settings from its own training images.
    keep_scores : bool
        Keep genuine and impostor scores, for verification metrics.
    sweep_features : bool
        Also measure the accuracy at each number of leading features.
    score_sink : callable or None
        Receives every score matrix, in split order.
    shares_measures : bool
        The recipes differ mostly in gamma or ridge, so `LabelScorer` replaces fits where it can.
    """

    dataset: Dataset
    splits: Sequence[Split]
    cache: FeatureCache
    tune: bool = False
    keep_scores: bool = True
    sweep_features: bool = False
    score_sink: ScoreSink | None = None
    shares_measures: bool = False

    @functools.cached_property
    def _is_leave_one_out(self) -> bool:
        return is_leave_one_out(self.dataset, self.splits)

    def evaluate_recipes(self, recipes: Sequence[Recipe]) -> Iterator[list[Evaluation]]:
        """Yield the evaluation of every recipe so far, as splits complete."""
        is_single_fit = (
            len(self.splits) > MAX_REFITTED_SPLITS
            and not (self.tune or self.sweep_features)
            and self._is_leave_one_out
        )
        get_held_out_scores = functools.cache(self._compute_held_out_scores)

        @functools.lru_cache(MAX_WORKERS)
        def get_label_scorer(key: SharingKey, split: Split) -> LabelScorer:
            return LabelScorer(self.dataset, key, split, self.cache)

        def score_split(recipe: Recipe, split: Split) -> _SplitScores:
            if is_single_fit and supports_closed_form(recipe):
                held_out = get_held_out_scores(recipe)
                return replace(held_out, scores=held_out.scores[split.test])
            if self.shares_measures and (key := get_sharing_key(self.dataset, recipe, split)):
                scorer, start_time = get_label_scorer(key, split), time.perf_counter()
                if result := scorer.compute_scores(recipe):
                    scores, notes = result
                    seconds = time.perf_counter() - start_time
                    return _SplitScores(recipe, scorer.classes, scores, seconds, tuple(notes))
            trial = run_trial(self.dataset, self.select_recipe(recipe, split), split, self.cache)
            accuracies = _compute_feature_accuracies(trial) if self.sweep_features else {}
            scored = _SplitScores.from_model(trial.model, trial.scores)
            return replace(scored, feature_accuracies=accuracies)

        def run_job(index: int, recipe: Recipe, split_index: int) -> SplitResult:
            split = self.splits[split_index]
            scored = score_split(recipe, split)
            if self.score_sink:
                self.score_sink(index, split_index, split.test, scored.classes, scored.scores)
            return self._summarize_scores(split, scored)

        # A sink needs its scores in order, and the single fit must not start in several threads.
        is_serial = self.score_sink or (
            is_single_fit
            and any(
                METHODS[r.method].has_closed_form_validation for r in recipes if r.method in METHODS
            )
        )
        for states in self._map_splits(recipes, run_job, 1 if is_serial else MAX_WORKERS):
            yield [Evaluation(s.recipe, s.results, s.error, self._is_leave_one_out) for s in states]

    def evaluate_probe_sets(
        self, recipes: Sequence[Recipe], probe_sets: Sequence[Sequence[Face]]
    ) -> Iterator[list[list[Evaluation]]]:
        """Train on the dataset, and test on each probe set, which has one face per row.

        Yields evaluations indexed by recipe, then by probe set. Each split is fitted once.
        """

        def score_probes(model: FittedModel, split: Split, faces: Sequence[Face]) -> SplitResult:
            features = model.transform_faces([faces[row] for row in split.test], self.cache)
            scored = _SplitScores.from_model(model, model.score_features(features))
            return self._summarize_scores(split, scored)

        def run_job(index: int, recipe: Recipe, split_index: int) -> list[SplitResult]:
            split = self.splits[split_index]
            model = fit_model(
                self.dataset, self.select_recipe(recipe, split), split.train, self.cache
            )
            return [score_probes(model, split, faces) for faces in probe_sets]

        for states in self._map_splits(recipes, run_job, MAX_WORKERS):
            yield [
                [
                    Evaluation(
                        state.recipe,
                        tuple(results[index] for results in state.results),
                        state.error,
                        self._is_leave_one_out,
                    )
                    for index in range(len(probe_sets))
                ]
                for state in states
            ]

    def select_recipe(self, recipe: Recipe, split: Split) -> Recipe:
        """Return `recipe`, tuned on the training rows of `split` if `tune` is set."""
        return tune_recipe(self.dataset, recipe, split.train, self.cache) if self.tune else recipe

    def _map_splits[T](
        self, recipes: Sequence[Recipe], run_job: Callable[[int, Recipe, int], T], max_workers: int
    ) -> Iterator[list[RecipeProgress[T]]]:
        return map_splits(self.dataset, recipes, self.splits, self.cache, run_job, max_workers)

    def _compute_held_out_scores(self, recipe: Recipe) -> _SplitScores:
        """The automatic gamma of this single fit sees every image, but no test label."""
        start_time = time.perf_counter()
        scores = compute_held_out_scores(self.dataset, recipe, cache=self.cache)
        classes = np.arange(len(self.dataset.people))
        return _SplitScores(recipe, classes, scores, time.perf_counter() - start_time)

    def _summarize_scores(self, split: Split, scored: _SplitScores) -> SplitResult:
        scores = scored.scores
        columns = np.searchsorted(scored.classes, self.dataset.labels[split.test])
        max_count = max(MAX_IMPOSTOR_SCORES // len(self.splits), _MIN_IMPOSTOR_SCORES)
        return SplitResult(
            split.test,
            len(split.train),
            scored.recipe,
            compute_ranks(scores, columns),
            scored.classes[scores.argmax(axis=1)],
            ScoreSet.from_matrix(scores, columns, max_count) if self.keep_scores else None,
            scored.seconds,
            scored.notes,
            scored.feature_accuracies,
        )


def compute_p_value(dataset: Dataset, first: Evaluation, second: Evaluation) -> tuple[float, str]:
    """Return the p-value of the difference in accuracy on shared splits, and the test's name."""
    differences = first.get_rates()[0] - second.get_rates()[0]
    # Equal differences give the t-test no variance estimate, so the images are tested instead.
    if np.ptp(differences) < 1e-9:
        groups = dataset.groups[first.concatenate("rows")]
        first_correct, second_correct = (e.concatenate("ranks") == 1 for e in (first, second))
        return statistics.compute_sign_test(
            first_correct, second_correct, groups
        ), "McNemar's exact test"
    ratio = first.test_counts.sum() / sum(result.train_count for result in first.results)
    return statistics.compute_corrected_t_test(differences, ratio), "corrected resampled t-test"
