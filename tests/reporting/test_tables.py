import csv
import re

import pytest

from workbench import WorkbenchError
from workbench.reporting.export import write_report_directory, write_table
from workbench.reporting.report import Estimate, Report, Table, find_best_cells
from workbench.reporting.tables import format_table

NAMES = ["<b>x</b>", "=1+1", "$\\bad_{$|%", "[Ann]", "*x", "Zoë\n顔", "a--b"]
ROWS = [[name, Estimate(90.0 + index, 1.5), -1.0 * index] for index, name in enumerate(NAMES)]
BEST = find_best_cells(ROWS, {1: True, 2: True})
TABLE = Table(
    "Accuracy [%]", ["Name", "Rate (%)", "@Score"], ROWS, caption="On <A> & B.", best=BEST
)


def test_the_best_cells_include_ties_as_printed():
    assert BEST == [(6, 1), (0, 2)]
    assert find_best_cells([[1.001], [1.002], [2.0], [None]], {0: False}) == [(0, 0), (1, 0)]
    assert find_best_cells([[1.0]], {0: True}) == []


def test_csv_has_numeric_columns_and_no_formulas(tmp_path):
    write_table(tmp_path / "t.csv", TABLE)
    with (tmp_path / "t.csv").open(encoding="utf-8-sig", newline="") as stream:
        heading, *rows = csv.reader(stream)
    assert heading == ["Name", "Rate (%)", "Rate (%) std", "'@Score"]
    assert [row[0] for row in rows] == [NAMES[0], "'=1+1", *NAMES[2:]]
    assert rows[1][1:] == ["91.00", "1.50", "-1.00"]


def test_markdown_and_html_keep_names_as_text():
    markdown, page = format_table(TABLE, "md"), format_table(TABLE, "html")
    lines = [line for line in markdown.splitlines() if line.startswith("|")]
    assert [len(re.findall(r"(?<!\\)\|", line)) for line in lines] == [4] * 9
    assert "**96.00 ± 1.50**" in markdown
    assert "<strong>96.00 ± 1.50</strong>" in page
    assert not any(tag in text for text in (markdown, page) for tag in ("<b>", "<A>"))


def test_a_mark_follows_its_estimate_and_has_its_own_csv_column():
    table = Table("T", ["A"], [[Estimate(1.0, 0.0, "*")], [Estimate(2.0, 0.0)]])
    assert table.format_rows() == [["1.00 ± 0.00*"], ["2.00 ± 0.00"]]
    assert format_table(table, "csv").split("\r\n")[:3] == [
        "A,A std,A mark",
        "1.00,0.00,*",
        "2.00,0.00,",
    ]


def test_latex_labels_follow_the_caption_and_differ_between_equal_titles(tmp_path):
    assert "}\n  \\label{tab:accuracy}\n" in format_table(TABLE, "tex")
    report = Report("R", tables=[TABLE, TABLE], bibtex="@article{a}")
    write_report_directory(tmp_path, report, None)
    labels = {
        re.search(r"\\label{(.*)}", path.read_text("utf-8"))[1] for path in tmp_path.glob("*.tex")
    }
    assert labels == {"tab:accuracy", "tab:accuracy_2"}
    assert (tmp_path / "references.bib").read_text() == "@article{a}"


def test_latex_has_a_caption_deviations_bold_and_safe_row_starts():
    latex = format_table(TABLE, "tex")
    assert r"{Accuracy {[}\%{]}. On \textless{}A\textgreater{} \& B.}" in latex
    assert r"a-{}-b & \textbf{96.00 $\pm$ 1.50}" in latex
    assert r"\$\textbackslash{}bad\_\{\$\textbar{}\%" in latex
    assert not re.search(r"^\s*[\[*]", latex, re.MULTILINE)


def test_an_unknown_suffix_is_refused(tmp_path):
    with pytest.raises(WorkbenchError, match=r"must end in \.csv"):
        write_table(tmp_path / "t.xlsx", TABLE)
