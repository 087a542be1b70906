import signal
import subprocess
import sys

import polars as pl
import pytest

import evenhand as eh
from evenhand.batch import write_lists

pytestmark = pytest.mark.usefixtures("working_directory")

# Blocks on stdin once progress exceeds argv[1].
PAUSING_SCRIPT = """
import sys
from evenhand.batch import write_lists

def pause(fraction):
    if fraction > float(sys.argv[1]):
        print("paused", flush=True)
        sys.stdin.read()

write_lists("m", "g.csv", "out.csv", 3, progress=pause)
"""


def list_file_names(directory):
    return sorted(path.name for path in directory.iterdir())


@pytest.mark.parametrize(("fraction", "is_complete"), [(0.1, False), (0.9999, True)])
def test_killed_run_resumes(model, make_rows, working_directory, fraction, is_complete):
    model.save("m")
    make_rows(900).write_csv("g.csv")
    write_lists(model, "g.csv", "reference.csv", 3)
    (working_directory / "out.csv").write_text("group,rank,item\nold,1,7\n")
    command = [sys.executable, "-c", PAUSING_SCRIPT, str(fraction)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline().strip() == b"paused"
            with pytest.raises(eh.EvenhandError, match="Another run is writing out.csv"):
                write_lists(model, "g.csv", "out.csv", 5)
        finally:
            process.kill()
    assert (working_directory / "out.csv").read_text() == "group,rank,item\nold,1,7\n"
    summary = write_lists("m", "g.csv", "out.csv", 3)
    assert summary.resumed == 900 if is_complete else 0 < summary.resumed < 900
    assert (working_directory / "out.csv").read_bytes() == (
        working_directory / "reference.csv"
    ).read_bytes()
    assert list_file_names(working_directory) == ["g.csv", "m", "out.csv", "reference.csv"]


def run_until_interrupt(fraction, **job):
    def raise_interrupt(completed):
        if completed > fraction:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_lists(**job, output="out.parquet", progress=raise_interrupt)


def resume_job(**job):
    """Return the number of resumed lists, after checking that the output equals a fresh run's."""
    count = write_lists(**job, output="out.parquet").resumed
    write_lists(**job, output="fresh.parquet")
    assert pl.read_parquet("out.parquet").equals(pl.read_parquet("fresh.parquet"))
    return count


CHANGES = {
    "k": 4,
    "rule": "gfar:depth=9",
    "seen": "allow",
    "scale": "rank",
    "exclude": [3],
    "caps": {"genre": 1},
}


@pytest.mark.parametrize("changed", [*CHANGES, "model", "member", "weight"])
def test_checkpoints_of_different_job_are_ignored(model, ratings, make_rows, changed):
    job = {"model": model, "groups": (rows := make_rows(200)), "k": 3}
    run_until_interrupt(0.1, **job)
    if changed == "model":
        job["model"] = eh.fit(ratings, model.model, seed=1)
    elif changed in rows:
        job["groups"] = rows.with_columns((pl.col(changed) + 1) % 60)
    else:
        job[changed] = CHANGES[changed]
    assert resume_job(**job) == 0


@pytest.mark.parametrize("changed", [None, "choices", "names"])
def test_checkpoints_depend_on_choices_and_group_names(model, make_rows, changed):
    rows = make_rows(20).drop("weight")
    job = {"model": model.update(groups=rows, choices={0: [1, 2]}), "groups": rows}
    run_until_interrupt(0.1, **job)
    if changed == "choices":
        job["model"] = job["model"].update(choices={0: [3]})
    elif changed == "names":
        job["groups"] = rows.with_columns(pl.col("group") + 100)
    assert resume_job(**job) == (0 if changed else 20)


def test_custom_rule_is_not_resumed(model, make_rows):
    job = {"model": model, "groups": make_rows(9).drop("weight"), "rule": lambda scores, k: [0]}
    run_until_interrupt(0.1, **job)
    assert resume_job(**job) == 0


def test_corrupt_checkpoint_is_recomputed(model, make_rows, working_directory):
    job = {"model": model, "groups": make_rows(200)}
    run_until_interrupt(0.9999, **job)
    (checkpoint,) = working_directory.glob(".*/*/*-0")
    checkpoint.write_bytes(checkpoint.read_bytes()[:-2] + b"??")
    assert 0 < resume_job(**job) < 200


def test_sigterm_removes_scratch_files_and_keeps_checkpoints(model, make_rows, working_directory):
    model.save("m")
    make_rows(900).write_csv("g.csv")
    code = PAUSING_SCRIPT.replace(
        "sys.stdin.read()", "import signal; signal.raise_signal(signal.SIGTERM)"
    )
    terminated = subprocess.run([sys.executable, "-c", code, "0.1"], capture_output=True)
    assert terminated.returncode == -signal.SIGTERM
    assert not [*working_directory.rglob("scratch"), *working_directory.glob(".*.lock")]
    assert write_lists("m", "g.csv", "out.csv", 3).resumed > 0
    assert list_file_names(working_directory) == ["g.csv", "m", "out.csv"]
