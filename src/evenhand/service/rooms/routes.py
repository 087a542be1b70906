"""The routes of a room that take and return JSON. Each calls one method of `RoomService`."""

from typing import Annotated

import segno
from fastapi import APIRouter, Path, Query, Response
from pydantic import Field

from evenhand.rooms import Credentials, requests, views
from evenhand.service import limits
from evenhand.service.response_schemas import ResponseModel
from evenhand.service.rooms.backend import RoomBackend
from evenhand.service.rooms.events import EventResponse
from evenhand.service.rooms.guards import OperatorToken, RoomCredentials, RoomRoute
from evenhand.service.schemas import ItemLimit, RequestModel, SearchQuery

_PathId = Annotated[str, Path(pattern=limits.ID_PATTERN)]


class QrCodeRequest(RequestModel):
    """The link is in the body because it contains a token, and proxies log URLs."""

    text: str = Field(max_length=500, pattern=r"^https?://[!-~]+$")


class QrCodeResponse(ResponseModel):
    """A QR code."""

    image: str
    """An SVG image, as a data URL."""


def _add_access_routes(router: APIRouter, backend: RoomBackend) -> None:
    """Add the routes for the room itself, its tokens and its members."""
    service = backend.service
    run_read, run_write = backend.read_pool.compute_response, backend.write_pool.compute_response

    @router.get("", response_model=views.RoomView)
    async def get_room(credentials: RoomCredentials) -> Response:
        """Return the room as the host, a member or a viewer sees it."""
        return await run_read(service.get_view, credentials)

    @router.patch("", response_model=views.Acknowledgement)
    async def update_settings(
        credentials: RoomCredentials, body: requests.SettingsUpdate
    ) -> Response:
        """Change the given settings. Only the host may change name and mode."""
        return await run_write(service.update_settings, credentials, body)

    @router.delete("", response_model=views.Acknowledgement)
    async def delete_room(credentials: RoomCredentials) -> Response:
        """Delete the room and all of its data. Host only."""
        return await run_write(service.delete_room, credentials)

    @router.get(
        "/events", response_class=Response, responses={200: {"content": {"text/event-stream": {}}}}
    )
    async def stream_events(credentials: RoomCredentials) -> Response:
        """Send the room's version at once and after each change, as server-sent events."""
        version = await backend.read_pool.run_task(lambda: service.authorize_reader(credentials))
        return EventResponse(backend.broker, credentials, version)

    @router.get("/influence", response_model=views.InfluenceView)
    async def get_influence(credentials: RoomCredentials) -> Response:
        """Name the member whose taste the recorded sessions followed, given enough evidence."""
        return await run_read(service.get_influence, credentials)

    @router.get("/invitation", response_model=views.Invitation)
    async def get_invitation(credentials: RoomCredentials) -> Response:
        """Return the room's name and the token's role, for any token of the room."""
        return await run_read(service.get_invitation, credentials)

    @router.post("/tokens", response_model=views.IssuedToken)
    async def create_token(credentials: RoomCredentials, body: requests.TokenRequest) -> Response:
        """Issue a token for a role, and optionally revoke that role's earlier tokens."""
        return await run_write(service.create_token, credentials, body)

    def render_qr_code(credentials: Credentials, link: str) -> dict[str, str]:
        service.get_invitation(credentials)
        return {"image": segno.make_qr(link).svg_data_uri(scale=6, light="white")}

    @router.post("/qr-code", response_model=QrCodeResponse)
    async def create_qr_code(credentials: RoomCredentials, body: QrCodeRequest) -> Response:
        """Encode a link as a QR code, for any token of the room."""
        return await run_read(render_qr_code, credentials, body.text)

    @router.post("/members", response_model=views.CreatedMember)
    async def add_member(credentials: RoomCredentials, body: requests.MemberCreation) -> Response:
        """Join with the invitation, or add a managed member with the host's token."""
        return await run_write(service.add_member, credentials, body)

    @router.patch("/members/{member_id}", response_model=views.Acknowledgement)
    async def update_member(
        credentials: RoomCredentials,
        member_id: _PathId,
        body: requests.MemberUpdate,
        operator_token: OperatorToken = "",
    ) -> Response:
        """Change a member. Members may change their own name and is_away, and the host any key."""
        credentials = credentials._replace(is_operator=backend.policy.is_operator(operator_token))
        return await run_write(service.update_member, credentials, member_id, body)

    @router.delete("/members/{member_id}", response_model=views.Acknowledgement)
    async def remove_member(credentials: RoomCredentials, member_id: _PathId) -> Response:
        """Remove a member, with their ratings and tokens. The host or that member only."""
        return await run_write(service.remove_member, credentials, member_id)


