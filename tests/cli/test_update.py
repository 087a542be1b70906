import threading

import pytest
import safetensors.numpy

import evenhand as eh
from evenhand.cli.update import run_update


@pytest.fixture
def model_path(examples, tmp_path):
    path = tmp_path / "films.evenhand"
    eh.fit(examples / "ratings.csv", "popular").save(path)
    return path


def test_update_adds_rows_then_removes_users(run, model_path, saved):
    rows = saved("who,item,rating\nzoe,1,5\nann,3,4\n")
    result = run("update", model_path, rows, "--user-column", "who", "--remove-user", "ann")
    assert "2 new or changed interactions, 1 new user and 0 new items" in result.err
    users = eh.load(model_path).users
    assert ("zoe" in users, "ann" in users) == (True, False)


def test_output_option_keeps_model(run, model_path, tmp_path):
    contents = model_path.read_bytes()
    assert run("update", model_path, "--remove-user", "ann", "-o", tmp_path / "new").status == 0
    assert model_path.read_bytes() == contents
    assert "ann" not in eh.load(tmp_path / "new").users


def test_invalid_input_keeps_model(run, model_path, saved):
    contents, rows = model_path.read_bytes(), saved("user,item,rating\nzoe,1,5\nzoe,2,50\n")
    assert "line 3" in run("update", model_path, rows).error_line
    assert "Unknown user" in run("update", model_path, "--remove-user", "zoe").error_line
    assert "nothing to update" in run("update", model_path).error_line
    assert "also an input" in run("update", model_path, rows, "-o", rows).error_line
    assert model_path.read_bytes() == contents


def test_interrupted_write_keeps_model(run, model_path, monkeypatch):
    def write_partially(tensors, path, metadata):
        path.write_bytes(b"partial")
        raise KeyboardInterrupt

    contents = model_path.read_bytes()
    monkeypatch.setattr(safetensors.numpy, "save_file", write_partially)
    assert run("update", model_path, "--remove-user", "ann").status == 130
    assert model_path.read_bytes() == contents


def test_concurrent_updates_are_all_applied(model_path):
    users = ["ann", "ben", "cy", "dee"]
    threads = [
        threading.Thread(target=run_update, args=[model_path], kwargs={"remove_user": [user]})
        for user in users
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert eh.load(model_path).users.ids == ["eli", "fay", "gus", "hal"]
