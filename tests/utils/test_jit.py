import os
import re
import stat
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import evenhand as eh
from evenhand.utils.jit import get_thread_count

HEADER = "from evenhand.utils.jit import jit_kernel\n"
CALLER = HEADER + "from callee import f\n@jit_kernel\ndef g():\n    return f()\n"
CALLEE = HEADER + "@jit_kernel\ndef f():\n    return {}\n"
CALL_AND_COUNT_HITS = (
    "from caller import g; print(g(), g.get_dispatcher().stats.cache_hits.total())"
)


def test_cache_is_invalidated_when_callee_changes(tmp_path):
    (tmp_path / "caller.py").write_text(
        HEADER + "from callee import f\n@jit_kernel\ndef g():\n    return f()\nprint(g())"
    )
    for value in ("1", "22"):
        (tmp_path / "callee.py").write_text(f"{HEADER}@jit_kernel\ndef f():\n    return {value}\n")
        output = subprocess.check_output([sys.executable, "caller.py"], cwd=tmp_path, text=True)
        assert output.strip() == value


def test_kernel_runs_without_cache_location():
    script = HEADER + "print(jit_kernel(lambda: 3)())"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "3"


def test_invalid_thread_count_is_rejected(monkeypatch):
    monkeypatch.setenv("EVENHAND_THREADS", "many")
    with pytest.raises(eh.EvenhandError, match="EVENHAND_THREADS"):
        get_thread_count()


def run_python(script, directory, **environment):
    inherited = {key: value for key, value in os.environ.items() if not key.startswith("NUMBA_")}
    environment = inherited | {key: str(value) for key, value in environment.items()}
    command = [sys.executable, "-c", script]
    return subprocess.check_output(command, cwd=directory, env=environment, text=True).split()


@pytest.mark.parametrize(
    ("archive_name", "cache_home", "expected_hit_count"),
    [
        ("kernels.zip", "cache", "1"),
        ("kernels.zip", "kernels.zip/not-a-directory", "0"),
        ("kernels.whl", "cache", "0"),
        ("kernels.zipped", "cache", "0"),
    ],
)
def test_kernels_run_from_archive(tmp_path, archive_name, cache_home, expected_hit_count):
    archive_path, home = tmp_path / archive_name, tmp_path / cache_home
    script = f"import sys; sys.path.insert(0, {str(archive_path)!r}); {CALL_AND_COUNT_HITS}"
    for value, hit_count in [("1", "0"), ("22", "0"), ("22", expected_hit_count)]:
        with zipfile.ZipFile(archive_path, "w") as archive:
            archive.writestr("caller.py", CALLER)
            archive.writestr("callee.py", CALLEE.format(value))
        assert run_python(script, tmp_path, XDG_CACHE_HOME=home, HOME=home) == [value, hit_count]


def test_documented_prebuilt_cache_works_on_another_cpu(tmp_path):
    documentation = (Path(__file__).parents[2] / "docs" / "service.md").read_text(encoding="utf-8")
    cpu_name = re.search(r"NUMBA_CPU_NAME=(\w+)` in the image", documentation)[1]
    copy_command = re.search(r"^cp -R /opt/kernels.*", documentation, re.MULTILINE)[0]
    prebuilt, writable = tmp_path / "prebuilt", tmp_path / "writable"
    (tmp_path / "caller.py").write_text(CALLER)
    (tmp_path / "callee.py").write_text(CALLEE.format(1))
    run_python(CALL_AND_COUNT_HITS, tmp_path, NUMBA_CACHE_DIR=prebuilt, NUMBA_CPU_NAME=cpu_name)
    subprocess.run(["chmod", "-R", "a-w", prebuilt], check=True)
    writable.mkdir()
    subprocess.run(
        ["sh", "-c", copy_command.replace("/opt/kernels", "prebuilt")],
        cwd=tmp_path,
        env=os.environ | {"NUMBA_CACHE_DIR": str(writable)},
        check=True,
    )
    assert all(path.stat().st_mode & stat.S_IWUSR for path in writable.rglob("*"))
    script = (
        "import llvmlite.binding as llvm; llvm.get_host_cpu_name = lambda: 'another-cpu';"
        f"llvm.get_host_cpu_features = llvm.targets.FeatureMap; {CALL_AND_COUNT_HITS}"
    )
    output = run_python(script, tmp_path, NUMBA_CACHE_DIR=writable, NUMBA_CPU_NAME=cpu_name)
    assert output == ["1", "1"]
