"""The web application."""

import importlib
import logging
import pkgutil
from collections.abc import Awaitable, Callable
from importlib.metadata import version
from pathlib import Path
from urllib.parse import urlencode

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.staticfiles import StaticFiles
from starlette.datastructures import QueryParams
from starlette.exceptions import HTTPException

from edgesound.common.errors import EdgesoundError
from edgesound_gateway.store import StoreError
from edgesound_gateway.web import errors, security
from edgesound_gateway.web.authentication import authenticate_request
from edgesound_gateway.web.context import GatewayContext
from edgesound_gateway.web.rendering import compile_templates
from edgesound_gateway.web.roles import User, enforce_role

log = logging.getLogger(__name__)
_DIRECTORY = Path(__file__).parent


def list_routers() -> list[APIRouter]:
    """Those of the modules in `pages`, of the modules named `*_api`, and three more."""
    names = [f"pages.{module.name}" for module in pkgutil.iter_modules([str(_DIRECTORY / "pages")])]
    names += ["api", *sorted(path.stem for path in _DIRECTORY.glob("*_api.py"))]
    names += ["metrics", "libraries"]
    return [importlib.import_module(f"{__package__}.{name}").router for name in names]


def _drop_empty_parameters(request: Request) -> None:
    """A form submits each empty field as `name=`, which means that it is not set."""
    items = QueryParams(request.scope["query_string"]).multi_items()
    request.scope["query_string"] = urlencode([item for item in items if item[1]]).encode()


def create_app(gateway: GatewayContext) -> FastAPI:
    app = FastAPI(
        title="edgesound",
        version=version("edgesound"),
        docs_url=None,  # Swagger's page would load its scripts from another host.
        redoc_url=None,
        dependencies=[Depends(enforce_role)],
        exception_handlers={
            HTTPException: errors.handle_http_error,
            RequestValidationError: errors.handle_validation_error,
        },
    )
    app.state.gateway = gateway
    compile_templates()
    for router in list_routers():
        app.include_router(router)
    app.mount("/static", StaticFiles(directory=_DIRECTORY / "static"))
    app.add_middleware(GZipMiddleware, compresslevel=3)

    @app.middleware("http")
    async def handle_request(
        request: Request, call_next: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        request.state.user, request.state.is_authenticated = User(None, "viewer"), False
        try:
            if user := await run_in_threadpool(authenticate_request, request, gateway):
                request.state.user, request.state.is_authenticated = user, True
            security.validate_request(request)
            if errors.is_page_path(request.scope["path"]):
                _drop_empty_parameters(request)
            response = await call_next(request)
        except HTTPException as error:
            response = await errors.handle_http_error(request, error)
        except EdgesoundError as error:
            response = errors.build_error_response(request, 400, str(error))
        except StoreError as error:
            response = errors.build_error_response(request, 503, f"The database fails: {error}.")
        except Exception:
            log.exception("%s %r failed", request.method, request.url.path)
            message = "The gateway failed on this request. Its log has the cause."
            response = errors.build_error_response(request, 500, message)
        response.headers.update(security.build_response_headers(gateway.config.http))
        response.headers.setdefault("Cache-Control", "private, no-cache")
        return response

    return app
