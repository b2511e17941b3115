"""Response headers, and protection against cross-site request forgery."""

from urllib.parse import urlsplit

from fastapi import HTTPException, Request

from edgesound_gateway.config.gateway import HttpSettings
from edgesound_gateway.web.roles import READ_METHODS

MAX_BODY_BYTES = 64 * 1024
# plotly adds its rules to an empty style element.
_EMPTY_TEXT_HASH = "sha256-47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU="


def build_response_headers(settings: HttpSettings) -> dict[str, str]:
    directives = (
        "default-src 'self'",
        f"img-src 'self' data: blob: {settings.map_tiles_origin}".rstrip(),
        "media-src 'self' blob:",
        f"style-src 'self' '{_EMPTY_TEXT_HASH}'",
        "base-uri 'none'",
        "form-action 'self'",
        "frame-ancestors 'none'",
    )
    return {
        "Content-Security-Policy": "; ".join(directives),
        "X-Content-Type-Options": "nosniff",
        "Referrer-Policy": "same-origin",
    }


def validate_request(request: Request) -> None:
    """Raises HTTPException before any of the body is read."""
    if "%00" in str(request.scope["raw_path"] + request.scope["query_string"]):
        raise HTTPException(400, "The URL must not contain a NUL character.")
    if request.method not in READ_METHODS:
        _reject_forged_request(request)


def _reject_forged_request(request: Request) -> None:
    """A cross-site form cannot post JSON, and browsers identify a request's origin."""
    headers = request.headers
    if site := headers.get("sec-fetch-site"):
        is_cross_site = site != "same-origin"
    else:
        is_cross_site = "origin" in headers and urlsplit(headers["origin"]).netloc != headers.get(
            "host"
        )
    if is_cross_site or headers.get("content-type", "").split(";")[0].strip() != "application/json":
        raise HTTPException(403, "A POST must be application/json, and must not be cross-site.")
    content_length = headers.get("content-length", "")
    if not content_length.isdigit() or int(content_length) > MAX_BODY_BYTES:
        raise HTTPException(413, f"Content-Length is required, from 0 to {MAX_BODY_BYTES} bytes.")
