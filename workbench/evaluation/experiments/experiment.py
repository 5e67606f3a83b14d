"""A request that is being run on a dataset, and the parts that all of its reports share."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from workbench.datasets.dataset import Dataset
from workbench.datasets.splits import Split
from workbench.evaluation.experiments.captions import create_caption, create_titles
from workbench.evaluation.experiments.request import Request
from workbench.evaluation.experiments.score_export import ScoreWriter
from workbench.evaluation.results import Evaluation
from workbench.evaluation.split_runner import SplitRunner
from workbench.features.cache import FeatureCache
from workbench.recognition.resolution import resolve_recipe
from workbench.reporting.report import Figure, Report, Table
from workbench.reporting.styles import Style, get_method_styles
from workbench.utils.errors import WorkbenchError

_MAX_NOTES = 6  # Per recipe; notes that quote a number can differ in every split.

# Each builds the report so far. A caller that cannot keep up skips all but the last.
type ReportBuilders = Iterator[Callable[[], Report]]


def group_notes(evaluations: Iterable[tuple[str, Evaluation]]) -> list[str]:
    """Return each distinct error or note once, after the titles that it applies to."""
    titles_by_note: dict[str, dict[str, None]] = {}
    for title, each in evaluations:
        failure = f"failed and was left out. {each.error}"
        for note in [failure] if each.error else each.notes[:_MAX_NOTES]:
            titles_by_note.setdefault(note, {})[title] = None
    return [f"{'; '.join(titles)}: {note}" for note, titles in titles_by_note.items()]


@dataclass
class ReportBuilder:
    """A report under construction. `entries` has the JSON keys of each recipe, by title."""

    title: str
    caption: str
    entries: dict[str, dict[str, Any]]
    data: dict[str, Any]
    notes: list[str]
    text: list[str] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    figures: list[Figure] = field(default_factory=list)

    def create_report(self) -> Report:
        results = [{"title": title} | entry for title, entry in self.entries.items()]
        recipes = [entry["recipe"] for entry in self.entries.values()]
        text, data = [self.caption, *self.text, *self.notes], {"results": results} | self.data
        return Report(self.title, text, self.tables, self.figures, recipes, data)


@dataclass(frozen=True, eq=False)
class Experiment:
    """`writer`, if there is one, receives every score."""

    request: Request
    dataset: Dataset
    cache: FeatureCache
    writer: ScoreWriter | None = None

    @cached_property
    def titles(self) -> list[str]:
        recipes = list(self.request.recipes)
        for index, recipe in enumerate(recipes):
            with suppress(WorkbenchError):  # Its evaluation reports the error.
                recipes[index] = resolve_recipe(recipe, self.dataset)
        return create_titles(recipes, self.request.titles)

    @cached_property
    def styles(self) -> dict[str, Style]:
        styles = get_method_styles([recipe.method for recipe in self.request.recipes])
        return dict(zip(self.titles, styles, strict=True))

    def evaluate_splits(
        self, splits: Sequence[Split], stem_suffix: str | None = None, **options: Any
    ) -> Iterator[list[Evaluation]]:
        """Run the recipes with `SplitRunner`'s `options`. `stem_suffix` names a scores file."""
        request, dataset = self.request, self.dataset
        if self.writer and stem_suffix is not None:
            options["score_sink"] = self.writer.create_sink(dataset, self.titles, stem_suffix)
        options |= {"tune": request.tune, "normalize_scores": request.normalize_scores}
        return SplitRunner(dataset, splits, self.cache, **options).evaluate_recipes(request.recipes)

    def select_valid(self, evaluations: Sequence[Evaluation]) -> dict[str, Evaluation]:
        """Return the evaluations that did not fail, by title. `evaluations` can be empty."""
        pairs = zip(self.titles, evaluations, strict=False)
        return {title: each for title, each in pairs if not each.error}

    def create_caption(self, split_text: str, evaluations: Mapping[str, Evaluation]) -> str:
        if self.request.tune:
            split_text += "; auto-tune on each training set"
        if self.request.normalize_scores:
            split_text += "; each probe's scores standardised over the enrolled people"
        recipes = [each.recipe for each in evaluations.values()]
        return create_caption(self.dataset, split_text, recipes, list(evaluations))

    def start_report(
        self, evaluations: Sequence[Evaluation], split_text: str, split_count: int
    ) -> ReportBuilder:
        """Return a builder with the caption, the notes and each recipe's basic results."""
        by_title = dict(zip(self.titles, evaluations, strict=True))
        entries = {title: each.as_dict() for title, each in by_title.items()}
        for title, each in by_title.items():
            entries[title]["fingerprint"] = self.dataset.fingerprint
            if self.request.tune:
                entries[title]["tuned"] = [result.recipe.get_changes() for result in each.results]
        progress_text = describe_progress(evaluations, split_count)
        caption = self.create_caption(split_text + progress_text, self.select_valid(evaluations))
        notes = group_notes(by_title.items())
        return ReportBuilder(self.request.title, caption, entries, {"split": split_text}, notes)


def describe_progress(evaluations: Iterable[Evaluation], split_count: int) -> str:
    completed_count = max(len(each.results) for each in evaluations)
    return f" ({completed_count} of {split_count} done)" if completed_count < split_count else ""
