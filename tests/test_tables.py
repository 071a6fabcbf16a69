import csv
import re
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from protoadapt.benchmark import Result, formats
from protoadapt.benchmark.figures import PLANS
from protoadapt.benchmark.grid import Grid
from protoadapt.benchmark.paper_tables import all_tables, read_corrected, read_printed
from protoadapt.benchmark.studies import STUDIES, variants
from protoadapt.config import Options, choose_method
from protoadapt.data import Samples
from protoadapt.data.catalogue import Dataset, catalogue
from protoadapt.data.tasks import Split


@pytest.fixture
def published(pytestconfig):
    return pytestconfig.rootpath / "data" / "published"


def made_up(dataset, setting, method, tasks=None, **fields):
    entry = catalogue()[dataset]
    scores = {
        task: {"score": [50.0, 52.0]} for task in tasks or [entry.task_name(*pair) for pair in entry.pairs()]
    }
    return Result(
        dataset,
        setting,
        method,
        "key",
        "hash",
        {},
        [0, 1],
        {"backbone": "net"},
        "1/2/3",
        scores,
        "H-score",
        **fields,
    )


def rows_of(tables, name):
    (table,) = (table for table in tables if table.name == name)
    header, *rows = formats.text_rows(table)
    return {(row[0], row[1]): dict(zip(header, row, strict=True)) for row in rows}


@pytest.mark.parametrize("table", ["mncp_table3", "cpr_table1", "cpr_table2", "cpr_table3", "cpr_table4"])
def test_the_copied_cells_add_up_to_the_printed_averages(table, published):
    for row in filter(None, read_printed(published / f"{table}.csv").cells.values()):
        mean = np.mean([float(cell.value) for task, cell in row.items() if "-" in task])
        assert mean == pytest.approx(float((row.get("Avg") or row["AVG"]).value), abs=0.1)


def test_corrections_are_marked_and_leave_the_printed_files_alone(published):
    assert str(read_printed(published / "mncp_table3.csv").cells["NN"]["D-W"]) == "98.73"
    corrected = read_corrected(published, "mncp_table3").cells["NN"]
    assert [str(corrected[task]) for task in ("D-W", "W-D", "D-C", "C-A")] == [
        "89.15†",
        "98.73†",
        "60.37?",
        "85.70",
    ]
    assert str(read_corrected(published, "mncp_table4").cells["MASF"]["D-W"]) == ""
    table4 = read_corrected(published, "cpr_table4").cells
    assert (str(table4["OVA"]["W-D"]), str(table4["CPR"]["W-D"])) == ("94.3†", "96.8")


def test_with_no_results_every_measured_cell_is_empty(published):
    tables = all_tables([], published)
    measured = [row for table in tables for row in table.rows if row.source == "measured"]
    assert len(measured) > 30
    assert not any(str(cell) for row in measured for cell in row.cells.values())


def test_an_average_over_part_of_a_table_is_never_shown(published):
    results = [
        made_up("office31", "open", "cpr", ["D-W", "W-D"]),
        made_up("office31", "universal", "cpr", training="fine-tuned"),
        made_up("office31", "open", "cpr", ["D-W", "W-D"], study="ablations", variant="w/o Warm-up"),
        made_up("office_caltech10_decaf6", "closed", "mncp"),
    ]
    tables = all_tables(results, published)
    partial = rows_of(tables, "cpr_table2_office31")["CPR", "measured"]
    assert [partial[key] for key in ("D-W", "A-W", "Avg", "backbone")] == ["51.0 ± 1.0", "", "", "frozen"]
    whole = rows_of(tables, "cpr_table4_office31")
    assert [whole["CPR", "measured"][key] for key in ("Avg", "backbone")] == ["51.0 ± 1.0", "fine-tuned"]
    assert whole["CPR", "published"]["Avg"] == "88.8"
    assert rows_of(tables, "cpr_table5")["w/o Warm-up", "measured"]["Office(OSDA)"] == ""
    assert rows_of(tables, "mncp_table3_average")["mNCP", "measured"]["Avg"] == ""
    complete = all_tables([*results, made_up("imageclef", "closed", "mncp")], published)
    assert rows_of(complete, "mncp_table3_average")["mNCP", "measured"]["Avg"] == "51.00"


def test_each_deep_baseline_stands_frozen_beside_its_published_row(published):
    means = {"UAN": "63.5", "CMU": "73.1", "DCC": "80.2", "ROS": "82.1", "DANCE": "80.3", "GLC": "87.8"}
    results = [made_up("office31", "universal", name.lower()) for name in means]
    rows = rows_of(all_tables(results, published), "cpr_table4_office31")
    for name, mean in means.items():
        pair = [
            (rows[name, source]["backbone"], rows[name, source]["Avg"])
            for source in ("measured", "published")
        ]
        assert pair == [("frozen", "51.0 ± 1.0"), ("fine-tuned", mean)]


