// The station page's charts, and its settings form.
import { escapeChartText } from "./chart_loader.js";
import { DAY_MS, buildActivityFigure, buildDayAxis, buildHeatMap, buildHourAxis, buildSunStyle, drawPageCharts, formatTime, transposeRows } from "./charts.js";

const TOP_SPECIES_COUNT = 15;
const NARROW_WIDTH = 480;
const CLASS_COLOR_INDICES = { anthropophony: 4, biophony: 0, geophony: 1 };

function wrapText(text, lineLength) {
  const lines = text.match(new RegExp(`\\S.{0,${lineLength - 1}}(?=\\s|$)|\\S{1,${lineLength}}`, "g")) ?? [];
  return lines.map(escapeChartText);
}

// Beside a column of names, a phone has room for every second label.
function thinTickLabels(element, axis) {
  if (element.clientWidth >= NARROW_WIDTH) return axis;
  return axis.ticktext ? { ...axis, ticktext: axis.ticktext.map((text, index) => (index % 2 ? "" : text)) } : { ...axis, ticklabelstep: 2 };
}

// All species share one colour scale.
function buildSpeciesFigure(theme, element, { species: allSpecies }, key, xAxis) {
  const species = document.getElementById("all-species").checked ? allSpecies : allSpecies.slice(0, TOP_SPECIES_COUNT);
  const names = species.map((item) => item.common_name ?? item.label);
  const lineLength = element.clientWidth < NARROW_WIDTH ? 16 : 32;
  const tickLines = names.map((name) => wrapText(name, lineLength));
  const rowHeight = 8 + 14 * Math.max(...tickLines.map((lines) => lines.length));
  const yAxis = {
    edges: [...species.keys(), species.length],
    names: names.map(escapeChartText),
    layout: { range: [species.length, 0], tickvals: species.map((_, index) => index + 0.5), ticktext: tickLines.map((lines) => lines.join("<br>")), ticklabelstandoff: 4, showgrid: false, zeroline: false, tickfont: { color: theme.text } },
  };
  const figure = buildHeatMap(theme, { rows: species.map((item) => item[key]), xAxis, yAxis, unit: "Detections", height: 100 + rowHeight * species.length });
  figure.data[0].ygap = 2;
  figure.layout.xaxis = thinTickLabels(element, xAxis.layout);
  return figure;
}

function buildSpeciesHourFigure(theme, element, activity) {
  const figure = buildSpeciesFigure(theme, element, activity, "by_hour", buildHourAxis());
  for (const [name, hours] of Object.entries(activity.sun)) {
    const knownHours = hours.filter((hour) => hour !== null).sort((a, b) => a - b);
    const median = knownHours[knownHours.length >> 1];
    if (knownHours.length) figure.data.push({ ...buildSunStyle(theme, name), x: [median, median], y: [...figure.layout.yaxis.range] });
  }
  return figure;
}

function buildEffortFigure(theme, days, usableSeconds) {
  const rows = transposeRows(usableSeconds).map((row) => row.map((seconds) => (seconds ? Math.max(0.1, Math.round(seconds / 6) / 10) : null)));
  return buildHeatMap(theme, { rows, xAxis: buildDayAxis(days), yAxis: buildHourAxis(), unit: "Minutes", height: 240, maximum: 60, isLinear: true });
}

