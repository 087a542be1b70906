"""The command as a process, and the commands that take no input."""

import os
import subprocess
import sys
from importlib.metadata import version

import pytest

import evenhand as eh
from evenhand.cli import COMMANDS
from evenhand.data.demo import FAVORITE_GENRES, film_ratings


def run_process(*arguments, stdout=subprocess.PIPE, **environment):
    command = [sys.executable, "-m", "evenhand", *map(str, arguments)]
    return subprocess.run(
        command, stdout=stdout, stderr=subprocess.PIPE, env=os.environ | environment
    )


def test_version_matches_package(run):
    assert run("--version").out.strip() == version("evenhand")


def test_help_does_not_import_heavy_modules():
    script = (
        "import sys; from evenhand.cli import COMMANDS, main; main(['--help']); "
        "[main([name, '--help']) for name in COMMANDS]; "
        "assert not {'numba', 'numpy', 'polars', 'pydantic'} & set(sys.modules)"
    )
    usage = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert all(f"Usage: evenhand {name}" in usage for name in COMMANDS)


def test_demo_contrasts_average_and_gfar(run):
    completed = run("demo")
    assert (completed.status, completed.err) == (0, "")
    assert "average leaves out Dee" in completed.out
    assert "gfar gives everyone a favourite" in completed.out
    assert max(map(len, completed.out.splitlines())) <= 80


@pytest.mark.parametrize("seed", range(1, 6))
def test_gfar_is_fairer_on_the_demos_data_under_other_seeds(seed):
    recommender = eh.fit(film_ratings(seed), model="als:factors=6", seed=seed)
    average, gfar = (
        recommender.recommend(list(FAVORITE_GENRES), 6, rule, seen="drop").to_dict()["members"]
        for rule in ("average", "gfar")
    )
    assert all(member["first_favourite"] for member in gfar)
    assert min(m["satisfaction"] for m in gfar) > min(m["satisfaction"] for m in average)


def test_interrupt_exits_silently(run, monkeypatch):
    def raise_interrupt(*arguments, **keywords):
        raise KeyboardInterrupt

    monkeypatch.setattr("evenhand.api.selection.read_group_scores", raise_interrupt)
    completed = run("pick", "table.csv")
    assert (completed.status, completed.out, completed.err) == (130, "", "")


def test_broken_pipe_exits_silently():
    reader, writer = os.pipe()
    os.close(reader)
    completed = run_process("rules", stdout=writer)
    os.close(writer)
    assert (completed.returncode, completed.stderr) == (141, b"")


@pytest.mark.parametrize(("output_format", "title"), [("table", "Am?lie"), ("csv", "Amélie")])
def test_output_supports_ascii_terminal(cases, output_format, title):
    arguments = ["pick", cases / "spreadsheet.csv", "--format", output_format]
    completed = run_process(*arguments, PYTHONIOENCODING="ascii")
    assert completed.returncode == 0
    assert title.encode() in completed.stdout
