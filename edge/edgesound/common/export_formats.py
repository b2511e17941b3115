"""The names of the export formats, which the command lists even without the gateway extra."""

from enum import Enum


class ExportFormatName(str, Enum):
    jsonl = "jsonl"
    csv = "csv"
    history = "history"
    effort = "effort"
    sites = "sites"
    dwc = "dwc"
    ebird = "ebird"
    raven = "raven"
    clips = "clips"
    reviewed = "reviewed"
    thresholds = "thresholds"
