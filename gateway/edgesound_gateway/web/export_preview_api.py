"""The first rows of an export."""

import csv
import io
from itertools import islice
from typing import Annotated

from fastapi import APIRouter, Query

from edgesound_gateway.exports.formats import Export
from edgesound_gateway.exports.options import ExportRequest
from edgesound_gateway.services.responses import ResponseModel
from edgesound_gateway.web.context import GatewayDependency

router = APIRouter(prefix="/api")
_ROW_COUNT = 8
_DELIMITERS = {"text/csv": ",", "text/tab-separated-values": "\t"}
_HEADERLESS_FORMATS = "ebird", "jsonl"


class ExportPreview(ResponseModel):
    file_name: str
    header: list[str]
    rows: list[list[str]] | None
    """Null for an archive."""
    has_more: bool


@router.get("/export/preview", operation_id="preview_export")
def preview_export(
    gateway: GatewayDependency, request: Annotated[ExportRequest, Query()]
) -> ExportPreview:
    """The first rows of the file that /api/export gives for the same query."""
    config = gateway.config
    export = Export(
        gateway.database, request.format_name, request, config.timezone, config.clips_directory
    )
    file_name, media_type = export.format.file_name, export.format.media_type
    if media_type == "application/zip":
        return ExportPreview(file_name=file_name, header=[], rows=None, has_more=False)
    text = next(export.generate_chunks(), b"").decode("utf-8-sig")
    lines = io.StringIO(text, newline="")
    if media_type in _DELIMITERS:
        rows = list(islice(csv.reader(lines, delimiter=_DELIMITERS[media_type]), _ROW_COUNT + 2))
    else:
        rows = [[line.rstrip()] for line in islice(lines, _ROW_COUNT + 1)]
    header = rows.pop(0) if rows and request.format_name not in _HEADERLESS_FORMATS else []
    return ExportPreview(
        file_name=file_name, header=header, rows=rows[:_ROW_COUNT], has_more=len(rows) > _ROW_COUNT
    )