def test_another_class_split_is_not_set_beside_the_papers(published):
    tables = all_tables([made_up("office31", "open", "cpr")], published, own_splits={("office31", "open")})
    assert rows_of(tables, "cpr_table2_office31")["CPR", "measured"]["Avg"] == ""
    assert rows_of(tables, "office31_open")["CPR", "measured"]["Avg"] == "51.0 ± 1.0"


def test_a_row_names_what_differs_from_the_paper(published):
    results = [
        made_up(name, "closed", "mncp", changes={"k": 3}) for name in ("imageclef", "office_caltech10_decaf6")
    ]
    results.append(
        made_up(
            "office31", "open", "cpr", study="ablations", variant="CPR", changes={"lam": 1, "crop": False}
        )
    )
    tables = all_tables(results, published)
    for name in ("mncp_table3_imageclef", "mncp_table4_imageclef", "mncp_table3_average"):
        assert {key for key in rows_of(tables, name) if "mNCP" in key[0]} == {
            ("mNCP (k=3)", "measured"),
            ("mNCP", "published"),
        }
    assert ("CPR (lam=1, crop=False)", "measured") in rows_of(tables, "cpr_table5")


def test_a_failed_task_is_marked_and_leaves_no_average(published, tmp_path):
    others = ["A-D", "D-A", "D-W", "W-A", "W-D"]
    results = [
        made_up("office31", setting, "cpr", others, failures={"A-W": "collapsed"})
        for setting in ("open", "closed")
    ]
    for name in ("cpr_table2_office31", "office31_closed"):
        row = rows_of(all_tables(results, published), name)["CPR", "measured"]
        assert [row[key] for key in ("A-D", "A-W", "Avg")] == [
            "51.0 ± 1.0" if "cpr" in name else "51.00 ± 1.00",
            "failed",
            "failed",
        ]
    formats.write_tables(tmp_path, "csv", all_tables(results, published), results)
    assert "A-W failed; Avg failed" in (tmp_path / "cpr_table2_office31.csv").read_text()


def test_formats_keep_text_as_text(published, tmp_path):
    results = [replace(made_up("visda", "open", "cpr"), origin={"backbone": "<b>a_b|c&"})]
    for form in ("markdown", "csv", "latex", "html"):
        formats.write_tables(tmp_path, form, all_tables(results, published), results)
    assert r"\<b>a_b\|c&" in (tmp_path / "tables.md").read_text()
    assert (
        r"a\_b\textbar{}c\& & frozen & 51.0 $\pm$ 1.0 \\" in (tmp_path / "cpr_table2_visda.tex").read_text()
    )
    assert "&lt;b&gt;a_b|c&amp;" in (tmp_path / "report.html").read_text()
    rows = csv.DictReader((tmp_path / "cpr_table2_visda.csv").read_text().splitlines())
    ours, theirs = (row for row in rows if row["method"] == "CPR")
    assert (ours["Syn-Real"], ours["Syn-Real_std"], theirs["Syn-Real"]) == ("51.0", "1.0", "79.4")


def test_every_study_runs_and_every_figure_is_drawn(published, tmp_path):
    random, labels = np.random.default_rng(0), np.tile(np.arange(6).repeat(6), 2)
    features = (np.eye(6)[labels] + random.random((72, 6)) / 3).astype(np.float32)
    table = Samples.of(
        labels.astype(str), labels.astype(str), features=features, domains=np.repeat(["a", "b"], 36)
    )
    toy = Dataset("toy", "features", {"a": "A", "b": "B"}, tasks=[["a", "b"]])
    grid = Grid("toy", table, partial(toy.split_tasks, table), [0])
    splits = {"closed": Split(), "open": Split(3, 0, 3), "universal": Split(2, 1, 3)}
    values = {
        "k": [1, 2],
        "iterations": [1, 3],
        "lam": [0.1, 1],
        "warmup": [5, 40],
        "unknown_classes": [0.3, 1],
    }
    results = []
    for study, (name, setting) in STUDIES.items():
        method = choose_method(name, {"steps": 20, "warmup": 10} if name == "cpr" else {}, Options())
        results.append(grid.run(method, setting, splits[setting]))
        for label, variant, split in variants(
            study, values.get(study, []), method, splits[setting], list("012345")
        ):
            result = grid.run(
                variant, setting, split, draw_map=study == "ablations" and not variant.changes.get("start")
            )
            results.append(replace(result, study=study, variant=label))
    assert [each.changes for each in results if each.study == "warmup"] == [{"steps": 20}] * 2
    assert [each.split for each in results if each.study == "unknown_classes"] == ["2/1/1", "2/1/3"]
    assert [each.params["steps"] for each in results if each.study == "warmup"] == [15, 50]
    formats.write_tables(tmp_path, "html", all_tables(results, published), results)
    page = (tmp_path / "report.html").read_text()
    assert page.count('src="data:image/png') == len(PLANS)
    text = re.sub(r"base64,[\w+/=]+", "", page)
    assert text.rstrip().endswith("</html>") and "http" not in text
