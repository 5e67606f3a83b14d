"""Summarizing and combining finished reports: stored runs, or one request on several datasets."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol

from pydantic import BaseModel, OnErrorOmit, ValidationError

from workbench.evaluation.experiments.captions import make_titles_unique, select_references
from workbench.evaluation.experiments.charts import create_grid_table
from workbench.evaluation.experiments.comparison import MARK, MARK_KEY
from workbench.evaluation.statistics import SIGNIFICANCE_LEVEL
from workbench.reporting.report import Chart, Estimate, Report, Table, find_best_cells
from workbench.reporting.serialization import deserialize_report
from workbench.reporting.styles import get_curve_style


class StoredRun(Protocol):
    """A finished run. `report` is the result of `serialize_report`."""

    @property
    def title(self) -> str: ...
    @property
    def report(self) -> Mapping[str, Any]: ...
    @property
    def fingerprint(self) -> str: ...


class _RecipeSummary(BaseModel):
    title: str = ""
    accuracy: float
    std: float | None = None
    eer: float | None = None


class RunSummary(BaseModel):
    """The keys of a stored report's `data` that the history reads."""

    split: str = ""
    code_hashes: dict[str, str] = {}
    results: list[OnErrorOmit[_RecipeSummary]] = []  # Omits failures, and a sweep's lists.

    @classmethod
    def from_run(cls, run: StoredRun) -> RunSummary:
        """A damaged run is still listed; selecting it reports the cause."""
        try:
            return cls.model_validate(run.report.get("data"))
        except ValidationError:
            return cls()

    def describe(self) -> str:
        """Return one line with the best result and the split."""
        best = max(self.results, key=lambda each: each.accuracy, default=None)
        return f"{best.title}: {best.accuracy:.2f}%; {self.split}" if best else self.split


def _join_captions(captions: Mapping[str, str]) -> str:
    titles_by_caption: dict[str, list[str]] = {}
    for title, caption in captions.items():
        titles_by_caption.setdefault(caption, []).append(title)
    return " ".join(f"{' and '.join(t)}: {text}" for text, t in titles_by_caption.items() if text)


def _stack_tables(tables: Mapping[str, Table], is_comparable: bool) -> Table:
    """Stack tables with one heading. The best of a column is the best of the runs' own."""
    first = next(iter(tables.values()))
    rows = [[title, *row] for title, table in tables.items() for row in table.rows]
    directions: dict[int, bool] = {}
    for table in tables.values() if is_comparable and first.heading[0] == "Recipe" else ():
        for column in range(len(table.heading)):
            marked = {cell for cell in map(tuple, table.best) if cell[1] == column}
            highest, lowest = (set(find_best_cells(table.rows, {column: d})) for d in (True, False))
            if marked and highest != lowest:
                directions[column + 1] = marked == highest
    caption = _join_captions({title: table.caption for title, table in tables.items()})
    best = find_best_cells(rows, directions)
    return Table(first.title, ["Run", *first.heading], rows, first.decimals, caption, best)


def _overlay_charts(charts: Mapping[str, Chart]) -> Chart:
    series = [
        replace(each, label=f"{title}: {each.label}")
        for title, chart in charts.items()
        for each in chart.series
    ]
    limits: dict[str, Any] = {}
    for name in ("x_limits", "y_limits"):
        ranges = [getattr(chart, name) for chart in charts.values()]
        limits[name] = (
            (min(r[0] for r in ranges), max(r[1] for r in ranges)) if all(ranges) else None
        )
    return replace(
        next(iter(charts.values())),
        series=[replace(each, style=get_curve_style(index)) for index, each in enumerate(series)],
        caption=_join_captions({title: chart.caption for title, chart in charts.items()}),
        **limits,
    )


def compare_runs(runs: Sequence[StoredRun]) -> Report:
    """Return one report of `runs`: their results, with like tables stacked and curves overlaid."""
    titles = make_titles_unique([run.title for run in runs])
    reports = {t: deserialize_report(run.report) for t, run in zip(titles, runs, strict=True)}
    summaries, text = list(map(RunSummary.from_run, runs)), []
    if len({run.fingerprint for run in runs}) > 1:
        text.append("These runs used different images or names, so they are not comparable.")
    elif len({summary.split for summary in summaries}) > 1:
        text.append("These runs used different splits, so they did not test the same images.")
    is_comparable = not text
    like_tables: dict[Any, dict[str, Table]] = {}
    like_charts: dict[Any, dict[str, Chart]] = {}
    for title, report in reports.items():
        for table in report.tables:
            like_tables.setdefault((table.title, *table.heading), {})[title] = table
        for chart in report.figures:
            if isinstance(chart, Chart):
                key = chart.title, chart.x_label, chart.x_scale, chart.y_scale, *chart.x_categories
                like_charts.setdefault(key, {})[title] = chart
    tables = [_stack_tables(each, is_comparable) for each in like_tables.values() if len(each) > 1]
    if rows := [
        [title, each.title, Estimate(each.accuracy, each.std or None), each.eer]
        for title, summary in zip(titles, summaries, strict=True)
        for each in summary.results
    ]:
        caption = _join_captions({t: next(iter(report.text), "") for t, report in reports.items()})
        best = find_best_cells(rows, {2: True, 3: False}) if is_comparable else ()
        heading = ["Run", "Recipe", "Accuracy (%)", "EER (%)"]
        tables.insert(0, Table("Runs", heading, rows, caption=caption, best=best))
    figures = [_overlay_charts(each) for each in like_charts.values() if len(each) > 1]
    if not tables and not figures:
        text.append("These runs have no table or curve in common.")
    recipes = [recipe for report in reports.values() for recipe in report.recipes]
    data = {"runs": [{"title": title, **report.data} for title, report in reports.items()]}
    return Report(
        "Comparison of runs", text, tables, figures, recipes, data, select_references(recipes)
    )


def combine_datasets(reports: Sequence[Report], dataset_titles: Sequence[str]) -> Report:
    """Return the `reports` of one request, after tables that have a column for each dataset."""
    by_dataset = dict(zip(make_titles_unique(dataset_titles), reports, strict=True))
    caption = " ".join(report.text[0] for report in reports)
    titles = [entry["title"] for entry in reports[0].data["results"]]
    accuracies: dict[str, dict[str, Estimate]] = {title: {} for title in titles}
    eers: dict[str, dict[str, float]] = {title: {} for title in titles}
    text, tables, figures, results = [], [], [], []
    for name, report in by_dataset.items():
        for title, entry in zip(titles, report.data["results"], strict=True):
            results.append({"dataset": name} | entry)
            if entry["accuracy"] is not None:
                is_marked = (p := entry.get("p_value")) is not None and p < SIGNIFICANCE_LEVEL
                std = entry["std"] if 1 < len(entry["accuracies"]) < entry["tested"] else None
                accuracies[title][name] = Estimate(entry["accuracy"], std, MARK * is_marked)
                eers[title][name] = entry["eer"]
        text += [f"{name}: {paragraph}" for paragraph in report.text[1:]]
        tables += [replace(each, title=f"{name}: {each.title}") for each in report.tables]
        figures += [replace(each, title=f"{name}: {each.title}") for each in report.figures]
    tables[:0] = [
        create_grid_table(
            "Accuracy (%) by dataset", "Dataset", accuracies, f"{caption} {MARK_KEY}"
        ),
        create_grid_table("EER (%) by dataset", "Dataset", eers, caption, is_higher_better=False),
    ]
    data = {"results": results, "datasets": {name: each.data for name, each in by_dataset.items()}}
    return replace(reports[0], text=[caption, *text], tables=tables, figures=figures, data=data)
