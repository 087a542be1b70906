"""`evenhand rules`."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from evenhand.cli.output import get_terminal_width, print_stdout
from evenhand.results.views.layout import indent_lines, render_lines, wrap_text
from evenhand.utils.specs import OptionInfo

if TYPE_CHECKING:
    from evenhand.rules import Rule

_NAME_COLUMN_WIDTH = 17


def _wrap_labeled(text: str, label: str = "", indent: int = 0) -> str:
    lines = wrap_text(text, "plain", get_terminal_width() - indent, break_on_hyphens=False)
    return render_lines(indent_lines(label and f"{label} ", lines, indent))


def _format_default(option: OptionInfo) -> str:
    return "" if option.default in (None, ()) else str(option.default).lower()


def _render_overview(rules: Iterable[type[Rule]]) -> Iterator[str]:
    for rule in rules:
        label = f"{rule.name} *" if rule.weighted else rule.name
        yield _wrap_labeled(rule.summary, label, _NAME_COLUMN_WIDTH)
        if names := [option.name for option in rule.list_options()]:
            yield _wrap_labeled(f"[{', '.join(names)}]", indent=_NAME_COLUMN_WIDTH)
    yield ""
    yield "* takes --weight   [its options]"
    yield _wrap_labeled("For one item that all will share, use consensus.")
    yield _wrap_labeled("`evenhand rules NAME` shows one in full. --compare tries several at once.")


def _render_details(rule: type[Rule]) -> Iterator[str]:
    yield rule.name
    yield _wrap_labeled(rule.summary, indent=2)
    yield ""
    yield _wrap_labeled(" ".join((rule.__doc__ or "").split()), "Definition", 12)
    yield _wrap_labeled("Taken." if rule.weighted else "Refused, unless equal.", "Weights", 12)
    if rule.needs_enjoyment:
        text = "A table of scores, or a model that predicts enjoyment, such as auto."
        yield _wrap_labeled(text, "Needs", 12)
    if rule.citation:
        yield _wrap_labeled(rule.citation, "Source", 12)
    for option in rule.list_options():
        suffix = f" Default: {_format_default(option)}." if _format_default(option) else ""
        yield ""
        yield _wrap_labeled(f"{option.name}={'|'.join(option.choices) or 'VALUE'}")
        yield _wrap_labeled(f"{option.about.rstrip('.')}.{suffix}", indent=2)
    syntax = "[:OPTION=VALUE,OPTION=VALUE]" if rule.list_options() else ""
    yield ""
    yield _wrap_labeled(f"Choose it with --rule {rule.name}{syntax}")


def _format_markdown_row(*cells: str) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def _format_code_spans(texts: Iterable[str]) -> str:
    return ", ".join(f"`{text}`" for text in texts if text)


def _render_markdown(rules: Sequence[type[Rule]]) -> Iterator[str]:
    yield "| Rule | Good for | Weights | Source |\n|---|---|---|---|"
    rules_by_option: dict[OptionInfo, list[str]] = {}
    for rule in rules:
        weighted = "yes" if rule.weighted else "no"
        yield _format_markdown_row(f"`{rule.name}`", rule.summary, weighted, rule.citation)
        for option in rule.list_options():
            rules_by_option.setdefault(option, []).append(rule.name)
    if rules_by_option:
        yield "\n| Rules | Option | Default | Meaning |\n|---|---|---|---|"
    for option, names in rules_by_option.items():
        choices = f" One of {_format_code_spans(option.choices)}." if option.choices else ""
        spans = map(_format_code_spans, (names, [option.name], [_format_default(option)]))
        yield _format_markdown_row(*spans, option.about + choices)


def run_rules(name: str | None = None, /, *, markdown: bool = False) -> None:
    """Show what each rule is good for, and its options.

    Parameters
    ----------
    name
        A rule to show in full.
    markdown
        Print Markdown tables of the rules and their options.
    """
    from evenhand.rules import RULES

    rules = sorted(RULES, key=lambda rule: rule.name) if name is None else [type(RULES.get(name))]
    if markdown:
        lines = _render_markdown(rules)
    else:
        lines = _render_overview(rules) if name is None else _render_details(rules[0])
    print_stdout("\n".join(lines))
