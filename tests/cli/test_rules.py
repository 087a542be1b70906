from pathlib import Path

import pytest

from evenhand.rules import RULES

PAGE = Path(__file__).parents[2] / "docs" / "rules.md"
MARKER = "<!-- The rest of this page is the output of `evenhand rules --markdown`. -->\n\n"
REGENERATE = (
    "docs/rules.md is out of date. Run: { sed '/^<!-- The rest/q' docs/rules.md; echo; "
    "evenhand rules --markdown; } > rules.new && mv rules.new docs/rules.md"
)


def test_overview_lists_every_rule_and_option(run):
    lines = run("rules").out.splitlines()
    assert max(map(len, lines)) <= 80
    assert len(lines) <= 3 * len(list(RULES))
    first_lines = {line.split()[0]: line for line in lines if line[:1].isalpha()}
    for rule in RULES:
        assert first_lines[rule.name].startswith(f"{rule.name} *") == rule.weighted
        assert all(option.name in "".join(lines) for option in rule.list_options())


@pytest.mark.parametrize("rule", list(RULES), ids=lambda rule: rule.name)
def test_details_include_summary_citation_and_options(run, rule):
    text = run("rules", rule.name).out
    assert max(map(len, text.splitlines())) <= 80
    facts = [rule.summary, rule.citation, *(option.about for option in rule.list_options())]
    assert all(fact in " ".join(text.split()) for fact in facts)


def test_unknown_rule_gets_suggestion(run):
    assert "Did you mean 'gfar'" in run("rules", "gfra").error_line


def test_rules_page_matches_markdown_output(run):
    _, _, reference = PAGE.read_text(encoding="utf-8").partition(MARKER)
    assert reference == run("rules", "--markdown").out, REGENERATE
