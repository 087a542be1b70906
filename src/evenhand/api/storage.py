"""Converting a recommender to and from the contents of a model file."""

import dataclasses
from typing import TYPE_CHECKING, Any

import polars as pl

from evenhand.data.choices import GroupChoices
from evenhand.data.ids import IdMap
from evenhand.data.interaction_matrix import InteractionMatrix, RatingScale
from evenhand.data.model_file import MODEL_OUTPUT, read_model_file, write_model_file
from evenhand.data.revision import Revision
from evenhand.data.scales import apply_thresholds, get_default_disliked
from evenhand.models import MODELS
from evenhand.models.base import Arrays, add_prefix, select_prefix
from evenhand.models.choices.model import ChoiceWeights
from evenhand.models.content.scorer import load_scorer
from evenhand.models.custom import WrappedModel
from evenhand.models.enjoyment.model import EnjoymentModel
from evenhand.models.retrieval.estimators import get_estimator_arrays, load_estimator
from evenhand.utils.errors import EvenhandError
from evenhand.utils.files import PathLike
from evenhand.utils.outputs import check_replaceable

if TYPE_CHECKING:
    from evenhand.api.recommender import Recommender


def _get_matrix_arrays(matrix: InteractionMatrix) -> Arrays:
    return {"starts": matrix.indptr, "items": matrix.indices, "values": matrix.values}


def _load_matrix(arrays: Arrays, rows: IdMap, columns: IdMap) -> InteractionMatrix:
    matrix = InteractionMatrix(arrays["starts"], arrays["items"], arrays["values"], len(columns))
    matrix.validate_arrays(len(rows))
    return matrix


def get_group_arrays(recommender: Recommender) -> Arrays:
    """Return the arrays of the stored groups, and of the weights learned from their choices."""
    if (stored := recommender.group_choices) is None:
        return {}
    arrays = add_prefix("rosters", _get_matrix_arrays(stored.rosters))
    arrays |= add_prefix("choices", _get_matrix_arrays(stored.choices))
    if recommender.choice_weights is not None:
        arrays |= add_prefix("choice_weights", recommender.choice_weights.get_arrays())
    return arrays


def _load_groups(arrays: Arrays, groups: IdMap, users: IdMap, items: IdMap) -> GroupChoices:
    rosters = _load_matrix(select_prefix(arrays, "rosters"), groups, users)
    choices = _load_matrix(select_prefix(arrays, "choices"), groups, items)
    if not (rosters.row_lengths.all() and (choices.values >= 1).all()):
        raise ValueError("a roster is empty, or the count of a choice is below 1")
    return GroupChoices(groups, rosters, choices)


def save_recommender(recommender: Recommender, path: PathLike) -> None:
    """Implement `Recommender.save`."""
    check_replaceable(path, MODEL_OUTPUT)
    arrays = {**_get_matrix_arrays(recommender.histories), **get_group_arrays(recommender)}
    arrays |= add_prefix("model", recommender.scorer.get_arrays())
    if recommender.enjoyment is not None:
        arrays |= add_prefix("enjoyment", recommender.enjoyment.get_arrays())
    if recommender.estimator is not None:
        arrays |= add_prefix("estimator", get_estimator_arrays(recommender.estimator))
    ids = {"users": recommender.users, "items": recommender.items}
    if recommender.group_choices is not None:
        ids["groups"] = recommender.group_choices.groups
    tables = {name: id_map.series.to_frame("id") for name, id_map in ids.items()}
    if recommender.catalogue is not None:
        tables["catalogue"] = recommender.catalogue
    model, origin = recommender.model, recommender.origin
    # Every option is stored, so a later change of a default cannot change this model.
    metadata: dict[str, Any] = {
        "model": WrappedModel.name if isinstance(model, WrappedModel) else model.format_full_spec(),
        "scale": dataclasses.asdict(recommender.scale),
        "notes": recommender.notes,
        "probability": recommender.probability,
    }
    if recommender.revision != Revision():
        metadata["revision"] = dataclasses.asdict(recommender.revision)
        metadata["origin"] = origin if isinstance(origin, str | None) else origin.fingerprint
    write_model_file(path, arrays, tables, metadata)


def read_recommender_fields(path: PathLike, *, memory_map: bool = False) -> dict[str, Any]:
    """Read a model file as the keyword arguments of `Recommender`."""
    stored = read_model_file(path, memory_map=memory_map)
    try:
        return _parse_fields(stored.arrays, stored.tables, stored.metadata)
    except (KeyError, TypeError, ValueError, pl.exceptions.PolarsError) as error:
        raise EvenhandError(
            f"{path} is not a model that this version of evenhand can use ({error}). "
            "Upgrade evenhand, or fit the model again."
        ) from error


def _parse_fields(
    arrays: Arrays, tables: dict[str, pl.DataFrame], metadata: dict[str, Any]
) -> dict[str, Any]:
    users, items = IdMap(tables["users"]["id"]), IdMap(tables["items"]["id"])
    histories, catalog = _load_matrix(arrays, users, items), tables.get("catalogue")
    if catalog is not None and len(catalog) != len(items):
        raise ValueError("the catalogue does not match the items")
    is_wrapped = metadata["model"] == WrappedModel.name
    model = WrappedModel() if is_wrapped else MODELS.get(metadata["model"])
    scale = RatingScale(**metadata["scale"])
    if scale.kind == "ratings" and "disliked" not in metadata["scale"]:
        scale = dataclasses.replace(scale, disliked=get_default_disliked(scale.low, scale.high))
        scale = apply_thresholds(scale, histories.values)
    scorer = load_scorer(model, select_prefix(arrays, "model"), histories, scale)
    fields = {
        "model": model,
        "scorer": scorer,
        "users": users,
        "items": items,
        "histories": histories,
        "scale": scale,
        "catalogue": catalog,
        "notes": tuple(metadata["notes"]),
        "revision": Revision.from_json(metadata.get("revision", {})),
        "origin": metadata.get("origin"),
    }
    if "probability" in metadata:
        fields["probability"] = str(metadata["probability"])
    if enjoyment_arrays := select_prefix(arrays, "enjoyment"):
        fields["enjoyment"] = EnjoymentModel.from_arrays(enjoyment_arrays, scale, len(items))
    if estimator_arrays := select_prefix(arrays, "estimator"):
        fields["estimator"] = load_estimator(estimator_arrays, scorer, histories, scale)
    if "groups" in tables:
        fields["group_choices"] = _load_groups(arrays, IdMap(tables["groups"]["id"]), users, items)
    if weight_arrays := select_prefix(arrays, "choice_weights"):
        fields["choice_weights"] = ChoiceWeights.from_arrays(weight_arrays)
    return fields
