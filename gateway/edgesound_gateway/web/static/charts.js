// Figures that the station and species pages share. Dates are local to the site, and have no zone.
import { drawChart } from "./chart_loader.js";

export const DAY_MS = 86400000;
export const HOURS = Array.from({ length: 24 }, (_, hour) => hour);
export const sumValues = (values) => values.reduce((sum, value) => sum + (value ?? 0), 0);
export const transposeRows = (rows) => rows[0].map((_, index) => rows.map((row) => row[index]));
export const formatHour = (hour) => new Date(Math.round(hour * 60) * 60000).toISOString().slice(11, 16);
export const formatTime = (timeMs) => new Date(timeMs).toISOString().slice(0, 19);

// An axis of cells has `edges` (one more than cells), a name for each cell, and plotly's `layout`.
export function buildDayAxis(days) {
  const edges = [...days.map(Date.parse), Date.parse(days.at(-1)) + DAY_MS].map(formatTime);
  const tickformatstops = [
    { dtickrange: [null, DAY_MS - 1], value: "%H:%M\n%e %b" },
    { dtickrange: [DAY_MS, 27 * DAY_MS], value: "%e %b\n%Y" },
  ];
  const layout = { type: "date", range: [edges[0], edges.at(-1)], tickformatstops, tickangle: 0, ticks: "outside", showgrid: false, hoverformat: "%e %b %Y" };
  return { edges, names: days, centers: days.map((day) => `${day}T12:00:00`), layout };
}

export function buildHourAxis() {
  const tickvals = [0, 6, 12, 18, 24];
  const layout = { range: [0, 24], tickvals, ticktext: tickvals.map((hour) => `${String(hour).padStart(2, "0")}:00`), tickangle: 0, ticks: "outside", showgrid: false, zeroline: false };
  return { edges: [...HOURS, 24], names: HOURS.map((hour) => `${formatHour(hour)}–${formatHour(hour + 1)}`), centers: HOURS.map((hour) => hour + 0.5), layout };
}

// Hatches each run of null in each column of `rows`.
function buildNoEffortTrace(theme, rows, xAxis, yAxis) {
  const x = [];
  const y = [];
  transposeRows(rows).forEach((column, columnIndex) => {
    const [left, right] = xAxis.edges.slice(columnIndex, columnIndex + 2);
    for (let start = column.indexOf(null); start >= 0; ) {
      let end = start;
      while (column[end] === null) end++;
      x.push(left, right, right, left, left, null);
      y.push(...[start, start, end, end, start].map((index) => yAxis.edges[index]), null);
      start = column.indexOf(null, end);
    }
  });
  const fillpattern = { shape: "/", size: 6, solidity: 0.12, fgcolor: theme.muted, bgcolor: theme.surface, fgopacity: 1 };
  return { name: "Not listening", x, y, mode: "none", fill: "toself", fillpattern, hoverinfo: "skip" };
}

// `rows` is by `yAxis` cell, then by `xAxis` cell. Null means no listening effort.
export function buildHeatMap(theme, { rows, xAxis, yAxis, unit, height, maximum, isLinear = false }) {
  const [low, middle, high] = theme.sequential.map(([, color]) => color);
  const stops = isLinear ? [[0, theme.surfaceMuted], [1, theme.series[1]]] : [[0, theme.surfaceMuted], [1e-6, low], [0.35, middle], [1, high]];
  const zmax = maximum ?? rows.flat().reduce((highest, value) => Math.max(highest, value), 1);
  const describeCell = (value, x, y) => `${yAxis.names[y]}<br>${xAxis.names[x]}<br><b>${value === null ? "Not listening" : `${unit}: ${value}`}</b>`;
  const heatMap = {
    type: "heatmap", x: xAxis.edges, y: yAxis.edges, z: rows, zmin: 0, zmax, colorscale: stops,
    text: rows.map((row, y) => row.map((value, x) => describeCell(value, x, y))), hovertemplate: "%{text}<extra></extra>",
    colorbar: { orientation: "h", x: 1, xanchor: "right", y: 0, yanchor: "bottom", yref: "container", xpad: 40, ypad: 10, len: 220, lenmode: "pixels", thickness: 8, outlinewidth: 0, tickangle: 0, tickvals: [0, zmax], ticktext: ["0", `${unit}: ${zmax}`] },
  };
  const layout = { height, showlegend: false, hovermode: "closest", margin: { l: 8, r: 18, t: 8, b: 42 }, xaxis: xAxis.layout, yaxis: yAxis.layout };
  return { data: [heatMap, buildNoEffortTrace(theme, rows, xAxis, yAxis)], layout };
}

export const buildSunStyle = (theme, name) => ({ name, mode: "lines", line: { color: theme.series[2], width: 2 }, hoverinfo: "skip" });

// `counts` is by day, then by hour.
export function buildActivityFigure(theme, days, counts, sun) {
  const xAxis = buildDayAxis(days);
  const figure = buildHeatMap(theme, { rows: transposeRows(counts), xAxis, yAxis: buildHourAxis(), unit: "Detections", height: 360 });
  for (const [name, hours] of Object.entries(sun)) {
    const x = [xAxis.edges[0], ...xAxis.centers, xAxis.edges.at(-1)];
    figure.data.push({ ...buildSunStyle(theme, name), x, y: [hours[0], ...hours, hours.at(-1)] });
  }
  return figure;
}

// `createBuilders(data)` returns `buildFigure(theme, element)` by element id. Returns a function that redraws.
export function drawPageCharts(createBuilders) {
  let drawnText;
  async function drawChanged({ isForced = false } = {}) {
    const text = document.getElementById("chart-data").textContent;
    if (text === drawnText && !isForced) return;
    drawnText = text;
    for (const [id, buildFigure] of Object.entries(createBuilders(JSON.parse(text)))) {
      if (text !== drawnText) return; // A later call has newer data.
      const element = document.getElementById(id);
      if (element) await drawChart(element, (theme) => buildFigure(theme, element));
      await new Promise((resolve) => setTimeout(resolve)); // The browser paints each chart, and handles input.
    }
  }
  drawChanged();
  document.addEventListener("page-refreshed", () => drawChanged());
  return () => drawChanged({ isForced: true });
}
