"""The `evenhand` command. Each subcommand is a module, imported lazily."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Sequence
from typing import Annotated

from cyclopts import App, CycloptsError, Parameter, UnusedCliTokensError

from evenhand.cli.output import print_notes, print_stderr
from evenhand.utils.errors import EvenhandError, format_list
from evenhand.utils.kernels.dispatch import optimize_for_startup

# The command NAME is the function run_NAME in cli/NAME.py.
COMMANDS = {
    "demo": "See a fair list beside an unfair one, on built-in data.",
    "room": "Open a room that friends join from their phones.",
    "pick": "Make a list from a table of scores, a poll, or people's exports.",
    "fit": "Train a model on ratings or plays, and save it.",
    "update": "Add ratings and items to a saved model, or remove users, without a refit.",
    "recommend": "Make a list for one group from a saved model.",
    "predict": "Predict each member's rating of some items, from a saved model.",
    "questions": "Choose the items that a newcomer should rate next.",
    "influence": "Show whose taste a group's choices have followed.",
    "batch": "Make a list for each of many groups, from a file to a file.",
    "serve": "Start the HTTP service and its page.",
    "match": "See which rows of an export match a model's titles, and correct the rest.",
    "ledger": "Show who is behind after past evenings, or undo an entry.",
    "reproduce": "Run a paper's experiment, and set its figures beside ours.",
    "groups": "Form random, similar or divergent groups of the users in some ratings.",
    "evaluate": "Compare rules and models on your own ratings.",
    "weights": "Learn members' weights for a goal, and test their gain.",
    "download": "Fetch a public data set into your cache.",
    "rules": "Show what each rule is good for, and its options.",
}
_TEXT_READING_COMMANDS = COMMANDS.keys() - {"demo", "room", "serve", "ledger", "download", "rules"}
_SHORT_LIVED_COMMANDS = {"demo", "pick", "recommend", "predict", "questions", "influence", "match"}

EXIT_BAD_INPUT = 2
# As a shell reports a process that SIGINT or SIGPIPE ended.
EXIT_INTERRUPTED = 130
EXIT_BROKEN_PIPE = 141


def _get_version() -> str:
    from importlib.metadata import version

    return version("evenhand")


def _build_app() -> App:
    app = App(
        name="evenhand",
        help="One ranked list for several people, fair to each.",
        version=_get_version,
        help_format="plaintext",
        # An id that looks like JSON is still an id.
        default_parameter=Parameter(negative=(), json_list=False, json_dict=False),
        print_error=False,
        exit_on_error=False,
        suppress_keyboard_interrupt=False,
        result_action="return_none",
    )
    for index, (name, description) in enumerate(COMMANDS.items()):
        app.command(f"evenhand.cli.{name}:run_{name}", name=name, help=description, sort_key=index)
    return app


def _add_encoding_option(app: App) -> App:
    """Return an app that parses `--encoding`, and passes the other tokens to `app`."""

    @app.meta.default
    def run_with_encoding(
        *tokens: Annotated[str, Parameter(show=False, allow_leading_hyphen=True)],
        encoding: Annotated[
            str | None,
            Parameter(
                metavar="NAME",
                help="The encoding of text files that are not Unicode, such as cp1250. "
                "By default it is guessed.",
            ),
        ] = None,
    ) -> None:
        from evenhand.data.tables.decoding import use_encoding

        with use_encoding(encoding) as unreported_notes:
            try:
                app(tokens)
            finally:  # A wrong guess may be the cause of an error.
                print_notes(tuple(unreported_notes))

    app.meta.suppress_keyboard_interrupt = False  # `meta` does not inherit it.
    return app.meta


def _format_usage_error(error: CycloptsError) -> str:
    if isinstance(error, UnusedCliTokensError):
        return (
            f"Did not expect {format_list(error.unused_tokens or ())}. An option takes one value: "
            "repeat the option for more, and put quotes around a value with spaces."
        )
    return " ".join(str(error).split())


def _run_command(arguments: list[str]) -> int:
    if _SHORT_LIVED_COMMANDS.intersection(arguments[:1]):
        optimize_for_startup()
    try:
        reads_text = bool(arguments) and arguments[0] in _TEXT_READING_COMMANDS
        (_add_encoding_option(_build_app()) if reads_text else _build_app())(arguments)
    except CycloptsError as error:
        command = " ".join(["evenhand", *(token for token in arguments[:1] if token in COMMANDS)])
        print_stderr(f"Error: {_format_usage_error(error)} See `{command} --help`.")
        return EXIT_BAD_INPUT
    except EvenhandError as error:
        print_stderr(f"Error: {error}")
        return EXIT_BAD_INPUT
    except MemoryError:
        print_stderr(
            "Error: Out of memory. Give a smaller input, or raise the process's memory limit."
        )
        return EXIT_BAD_INPUT
    return 0


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    atexit.register(gc.freeze)  # Skips the final garbage collection, a tenth of a short run.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        return _run_command(list(sys.argv[1:] if arguments is None else arguments))
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED
    except BrokenPipeError:
        # Python flushes stdout again at exit, which would raise a second error.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return EXIT_BROKEN_PIPE
    except OSError as error:
        print_stderr(f"Error: {error}. Check the path and its permissions.")
        return EXIT_BAD_INPUT
