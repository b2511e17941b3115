"""Browser libraries, served from the Python distributions that contain them."""

import gzip
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

from fastapi import APIRouter, HTTPException, Request, Response

router = APIRouter(include_in_schema=False)
_LIBRARY_FILES = {  # file name: (distribution, directory)
    "plotly.min.js": ("plotly", "plotly/package_data"),
    "leaflet.js": ("xstatic-leaflet", "xstatic/pkg/leaflet/data"),
    "leaflet.css": ("xstatic-leaflet", "xstatic/pkg/leaflet/data"),
}


@cache
def build_library_url(file_name: str) -> str:
    """The URL contains the version, so browsers can cache it indefinitely."""
    return f"/static/libraries/{distribution(_LIBRARY_FILES[file_name][0]).version}/{file_name}"


def _read_library(file_name: str) -> bytes:
    name, directory = _LIBRARY_FILES[file_name]
    return Path(str(distribution(name).locate_file(directory)), file_name).read_bytes()


@cache
def _compress_library(file_name: str) -> bytes:
    return gzip.compress(_read_library(file_name), compresslevel=6)


@router.get("/static/libraries/{version}/{file_name}")
def get_library(request: Request, file_name: str) -> Response:
    if file_name not in _LIBRARY_FILES:
        raise HTTPException(404, "There is no such library.")
    media_type = "text/css" if file_name.endswith(".css") else "text/javascript"
    headers = {"Cache-Control": "max-age=31536000, immutable", "Vary": "Accept-Encoding"}
    if "gzip" not in request.headers.get("accept-encoding", ""):
        return Response(_read_library(file_name), 200, headers, media_type)
    headers["Content-Encoding"] = "gzip"
    return Response(_compress_library(file_name), 200, headers, media_type)
