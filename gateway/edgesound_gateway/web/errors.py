"""Error responses: JSON for programs, and a page for browsers."""

from collections.abc import Mapping
from http import HTTPStatus

from fastapi import Request, Response
from fastapi.exception_handlers import request_validation_exception_handler
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse
from starlette.exceptions import HTTPException

from edgesound_gateway.web.rendering import PageRenderer


def is_page_path(path: str) -> bool:
    return not path.startswith(("/api/", "/static/", "/metrics", "/openapi.json"))


def _expects_page(request: Request) -> bool:
    """A browser also navigates to API paths, such as that of a download."""
    is_navigation = request.headers.get("sec-fetch-mode") == "navigate"
    return is_navigation or is_page_path(request.scope["path"])


def build_error_response(
    request: Request, status_code: int, message: str, headers: Mapping[str, str] | None = None
) -> Response:
    if not _expects_page(request):
        return JSONResponse({"detail": message}, status_code, headers)
    title = HTTPStatus(status_code).phrase
    if message == title:
        message = "There is no page at this address." if status_code == 404 else ""
    title = "Invalid request" if status_code in (400, 422) else title.capitalize()
    content = PageRenderer(request).render("error", title=title, message=message)
    return HTMLResponse(content, status_code, headers)


async def handle_http_error(request: Request, error: HTTPException) -> Response:
    return build_error_response(request, error.status_code, error.detail, error.headers)


async def handle_validation_error(request: Request, error: RequestValidationError) -> Response:
    if not _expects_page(request):
        return await request_validation_exception_handler(request, error)
    message = " ".join(
        f"{cause['loc'][-1]}: {cause['msg'].removeprefix('Value error, ').rstrip('.')}."
        for cause in error.errors()
    )
    return build_error_response(request, 422, message)
