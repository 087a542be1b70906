"""The routes that create a room, and those that import or export a file."""

from collections.abc import Container
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request, Response

from evenhand.data.tables.table import Upload
from evenhand.readers.scores.table import Best, MemberAxis
from evenhand.rooms import Credentials, PermissionDeniedError, requests, views
from evenhand.service import handlers, limits
from evenhand.service.response_schemas import TableResponse
from evenhand.service.rooms.backend import RoomBackend
from evenhand.service.rooms.guards import (
    FileRoute,
    RoomCredentials,
    SmallBodyRoute,
    check_room_creation,
    parse_document,
)
from evenhand.service.schemas import FILE_BODY, Encoding, FileName, Labels


def create_operator_router(backend: RoomBackend) -> APIRouter:
    """Return the routes that create a room. They need the operator's token, where one is set."""
    service = backend.service
    router = APIRouter(
        prefix="/v1/rooms", route_class=SmallBodyRoute, dependencies=[Depends(check_room_creation)]
    )

    @router.post("", response_model=views.CreatedRoom)
    async def create_room(body: requests.RoomCreation) -> Response:
        """Create a room, and return its tokens."""
        return await backend.write_pool.compute_response(service.create_room, body)

    @router.post("/import", response_model=views.CreatedRoom, openapi_extra=FILE_BODY)
    async def import_room(request: Request) -> Response:
        """Create a room from a room's export or a group file."""
        content = await request.body()
        return await backend.file_pool.compute_response(
            lambda: service.import_room(parse_document(content), is_operator=True)
        )

    return router


def create_file_router(backend: RoomBackend) -> APIRouter:
    """Return the routes under `/v1/rooms/{room_id}` that transfer a file."""
    service, run_transfer = backend.service, backend.file_pool.compute_response
    router = APIRouter(prefix="/v1/rooms/{room_id}", route_class=FileRoute)
    summary_options: dict[str, Any] = {
        "response_model": views.ImportSummary,
        "openapi_extra": FILE_BODY,
    }

    async def read_upload(
        request: Request,
        credentials: Credentials,
        name: str,
        roles: Container[str] = ("host", "member"),
    ) -> Upload:
        # Verify the token first, so that a client without one cannot fill the body buffer.
        invitation = await backend.read_pool.run_task(partial(service.get_invitation, credentials))
        if invitation["role"] not in roles:
            raise PermissionDeniedError(f"The role {invitation['role']} cannot import this file.")
        return Upload(await request.body(), name, limits.MAX_UNPACKED_BYTES)

    @router.post("/ratings/import", **summary_options)
    async def import_ratings(
        request: Request,
        credentials: RoomCredentials,
        name: FileName = "The export",
        encoding: Encoding = None,
    ) -> Response:
        """Match an export to the model's items, and merge it into the member's ratings."""
        file = await read_upload(request, credentials, name)
        return await run_transfer(service.import_ratings, credentials, file, encoding)

    @router.put("/pool", **summary_options)
    async def import_pool(
        request: Request,
        credentials: RoomCredentials,
        name: FileName = "The pool",
        encoding: Encoding = None,
    ) -> Response:
        """Choose only from a list of titles, or from an export."""
        file = await read_upload(request, credentials, name)
        return await run_transfer(service.import_pool, credentials, file, encoding)

    @router.post(
        "/table", response_model=views.ImportSummary | TableResponse, openapi_extra=FILE_BODY
    )
    async def import_table(
        request: Request,
        credentials: RoomCredentials,
        name: FileName = "The table",
        members_in: MemberAxis | None = None,
        best: Best | None = None,
        ignore: Labels = (),
        keep: Labels = (),
        encoding: Encoding = None,
        preview: Annotated[
            bool, Query(description="Return the parsed table, and store nothing.")
        ] = False,
    ) -> Response:
        """Add the options, members and scores of a table or a form's responses. Host only."""
        file = await read_upload(request, credentials, name, {"host"})
        options = {"members_in": members_in, "best": best, "ignore": ignore, "keep": keep}
        if preview:
            return await run_transfer(handlers.parse_table, file, encoding, options)
        return await run_transfer(service.import_table, credentials, file, encoding, options)

    @router.post("/ledger", response_model=views.Acknowledgement, openapi_extra=FILE_BODY)
    async def import_ledger(request: Request, credentials: RoomCredentials) -> Response:
        """Merge a ledger file's sessions into the room's. Host only."""
        file = await read_upload(request, credentials, "The ledger", {"host"})
        return await run_transfer(
            lambda: service.import_ledger(credentials, parse_document(file.data))
        )

    @router.get("/export", response_model=dict[str, Any])
    async def export_room(credentials: RoomCredentials) -> Response:
        """Return the room as a file, with only the ratings that the token may read."""
        return await run_transfer(service.export_room, credentials)

    return router
