"""Tables as Markdown, CSV, LaTeX, and one self-contained HTML page with the figures."""

import base64
import re
from collections.abc import Callable
from pathlib import Path

from protoadapt.benchmark import Result
from protoadapt.benchmark.rows import MARKS, Cell, Row, Table
from protoadapt.storage import FORMULA_START, write_csv, write_file

FILE_FORMATS = {"markdown": ".md", "csv": ".csv", "latex": ".tex"}  # that give each table a file
LEGEND = (
    "Scores are in percent; ± is the deviation over seeds. An empty cell was not measured, or not published."
)
LATEX = {
    "±": r"$\pm$",
    "†": r"$^\dagger$",
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\^{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}


def write_tables(
    folder: Path, form: str, tables: list[Table], results: list[Result], has_papers: bool = True
) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if form == "markdown":
        head = "# Tables\n" + f"\n{LEGEND}\n" * has_papers
        write_file(folder / "tables.md", "\n".join([head, *map(markdown, tables)]))
    elif form == "html":
        _write_report(folder, tables, results, has_papers)
    else:
        for table in tables:
            write_table(folder, form, table)


def write_table(folder: Path, form: str, table: Table) -> None:
    path = folder / f"{table.name}{FILE_FORMATS[form]}"
    if form == "csv":
        _write_csv(path, table)
    else:
        write_file(path, latex(table) if form == "latex" else markdown(table))


def text_rows(table: Table, escape: Callable[[str], str] = str, bold: str = "{}") -> list[list[str]]:
    """`bold` is the template of a column's best cell."""

    def text(cell: Cell) -> str:
        return (bold if cell.is_best else "{}").format(escape(str(cell)))

    body = (
        [*map(escape, _row_names(table, row)), *(text(row.cells.get(each, Cell())) for each in table.columns)]
        for row in table.rows
    )
    return [list(map(escape, [*table.headings, *table.columns])), *body]


def markdown(table: Table) -> str:
    def escape(text: str) -> str:
        return re.sub(r"([|<*\[\\`]|\b_|_\b)", r"\\\1", " ".join(text.splitlines()))

    header, *rows = text_rows(table, escape, "**{}**")
    rule = ["---"] * len(table.headings) + ["--:"] * len(table.columns)
    notes = "".join(f"\n{note}\n" for note in table.notes)
    return (
        f"## {table.title}\n\n" + "".join(f"| {' | '.join(row)} |\n" for row in [header, rule, *rows]) + notes
    )


def latex(table: Table) -> str:
    def escape(text: str) -> str:
        return re.sub(r"[±†\\~^<>|&%$#_{}]", lambda found: LATEX.get(found[0], "\\" + found[0]), text)

    header, *rows = (" & ".join(row) + r" \\" for row in text_rows(table, escape, r"\textbf{{{}}}"))
    lines = [
        r"% Needs \usepackage{booktabs, adjustbox}",
        r"\begin{table*}\centering",
        rf"\caption{{{escape(' '.join([table.title + '.', *table.notes]))}}}",
        r"\begin{adjustbox}{max width=\linewidth}",
        rf"\begin{{tabular}}{{{'l' * len(table.headings)}{'r' * len(table.columns)}}}",
        *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
        r"\end{tabular}\end{adjustbox}\end{table*}",
    ]
    return "\n".join(lines) + "\n"


def _row_names(table: Table, row: Row) -> list[str]:
    return [getattr(row, name) for name in table.headings.values()]


def _write_csv(path: Path, table: Table) -> None:
    """Numbers stand alone in their fields, so that a program can read them."""
    rows = []
    for row in table.rows:
        cells = {column: row.cells.get(column, Cell()) for column in table.columns}
        marks = [f"{column} {MARKS[cell.mark]}" for column, cell in cells.items() if cell.mark]
        marks += [f"{column} best" for column, cell in cells.items() if cell.is_best]
        figures = [getattr(cell, part) for part in ("value", "deviation") for cell in cells.values()]
        names = (re.sub(f"^{FORMULA_START}", "'", name) for name in _row_names(table, row))
        rows.append([*names, *figures, "; ".join(marks)])
    deviations = (f"{column}_std" for column in table.columns)
    write_csv(path, [*table.headings, *table.columns, *deviations, "notes"], rows)


def _write_report(folder: Path, tables: list[Table], results: list[Result], has_papers: bool) -> None:
    # These are slow to import.
    from jinja2 import Environment, PackageLoader
    from markupsafe import escape

    from protoadapt.benchmark.figures import draw_figures

    drawn = draw_figures(folder, results) if has_papers else ()
    figures = [(plan, base64.b64encode(png).decode()) for plan, png in drawn]
    page = Environment(loader=PackageLoader(__package__, "."), autoescape=True).get_template("tables.html")
    rows = [(table, text_rows(table, escape, "<b>{}</b>")) for table in tables]
    write_file(folder / "report.html", page.render(tables=rows, figures=figures, legend=LEGEND * has_papers))
