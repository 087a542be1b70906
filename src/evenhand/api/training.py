"""`evenhand.fit`."""

from dataclasses import replace
from functools import partial

from evenhand.api.new_items import add_items, fit_cold_start
from evenhand.api.recommender import Recommender
from evenhand.api.stored_groups import add_choices, read_group_rows, resolve_choices, set_rosters
from evenhand.catalog.loading import get_title_notes, load_whole_catalog
from evenhand.catalog.stray_rows import drop_stray_rows
from evenhand.data.ids import IdMap
from evenhand.models import MODELS, Model
from evenhand.models.base import ProgressCallback, limit_blas_threads
from evenhand.models.enjoyment.training import fit_enjoyment_model
from evenhand.models.retrieval.estimators import fit_estimator
from evenhand.readers.ratings import read_interactions
from evenhand.utils.jit import run_in_threads
from evenhand.utils.validation import check_seed

# The autoencoder is most of the time of a fit, and histories are here one source among several.
DEFAULT_MODEL_WITH_CHOICES = "auto:blend=ease+als"
# On more interactions, two concurrent fits would raise the peak memory.
_MAX_CONCURRENT_ENTRY_COUNT = 1_500_000


def fit(
    interactions: object,
    model: Model | str | None = None,
    items: object = None,
    liked: float | None = None,
    seed: int = 0,
    progress: ProgressCallback | None = None,
    *,
    links: object = None,
    disliked: float | None = None,
    groups: object = None,
    choices: object = None,
) -> Recommender:
    """Train a model on explicit ratings or implicit feedback.

    Args:
        interactions: A path, a table of user, item and perhaps rating, or `read_interactions(...)`.
        model: A model, or its spec string, such as `"als:factors=30"`. By default `auto`,
            or `auto:blend=ease+als` with `choices`.
        items: A catalogue: a path, a table or `{id: title}`. Its other columns, such as genres,
            score the items that have no interactions.
        liked: The lowest rating that counts as a like. By default, the top quarter of the scale.
        seed: The same data and seed give the same model.
        progress: Called with the fraction of the work that is done, from 0 to 1.
        links: The items' IMDb ids, if they are not in a `links.csv` beside `movies.csv`.
        disliked: The highest rating that counts as a dislike. By default, the bottom third.
        groups: The rosters of named groups: a path, a table of group and member, or
            `{group: members}`. A member needs no interactions.
        choices: What those groups chose: a path, a table of group and item, or `{group: items}`.

    Returns:
        The trained recommender.

    Raises:
        EvenhandError: If a file cannot be read, or an option is invalid.
    """
    roster_rows, choice_rows = read_group_rows(groups, choices)
    default_model = "auto" if choice_rows is None else DEFAULT_MODEL_WITH_CHOICES
    spec = MODELS.get(default_model if model is None else model)
    check_seed(seed)
    data = read_interactions(interactions, liked=liked, disliked=disliked)
    catalog = load_whole_catalog(data.items, data.catalog_path if items is None else items, links)
    catalog_notes = list[str]()
    if catalog is not None:
        catalog, catalog_notes = drop_stray_rows(catalog, data.items)
    progress = progress or (lambda fraction: None)
    fit_scorer = partial(spec.fit, data.matrix, data.scale, seed, progress)
    fit_enjoyment = partial(fit_enjoyment_model, data.matrix, data.scale, seed)
    if not spec.predicts_enjoyment:
        scorer, enjoyment, enjoyment_notes = fit_scorer(), None, list[str]()
    elif data.matrix.entry_count > _MAX_CONCURRENT_ENTRY_COUNT:
        scorer, (enjoyment, enjoyment_notes) = fit_scorer(), fit_enjoyment()
    else:
        # Held here, since a limit that one thread lifted would be lifted for the other too.
        with limit_blas_threads():
            scorer, (enjoyment, enjoyment_notes) = run_in_threads(fit_scorer, fit_enjoyment)
    notes = (
        *data.notes,
        *scorer.notes,
        *enjoyment_notes,
        *catalog_notes,
        *get_title_notes(catalog),
    )
    recommender = Recommender(
        spec,
        scorer,
        data.users,
        data.items,
        data.matrix,
        data.scale,
        None if catalog is None else catalog.head(len(data.items)),
        notes,
        enjoyment=enjoyment,
    )
    if catalog is not None:
        recommender = fit_cold_start(recommender, seed, is_fit=True)
        recommender = add_items(recommender, catalog[len(data.items) :])
    group_notes = list[str]()
    if roster_rows is not None:
        recommender = set_rosters(recommender, roster_rows, group_notes)
    if choice_rows is not None:
        recommender, counts = resolve_choices(recommender, choice_rows, group_notes)
        recommender = add_choices(recommender, counts, seed)
    if recommender.choice_weights is None:  # A choice model adjusts whole rows of exact scores.
        estimator = fit_estimator(recommender.scorer, recommender.histories, data.scale)
        recommender = replace(recommender, estimator=estimator)
    item_ids = data.items if recommender.items is data.items else IdMap(recommender.items.series)
    return replace(recommender, items=item_ids, notes=(*recommender.notes, *group_notes))
