"""Tables as Markdown, CSV, LaTeX, and one self-contained HTML page with the figures."""

import base64
import re
from collections.abc import Iterable
from pathlib import Path

from jinja2 import Environment, PackageLoader

from protoadapt.benchmark import Result
from protoadapt.benchmark.paper_tables import MARKS, Cell, Table
from protoadapt.storage import write_csv, write_file

ROW_HEADINGS = ["method", "source", "features", "backbone"]
LEGEND = (
    "Scores are in percent; ± is the deviation over seeds. An empty cell was not measured, or not published."
)
LATEX = {
    "±": r"$\pm$",
    "†": r"$^\dagger$",
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\^{}",
}


def write_tables(folder: Path, form: str, tables: list[Table], results: list[Result]) -> None:
    if form == "markdown":
        write_file(folder / "tables.md", "\n".join([f"# Tables\n\n{LEGEND}\n", *map(markdown, tables)]))
    elif form == "html":
        _write_report(folder, tables, results)
    else:
        for table in tables:
            if form == "latex":
                write_file(folder / f"{table.name}.tex", latex(table))
            else:
                _write_csv(folder / f"{table.name}.csv", table)


def text_rows(table: Table) -> list[list[str]]:
    body = ([*row[:4], *(str(row.cells.get(column, "")) for column in table.columns)] for row in table.rows)
    return [ROW_HEADINGS + table.columns, *body]


def markdown(table: Table) -> str:
    def line(cells: Iterable[str]) -> str:
        return "| " + " | ".join(re.sub(r"([|<*\[\\])", r"\\\1", cell) for cell in cells) + " |\n"

    header, *rows = text_rows(table)
    rule = ["---"] * len(ROW_HEADINGS) + ["--:"] * len(table.columns)
    notes = "".join(f"\n{note}\n" for note in table.notes)
    return f"## {table.title}\n\n" + "".join(map(line, [header, rule, *rows])) + notes


def latex(table: Table) -> str:
    def escape(text: str) -> str:
        return re.sub(r"[±†\\~^&%$#_{}]", lambda found: LATEX.get(found[0], "\\" + found[0]), text)

    header, *rows = (" & ".join(map(escape, row)) + r" \\" for row in text_rows(table))
    lines = [
        r"% Needs \usepackage{booktabs, adjustbox}",
        r"\begin{table*}\centering",
        rf"\caption{{{escape(' '.join([table.title + '.', *table.notes]))}}}",
        r"\begin{adjustbox}{max width=\linewidth}",
        rf"\begin{{tabular}}{{{'l' * len(ROW_HEADINGS)}{'r' * len(table.columns)}}}",
        *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
        r"\end{tabular}\end{adjustbox}\end{table*}",
    ]
    return "\n".join(lines) + "\n"


def _write_csv(path: Path, table: Table) -> None:
    """Numbers stand alone in their fields, so that a program can read them."""
    rows = []
    for row in table.rows:
        cells = {column: row.cells.get(column, Cell()) for column in table.columns}
        marks = [f"{column} {MARKS[cell.mark]}" for column, cell in cells.items() if cell.mark]
        figures = [getattr(cell, part) for part in ("value", "deviation") for cell in cells.values()]
        rows.append([*row[:4], *figures, "; ".join(marks)])
    deviations = (f"{column}_std" for column in table.columns)
    write_csv(path, [*ROW_HEADINGS, *table.columns, *deviations, "notes"], rows)


def _write_report(folder: Path, tables: list[Table], results: list[Result]) -> None:
    from protoadapt.benchmark.figures import draw_figures  # matplotlib is slow to import

    folder.mkdir(parents=True, exist_ok=True)
    figures = [(plan, base64.b64encode(png).decode()) for plan, png in draw_figures(folder, results)]
    page = Environment(loader=PackageLoader(__package__, "."), autoescape=True).get_template("tables.html")
    rows = [(table, text_rows(table)) for table in tables]
    write_file(folder / "report.html", page.render(tables=rows, figures=figures, legend=LEGEND))
