import csv

import polars as pl
import pytest

import evenhand as eh

FILMS = {6: "Heat (1995)", 7: "Sabrina (1995)", 915: "Sabrina (1954)", 9: "=SUM(A1) [red]\x1b[2J"}
EXPORT_TEXT = "title,rating\n=1+1,4\n[bold]x\x1b[2J,5\nSabrina,3\nSUM(A1) [red],2\n"


@pytest.fixture
def model(tmp_path):
    ratings = pl.DataFrame({"user": 0, "item": list(FILMS), "rating": [1, 2, 4, 5]})
    eh.fit(ratings, "popular", items=FILMS).save(tmp_path / "films.evenhand")
    return tmp_path / "films.evenhand"


@pytest.fixture
def export_path(tmp_path):
    (tmp_path / "ann.csv").write_text(EXPORT_TEXT)
    return tmp_path / "ann.csv"


def test_match_escapes_titles_in_terminal(run, model, export_path):
    completed = run("match", model, export_path)
    assert completed.out.splitlines() == [
        "Sabrina        is one of  7: Sabrina (1995) | 915: Sabrina (1954)",
        "SUM(A1) [red]  might be   9: =SUM(A1) [red]\\x1b[2J",
        "=1+1",
        "[bold]x\\x1b[2J",
    ]
    assert completed.err.strip().isprintable()


def test_match_escapes_titles_in_csv(run, model, export_path, tmp_path):
    assert run("match", model, export_path, "-o", tmp_path / "fixes.csv").status == 0
    _, *rows = csv.reader((tmp_path / "fixes.csv").read_text().splitlines())
    assert [row[0] for row in rows[2:]] == ["'=1+1", "[bold]x\\x1b[2J"]
    assert all(cell.isprintable() and not cell.startswith("=") for row in rows for cell in row)


def test_corrections_are_kept_and_used(run, model, export_path, tmp_path):
    corrections_path = tmp_path / "fixes.csv"
    run("match", model, export_path, "-o", corrections_path)
    text = corrections_path.read_text().replace("\nSabrina,,", "\nSabrina,915,")
    corrections_path.write_text(
        text.replace("'=1+1,,", "'=1+1,Heat,").replace("x\\x1b[2J,,", "x\\x1b[2J,-,")
    )
    assert run("match", model, export_path, "-o", corrections_path).status == 0
    report = run(
        "match", model, export_path, "--corrections", corrections_path, "--format", "json"
    ).json
    assert {row["id"]: row["rating"] for row in report["matched"]} == {915: 3, 6: 4}
    assert [row["entry"] for row in report["unmatched"]] == ["SUM(A1) [red]"]
    completed = run(
        "recommend",
        model,
        "--guest",
        export_path,
        "--corrections",
        corrections_path,
        "--format",
        "json",
    )
    assert (completed.json["members"][0]["id"], sorted(completed.items)) == ("ann", ["7", "9"])
    assert "evenhand match" in completed.err


def test_match_does_not_overwrite_export(run, model, export_path, tmp_path):
    (other := tmp_path / "ben.csv").write_text(EXPORT_TEXT)
    assert "also an input" in run("match", model, export_path, "-o", export_path).error_line
    assert (
        "not a CSV file of corrections" in run("match", model, export_path, "-o", other).error_line
    )
    assert export_path.read_text() == other.read_text() == EXPORT_TEXT


def test_match_resolves_sample_exports_on_movielens(run, data, cases, tmp_path):
    model = tmp_path / "films.evenhand"
    assert run("fit", data / "ml-latest-small", "--model", "popular", "-o", model).status == 0
    imdb, letterboxd = (
        run("match", model, cases / file, "--format", "json").json
        for file in ("imdb.csv", "letterboxd.zip")
    )
    assert {row["id"]: row["rating"] for row in imdb["matched"]} == {"858": 5, "5618": 4, "1": 1}
    ids = [[row["id"] for row in letterboxd[key]] for key in ("matched", "seen", "wanted")]
    assert ids == [["2571", "47", "4973", "915"], ["50"], ["5618"]]
