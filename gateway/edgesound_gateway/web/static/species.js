// The charts of one species.
import { buildActivityFigure, buildDayAxis, buildHourAxis, drawPageCharts, sumValues, transposeRows } from "./charts.js";

const MARGIN = { l: 8, r: 18, t: 8, b: 8 };

// `counts` and `efforts` have one row for each cell of `xAxis`.
function buildRateFigure(xAxis, counts, efforts) {
  const totals = counts.map(sumValues);
  const hours = efforts.map((row) => sumValues(row) / 3600);
  const describeCell = (name, index) => `${name}<br>${hours[index] ? `Detections: ${totals[index]}<br>Effort: ${hours[index].toFixed(1)} h` : "Not listening"}`;
  const trace = { type: "bar", name: "Per hour of effort", x: xAxis.centers, y: totals.map((total, index) => (hours[index] ? total / hours[index] : null)), hovertext: xAxis.names.map(describeCell), hovertemplate: "%{hovertext}<br><b>%{y:.3~r} per hour</b><extra></extra>" };
  return { data: [trace], layout: { margin: MARGIN, xaxis: xAxis.layout, yaxis: { title: { text: "Per hour of effort" }, rangemode: "tozero" } } };
}

function buildDayFigure(theme, species) {
  const xAxis = buildDayAxis(species.days);
  const figure = buildRateFigure(xAxis, species.counts, species.effort_s);
  let total = 0;
  const y = species.counts.map((row) => (total += sumValues(row)));
  figure.data.push({ name: "Running total", x: xAxis.centers, y, yaxis: "y2", mode: "lines", line: { color: theme.series[1] }, hovertemplate: "%{x}<br><b>Running total: %{y:,}</b><extra></extra>" });
  figure.layout.yaxis2 = { overlaying: "y", side: "right", rangemode: "tozero", showgrid: false, tickmode: "auto", tickfont: { color: theme.series[1] } };
  return figure;
}

function buildVerdictFigure(theme, species) {
  const width = 1 / species.correct_by_score.length;
  const x = species.correct_by_score.map((_, index) => (index + 0.5) * width);
  const customdata = x.map((center) => `${(center - width / 2).toFixed(2)} to ${(center + width / 2).toFixed(2)}`);
  const buildBars = (name, y, color) => ({ type: "bar", name, x, y, customdata, marker: { color }, hovertemplate: `Scores of %{customdata}<br><b>${name}: %{y}</b><extra></extra>` });
  const threshold = species.fitted_threshold;
  const firstIndex = x.findIndex((_, index) => species.correct_by_score[index] + species.incorrect_by_score[index]);
  return {
    data: [buildBars("Incorrect", species.incorrect_by_score, theme.series[2]), buildBars("Correct", species.correct_by_score, theme.series[0])],
    layout: {
      barmode: "stack", margin: MARGIN,
      xaxis: { title: { text: "Score" }, range: [Math.max(0, firstIndex - 1) * width, 1] },
      yaxis: { title: { text: "Verdicts" } },
      shapes: threshold ? [{ type: "line", name: "Threshold", showlegend: true, x0: threshold, x1: threshold, yref: "paper", y0: 0, y1: 1, line: { color: theme.text, dash: "dot" } }] : [],
    },
  };
}

drawPageCharts((species) => ({
  "activity-chart": (theme) => buildActivityFigure(theme, species.days, species.counts, species.sun),
  "day-chart": (theme) => buildDayFigure(theme, species),
  "hour-chart": () => buildRateFigure(buildHourAxis(), transposeRows(species.counts), transposeRows(species.effort_s)),
  "verdict-chart": (theme) => buildVerdictFigure(theme, species),
}));
