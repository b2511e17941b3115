// The species list's search field and accumulation curve.
import { buildDayAxis, drawPageCharts } from "./charts.js";

const normalizeText = (text) => text.normalize("NFD").replace(/\p{Diacritic}/gu, "").toLowerCase();

drawPageCharts(({ days, species_counts: y }) => ({
  "accumulation-chart": () => {
    const { centers, layout } = buildDayAxis(days);
    return {
      data: [{ x: centers, y, mode: "lines+markers", line: { shape: "hv" }, fill: "tozeroy", hovertemplate: "%{x}<br><b>%{y} species</b><extra></extra>" }],
      layout: { height: 220, margin: { l: 8, r: 18, t: 8, b: 8 }, xaxis: layout, yaxis: { title: { text: "Species so far" }, rangemode: "tozero", dtick: y.at(-1) < 6 ? 1 : undefined } },
    };
  },
}));

document.getElementById("species-search")?.addEventListener("input", ({ target }) => {
  const rows = [...document.querySelectorAll("#species-table tbody tr")];
  for (const row of rows) row.hidden = !normalizeText(row.cells[0].textContent).includes(normalizeText(target.value.trim()));
  document.getElementById("no-match").hidden = rows.some((row) => !row.hidden);
});
