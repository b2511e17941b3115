"""The README's screenshots, of the demo's fleet: `python benchmarks/pictures.py docs`."""

import io
import sys
import tempfile
from pathlib import Path

from PIL import Image

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from edgesound_gateway.demo.simulated_fleet import TIMEZONE, populate_simulated_fleet
from support.browser import launch_browser, open_checked_page, serve_pages
from support.charts import visit_chart_page

PAGES = {  # name: (path, a selector of the part that loads last)
    "fleet": ("/", ".leaflet-control-scale"),
    "station": ("/stations/sim-oak", "#fault-chart .main-svg"),
}
VIEWPORT = {"width": 1280, "height": 1270}


def main(output_directory: Path) -> None:
    with (
        tempfile.TemporaryDirectory() as directory,
        serve_pages(f"sqlite:///{directory}/gateway.db", timezone=TIMEZONE) as gateway,
        launch_browser() as browser,
    ):
        populate_simulated_fleet(gateway.database, gateway.config.clips_directory)
        for name, (path, last_selector) in PAGES.items():
            with open_checked_page(browser, gateway.url) as page:
                page.set_viewport_size(VIEWPORT)
                visit_chart_page(page, path)
                page.locator(last_selector).first.wait_for()
                image = Image.open(io.BytesIO(page.screenshot())).convert("RGB")
            image = image.quantize(256, dither=Image.Dither.NONE)
            image.save(output_directory / f"{name}.png", optimize=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