def _add_taste_routes(router: APIRouter, backend: RoomBackend) -> None:
    """Add the routes for a member's own ratings."""
    service = backend.service
    run_read, run_write = backend.read_pool.compute_response, backend.write_pool.compute_response

    @router.get("/ratings", response_model=views.Tastes)
    async def get_ratings(credentials: RoomCredentials) -> Response:
        """Return the member's ratings, seen items, watchlist and unmatched entries."""
        return await run_read(service.get_tastes, credentials)

    @router.put("/ratings", response_model=views.Acknowledgement)
    async def update_ratings(
        credentials: RoomCredentials, body: requests.RatingsUpdate
    ) -> Response:
        """Merge ratings into the member's. Null deletes one."""
        return await run_write(service.update_ratings, credentials, body)

    @router.put("/matches", response_model=views.Acknowledgement)
    async def resolve_matches(
        credentials: RoomCredentials, body: requests.MatchesUpdate
    ) -> Response:
        """Assign items to the unmatched entries of an import. Null dismisses an entry."""
        return await run_write(service.resolve_matches, credentials, body)

    @router.get("/questions", response_model=views.Items)
    async def get_questions(
        credentials: RoomCredentials, count: Annotated[int, Query(ge=1, le=50)] = 12
    ) -> Response:
        """Return the titles that the member should rate next."""
        return await run_read(service.get_questions, credentials, count)

    @router.get("/items", response_model=views.Items)
    async def search_items(
        credentials: RoomCredentials, q: SearchQuery = "", limit: ItemLimit = 10
    ) -> Response:
        """Search the model's titles. Each has the member's own rating."""
        return await run_read(service.search_items, credentials, q, limit)


def _add_decision_routes(router: APIRouter, backend: RoomBackend) -> None:
    """Add the routes for votes, options, filters and sessions."""
    service, run_write = backend.service, backend.write_pool.compute_response

    @router.put("/votes", response_model=views.Acknowledgement)
    async def update_votes(credentials: RoomCredentials, body: requests.VotesUpdate) -> Response:
        """Merge votes into the member's. Null withdraws one."""
        return await run_write(service.update_votes, credentials, body)

    @router.put("/options", response_model=views.Acknowledgement)
    async def update_options(
        credentials: RoomCredentials, body: requests.OptionsUpdate
    ) -> Response:
        """Add or remove titles, or a poll's options."""
        return await run_write(service.update_options, credentials, body)

    @router.put("/scores", response_model=views.Acknowledgement)
    async def update_scores(credentials: RoomCredentials, body: requests.ScoresUpdate) -> Response:
        """Merge scores into a poll's table."""
        return await run_write(service.update_scores, credentials, body)

    @router.put("/vetoes", response_model=views.Acknowledgement)
    async def update_veto(credentials: RoomCredentials, body: requests.VetoUpdate) -> Response:
        """Set or lift the veto of an item or a genre."""
        return await run_write(service.update_veto, credentials, body)

    @router.delete("/pool", response_model=views.Acknowledgement)
    async def delete_pool(credentials: RoomCredentials) -> Response:
        """Choose from the whole catalogue again."""
        return await run_write(service.delete_pool, credentials)

    @router.post("/evenings", response_model=views.Acknowledgement)
    async def record_session(
        credentials: RoomCredentials, body: requests.SessionCreation
    ) -> Response:
        """Record the chosen item in the ledger, and start the next round of votes."""
        return await run_write(service.record_session, credentials, body)

    @router.delete("/evenings/{evening_id}", response_model=views.Acknowledgement)
    async def undo_session(credentials: RoomCredentials, evening_id: _PathId) -> Response:
        """Remove a session from the ledger."""
        return await run_write(service.undo_session, credentials, evening_id)


def create_room_router(backend: RoomBackend) -> APIRouter:
    """Return the routes under `/v1/rooms/{room_id}` that transfer no file."""
    router = APIRouter(prefix="/v1/rooms/{room_id}", route_class=RoomRoute)
    for add_routes in (_add_access_routes, _add_taste_routes, _add_decision_routes):
        add_routes(router, backend)
    return router
