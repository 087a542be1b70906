"""`evenhand fit`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import evenhand as eh
from evenhand.cli.options import DEFAULT_RATINGS_OPTIONS, Integer, RatingsOptions
from evenhand.cli.output import (
    describe_rating_scale,
    print_group_counts,
    print_notes,
    print_stderr,
    show_progress,
)
from evenhand.cli.serve import check_serve_extra
from evenhand.utils.errors import format_count
from evenhand.utils.outputs import check_output


def run_fit(
    ratings: Path,
    /,
    *,
    output: Annotated[Path, Parameter(alias="-o")],
    items: Path | None = None,
    links: Path | None = None,
    groups: Annotated[Path | None, Parameter(metavar="FILE")] = None,
    choices: Annotated[Path | None, Parameter(metavar="FILE")] = None,
    database: Annotated[str | None, Parameter(metavar="URL")] = None,
    model: Annotated[str | None, Parameter(metavar="SPEC")] = None,
    seed: Integer = 0,
    ratings_options: RatingsOptions = DEFAULT_RATINGS_OPTIONS,
) -> None:
    """Train a model on ratings or plays, and save it.

    Parameters
    ----------
    ratings
        A file of users, items and, if there are any, ratings or play counts; or the name of a set
        from `evenhand download`.
    output
        The model file to write.
    items
        A catalogue that gives the items' titles.
    links
        The items' IMDb ids, for matching exports. A links.csv beside movies.csv is the default.
    groups
        The rosters of named groups: a file of group and member.
    choices
        What those groups chose: a file of group and item, with a row for each choice.
    database
        The SQLAlchemy URL of a service's database, whose rooms' evenings are added as choices.
    model
        The model and its options, as in als:factors=30.
    seed
        The same seed gives the same model.
    """
    from evenhand.data.model_file import MODEL_OUTPUT
    from evenhand.models import MODELS

    check_output(output, MODEL_OUTPUT, ratings, items, links, groups, choices)
    estimator = None if model is None else MODELS.get(model)
    evenings = None
    if database is not None:
        check_serve_extra()
        from evenhand.feedback.evenings import apply_evenings, read_evenings
        from evenhand.feedback.replay import open_database

        with open_database(database) as connection:
            evenings = read_evenings(connection)
    interactions = eh.read_interactions(ratings, **ratings_options.to_kwargs())
    with show_progress("Training") as progress:
        recommender = eh.fit(
            interactions,
            model=estimator,
            items=items,
            seed=seed,
            progress=progress,
            links=links,
            groups=groups,
            choices=choices,
        )
    notes = recommender.notes
    if evenings is not None:
        recommender, summary = apply_evenings(recommender, evenings, seed)
        notes = (*notes, summary)
    recommender.save(output)
    sizes = (
        format_count(len(interactions.matrix.indices), "interaction"),
        format_count(len(recommender.users), "user"),
        format_count(len(recommender.items), "item"),
    )
    print_stderr(f"Trained {recommender.model} on {', '.join(sizes)}.")
    print_stderr(describe_rating_scale(recommender.scale))
    if recommender.enjoyment is not None:
        detail = " with a stricter like" if recommender.scale.kind == "plays" else ""
        print_stderr(f"It predicts enjoyment{detail}, for --rule consensus and `evenhand predict`.")
    print_group_counts(recommender)
    print_notes(notes)
    print_stderr(f"Saved {output}.")
