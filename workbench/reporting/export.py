"""Writing figures, tables and whole reports to files."""

import base64
import html
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from workbench import __version__
from workbench.datasets.dataset import Dataset
from workbench.datasets.sample import CREDIT
from workbench.reporting.figure_options import DEFAULT_FIGURE_OPTIONS, FigureOptions
from workbench.reporting.report import Figure, Report, Table
from workbench.reporting.tables import create_file_stem, format_table
from workbench.utils.errors import WorkbenchError
from workbench.utils.files import atomic_write, write_text
lazy from workbench.reporting.figures import render_figure

FIGURE_FORMATS = {"png": "PNG image", "svg": "SVG drawing", "pdf": "PDF document"}
TABLE_FORMATS = {"csv": "CSV", "md": "Markdown", "tex": "LaTeX"}

_LIBRARIES = ("numpy", "scikit-learn", "opencv-contrib-python-headless", "pillow")
_STYLE_SHEET = (
    "body{font:15px/1.5 system-ui,sans-serif;max-width:56rem;margin:2rem auto;padding:0 1rem;"
    "color:#1c1e21;background:#fff}figure{margin:2rem 0}table{border-collapse:collapse;"
    "margin:2rem 0;width:100%}td,th{padding:.2rem .7rem;border-bottom:1px solid #ccc}"
    "th{text-align:left}caption,figcaption{text-align:left;color:#555;padding:.4rem 0}"
    "table:last-of-type td+td{overflow-wrap:anywhere}pre{white-space:pre-wrap}"
)


def _get_file_format(path: Path, formats: dict[str, str]) -> str:
    if (suffix := path.suffix.lower()[1:]) not in formats:
        raise WorkbenchError(f"The file name {path.name} must end in .{', .'.join(formats)}.")
    return suffix


def write_figure(
    path: Path, figure: Figure, options: FigureOptions = DEFAULT_FIGURE_OPTIONS
) -> None:
    content = render_figure(figure, _get_file_format(path, FIGURE_FORMATS), options)
    with atomic_write(path) as stream:
        stream.write(content)


def write_table(path: Path, table: Table) -> None:
    """Write `table` in the format of the suffix. A LaTeX table is labeled with the file's stem."""
    file_format = _get_file_format(path, TABLE_FORMATS)
    # Excel decodes a CSV file as UTF-8 only after a byte order mark.
    encoding = "utf-8-sig" if file_format == "csv" else "utf-8"
    write_text(path, format_table(table, file_format, path.stem), encoding)


def _create_provenance_table(report: Report, dataset: Dataset | None, command: str) -> Table:
    rows = []
    if dataset is not None:
        title = CREDIT if dataset.is_sample else dataset.title
        rows += [["Data", f"{title}; {dataset.describe()}"], ["Fingerprint", dataset.fingerprint]]
    for recipe in report.recipes:
        rows.append(["Recipe", ", ".join(f"{name}={value}" for name, value in recipe.items())])
    seeds = dict.fromkeys(str(recipe.get("seed")) for recipe in report.recipes)
    rows += [["Seed", seed] for seed in seeds]
    libraries = ", ".join(f"{name} {version(name)}" for name in _LIBRARIES)
    rows.append(["Versions", f"Face Workbench {__version__}, {libraries}"])
    if command:
        rows.append(["Command", command])
    return Table("Provenance", ["Item", "Value"], rows)


def format_html_fragment(report: Report, options: FigureOptions = DEFAULT_FIGURE_OPTIONS) -> str:
    """Return the text, tables and embedded figures of `report` as HTML."""
    parts = [f"<p>{html.escape(text)}</p>" for text in report.text]
    parts += [format_table(table, "html") for table in report.tables]
    for figure in report.figures:
        content = render_figure(figure, "png", replace(options, has_caption=False))
        parts.append(
            f'<figure><img alt="{html.escape(figure.title)}" '
            f'style="max-width:min(100%,{1.25 * options.width_inches:.1f}in)" '
            f'src="data:image/png;base64,{base64.b64encode(content).decode()}">'
            f"<figcaption>{html.escape(figure.caption)}</figcaption></figure>"
        )
    return "\n".join(parts)


def write_html(
    path: Path,
    report: Report,
    dataset: Dataset | None,
    command: str = "",
    options: FigureOptions = DEFAULT_FIGURE_OPTIONS,
) -> None:
    """Write a self-contained page. Without `dataset`, its provenance has no data rows."""
    title = html.escape(report.title)
    parts = [
        '<!doctype html><html lang="en">',
        f'<meta charset="utf-8"><title>{title}</title><style>{_STYLE_SHEET}</style>',
        f"<h1>{title}</h1>",
        format_html_fragment(report, options),
        format_table(_create_provenance_table(report, dataset, command), "html"),
        f"<h2>References</h2><pre>{html.escape(report.bibtex)}</pre>" if report.bibtex else "",
        "</html>\n",
    ]
    write_text(path, "\n".join(parts))


def _assign_file_stems[T: Figure | Table](items: Sequence[T]) -> Iterator[tuple[str, T]]:
    counts: Counter[str] = Counter()
    for item in items:
        counts[stem := create_file_stem(item.title)] += 1
        yield (stem if counts[stem] == 1 else f"{stem}_{counts[stem]}"), item


def check_report_directory(directory: Path) -> None:
    """Raise `WorkbenchError` if a file prevents the creation of `directory`."""
    existing = next(path for path in (directory, *directory.absolute().parents) if path.exists())
    if not existing.is_dir():
        raise WorkbenchError(f"Cannot write a report to {directory}: {existing} is a file.")


def write_report_directory(
    directory: Path,
    report: Report,
    dataset: Dataset | None,
    command: str = "",
    options: FigureOptions = DEFAULT_FIGURE_OPTIONS,
) -> None:
    """Write every figure and table in each of its formats, `report.html` and any references."""
    check_report_directory(directory)
    directory.mkdir(parents=True, exist_ok=True)
    for stem, figure in _assign_file_stems(report.figures):
        for suffix in FIGURE_FORMATS:
            write_figure(directory / f"{stem}.{suffix}", figure, options)
    for stem, table in _assign_file_stems(report.tables):
        for suffix in TABLE_FORMATS:
            write_table(directory / f"{stem}.{suffix}", table)
    if report.bibtex:
        write_text(directory / "references.bib", report.bibtex)
    write_html(directory / "report.html", report, dataset, command, options)
