"""The FastAPI application and its routes."""

import contextlib
from collections.abc import AsyncIterator, Callable
from functools import partial
from importlib import resources
from operator import attrgetter
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException

import evenhand
from evenhand.api.recommender import Recommender
from evenhand.data.tables.table import Upload
from evenhand.feedback.live_model import get_marker_path
from evenhand.readers.scores.table import Best, MemberAxis
from evenhand.rooms import Database
from evenhand.service import handlers, limits, metrics
from evenhand.service import response_schemas as responses
from evenhand.service.access import AccessPolicy
from evenhand.service.error_handlers import HANDLED_ERRORS, handle_error
from evenhand.service.executors import THREAD_COST_THRESHOLD, Task
from evenhand.service.feedback_routes import create_feedback_router
from evenhand.service.json_routes import JsonRoute, compute_json
from evenhand.service.list_tasks import create_recommend_task, create_select_task
from evenhand.service.middleware import RequestMiddleware
from evenhand.service.prediction_tasks import (
    create_influence_task,
    create_predict_task,
    create_questions_task,
)
from evenhand.service.rooms.backend import RoomBackend
from evenhand.service.rooms.file_routes import create_file_router, create_operator_router
from evenhand.service.rooms.routes import create_room_router
from evenhand.service.schemas import (
    FILE_BODY,
    Encoding,
    FileName,
    InfluenceRequest,
    ItemLimit,
    Labels,
    LedgerRequest,
    PredictRequest,
    QuestionsRequest,
    RecommendRequest,
    SearchQuery,
    SelectRequest,
)
from evenhand.service.worker import WorkerState

_ERROR_RESPONSES: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": responses.ErrorResponse, "description": "The request is rejected."},
    503: {"model": responses.ErrorResponse, "description": "Temporarily unavailable."},
}
_MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_CONTENT_SECURITY_POLICY = (
    "default-src 'self'; img-src 'self' data:; base-uri 'none'; frame-ancestors 'none'"
)


def _add_json_routes(app: FastAPI, worker: WorkerState) -> None:
    def require_group_model(body: RecommendRequest | InfluenceRequest) -> Recommender:
        uses_stored_users = bool(body.members) or body.group is not None
        return worker.require_recommender(uses_stored_users=uses_stored_users)

    def recommend_items(body: RecommendRequest) -> Task:
        """Recommend one list for a stored group or users in the model, and for guests."""
        return create_recommend_task(body, require_group_model(body))

    def estimate_influence(body: InfluenceRequest) -> Task:
        """Estimate whose taste a group's choices have followed."""
        return create_influence_task(body, require_group_model(body))

    def select_items(body: SelectRequest) -> Task:
        """Aggregate the members' scores into one list."""
        return create_select_task(body)

    def predict_enjoyment(body: PredictRequest) -> Task:
        """Predict each member's rating, like and dislike of each item."""
        recommender = worker.require_recommender(uses_stored_users=bool(body.members))
        return create_predict_task(body, recommender)

    def choose_questions(body: QuestionsRequest) -> Task:
        """Choose the items that a newcomer should rate next."""
        return create_questions_task(body, worker.require_recommender())

    def update_ledger(body: LedgerRequest) -> Task:
        """Validate a ledger, apply `undo`, and compute each member's balance."""
        return Task(THREAD_COST_THRESHOLD, partial(handlers.compute_standings, body))

    add_route = partial(app.router.add_api_route, methods=["POST"], route_class_override=JsonRoute)
    add_route("/v1/recommend", recommend_items, response_model=responses.ListResponse)
    add_route("/v1/select", select_items, response_model=responses.ListResponse)
    add_route("/v1/predict", predict_enjoyment, response_model=responses.PredictResponse)
    add_route("/v1/influence", estimate_influence, response_model=responses.InfluenceResponse)
    add_route("/v1/questions", choose_questions, response_model=responses.QuestionsResponse)
    add_route("/v1/ledger", update_ledger, response_model=responses.LedgerResponse)


