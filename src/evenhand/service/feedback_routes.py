"""The operator's routes that change the served model: feedback, and the deletion of a user."""

import re
from typing import Annotated, Any

import polars as pl
from fastapi import APIRouter, Path
from pydantic import AfterValidator, ConfigDict, Field

from evenhand.catalog.loading import read_catalog
from evenhand.data.ids import normalize_id
from evenhand.data.tables.column_names import normalize_name
from evenhand.feedback.live_model import LiveModel
from evenhand.feedback.store import CatalogRow, Interaction
from evenhand.service import limits
from evenhand.service.executors import BoundedExecutor
from evenhand.service.response_schemas import ResponseModel
from evenhand.service.rooms.guards import SmallBodyRoute
from evenhand.service.schemas import Id, RequestModel, Text
from evenhand.service.worker import WorkerState
from evenhand.utils.errors import EvenhandError, format_value


def _parse_id(value: str | int) -> str:
    text = normalize_id(str(value)).strip()
    if not text or min(text) < " ":
        raise ValueError("An id must not be empty or contain a control character")
    # `update` strips the suffix only if all rows have it, which would depend on the batching.
    return text.removesuffix(".0") if re.fullmatch(r"\d+\.0", text) else text


FeedbackId = Annotated[Id, AfterValidator(_parse_id)]
Number = Annotated[float, Field(allow_inf_nan=False)]
# polars reads a name such as * or ^a$ as a selector.
ColumnName = Annotated[str, Field(max_length=100, pattern=r"^\w[^\x00-\x1f]*$")]
ItemRow = Annotated[
    dict[ColumnName, Text | int | Number | bool | list[Text] | None],
    Field(max_length=limits.MAX_COLUMN_COUNT),
]


class InteractionRow(RequestModel):
    """A rating, which replaces the user's earlier one, or plays, which add up."""

    user: FeedbackId
    item: FeedbackId = Field(description="An id, never a title.")
    rating: Number | None = Field(None, description="On a model of plays, a count: by default 1.")
    list_id: str | None = Field(
        None, pattern="^[0-9a-f]{32}$", description="The X-List-ID of the list that held the item."
    )


class FeedbackRequest(RequestModel):
    """New interactions and catalogue rows. Unknown users and items are added."""

    model_config = ConfigDict(
        json_schema_extra={"examples": [{"interactions": [{"user": 1, "item": 2, "rating": 5}]}]}
    )

    interactions: list[InteractionRow] = Field(
        [], max_length=limits.MAX_FEEDBACK_ROW_COUNT, fail_fast=True
    )
    items: list[ItemRow] = Field(
        [],
        max_length=limits.MAX_FEEDBACK_ROW_COUNT,
        fail_fast=True,
        description="Catalogue rows, each with an id. A known item's cells are replaced.",
    )


class FeedbackResponse(ResponseModel):
    """The row counts that were stored."""

    interactions: int
    items: int
    is_refit_due: bool


class DeletionResponse(ResponseModel):
    """The user is no longer in the served model."""

    erased_interactions: int
    """The number of feedback rows that were erased from the database."""


def _parse_interactions(rows: list[InteractionRow], kind: str) -> list[Interaction]:
    interactions = []
    for index, row in enumerate(rows):
        if row.rating is None and kind == "ratings":
            raise EvenhandError(f"interactions.{index}.rating: A model of ratings requires it.")
        value = 1.0 if row.rating is None else row.rating
        if value <= 0 and kind == "plays":
            raise EvenhandError(f"interactions.{index}.rating: A play count must be above 0.")
        interactions.append(Interaction(str(row.user), str(row.item), value, row.list_id))
    return interactions


def _format_cell(cell: object) -> str | None:
    if isinstance(cell, list):
        return "|".join(cell)
    return None if cell is None else str(cell)


def _parse_items(rows: list[dict[str, Any]]) -> list[CatalogRow]:
    """Normalize columns and cells as `fit` does, so that rows of any two requests can be merged."""
    columns = dict.fromkeys(["id", *(column for row in rows for column in row)])
    subject = "The number of distinct keys in items"
    limits.check_limit(len(columns), limits.MAX_COLUMN_COUNT, subject, "Send fewer")
    for column in list(columns)[1:]:
        if normalize_name(column) in ("id", "itemid"):  # `read_catalog` would take it for the id.
            raise EvenhandError(f"items: The key {format_value(column)} must be named id.")
    index_by_id: dict[str, int] = {}
    for index, row in enumerate(rows):
        try:
            if type(row.get("id")) not in (str, int):
                raise ValueError("Each item requires an id, as text or an integer")
            item = _parse_id(row["id"])
            if index_by_id.setdefault(item, index) != index:
                raise ValueError(f"{format_value(item)} repeats items.{index_by_id[item]}.id")
        except ValueError as error:
            raise EvenhandError(f"items.{index}.id: {error}.") from None
    cells = {column: [_format_cell(row.get(column)) for row in rows] for column in columns}
    cells["id"] = [*index_by_id]
    frame = pl.DataFrame(cells, dict.fromkeys(columns, pl.String))
    return [*read_catalog(frame).to_dicts()] if rows else []


def _store_feedback(model: LiveModel, body: FeedbackRequest) -> FeedbackResponse:
    interactions = _parse_interactions(body.interactions, model.recommender.scale.kind)
    items = _parse_items(body.items)
    if not interactions and not items:
        raise EvenhandError("The body has no rows. Send interactions, items or both.")
    revision = model.add_feedback(interactions, items).revision
    return FeedbackResponse(
        interactions=len(interactions), items=len(items), is_refit_due=revision.is_refit_due
    )


def create_feedback_router(worker: WorkerState) -> APIRouter:
    """Create the routes. They have their own thread pool, so a stalled write blocks no other."""
    router = APIRouter(route_class=SmallBodyRoute)
    pool = BoundedExecutor(2, limits.MAX_QUEUE_LENGTH)

    @router.post("/v1/feedback")
    async def add_feedback(body: FeedbackRequest) -> FeedbackResponse:
        """Store interactions and catalogue rows, all or none. They count from the next request."""
        feedback = worker.require_feedback()
        response = await pool.run_task(lambda: _store_feedback(feedback.model, body))
        await feedback.wait_until_visible()
        return response

    @router.delete("/v1/users/{user_id:path}")
    async def delete_user(
        user_id: Annotated[str, Path(max_length=limits.MAX_TEXT_LENGTH)],
    ) -> DeletionResponse:
        """Remove a user from the served model, and erase their stored feedback."""
        feedback = worker.require_feedback()
        erased_count = await pool.run_task(lambda: feedback.model.delete_user(user_id))
        await feedback.wait_until_visible()
        return DeletionResponse(erased_interactions=erased_count)

    return router
