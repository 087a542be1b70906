import base64
import csv
import dataclasses
import re
from pathlib import Path
from xml.etree import ElementTree

import polars as pl
import pytest

import evenhand as eh
from evenhand.evaluation.experiment import Design, run
from evenhand.evaluation.report import plots, writer
from evenhand.evaluation.report.blocks import Paragraph, Section
from evenhand.evaluation.report.figures import FigureBuilder
from evenhand.evaluation.report.sections import build_opening_sections
from evenhand.evaluation.report.writer import write_results

UNSAFE_TEXT = '=1+1 <b>"$\\bad$"</b> 映画'


@pytest.fixture(scope="module")
def ratings():
    return eh.read_interactions(Path(__file__).parents[2] / "examples" / "ratings.csv")


@pytest.fixture(scope="module")
def result(ratings):
    design = Design(rules=["gfar", "average"], k=5, folds=1, sizes=[2, 3], group_count=20)
    return run(ratings, design)


@pytest.fixture
def without_matplotlib(monkeypatch):
    monkeypatch.setattr(plots, "has_matplotlib", lambda: False)


def read_report(directory):
    return (directory / "report.html").read_text(encoding="utf-8")


def read_results(directory):
    return list(
        csv.DictReader((directory / "results.csv").read_text(encoding="utf-8").splitlines())
    )


def test_report_is_self_contained_with_plots(result, ratings, tmp_path):
    assert write_results(result, tmp_path, data=ratings, source="ratings.csv") == []
    links = re.findall(r'(?:src|href)="([^"]*)"', read_report(tmp_path))
    assert all(link.startswith(("#", "data:")) for link in links)
    images = [base64.b64decode(link.split(",")[1]) for link in links if link[0] != "#"]
    assert [ElementTree.fromstring(image).tag[-3:] for image in images] == ["svg"] * 5
    assert result.verdict()[0].split(":")[0] in read_report(tmp_path)
    assert pl.read_csv(tmp_path / "results.csv").equals(result.table())


def test_write_results_works_without_matplotlib(result, tmp_path, without_matplotlib):
    assert write_results(result, tmp_path / "new" / "directory") == [plots.INSTALL_HINT]
    assert ".[plots]" in read_report(tmp_path / "new" / "directory")
    assert "<img" not in read_report(tmp_path / "new" / "directory")
    assert len(read_results(tmp_path / "new" / "directory")) == 4


def test_write_results_escapes_names(result, tmp_path):
    unsafe = dataclasses.replace(
        result,
        notes=(UNSAFE_TEXT,),
        per_group=result.per_group.with_columns(pl.col("rule").replace("gfar", UNSAFE_TEXT)),
    )
    vars(unsafe)["contenders"] = (UNSAFE_TEXT, "average")
    write_results(
        unsafe,
        tmp_path,
        source=UNSAFE_TEXT + "\udcff",
        sections=[*build_opening_sections(unsafe), Section(UNSAFE_TEXT, [Paragraph(UNSAFE_TEXT)])],
    )
    assert "<b>" not in read_report(tmp_path)
    assert '<h2 id="section-6">=1+1 &lt;b&gt;' in read_report(tmp_path)
    assert read_results(tmp_path)[0]["rule"] == "'" + UNSAFE_TEXT


def test_scenario_without_relevant_items_is_blank(result, tmp_path):
    metrics = pl.when(pl.col("size") == 2).then(pl.col(pl.Float64))
    write_results(
        dataclasses.replace(result, per_group=result.per_group.with_columns(metrics)), tmp_path
    )
    assert [row["size"] for row in read_results(tmp_path) if not row["zrecall"]] == ["3", "3"]


def test_best_cell_follows_metric_direction(result):
    values = pl.when(pl.col("rule") == "gfar").then(0.1).otherwise(0.2)
    figures = FigureBuilder(
        dataclasses.replace(
            result, per_group=result.per_group.with_columns(zrecall=values, recall_mean=values)
        )
    )
    table = figures.build_table((2, "random"), ["zrecall", "recall_mean"])
    assert [[(cell.text, cell.css_class) for cell in row.cells] for row in table.rows] == [
        [("★ 0.1000", "best"), ("0.1000", "")],
        [("0.2000", ""), ("★ 0.2000", "best")],
    ]


def test_failed_write_preserves_previous_files(result, tmp_path, without_matplotlib, monkeypatch):
    write_results(result, tmp_path, title="Old")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}

    def raise_disk_full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(writer, "format_table_csv", raise_disk_full)
    with pytest.raises(eh.EvenhandError, match="No space left"):
        write_results(result, tmp_path, title="New")
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
