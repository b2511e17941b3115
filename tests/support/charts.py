"""What plotly has drawn, and the same numbers from the `events` table."""

import json
from collections import Counter
from datetime import datetime

from support.gateways import execute_sql


def visit_chart_page(page, path):
    """Returns when every chart is drawn, which is slow on a loaded machine."""
    page.set_default_timeout(180_000)
    page.goto(path)
    page.locator(".chart:not(:has(.main-svg))").first.wait_for(state="detached")


def read_traces(page, chart_id):
    page.locator(f"#{chart_id} .main-svg").first.wait_for()
    return page.locator(f"#{chart_id}").evaluate("chart => JSON.parse(JSON.stringify(chart.data))")


def list_local_events(database, kind, zone):
    """Each event's local start and payload. It reads no aggregate."""
    rows = execute_sql(database, f"SELECT start_s, payload FROM events WHERE kind = '{kind}'")
    return [(datetime.fromtimestamp(start_s, zone), json.loads(text)) for start_s, text in rows]


def list_counted_detections(database, zone):
    query = "SELECT station, seq, verdict FROM events JOIN reviews USING (number)"
    verdicts = {(station, seq): verdict for station, seq, verdict in execute_sql(database, query)}
    return [
        (start, event)
        for start, event in list_local_events(database, "detection", zone)
        if verdicts.get((event["station"], event["seq"]), event["range"])
        in ("confirmed", "expected")
    ]


def sum_by_cell(events, get_value=lambda _: 1):
    """By ISO date and hour."""
    sums = Counter()
    for start, event in events:
        sums[start.date().isoformat(), start.hour] += get_value(event)
    return sums


def build_hour_rows(days, counts, efforts):
    """A heat map's expected rows: None where there is no effort."""
    return [
        [counts[day, hour] if efforts[day, hour] else None for day in days] for hour in range(24)
    ]


def list_clipped_labels(page):
    """The text of each chart label that extends beyond its chart."""
    return page.locator(".chart text").evaluate_all(
        """labels => labels.filter((label) => {
            const box = label.getBoundingClientRect();
            const chart = label.closest(".chart").getBoundingClientRect();
            return box.width && (box.left < chart.left - 1 || box.right > chart.right + 1);
        }).map((label) => label.textContent)"""
    )
