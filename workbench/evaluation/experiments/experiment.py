"""The base classes of experiments: immutable values that run, compare equal and serialize."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, Self

from workbench.datasets.dataset import Dataset
from workbench.datasets.splits import SplitProtocol
from workbench.evaluation.experiments.captions import create_caption, create_titles
from workbench.evaluation.split_runner import Evaluation
from workbench.features.cache import FeatureCache
from workbench.recognition.recipe import Recipe, check_recipe
from workbench.recognition.resolution import resolve_recipe
from workbench.reporting.report import Report
from workbench.reporting.styles import Style, get_method_styles
from workbench.utils.errors import WorkbenchError

MAX_RECIPES = 64
SPLIT_OPTIONS = (
    *("split", "train_per_person", "repeats", "folds"),
    *("train_where", "test_where", "group_by"),
)

_MAX_NOTES = 6  # Per recipe; notes that quote a number can differ in every split.

type ReportBuilders = Iterator[Callable[[], Report]]


def create_protocol(options: Mapping[str, Any], seed: int) -> SplitProtocol:
    """Return the protocol for flags or keyword arguments; None stands for the default."""
    given = {name: options[name] for name in SPLIT_OPTIONS if options.get(name) is not None}
    return SplitProtocol(given.pop("split", "auto"), seed=seed, **given)


def _serialize_value(value: Any) -> Any:
    if isinstance(value, tuple):
        return list(map(_serialize_value, value))
    return value.as_dict() if hasattr(value, "as_dict") else value


@dataclass(frozen=True)
class Experiment(ABC):
    """`kind` identifies the subclass in `as_dict`."""

    kind: ClassVar[str]

    @property
    @abstractmethod
    def title(self) -> str:
        """A short name, for reports and the run history."""

    @abstractmethod
    def run(self, dataset: Dataset, cache: FeatureCache | None = None) -> ReportBuilders:
        """Yield, as results arrive, a function that builds the report so far."""

    def as_dict(self) -> dict[str, Any]:
        values = {each.name: _serialize_value(getattr(self, each.name)) for each in fields(self)}
        return {"kind": self.kind} | values

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        decoders = cls._get_decoders()
        return cls(
            **{
                name: decoders[name](value) if name in decoders else value
                for name, value in values.items()
                if name != "kind"
            }
        )

    @classmethod
    def _get_decoders(cls) -> dict[str, Callable[[Any], Any]]:
        return {
            "recipes": lambda recipes: [Recipe(**settings) for settings in recipes],
            "protocol": SplitProtocol.from_dict,
        }


@dataclass(frozen=True)
class RecipeExperiment(Experiment):
    """An experiment on `recipes`. `titles` is empty, or has one custom title or "" per recipe."""

    recipes: tuple[Recipe, ...]
    titles: tuple[str, ...] = field(default=(), kw_only=True)

    def __post_init__(self) -> None:
        object.__setattr__(self, "recipes", tuple(map(check_recipe, self.recipes)))
        object.__setattr__(self, "titles", tuple(map(str, self.titles)) if any(self.titles) else ())
        if not 1 <= len(self.recipes) <= MAX_RECIPES:
            raise WorkbenchError(
                f"An experiment takes 1 to {MAX_RECIPES} recipes; got {len(self.recipes)}."
            )
        if self.titles and len(self.titles) != len(self.recipes):
            raise WorkbenchError(f"Got {len(self.titles)} titles for {len(self.recipes)} recipes.")

    def resolve_titles(self, dataset: Dataset) -> list[str]:
        """Return the titles that the report will have, before any recipe has run."""
        recipes = list(self.recipes)
        for index, recipe in enumerate(recipes):
            with suppress(WorkbenchError):  # The run reports it.
                recipes[index] = resolve_recipe(recipe, dataset)
        return create_titles(recipes, self.titles)

    def get_styles(self) -> list[Style]:
        return get_method_styles([recipe.method for recipe in self.recipes])


@dataclass(frozen=True, eq=False)
class LabeledEvaluation:
    """An evaluation with its title and style in a report."""

    title: str
    style: Style
    evaluation: Evaluation


@dataclass(frozen=True)
class SplitExperiment(RecipeExperiment):
    """An experiment whose recipes share the splits of `protocol`."""

    protocol: SplitProtocol

    def label_evaluations(self, evaluations: Sequence[Evaluation]) -> list[LabeledEvaluation]:
        titles = create_titles([each.recipe for each in evaluations], self.titles)
        return list(map(LabeledEvaluation, titles, self.get_styles(), evaluations, strict=True))

    def describe_source(self, dataset: Dataset) -> dict[str, Any]:
        """Return the JSON keys that identify the data and the split."""
        protocol = self.protocol.as_dict() | {"kind": self.protocol.resolve_kind(dataset)}
        return {
            "split": self.protocol.describe(dataset),
            "protocol": protocol,
            "fingerprint": dataset.fingerprint,
        }

    def describe_splits(self, dataset: Dataset, completed_count: int, split_count: int) -> str:
        text = self.protocol.describe(dataset)
        if completed_count < split_count:
            text += f" ({completed_count} of {split_count} done)"
        return text


def create_evaluation_caption(
    dataset: Dataset, split_text: str, labeled: Sequence[LabeledEvaluation]
) -> str:
    recipes = [each.evaluation.recipe for each in labeled]
    return create_caption(dataset, split_text, recipes, [each.title for each in labeled])


def group_notes(outcomes: Iterable[tuple[str, str, Sequence[str]]]) -> list[str]:
    """Return each distinct error or note once, after the titles that it applies to.

    `outcomes` has a title, an error message or "", and notes for each recipe.
    """
    titles_by_note: dict[str, dict[str, None]] = {}
    for title, error, notes in outcomes:
        distinct_notes = list(dict.fromkeys(notes))[:_MAX_NOTES]
        for note in [f"failed and was left out. {error}"] if error else distinct_notes:
            titles_by_note.setdefault(note, {})[title] = None
    return [f"{'; '.join(titles)}: {note}" for note, titles in titles_by_note.items()]


def collect_notes(labeled: Sequence[LabeledEvaluation]) -> list[str]:
    return group_notes(
        (each.title, each.evaluation.error, each.evaluation.notes) for each in labeled
    )


def flatten_single_result(report: Report) -> dict[str, Any]:
    """Return the data of a one-recipe report with its result at the top level."""
    shared = {key: value for key, value in report.data.items() if key != "results"}
    (result,) = report.data["results"]
    return {key: value for key, value in result.items() if key != "p_value"} | shared
