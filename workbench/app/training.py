"""Training the window's recipe on one split."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from workbench.datasets.dataset import Dataset
from workbench.datasets.splits import (
    EmptyTestSetError,
    Split,
    SplitProtocol,
    has_given_split,
    match_conditions,
)
from workbench.features.cache import FeatureCache
from workbench.recognition.recipe import Recipe
from workbench.recognition.resolution import get_fallback_notice, resolve_recipe
from workbench.recognition.trial import Trial, run_trial
from workbench.utils.errors import WorkbenchError


@dataclass(frozen=True, eq=False)
class TrainingResult:
    """`recipe` is `requested_recipe` with concrete features. `trial` is None for one person."""

    requested_recipe: Recipe
    recipe: Recipe
    protocol: SplitProtocol
    fallback_notice: str
    trial: Trial | None = None
    split_text: str = ""
    fold_names: tuple[str, ...] = ()


def get_max_group_count(dataset: Dataset) -> int:
    """Return the largest number of distinct images or captures that one person has."""
    group_count = int(dataset.groups.max()) + 1
    pairs = np.unique(dataset.labels * group_count + dataset.groups)
    return int(np.bincount(pairs // group_count).max())


def adapt_protocol(protocol: SplitProtocol, dataset: Dataset) -> SplitProtocol:
    """Return `protocol`, changed as little as is needed for it to apply to `dataset`."""
    try:
        match_conditions(dataset, protocol.train_where + protocol.test_where)
        if protocol.group_by:
            dataset.get_field(protocol.group_by)
        is_applicable = protocol.kind != "given" or has_given_split(dataset)
    except WorkbenchError:
        is_applicable = False
    if not is_applicable:
        return SplitProtocol(repeats=1, seed=protocol.seed)
    if protocol.train_per_person:
        train_count = max(1, min(protocol.train_per_person, get_max_group_count(dataset) - 1))
        return replace(protocol, train_per_person=train_count)
    return protocol


def create_splits(dataset: Dataset, protocol: SplitProtocol) -> list[Split]:
    """If every person has a single image or capture, all of them train and none is tested."""
    try:
        return protocol.create_splits(dataset)
    except EmptyTestSetError:
        if get_max_group_count(dataset) > 1:
            raise
        return [Split(np.arange(len(dataset)), np.empty(0, int))]


def select_split(dataset: Dataset, protocol: SplitProtocol, fold_index: int) -> Split:
    """Return the split that the window shows."""
    splits = create_splits(dataset, protocol)
    return splits[min(fold_index, len(splits) - 1)]


def train_on_split(
    dataset: Dataset,
    recipe: Recipe,
    protocol: SplitProtocol,
    fold_index: int,
    cache: FeatureCache,
    on_iteration: Callable[[Callable[[], Trial]], None] | None = None,
) -> TrainingResult:
    """Resolve `recipe` and, given two people, train it on one split of `protocol`."""
    resolved = resolve_recipe(recipe, dataset)
    result = TrainingResult(recipe, resolved, protocol, get_fallback_notice(recipe, dataset) or "")
    if len(dataset.people) < 2:
        return result
    splits = create_splits(dataset, protocol)
    split_text = protocol.describe(dataset) if len(splits[0].test) else "all images train"
    fold_index = min(fold_index, len(splits) - 1)
    split = splits[fold_index]
    if len(splits) > 1:
        fold = f"fold {fold_index + 1} of {len(splits)}{f' ({split.name})' * bool(split.name)}"
        split_text = f"{fold} of {split_text}"
    return replace(
        result,
        trial=run_trial(dataset, resolved, split, cache, on_iteration),
        split_text=split_text,
        fold_names=tuple(each.name or str(index + 1) for index, each in enumerate(splits)),
    )


def find_hardest_people(trial: Trial, count: int) -> list[int]:
    """Return the labels of the `count` people involved in the closest or worst decisions."""
    classes = np.asarray(trial.model.classes)
    own_cells = np.arange(len(trial.rows)), np.searchsorted(classes, trial.true_labels)
    rival_scores = np.array(trial.scores, float)
    rival_scores[own_cells] = -np.inf
    order = np.argsort(trial.scores[own_cells] - rival_scores.max(axis=1))
    pairs = np.column_stack([trial.true_labels, classes[rival_scores.argmax(axis=1)]])[order]
    return list(dict.fromkeys(pairs.ravel().tolist()))[:count]