// Each trace has a `y` for each day or each hour. Null leaves a gap.
function buildLineFigure(days, traces, yaxis) {
  const stepMs = (DAY_MS * days.length) / traces[0].y.length;
  const x = traces[0].y.map((_, index) => formatTime(Date.parse(days[0]) + (index + 0.5) * stepMs));
  const getMarkerSizes = (y) => y.map((_, index) => ((y[index - 1] ?? y[index + 1] ?? null) === null ? 6 : 0)); // A lone value has no line.
  const xaxis = { ...buildDayAxis(days).layout, hoverformat: stepMs < DAY_MS ? "%e %b %Y, %H:00" : "%e %b %Y" };
  const hasValues = traces.some(({ y }) => y.some((value) => value !== null));
  return {
    data: traces.map((trace) => ({ x, mode: "lines+markers", marker: { size: getMarkerSizes(trace.y), opacity: 1, line: { width: 0 } }, ...trace })),
    layout: { hovermode: "x unified", showlegend: traces.length > 1, margin: { l: 8, r: 18, t: 8, b: 8 }, xaxis, yaxis: { zeroline: false, visible: hasValues, ...yaxis }, annotations: hasValues ? [] : [{ text: "Not measured in these days", xref: "paper", yref: "paper", x: 0.5, y: 0.5, showarrow: false }] },
  };
}

function buildClassFigure(theme, { days, classes }) {
  const traces = Object.entries(classes).map(([name, y]) => ({ name, y, line: { color: theme.series[CLASS_COLOR_INDICES[name]] } }));
  return buildLineFigure(days, traces, { title: { text: "Time active" }, tickformat: ".0%", range: [-0.02, 1.02] });
}

// The list below the chart has each fault's local start and its duration.
function buildFaultFigure(theme, element, days, faults) {
  const periods = [...document.querySelectorAll(".fault-list li")].map((item) => item.dataset);
  const codes = faults.map((fault) => escapeChartText(fault.code.replaceAll("_", " ")));
  const color = faults.map((fault) => theme.series[fault.end ? 2 : 4]);
  const trace = {
    type: "bar", orientation: "h", y: codes, base: periods.map((period) => period.start), x: periods.map((period) => period.durationS * 1000), width: 0.5,
    marker: { color, line: { color, width: 2 } }, customdata: periods.map((period) => [period.start.replace("T", " "), period.durationS / 3600]),
    hovertemplate: "<b>%{y}</b><br>%{customdata[0]}<br>%{customdata[1]:.2f} h<extra></extra>",
  };
  return { data: [trace], layout: { height: 70 + 30 * new Set(codes).size, barmode: "overlay", margin: { l: 8, r: 18, t: 8, b: 8 }, xaxis: thinTickLabels(element, buildDayAxis(days).layout), yaxis: { type: "category", showgrid: true, ticklabelstandoff: 4 } } };
}

const redrawCharts = drawPageCharts(({ activity, fault_periods: faults }) => {
  const { days } = activity;
  // Sorted like the headings in the template.
  const modelEfforts = Object.keys(activity.model_usable_s).sort().map((model) => activity.model_usable_s[model]);
  const efforts = modelEfforts.length ? modelEfforts : [activity.usable_s];
  return {
    "activity-chart": (theme) => buildActivityFigure(theme, days, activity.detections, activity.sun),
    "species-hour-chart": (theme, element) => buildSpeciesHourFigure(theme, element, activity),
    "species-day-chart": (theme, element) => buildSpeciesFigure(theme, element, activity, "by_day", buildDayAxis(days)),
    ...Object.fromEntries(efforts.map((effort, index) => [`effort-chart-${index}`, (theme) => buildEffortFigure(theme, days, effort)])),
    "level-chart": (theme) => buildLineFigure(days, [{ name: "Leq", y: activity.leq_db, line: { color: theme.series[3] } }], { title: { text: `Leq (${activity.level_unit})` } }),
    "class-chart": (theme) => buildClassFigure(theme, activity),
    "battery-chart": () => buildLineFigure(days, [{ name: "Charge", y: activity.battery_percent }], { ticksuffix: "%", range: [0, 102] }),
    "fault-chart": (theme, element) => buildFaultFigure(theme, element, days, faults),
  };
});

document.addEventListener("change", ({ target }) => target.id === "all-species" && redrawCharts());

// Only edited values are sent, so that a stale page does not undo another user's change.
document.addEventListener("formdata", ({ target, formData }) => {
  if (target.id !== "settings-form") return;
  for (const input of target.querySelectorAll("input")) if (input.value === input.defaultValue) formData.delete(input.name);
});
