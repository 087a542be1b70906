"""`evenhand demo`."""

import textwrap

import evenhand as eh
from evenhand.cli.output import get_terminal_width, print_result, print_stdout, show_progress
from evenhand.results.views.grid import ResultDict

_LIST_LENGTH = 6


def _print_paragraph(text: str) -> None:
    print_stdout(textwrap.fill(text, get_terminal_width()) + "\n")


def _summarize_result(result: ResultDict) -> str:
    members = result["members"]
    unserved = [str(member["id"]) for member in members if member["first_favourite"] is None]
    min_satisfaction = min(member["satisfaction"] for member in members)
    if unserved:
        outcome = f"leaves out {' and '.join(unserved)}, with no favourite in the list"
    else:
        max_rank = max(member["first_favourite"] for member in members)
        outcome = f"gives everyone a favourite within the first {max_rank}"
    return f"{result['rule']} {outcome}. The lowest satisfaction is {min_satisfaction:.0%}."


def run_demo() -> None:
    """See a fair list beside an unfair one, on built-in data."""
    from evenhand.data.demo import FAVORITE_GENRES, film_ratings

    ratings = film_ratings()
    with show_progress("Training") as progress:
        recommender = eh.fit(ratings, model="als:factors=6", progress=progress)
    members = list(FAVORITE_GENRES)
    preferences = ", ".join(f"{name} likes {genre}" for name, genre in FAVORITE_GENRES.items())
    _print_paragraph(
        f"A model has learnt from {len(ratings):,} generated ratings of {len(recommender.items)} "
        f"invented films. Now {len(members)} viewers want {_LIST_LENGTH} that none of them has "
        f"seen: {preferences}. The numbers are their predicted scores."
    )
    for rule in ("average", "gfar"):
        result = recommender.recommend(members, _LIST_LENGTH, rule, seen="drop").to_dict()
        print_result(result)
        print_stdout()
        _print_paragraph(_summarize_result(result))
    print_stdout("Next, try a table of your own scores: evenhand pick TABLE")
