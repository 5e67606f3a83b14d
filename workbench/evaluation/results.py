"""What an experiment keeps of each recipe's scores, and the tests between recipes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import combinations
from typing import Any

import numpy as np

from workbench.evaluation import statistics
from workbench.evaluation.metrics import ScoreSet
from workbench.recognition.recipe import Recipe
from workbench.utils.arrays import Array

_MAX_TUNING_NOTES = 3
_create_empty_array = partial(np.empty, 0, int)

# Per split: a rate in per cent, and the number of test images behind it.
type Rates = tuple[Array, Array]


@dataclass(frozen=True, eq=False)
class SplitResult:
    """One recipe on one split. The arrays have one value per probe.

    Attributes
    ----------
    recipe : Recipe
        The recipe that was fitted, after any tuning.
    rows, predicted_labels, best_scores : ndarray
    ranks : ndarray
        The 1-based rank of the probe's person; 0 if that person is not enrolled.
    test_train_ratio : float
        The size of the test set relative to the training set.
    scores : ScoreSet or None
    tuning_note : str
        What auto-tune chose, or why it did not run.
    feature_accuracies : dict of int to float
        The accuracy with each number of leading features.
    group_scores : dict of str to ScoreSet
        The scores of each value of a metadata field.
    """

    recipe: Recipe
    rows: Array = field(default_factory=_create_empty_array)
    predicted_labels: Array = field(default_factory=_create_empty_array)
    best_scores: Array = field(default_factory=_create_empty_array)
    ranks: Array = field(default_factory=_create_empty_array)
    test_train_ratio: float = 1.0
    scores: ScoreSet | None = None
    seconds: float = 0.0
    notes: Sequence[str] = ()
    tuning_note: str = ""
    feature_accuracies: dict[int, float] = field(default_factory=dict)
    group_scores: dict[str, ScoreSet] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Evaluation:
    """One recipe's results in split order, or its `error`. Rates are in per cent."""

    recipe: Recipe
    results: tuple[SplitResult, ...] = ()
    error: str = ""
    is_leave_one_out: bool = False

    def concatenate(self, attribute: str) -> Array:
        """Join a per-probe attribute of `results` over all splits."""
        return np.concatenate([getattr(result, attribute) for result in self.results])

    @cached_property
    def is_correct(self) -> Array:
        return self.concatenate("ranks") == 1

    @property
    def accuracy(self) -> float:
        return 100 * float(self.is_correct.mean())

    @cached_property
    def _samples(self) -> Sequence[SplitResult]:
        """The results whose rates vary by chance; leave-one-out counts as one split."""
        if not self.is_leave_one_out:
            return self.results
        rows, ranks = self.concatenate("rows"), self.concatenate("ranks")
        scores = self.results[0].scores and self.scores
        return [replace(self.results[0], rows=rows, ranks=ranks, scores=scores)]

    def get_rates(self, rank: int = 1) -> Rates:
        """Return the accuracies within `rank`."""
        accuracies = [100 * (each.ranks <= rank).mean() for each in self._samples]
        return np.array(accuracies), np.array([len(each.rows) for each in self._samples])

    def get_split_scores(self) -> list[ScoreSet]:
        return [each.scores for each in self._samples if each.scores]

    def select_probes(self, row_mask: Array) -> Evaluation:
        """Return the rows and ranks of the probes in `row_mask`, in the splits that have any."""
        results = (
            replace(each, rows=each.rows[is_selected], ranks=each.ranks[is_selected])
            for each in self._samples
            if (is_selected := row_mask[each.rows]).any()
        )
        return Evaluation(self.recipe, tuple(results))

    @cached_property
    def scores(self) -> ScoreSet:
        """The scores of all splits, pooled."""
        return ScoreSet.concatenate([result.scores for result in self.results if result.scores])

    @property
    def notes(self) -> list[str]:
        choices = Counter(result.tuning_note for result in self.results if result.tuning_note)
        tuning_notes = [
            f"{choice} ({count} of {len(self.results)} splits)."
            for choice, count in choices.most_common(_MAX_TUNING_NOTES)
        ]
        return [*tuning_notes, *dict.fromkeys(n for result in self.results for n in result.notes)]

    def as_dict(self) -> dict[str, Any]:
        """Return the keys that `evaluate --json` prints."""
        if self.error:
            return {"accuracy": None, "error": self.error, "recipe": self.recipe.as_dict()}
        accuracies = [100 * float((result.ranks == 1).mean()) for result in self.results]
        roc = self.scores.roc
        return {
            "accuracy": self.accuracy,
            "std": statistics.compute_std(accuracies) or 0.0,
            "accuracies": accuracies,
            "correct": int(self.is_correct.sum()),
            "tested": len(self.is_correct),
            "eer": roc and roc.eer,
            "auc": roc and roc.auc,
            "seconds": float(np.median([result.seconds for result in self.results])),
            "recipe": self.recipe.as_dict(),
        }


def compute_p_values(evaluations: Sequence[Evaluation], groups: Array) -> tuple[Array, str]:
    """Test the difference in accuracy of every pair of `evaluations`, which share their splits.

    Returns the symmetric matrix of Holm-adjusted p-values, with NaN on the diagonal, and the names
    of the tests. `groups` has one integer per row, which dependent rows share.
    """
    rates = [each.get_rates()[0] for each in evaluations]
    probe_groups = groups[evaluations[0].concatenate("rows")]
    ratio = float(np.mean([result.test_train_ratio for result in evaluations[0].results]))
    p_values, test_names = {}, set()
    for first, second in combinations(range(len(evaluations)), 2):
        differences = rates[first] - rates[second]
        # Equal differences give the t-test no variance estimate, so the probes are tested instead.
        if np.ptp(differences) < 1e-9:
            outcomes = evaluations[first].is_correct, evaluations[second].is_correct
            p_values[first, second] = statistics.compute_sign_test(*outcomes, probe_groups)
            test_names.add("McNemar's exact test")
        else:
            p_values[first, second] = statistics.compute_corrected_t_test(differences, ratio)
            test_names.add("corrected resampled t-test")
    matrix = np.full((len(evaluations), len(evaluations)), np.nan)
    adjusted = statistics.adjust_p_values(list(p_values.values()))
    for pair, p_value in zip(p_values, adjusted, strict=True):
        matrix[pair] = matrix[pair[::-1]] = p_value
    return matrix, " or ".join(sorted(test_names, key=str.lower))
