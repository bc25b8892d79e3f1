"""Builds the FastAPI application from the routes, the static files and the middleware."""

from importlib.metadata import version
from pathlib import Path

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Request
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from bot.container import Container
from bot.web.errors import ErrorResponse, register_exception_handlers
from bot.web.middleware import MAX_BODY_BYTES, SecurityMiddleware
from bot.web.notifications import ChangeNotifier
from bot.web.routes import (
    analytics,
    approvals,
    auth,
    chat,
    conversations,
    documents,
    health,
    tickets,
)

_STATIC_DIRECTORY = Path(__file__).with_name("static")
_DESCRIPTION = (
    "Send a token from `deskcrew token` as `Authorization: Bearer TOKEN`. An unknown field is a "
    "422, and what belongs to someone else is a 404. Times are seconds since 1970, in UTC."
)


def build_app(container: Container, notifier: ChangeNotifier) -> FastAPI:
    app = FastAPI(
        title="Deskcrew",
        version=version("deskcrew"),
        description=_DESCRIPTION,
        # The stock pages load scripts from other hosts; the console has its own.
        docs_url=None,
        redoc_url=None,
        # Behind a TLS proxy, the redirect would send a client and its token to plain HTTP.
        redirect_slashes=False,
        # These would record URLs, inputs and exceptions, all of which may contain user text.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        # Operation ids are public, so a renamed route function keeps its old `name`.
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.container, app.state.notifier = container, notifier
    api = APIRouter(
        prefix="/api",
        dependencies=[Depends(_reject_unknown_parameters)],
        responses={
            "4XX": {"model": ErrorResponse, "description": "Rejected, with the reason."},
            503: {
                "model": ErrorResponse,
                "description": "Redis or the search store is unavailable.",
            },
        },
    )
    for module in (chat, conversations, approvals, tickets, documents, analytics, auth):
        api.include_router(module.router)
    app.include_router(api)
    app.include_router(health.router)
    app.mount("/static", StaticFiles(directory=_STATIC_DIRECTORY))

    @app.get("/", include_in_schema=False)
    async def get_index_page() -> FileResponse:
        return FileResponse(_STATIC_DIRECTORY / "index.html")

    register_exception_handlers(app)
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=MAX_BODY_BYTES)
    app.add_middleware(SecurityMiddleware, settings=container.settings)
    return app


async def _reject_unknown_parameters(request: Request) -> None:
    """Reject undeclared query parameters, so that `?collections=hr` is not silently ignored."""
    if not request.query_params:
        return
    operation_id = request.scope["route"].name
    declared_names = {
        parameter["name"]
        for operations in request.app.openapi()["paths"].values()
        for operation in operations.values()
        if operation["operationId"] == operation_id
        for parameter in operation.get("parameters", ())
        if parameter["in"] == "query"
    }
    if not declared_names.issuperset(request.query_params):
        names = ", ".join(sorted(declared_names)) or "none"
        raise HTTPException(422, f"Unknown query parameter. This route takes: {names}.")
