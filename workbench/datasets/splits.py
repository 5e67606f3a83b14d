"""Dividing a dataset into training and test rows. Copies and bursts are never on both sides."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from numbers import Integral
from typing import Any

import numpy as np

from workbench.datasets.dataset import Dataset
from workbench.utils.arrays import Array, group_indices
from workbench.utils.errors import WorkbenchError
from workbench.utils.text import format_count

SPLIT_KINDS = {
    "auto": "Automatic",
    "given": "Given split",
    "random": "Random",
    "first": "First N",
    "k-fold": "K-fold",
    "leave-one-out": "Leave one out",
    "metadata": "By metadata",
    "leave-one-value-out": "Leave one value out",
}
MAX_REPEATS = 10_000

# (field, accepted values) pairs, all of which must hold.
type Conditions = tuple[tuple[str, tuple[str, ...]], ...]


@dataclass(frozen=True, eq=False)
class Split:
    """Sorted training and test rows; some rows may be in neither.

    `name` is the held-out value of a leave-one-value-out split.
    """

    train: Array
    test: Array
    name: str = ""


class EmptyTestSetError(WorkbenchError):
    """The split would leave no image to test."""


def parse_conditions(value: Any, parameter: str = "conditions") -> Conditions:
    """Normalize "FIELD=V,V", a mapping of fields to values, or a sequence of either or of pairs."""
    if not value:
        return ()
    error = WorkbenchError(f"{parameter} must have the form FIELD=VALUE[,VALUE]; got {value!r}.")
    if isinstance(value, str):
        value = [value]
    if not isinstance(value, Iterable):
        raise error
    conditions: dict[str, tuple[str, ...]] = {}
    for item in value.items() if isinstance(value, Mapping) else value:
        if isinstance(item, str):
            name, _, text = item.partition("=")
            item = name.strip(), [part.strip() for part in text.split(",") if part.strip()]
        if not isinstance(item, list | tuple) or len(item) != 2:
            raise error
        name, values = item
        if isinstance(values, str) or not isinstance(values, Iterable):
            values = [values]
        accepted = tuple(map(str, values))
        if not (isinstance(name, str) and name and accepted):
            raise error
        conditions[name] = tuple(dict.fromkeys(conditions.get(name, ()) + accepted))
    return tuple(conditions.items())


def format_conditions(conditions: Conditions) -> list[str]:
    """Return one "FIELD=V,V" argument for each condition."""
    return [f"{name}={','.join(values)}" for name, values in conditions]


def match_conditions(dataset: Dataset, conditions: Conditions) -> Array:
    """Return the mask of the rows that meet every condition."""
    mask = np.ones(len(dataset), bool)
    for name, values in conditions:
        column = dataset.get_field(name)
        known = list(dataset.metadata_counts[name])
        if unknown := [value for value in values if value not in known]:
            raise WorkbenchError(
                f"No image has {name}={unknown[0]}; the values are {', '.join(known[:20])}"
                f"{', …' if len(known) > 20 else '.'}"
            )
        mask &= np.isin(column, values)
    return mask


def get_groups_by_person(labels: Array, groups: Array) -> list[Array]:
    """Return each person's distinct groups, in order of first appearance."""
    return [np.array(list(dict.fromkeys(groups[rows].tolist()))) for rows in group_indices(labels)]


