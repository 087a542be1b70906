"""Every example in the README and under docs/ runs, and prints the documented output."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from evenhand.cli import main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
CODE_BLOCK_PATTERN = re.compile(r"^```(\w*)([^\n]*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
# .ci/run covers these commands, and some would run this test recursively.
SETUP_COMMAND_PATTERN = re.compile(r"make\b|pip install\b|git clone\b|\.ci/run\b")
SHELL_SYNTAX_PATTERN = re.compile(r"[|<>;&*`~]|\$\(")


def run_shell(script):
    lines = [line for line in script.replace("\\\n", " ").splitlines() if line.strip()]
    lines = [
        line for line in lines if not SETUP_COMMAND_PATTERN.match(line) and not line.startswith("#")
    ]
    if all(
        line.startswith("evenhand ") and not SHELL_SYNTAX_PATTERN.search(line) for line in lines
    ):
        for line in lines:  # In process, to reuse the loaded kernels.
            arguments = [
                os.path.expandvars(argument) for argument in shlex.split(line, comments=True)
            ]
            assert main(arguments[1:]) == 0, line
    else:
        subprocess.run(["bash", "-euo", "pipefail", "-c", "\n".join(lines)], check=True)


def strip_whitespace(text):
    return "\n".join(line.rstrip() for line in text.strip("\n").splitlines())


def run_page(text, name, capfd):
    namespace, output, last_end = {"__name__": "__main__"}, None, 0
    for block in CODE_BLOCK_PATTERN.finditer(text):
        language, info, body = block.groups()
        is_adjacent = not text[last_end : block.start()].strip()
        if language == "text" and is_adjacent and output is not None:
            assert strip_whitespace(body) in output, (
                f"{name} shows\n{body}\nbut the output is\n{output}"
            )
        output, last_end = None, block.end()
        if title := re.search(r'title="(.+?)"', info):
            Path(title[1]).write_text(body, encoding="utf-8")
        elif language in ("python", "sh"):
            capfd.readouterr()
            if language == "sh":
                run_shell(body)
            else:
                blank_lines = "\n" * text.count("\n", 0, block.start(3))  # for the traceback
                exec(compile(blank_lines + body, name, "exec"), namespace)
            output = strip_whitespace("".join(capfd.readouterr()))


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    """A directory with the example files both in its root and under examples/."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    shutil.copytree(ROOT / "examples", tmp_path, dirs_exist_ok=True)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("COLUMNS", "100")
    return tmp_path


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_examples_print_expected_output(page, working_directory, request, monkeypatch, capfd):
    text = page.read_text(encoding="utf-8")
    if any("EVENHAND_DATA" in body for _, _, body in CODE_BLOCK_PATTERN.findall(text)):
        monkeypatch.setenv("EVENHAND_DATA", str(request.getfixturevalue("data")))
    for library in re.findall(r"^from (implicit|lenskit)\b", text, re.MULTILINE):
        pytest.importorskip(library, reason=f"the page's examples need {library}")
    monkeypatch.chdir(working_directory)
    run_page(text, str(page), capfd)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_link_targets_exist(page):
    prose = CODE_BLOCK_PATTERN.sub("", page.read_text(encoding="utf-8"))
    targets = re.findall(r"\]\((?!\w+:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize(
    "text",
    [
        "```python\nprint(1)\n```\n\n```text\n2\n```\n",
        "```sh\necho 1\n```\n```text\n2\n```\n",
        "```sh\nevenhand no-such-command\n```\n",
    ],
)
def test_run_page_fails_on_incorrect_example(text, capfd):
    with pytest.raises(AssertionError):
        run_page(text, "page.md", capfd)