def _add_query_routes(app: FastAPI, worker: WorkerState) -> None:
    async def run_handler(handler: Callable[..., object], *arguments: object) -> Response:
        task = Task(THREAD_COST_THRESHOLD, partial(handler, *arguments))
        return Response(await compute_json(worker, task), media_type="application/json")

    @app.get("/v1/items", response_model=list[responses.Item])
    async def search_items(q: SearchQuery = "", limit: ItemLimit = 10) -> Response:
        """Search the model's titles. An empty query returns the most popular items."""
        return await run_handler(handlers.search_items, worker.require_recommender(), q, limit)

    @app.post("/v1/match", response_model=responses.MatchResponse, openapi_extra=FILE_BODY)
    async def match_export(
        request: Request, name: FileName = "The export", encoding: Encoding = None
    ) -> Response:
        """Parse a person's export, and match its entries to the model's items."""
        file = Upload(await request.body(), name, limits.MAX_UNPACKED_BYTES)
        recommender = worker.require_recommender()
        return await run_handler(handlers.match_export, recommender, file, encoding)

    @app.post("/v1/table", response_model=responses.TableResponse, openapi_extra=FILE_BODY)
    async def parse_table(
        request: Request,
        name: FileName = "The table",
        members_in: MemberAxis | None = None,
        best: Best | None = None,
        ignore: Labels = (),
        keep: Labels = (),
        encoding: Encoding = None,
    ) -> Response:
        """Parse a table of scores, or a poll."""
        file = Upload(await request.body(), name, limits.MAX_UNPACKED_BYTES)
        options = {"members_in": members_in, "best": best, "ignore": ignore, "keep": keep}
        return await run_handler(handlers.parse_table, file, encoding, options)

    @app.get("/v1/rules", response_model=list[responses.RuleInfo])
    async def list_rules() -> Response:
        """List every rule and its options."""
        return await run_handler(handlers.list_rules)

    @app.get("/v1/about", response_model=responses.AboutResponse)
    async def describe_service() -> Response:
        """Return the version, the limits and the model's metadata."""
        return await run_handler(handlers.describe_service, worker.recommender)


def _add_monitoring_routes(app: FastAPI, worker: WorkerState) -> None:
    @app.get("/healthz", operation_id="health")
    async def check_health() -> responses.HealthResponse:
        """Return 200 once a default list runs at full speed, and 503 until then."""
        if not worker.is_warm:
            raise HTTPException(503, "The kernels are warming up.", {"Retry-After": "1"})
        return responses.HealthResponse(status="ok")

    content: dict[int | str, dict[str, Any]] = {200: {"content": {"text/plain": {}}}}

    @app.get("/metrics", operation_id="prometheus", response_class=Response, responses=content)
    async def get_metrics() -> Response:
        """Return request counts and latencies in the Prometheus text format."""
        return metrics.render_metrics()


def _add_page_routes(app: FastAPI) -> None:
    files = {
        file.name: (file.read_bytes(), media_type)
        for file in (resources.files("evenhand.service") / "page").iterdir()
        if (media_type := _MEDIA_TYPES.get(Path(file.name).suffix))
    }

    @app.get("/page/{name}", include_in_schema=False)
    async def get_page_file(name: str) -> Response:
        if name not in files:
            raise HTTPException(404)
        content, media_type = files[name]
        headers = {"Content-Security-Policy": _CONTENT_SECURITY_POLICY}
        return Response(content, 200, headers, media_type)

    @app.get("/", include_in_schema=False)
    async def get_index_page() -> Response:
        return await get_page_file("index.html")


def _add_security_scheme(app: FastAPI, policy: AccessPolicy) -> None:
    generate_schema, security = app.openapi, [{"token": list[str]()}]

    def get_schema() -> dict[str, Any]:
        schema = generate_schema()
        schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        if policy.token is not None:
            schema["security"] = security
        for path, operations in schema["paths"].items():
            if "{room_id}" in path:
                for operation in operations.values():
                    operation["security"] = security
        return schema

    app.openapi = get_schema  # type: ignore[method-assign]


def create_app(
    model_file: Path | None,
    policy: AccessPolicy,
    database_url: str | None,
    lock_directory: Path | None = None,
) -> FastAPI:
    """Create the application of one worker process."""
    database = Database(database_url)
    worker = WorkerState(model_file, database, get_marker_path(database_url), lock_directory)
    rooms = RoomBackend(worker, policy, database)

    @contextlib.asynccontextmanager
    async def run_background_tasks(app: FastAPI) -> AsyncIterator[None]:
        worker.start_threads()
        async with rooms.run_background_tasks():
            yield

    app = FastAPI(
        title="evenhand",
        summary="One ranked list for several people, fair to each.",
        version=evenhand.__version__,
        docs_url=None,  # Those pages load their scripts from other hosts.
        redoc_url=None,
        redirect_slashes=False,
        responses=_ERROR_RESPONSES,
        exception_handlers=dict.fromkeys(HANDLED_ERRORS, handle_error),
        generate_unique_id_function=lambda route: route.path.rpartition("/")[2],
        lifespan=run_background_tasks,
        # OpenTelemetry would export queries and error messages, which can contain user data.
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    app.state.worker, app.state.rooms = worker, rooms
    _add_json_routes(app, worker)
    json_routes = [route for route in app.routes if isinstance(route, JsonRoute)]
    app.add_middleware(RequestMiddleware, policy, worker.feedback, json_routes)
    _add_query_routes(app, worker)
    _add_monitoring_routes(app, worker)
    _add_page_routes(app)
    app.include_router(
        create_feedback_router(worker), generate_unique_id_function=attrgetter("name")
    )
    for create_router in (create_operator_router, create_room_router, create_file_router):
        app.include_router(create_router(rooms), generate_unique_id_function=attrgetter("name"))
    _add_security_scheme(app, policy)
    return app
