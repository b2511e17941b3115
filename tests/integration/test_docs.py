"""The documentation matches the code."""

import re
import runpy

import pytest

from edgesound.common.yaml_settings import parse_yaml, validate_settings
from edgesound.config.recorder import RecorderConfig
from edgesound_gateway.config.gateway import GatewayConfig
from support.tools import ROOT

PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("hw/*.md"))]


def test_render_page_matches_the_committed_references():
    generate = runpy.run_path(str(ROOT / "docs" / "generate.py"))
    for page in generate["PAGES"]:
        assert generate["render_page"](page) == page.read_text("utf-8"), (
            "Run python docs/generate.py"
        )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_page_has_valid_links_and_settings(page):
    text = page.read_text("utf-8")
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
    for example in re.findall(r"^```yaml\n(.*?)```", text, re.MULTILINE | re.DOTALL):
        values, lines = parse_yaml(example.encode(), page)
        if example.startswith("# gateway.yaml"):
            validate_settings(values, GatewayConfig, page, lines)
        else:
            station = {"id": "a", "latitude": 43.6, "longitude": 3.9}
            defaults = {"station": station, "mqtt": {"url": "mqtt://127.0.0.1"}}
            if example.startswith("# template.yaml"):  # `provision` adds the key.
                values["remote"]["key_file"] = "station.key"
            validate_settings(defaults | values, RecorderConfig, page, lines)