def get_default_train_count(labels: Array, groups: Array) -> int:
    """Return half of the median number of groups per person, from 1 to 5."""
    median = np.median([len(own) for own in get_groups_by_person(labels, groups)])
    return int(np.clip(median // 2, 1, 5))


def has_given_split(dataset: Dataset) -> bool:
    """Return whether `partition` holds out images of at least one person who is trained on."""
    if "train" not in dataset.metadata_counts.get("partition", {}):
        return False
    train, test = _get_given_masks(dataset)
    return bool(np.isin(dataset.labels[test], dataset.labels[train]).any())


def _get_test_partition(dataset: Dataset) -> str:
    return "test" if "test" in dataset.metadata_counts["partition"] else "validation"


def _get_given_masks(dataset: Dataset) -> tuple[Array, Array]:
    """Faces that were added later have no partition, and are trained on."""
    partitions = np.array(dataset.get_field("partition"))
    return np.isin(partitions, ("train", "")), partitions == _get_test_partition(dataset)


def _separate_masks(dataset: Dataset, train: Array, test: Array, name: str = "") -> Split:
    """Create a split with no group on both sides, which tests only people whom it trains on."""
    labels, groups = dataset.labels, dataset.groups
    shared = np.isin(groups, np.intersect1d(groups[train], groups[test]))
    # A shared group leaves the test side, unless it is all that its person has there.
    test_only = ~np.isin(labels, labels[test & ~shared]) & np.isin(labels, labels[train & ~shared])
    kept_in_test = np.setdiff1d(groups[shared & test & test_only], groups[shared & ~test_only])
    train = train & ~np.isin(groups, kept_in_test)
    test = test & ~np.isin(groups, groups[train]) & np.isin(labels, labels[train])
    return Split(np.flatnonzero(train), np.flatnonzero(test), name)


@dataclass(frozen=True)
class SplitProtocol:
    """A reproducible series of splits. Every person who is tested is also trained on.

    Parameters
    ----------
    kind : str, default="auto"
        A key of `SPLIT_KINDS`. "auto" is "metadata" with `train_where` or `test_where`, else
        "given" for a dataset that has its own split, else "random".
    train_per_person : int, optional
        Training images per person for "random" and "first"; copies and a burst count as one.
        A person with no more than that is not tested.
    repeats : int, default=10
        The number of random splits.
    folds : int, default=5
        The number of folds for "k-fold".
    seed : int, default=0
        Seeds the shuffling.
    train_where, test_where : str, mapping or sequence, optional
        Conditions on metadata, such as "subset=1,2". A side without any takes the other rows.
    group_by : str, optional
        The field by which results are grouped, and whose values "leave-one-value-out" holds out.
    """

    kind: str = "auto"
    train_per_person: int | None = None
    repeats: int = 10
    folds: int = 5
    seed: int = 0
    train_where: Conditions = ()
    test_where: Conditions = ()
    group_by: str | None = None

    def __post_init__(self) -> None:
        for name in ("train_where", "test_where"):
            object.__setattr__(self, name, parse_conditions(getattr(self, name), name))
        if not isinstance(self.kind, str) or self.kind not in SPLIT_KINDS:
            raise WorkbenchError(
                f"split must be one of {', '.join(SPLIT_KINDS)}; got {self.kind!r}."
            )
        ranges = {"repeats": (1, MAX_REPEATS), "folds": (2, MAX_REPEATS), "seed": (0, 2**32 - 1)}
        if self.train_per_person is not None:
            ranges["train_per_person"] = (1, 1_000_000)
        for name, (low, high) in ranges.items():
            value = getattr(self, name)
            is_integer = isinstance(value, Integral) and not isinstance(value, bool)
            if not is_integer or not low <= value <= high:
                raise WorkbenchError(
                    f"{name} must be an integer from {low} to {high:,}; got {value!r}."
                )
            object.__setattr__(self, name, int(value))
        if not isinstance(self.group_by, str | None):
            raise WorkbenchError(f"group_by must be a field name; got {self.group_by!r}.")
        has_conditions = bool(self.train_where or self.test_where)
        if self.kind == "metadata" and not has_conditions:
            raise WorkbenchError("A metadata split needs --train-where or --test-where.")
        if has_conditions and self.kind not in ("auto", "metadata"):
            raise WorkbenchError(
                f"--train-where and --test-where define the split; omit --split {self.kind}."
            )
        if self.kind == "leave-one-value-out" and not self.group_by:
            raise WorkbenchError("A leave-one-value-out split needs --group-by FIELD.")

    def as_dict(self) -> dict[str, Any]:
        """Return the settings as JSON values."""
        settings = {field.name: getattr(self, field.name) for field in fields(self)}
        for side in ("train_where", "test_where"):
            settings[side] = {name: list(values) for name, values in settings[side]}
        return settings

    @classmethod
    def from_dict(cls, settings: Mapping[str, Any]) -> SplitProtocol:
        """Invert `as_dict`. Raises `WorkbenchError` for unknown or invalid settings."""
        if not isinstance(settings, Mapping):
            raise WorkbenchError(f"A split must be a JSON object; got {settings!r}.")
        if unknown := settings.keys() - {field.name for field in fields(cls)}:
            raise WorkbenchError(f"Unknown split setting {min(map(str, unknown))!r}.")
        return cls(**settings)

    def resolve_kind(self, dataset: Dataset) -> str:
        """Return `kind`, with "auto" replaced by what it means for `dataset`."""
        if self.kind != "auto":
            return self.kind
        if self.train_where or self.test_where:
            return "metadata"
        return "given" if has_given_split(dataset) else "random"

    def get_train_count(self, dataset: Dataset) -> int:
        """Return `train_per_person`, or its default for `dataset`."""
        return self.train_per_person or get_default_train_count(dataset.labels, dataset.groups)

    def create_splits(self, dataset: Dataset) -> list[Split]:
        """Return at least one split. Raises `EmptyTestSetError` if no image can be tested."""
        if not len(dataset):
            raise EmptyTestSetError("The dataset has no images.")
        if self.group_by:
            dataset.get_field(self.group_by)
        kind = self.resolve_kind(dataset)
        if kind in ("given", "metadata", "leave-one-value-out"):
            splits = [_separate_masks(dataset, *masks) for masks in self._get_masks(dataset, kind)]
            if splits := [split for split in splits if len(split.test)]:
                return splits
            raise EmptyTestSetError(
                f"Nothing is left to test with {self._describe_kind(dataset)}: a test image "
                "needs a different image of its person in the training set."
            )
        order = np.arange(len(dataset))
        if kind == "first" and has_given_split(dataset):
            order = np.argsort(~_get_given_masks(dataset)[0], kind="stable")
        return [
            Split(np.sort(order[split.train]), np.sort(order[split.test]))
            for split in self.split_labels(dataset.labels[order], dataset.groups[order])
        ]

    def _get_masks(self, dataset: Dataset, kind: str) -> list[tuple[Array, Array, str]]:
        if kind == "given":
            if not has_given_split(dataset):
                raise WorkbenchError(
                    "The dataset has no given split: that needs the same people under train and "
                    "test directories, or a partition column. Use --split random."
                )
            return [(*_get_given_masks(dataset), "")]
        if kind == "leave-one-value-out":
            assert self.group_by
            column = np.array(dataset.get_field(self.group_by))
            values = dataset.metadata_counts[self.group_by]
            return [(column != value, column == value, value) for value in values]
        train = match_conditions(dataset, self.train_where)
        test = match_conditions(dataset, self.test_where)
        if self.train_where:
            return [(train, test & ~train, "")]
        return [(~test, test, "")]

    def split_labels(self, labels: Array, groups: Array) -> list[Split]:
        """Split bare arrays, for the kinds that need no metadata; "auto" is "random"."""
        person_groups = get_groups_by_person(labels, groups)
        rng = np.random.default_rng(self.seed)
        train_count = self.train_per_person or get_default_train_count(labels, groups)
        if self.kind in ("k-fold", "leave-one-out"):
            tests = self._create_fold_masks(labels, groups, person_groups, rng)
        else:
            orders: Iterable[list[Array]] = [person_groups]
            if self.kind != "first":
                orders = (list(map(rng.permutation, person_groups)) for _ in range(self.repeats))
            trained = (np.concatenate([own[:train_count] for own in order]) for order in orders)
            tests = (~np.isin(groups, train_groups) for train_groups in trained)
        splits = [
            Split(np.flatnonzero(~test), np.flatnonzero(test)) for test in tests if test.any()
        ]
        if not splits:
            max_count = max(map(len, person_groups))
            raise EmptyTestSetError(
                "Nothing is left to test: everyone has one image or capture; add a second."
                if max_count == 1
                else f"Training on {train_count} per person leaves nothing to test; choose at "
                f"most {max_count - 1}."
            )
        return splits

    def _create_fold_masks(
        self, labels: Array, groups: Array, person_groups: list[Array], rng: np.random.Generator
    ) -> Iterable[Array]:
        sole_groups = [own[0] for own in person_groups if len(own) == 1]
        order = np.concatenate([rng.permutation(own) for own in person_groups])
        testable = order[np.sort(np.unique(order, return_index=True)[1])]
        testable = testable[~np.isin(testable, sole_groups)]
        fold_count = self.folds if self.kind == "k-fold" else len(testable)
        indices = np.unique(labels, return_inverse=True)[1]
        for fold in range(min(fold_count, len(testable))):
            test = np.isin(groups, testable[fold::fold_count])
            # Copies under two names can put all of a person's groups in one fold.
            train_counts = np.bincount(indices[~test], minlength=len(person_groups))
            for person in np.flatnonzero(train_counts == 0):
                test &= groups != person_groups[person][0]
            yield test

    def describe(self, dataset: Dataset) -> str:
        """Return a phrase that names the split, and any test images that it leaves out."""
        text, kind = self._describe_kind(dataset), self.resolve_kind(dataset)
        if kind not in ("given", "metadata"):
            return text
        train, test, _ = self._get_masks(dataset, kind)[0]
        split = _separate_masks(dataset, train, test)
        untrained_count = int((test & ~np.isin(dataset.labels, dataset.labels[train])).sum())
        copy_count = int(train.sum() + test.sum()) - len(split.train) - len(split.test)
        if copy_count := copy_count - untrained_count:
            text += f", without {format_count(copy_count, 'image')} repeated on the other side"
        if untrained_count:
            text += f", without {format_count(untrained_count, 'test image')} of untrained people"
        return text

    def _describe_kind(self, dataset: Dataset) -> str:
        match self.resolve_kind(dataset):
            case "given":
                is_given = has_given_split(dataset)
                return (
                    f"the given train/{_get_test_partition(dataset) if is_given else 'test'} split"
                )
            case "random":
                splits = f"{self.repeats} random splits" if self.repeats > 1 else "a random split"
                count = self.get_train_count(dataset)
                return f"{splits}, {count} per person to train, seed {self.seed}"
            case "first":
                return f"the first {self.get_train_count(dataset)} per person to train"
            case "k-fold":
                return f"{self.folds}-fold cross-validation, seed {self.seed}"
            case "leave-one-out":
                return "leave-one-out cross-validation"
            case "leave-one-value-out":
                return f"leave-one-{self.group_by}-out cross-validation"
        train, test = (
            " and ".join(format_conditions(side)) or "the rest"
            for side in (self.train_where, self.test_where)
        )
        return f"training on {train}, testing on {test}"


def get_protocol_presets(dataset: Dataset) -> dict[str, SplitProtocol]:
    """Return the standard protocols that the metadata of `dataset` allows, by title."""
    counts, presets = dataset.metadata_counts, {}
    subsets = counts.get("subset", {})
    if "azimuth" in counts and "1" in subsets and len(subsets) > 1:
        presets["Yale B lighting subsets"] = SplitProtocol(
            "metadata", train_where=(("subset", ("1",)),), group_by="subset"
        )
    if len(counts.get("condition", {})) > 1:
        presets["Leave one condition out"] = SplitProtocol(
            "leave-one-value-out", group_by="condition"
        )
    return presets
