// Draws plotly charts in the page's colours.
import { loadLibrary } from "./libraries.js";

const darkScheme = matchMedia("(prefers-color-scheme: dark)");
const buildersByElement = new Map();

// plotly parses tags and entities in text.
export const escapeChartText = (text) => String(text).replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

function readTheme() {
  const style = getComputedStyle(document.documentElement);
  const readToken = (name) => style.getPropertyValue(`--${name}`).trim();
  const colors = darkScheme.matches ? ["#1f4a33", "#3aa56d", "#d6f5a8"] : ["#cfead6", "#3f9f6b", "#0b3d24"];
  return {
    ...Object.fromEntries(["text", "muted", "border", "surface", "accent", "warning", "danger"].map((name) => [name, readToken(name)])),
    surfaceMuted: readToken("surface-muted"),
    series: [1, 2, 3, 4, 5, 6].map((number) => readToken(`series-${number}`)),
    sequential: colors.map((color, index) => [index / 2, color]),
  };
}

function buildTemplate(theme) {
  const axis = { automargin: true, fixedrange: true, gridcolor: theme.border, linecolor: theme.border, zerolinecolor: theme.border, title: { standoff: 8 } };
  return {
    layout: {
      font: { family: "system-ui, sans-serif", size: 12, color: theme.muted },
      paper_bgcolor: "rgba(0,0,0,0)",
      plot_bgcolor: "rgba(0,0,0,0)",
      colorway: theme.series,
      margin: { l: 8, r: 8, t: 8, b: 8 },
      xaxis: axis,
      yaxis: axis,
      dragmode: false,
      legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
      hoverlabel: { bgcolor: theme.surface, bordercolor: theme.muted, font: { color: theme.text } },
    },
  };
}

// `buildFigure(theme)` returns plotly's `data` and `layout`.
export async function drawChart(element, buildFigure) {
  try {
    await loadLibrary(document.querySelector("meta[name=plotly-url]").content);
  } catch {
    element.textContent = "The chart library did not load. Reload the page to try again.";
    return;
  }
  buildersByElement.set(element, buildFigure);
  const theme = readTheme();
  const { data, layout } = buildFigure(theme);
  await Plotly.react(element, data, { height: 280, template: buildTemplate(theme), ...layout }, { displayModeBar: false, responsive: true });
}

darkScheme.addEventListener("change", () => buildersByElement.forEach((buildFigure, element) => drawChart(element, buildFigure)));
