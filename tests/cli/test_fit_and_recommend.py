import shutil

import pytest

import evenhand as eh


@pytest.fixture
def model(run, examples, tmp_path):
    path = tmp_path / "films.evenhand"
    flags = ["--items", examples / "films.csv", "--model", "als:factors=3", "--seed", 3]
    assert run("fit", examples / "ratings.csv", "-o", path, *flags).status == 0
    return path


def test_commands_match_library(run, examples, model):
    recommender = eh.fit(
        examples / "ratings.csv", model="als:factors=3", items=examples / "films.csv", seed=3
    )
    guest = examples / "guest.csv"
    expected = recommender.recommend(
        ["ann", "dee"], k=2, guests={"zed": guest}, weights={"zed": 2}, seen="allow"
    )
    flags = ["-k", 2, "--weight", "zed=2", "--seen", "allow", "--format", "json"]
    completed = run("recommend", model, "--members", "ann,dee", "--guest", f"zed={guest}", *flags)
    assert completed.json == expected.to_dict()


@pytest.mark.parametrize(
    ("flags", "assumed"),
    [
        ([], "from 1 to 5, and 4 or more"),
        (["--liked", 3], "3 or more"),
        (["--kind", "plays"], "any counts as a like"),
    ],
)
def test_fit_reports_thresholds(run, examples, tmp_path, flags, assumed):
    completed = run("fit", examples / "ratings.csv", "-o", tmp_path / "model", *flags)
    assert (completed.status, completed.out) == (0, "")
    assert assumed in completed.err


def test_fit_accepts_column_names(run, tmp_path):
    (tmp_path / "odd.csv").write_text("p,q,r,s\n5,x,a,2\n1,x,a,1\n2,y,b,1\n")
    flags = ["--user-column=r", "--item-column=q", "--value-column=p", "--time-column=s"]
    completed = run("fit", tmp_path / "odd.csv", "-o", tmp_path / "model", *flags, "--kind=ratings")
    assert "2 interactions, 2 users, 2 items" in completed.err
    assert run("recommend", tmp_path / "model", "--members", "a", "--format", "json").items == ["y"]


def test_fit_validates_output_and_model_before_reading(run, tmp_path):
    assert "Cannot write" in run("fit", "absent.csv", "-o", tmp_path / "no" / "model").error_line
    assert "too long" in run("fit", "absent.csv", "-o", tmp_path / ("a" * 300)).error_line
    assert (
        "'als'" in run("fit", "absent.csv", "-o", tmp_path / "model", "--model", "alss").error_line
    )


def test_failed_fit_does_not_modify_files(run, examples, model, tmp_path):
    ratings = shutil.copy(examples / "ratings.csv", tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert "absent.csv" in run("fit", "absent.csv", "-o", model).error_line
    assert "also an input" in run("fit", ratings, "-o", ratings).error_line
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ([], "--members"),
        (["--members", ","], "empty"),
        (["--members", "ann", "ben"], "Did not expect 'ben'"),
        (["--members", "ann,nobody"], "nobody"),
        (["--members", "ann", "--members", "ann"], "ann"),
        (["--guest", "zed="], "NAME=FILE"),
        (["--guest", "zed=absent.csv"], "absent.csv"),
        (["--guest", "zed=~no-such-user/a.csv"], "a.csv"),
    ],
)
def test_recommend_rejects_invalid_group(run, model, flags, cause):
    assert cause in run("recommend", model, *flags).error_line


def test_recommend_rejects_non_model_file(run, examples):
    assert (
        "ratings.csv" in run("recommend", examples / "ratings.csv", "--members", "ann").error_line
    )


def test_model_file_is_rejected_as_table(run, model):
    assert "is a model" in run("pick", model).error_line
    assert "is a model" in run("match", model, model).error_line


def test_fit_and_recommend_run_on_movielens(run, data, tmp_path):
    directory, model = data / "ml-1m", tmp_path / "films.evenhand"
    flags = ["--items", directory / "movies.dat", "--model", "als"]
    fit = run("fit", directory / "ratings.dat", *flags, "-o", model)
    assert "1,000,209 interactions, 6,040 users" in fit.err
    flags = ["--members", "1,17,523,4000", "--rule", "gfar", "--format", "json"]
    result = run("recommend", model, *flags).json
    assert [item["title"].endswith(")") for item in result["items"]] == [True] * 10
    assert all(member["first_favourite"] for member in result["members"])
