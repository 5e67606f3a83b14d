"""Several recipes on one series of splits. A recipe that fails does not stop the others."""

import functools
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from workbench.datasets.dataset import Dataset
from workbench.datasets.splits import Split
from workbench.detection.face import Face
from workbench.evaluation.label_scores import LabelScorer, SharingKey, get_sharing_key
from workbench.evaluation.metrics import MAX_IMPOSTOR_SCORES, ScoreSet, standardize_rows
from workbench.evaluation.results import Evaluation, SplitResult
from workbench.evaluation.tuning import run_auto_tune
from workbench.features.cache import FeatureCache
from workbench.methods.registry import METHODS
from workbench.recognition.recipe import Recipe
from workbench.recognition.resolution import get_recipe_extractors, resolve_recipe
from workbench.recognition.training.cross_validation import (
    compute_held_out_scores,
    supports_closed_form,
)
from workbench.recognition.training.fit import fit_model
from workbench.recognition.training.memory import check_memory
from workbench.recognition.trial import Trial, compute_ranks, score_model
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


def map_splits(
    dataset: Dataset,
    recipes: Sequence[Recipe],
    splits: Sequence[Split],
    cache: FeatureCache,
    run_job: Callable[[int, Recipe, int], list[SplitResult]],
    max_workers: int = MAX_WORKERS,
) -> Iterator[list[Evaluation]]:
    """Call `run_job(recipe_index, resolved_recipe, split_index)` in parallel for every pair.

    Yields each recipe's results so far, after complete splits. A `WorkbenchError` ends only its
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

    def try_job(job: tuple[int, int]) -> list[SplitResult] | WorkbenchError:
        split_index, index = job
        try:
            return errors.get(index) or run_job(index, resolved[index], split_index)
        except WorkbenchError as error:
            return error

    jobs = [(split, index) for split in range(len(splits)) for index in range(len(recipes))]
    results: list[list[SplitResult]] = [[] for _ in recipes]
    interval, is_pooled = 1 + len(splits) // _MAX_PARTIAL_RESULTS, is_leave_one_out(dataset, splits)
    for job_index, outcome in enumerate(map_parallel(try_job, jobs, "Evaluating", max_workers)):
        split_index, index = jobs[job_index]
        if isinstance(outcome, WorkbenchError):
            errors.setdefault(index, outcome)
        else:
            results[index] += outcome
        if len(errors) == len(recipes):
            raise errors[0]
        if index == len(recipes) - 1 and (len(splits) - 1 - split_index) % interval == 0:
            yield [
                Evaluation(recipe, error=str(errors[i]))
                if i in errors
                else Evaluation(recipe, tuple(results[i]), "", is_pooled)
                for i, recipe in enumerate(resolved)
            ]


def is_leave_one_out(dataset: Dataset, splits: Sequence[Split]) -> bool:
    """Return whether each of several splits tests one group and trains on all other rows."""
    return len(splits) > 1 and all(
        len(split.train) + len(split.test) == len(dataset)
        and np.ptp(dataset.groups[split.test]) == 0
        for split in splits
    )


def _compute_feature_accuracies(trial: Trial) -> dict[int, float]:
    max_count = trial.features.shape[1]
    counts: Sequence[int] = range(1, max_count + 1)
    if max_count > _MAX_FEATURE_COUNTS:
        counts = sorted({round(each) for each in np.geomspace(1, max_count, _MAX_FEATURE_COUNTS)})
    return {count: 100 * float((trial.compute_ranks(count) == 1).mean()) for count in counts}


@dataclass(frozen=True, eq=False)
class SplitRunner:
    """Evaluates recipes on `splits` of `dataset`.

    Attributes
    ----------
    tune : bool
        Choose each split's settings from its own training images.
    keep_scores : bool
        Keep genuine and impostor scores, for verification metrics.
    normalize_scores : bool
        Standardize each probe's scores over the enrolled people.
    score_groups : mapping of str to (row mask, person mask)
        Also keep the scores of those probes against those people, under that key.
    sweep_features : bool
        Also measure the accuracy at each number of leading features.
    probe_sets : sequence of sequences of Face
        Test each fit on these copies of the dataset's faces, giving one result per set.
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
    normalize_scores: bool = False
    score_groups: Mapping[str, tuple[Array, Array]] = field(default_factory=dict)
    sweep_features: bool = False
    probe_sets: Sequence[Sequence[Face]] = ()
    score_sink: ScoreSink | None = None
    shares_measures: bool = False

    def evaluate_recipes(self, recipes: Sequence[Recipe]) -> Iterator[list[Evaluation]]:
        """Yield the evaluation of every recipe so far, as splits complete."""
        dataset, cache = self.dataset, self.cache
        is_single_fit = (
            len(self.splits) > MAX_REFITTED_SPLITS
            and not (self.tune or self.sweep_features or self.probe_sets)
            and is_leave_one_out(dataset, self.splits)
        )

        @functools.cache
        def get_held_out_scores(recipe: Recipe) -> tuple[Array, float]:
            """The automatic gamma of this single fit sees every image, but no test label."""
            start_time = time.perf_counter()
            scores = compute_held_out_scores(dataset, recipe, cache=cache)
            return scores, time.perf_counter() - start_time

        @functools.lru_cache(MAX_WORKERS)
        def get_label_scorer(key: SharingKey, split: Split) -> LabelScorer:
            return LabelScorer(dataset, key, split, cache)

        def run_job(index: int, recipe: Recipe, split_index: int) -> list[SplitResult]:
            split = self.splits[split_index]
            summarize = functools.partial(self._summarize_scores, index, split_index)
            if is_single_fit and supports_closed_form(recipe):
                scores, seconds = get_held_out_scores(recipe)
                result = summarize(recipe, np.arange(len(dataset.people)), scores[split.test])
                return [replace(result, seconds=seconds)]
            if self.shares_measures and (key := get_sharing_key(dataset, recipe, split)):
                scorer = get_label_scorer(key, split)
                scores, notes = scorer.compute_scores(recipe)
                return [replace(summarize(recipe, scorer.classes, scores), notes=notes)]
            return self._fit_and_score(recipe, split, summarize)

        # A sink needs its scores in order, and the single fit must not start in several threads.
        is_serial = self.score_sink or (
            is_single_fit
            and any(METHODS[r.method].has_common_vectors for r in recipes if r.method in METHODS)
        )
        max_workers = 1 if is_serial else MAX_WORKERS
        return map_splits(dataset, recipes, self.splits, cache, run_job, max_workers)

    def _fit_and_score(
        self, recipe: Recipe, split: Split, summarize: Callable[[Recipe, Array, Array], SplitResult]
    ) -> list[SplitResult]:
        dataset, cache, tuning_note, accuracies = self.dataset, self.cache, "", {}
        if self.tune:
            recipe, tuning_note = run_auto_tune(dataset, recipe, split.train, cache)
        model = fit_model(dataset, recipe, split.train, cache)
        if self.sweep_features and METHODS[recipe.method].has_feature_space:
            accuracies = _compute_feature_accuracies(score_model(model, dataset, split.test, cache))
        matrices = [
            model.score_faces([faces[row] for row in split.test], cache)
            for faces in self.probe_sets
        ] or [model.score_rows(dataset, split.test, cache)]
        return [
            replace(
                summarize(model.recipe, model.classes, scores),
                seconds=model.seconds,
                notes=model.notes,
                tuning_note=tuning_note,
                feature_accuracies=accuracies,
            )
            for scores in matrices
        ]

    def _summarize_scores(
        self, recipe_index: int, split_index: int, recipe: Recipe, classes: Array, scores: Array
    ) -> SplitResult:
        """Reduce a probe-by-person matrix, whose columns follow `classes`."""
        split = self.splits[split_index]
        is_genuine = classes == self.dataset.labels[split.test, None]
        ranks = compute_ranks(scores, is_genuine.argmax(axis=1)) * is_genuine.any(axis=1)
        predicted_labels = classes[scores.argmax(axis=1)]
        if self.normalize_scores:
            scores = standardize_rows(scores)
        if self.score_sink:
            self.score_sink(recipe_index, split_index, split.test, classes, scores)

        def create_score_set(cells: tuple[Array | slice, ...], set_count: int) -> ScoreSet:
            max_count = max(MAX_IMPOSTOR_SCORES // set_count, _MIN_IMPOSTOR_SCORES)
            return ScoreSet.from_matrix(scores[cells], is_genuine[cells], max_count)

        return SplitResult(
            recipe,
            split.test,
            predicted_labels,
            scores.max(axis=1),
            ranks,
            len(split.test) / len(split.train),
            create_score_set(np.s_[:, :], len(self.splits)) if self.keep_scores else None,
            group_scores={
                key: create_score_set(
                    np.ix_(row_mask[split.test], person_mask[classes]),
                    len(self.splits) * len(self.score_groups),
                )
                for key, (row_mask, person_mask) in self.score_groups.items()
            },
        )
