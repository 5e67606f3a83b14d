"""Tables as CSV, Markdown, LaTeX, HTML and plain text. Every cell stays literal text."""

import csv
import html
import io
import re
from collections.abc import Iterable
from typing import IO, Any

lazy from tabulate import tabulate

from workbench.reporting.report import Estimate, Table

_FORMULA_PREFIXES = tuple("=+-@\t\r")
_MARKDOWN_SPECIALS = re.compile(r"[\\`*_\[\]<>|&~$]")
# At the start of a row, "[" and "*" would be parsed as arguments of the preceding \\ or \midrule.
_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "`": r"\textasciigrave{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        "×": r"$\times$",
        "−": "$-$",
        "γ": r"$\gamma$",
        "κ": r"$\kappa$",
        "σ": r"$\sigma$",
        "†": r"$^\dagger$",
        "ᵀ": r"$^\top$",
    }
)


def create_file_stem(title: str) -> str:
    return "-".join(re.findall(r"[a-z0-9]+", title.lower())[:8])[:80] or "result"


def write_csv_rows(stream: IO[str], rows: Iterable[Iterable[Any]]) -> None:
    """Write `rows` as CSV. Text that a spreadsheet would evaluate gets a leading apostrophe."""
    csv.writer(stream).writerows(map(_escape_formula, row) for row in rows)


def _escape_formula(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_PREFIXES) else cell


def _format_csv(table: Table) -> str:
    """A column of estimates becomes a column of means, then any deviations and any marks."""
    columns: list[list[Any]] = []
    for index, label in enumerate(table.heading):
        cells = [row[index] for row in table.rows]
        columns.append(
            [label, *(cell.mean if isinstance(cell, Estimate) else cell for cell in cells)]
        )
        for name in ("std", "mark"):
            values = [getattr(cell, name) if isinstance(cell, Estimate) else None for cell in cells]
            if any(value not in (None, "") for value in values):
                columns.append([f"{label} {name}", *values])
    rows = zip(*columns, strict=True)
    stream = io.StringIO()
    csv.writer(stream).writerows(
        [table.format_cell(_escape_formula(cell)) for cell in row] for row in rows
    )
    return stream.getvalue()


def _get_alignment(table: Table) -> list[str]:
    """Return "left" for each column that has text, and "right" for the others."""
    return [
        "left" if any(isinstance(row[column], str) for row in table.rows) else "right"
        for column in range(len(table.heading))
    ]


def _format_cells(table: Table, escape: Any, bold: str) -> list[list[str]]:
    """Return the escaped heading and rows, with the best cells formatted by `bold`."""
    heading, *rows = (
        [escape(" ".join(cell.split())) for cell in row]
        for row in (table.heading, *table.format_rows())
    )
    for row, column in table.best:
        rows[row][column] = bold % rows[row][column]
    return [heading, *rows]


def _align_columns(table: Table, cells: list[list[str]], style: str) -> str:
    heading, *rows = cells
    alignment = _get_alignment(table)
    return tabulate(rows, heading, style, disable_numparse=True, colalign=rows and alignment) + "\n"


def _escape_markdown(text: str) -> str:
    return _MARKDOWN_SPECIALS.sub(r"\\\g<0>", text)


def _format_markdown(table: Table) -> str:
    text = _align_columns(table, _format_cells(table, _escape_markdown, "**%s**"), "pipe")
    return f"{text}\n{_escape_markdown(_join_caption(table))}\n" if table.caption else text


def _join_caption(table: Table) -> str:
    return " ".join(f"{table.title.rstrip('.')}. {table.caption}".split())


def _escape_latex(text: str) -> str:
    return re.sub("-(?=-)", "-{}", text.translate(_LATEX_ESCAPES))  # "--" is a ligature.


def _format_latex(table: Table, label: str) -> str:
    cells = _format_cells(table, _escape_latex, r"\textbf{%s}")
    heading, *rows = ("    " + " & ".join(row) + r" \\" for row in cells)
    alignment = "".join(side[0] for side in _get_alignment(table))
    lines = [
        r"% Requires \usepackage{booktabs,graphicx}; non-Latin names need XeLaTeX or LuaLaTeX.",
        r"\begin{table}",
        r"  \centering",
        rf"  \caption[{{{_escape_latex(table.title)}}}]{{{_escape_latex(_join_caption(table))}}}",
        rf"  \label{{tab:{re.sub(r'[^\w-]+', '-', label)}}}",
        r"  \resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"  \begin{{tabular}}{{{alignment}}}",
        r"    \toprule",
        heading,
        r"    \midrule",
        *rows,
        r"    \bottomrule",
        r"  \end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _format_html(table: Table) -> str:
    cells = _format_cells(table, html.escape, "<strong>%s</strong>")
    caption = html.escape(_join_caption(table) if table.caption else table.title)
    text = _align_columns(table, cells, "unsafehtml")
    return text.replace("<table>", f"<table>\n<caption>{caption}</caption>", 1)


def format_table(table: Table, file_format: str, label: str = "") -> str:
    """Return `table` as "csv", "md", "tex", "html" or "txt".

    A LaTeX table is labeled `tab:` and `label`, which defaults to the words of its title.
    """
    if file_format == "tex":
        return _format_latex(table, label or create_file_stem(table.title))
    if file_format == "txt":
        return _align_columns(table, _format_cells(table, str, "%s"), "simple")
    return {"csv": _format_csv, "md": _format_markdown, "html": _format_html}[file_format](table)
