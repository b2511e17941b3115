// Shows the options of the selected format, and a preview of the export.
import { getJson, getText } from "./requests.js";

const PREVIEW_DELAY_MS = 300;
const form = document.getElementById("export");
const [preview, status, methods] = ["preview", "preview-status", "methods"].map((id) => document.getElementById(id));
const table = preview.querySelector("table");
let previewTimer;
let isLoading = false; // A large export is costly, so only one preview is requested at a time.

const buildQuery = () => new URLSearchParams(new FormData(form)).toString();

function updateOptions() {
  const { options, fixed } = form.querySelector("[name=format]:checked").dataset;
  for (const input of form.querySelectorAll("[data-specific], [name=all]")) {
    const isUnused = "specific" in input.dataset && !options.split(" ").includes(input.name);
    input.disabled = input.closest("label").hidden = isUnused || fixed.split(" ").includes(input.name);
  }
  for (const choices of form.querySelectorAll(".choices")) {
    const count = choices.querySelectorAll(":checked").length;
    choices.querySelector("output").value = count ? `${count} selected` : "all";
  }
}

function setStatus(message, isError = false) {
  Object.assign(status, { textContent: message, className: isError ? "notice danger" : "muted" });
}

function appendRow(section, tag, cells) {
  section.insertRow().append(...cells.map((textContent) => Object.assign(document.createElement(tag), { textContent })));
}

function showPreview({ file_name: fileName, header, rows, has_more: hasMore }) {
  if (!rows) return setStatus(`${fileName} is an archive, and has no preview.`);
  if (header.length) appendRow(table.createTHead(), "th", header);
  const body = table.createTBody();
  for (const row of rows) appendRow(body, "td", row);
  setStatus(hasMore ? `The first ${rows.length} rows of ${fileName}.` : `${fileName} has ${rows.length} row${rows.length === 1 ? "" : "s"}.`);
}

async function loadPreview() {
  if (isLoading) return;
  isLoading = true;
  const query = buildQuery();
  const result = await getJson(`/api/export/preview?${query}`, { retryCount: 0 }).catch((error) => error);
  isLoading = false;
  if (query !== buildQuery()) return loadPreview();
  table.replaceChildren();
  preview.ariaBusy = null;
  if (result instanceof Error) setStatus(`There is no preview. ${result.message}`, true);
  else showPreview(result);
}

function schedulePreview() {
  updateOptions();
  methods.hidden = true;
  preview.ariaBusy = "true";
  setStatus("Loading the preview…");
  clearTimeout(previewTimer);
  previewTimer = setTimeout(loadPreview, PREVIEW_DELAY_MS);
}

document.getElementById("show-methods").addEventListener("click", async () => {
  const query = buildQuery();
  Object.assign(methods, { hidden: false, textContent: "Loading the paragraph…" });
  const text = await getText(`/api/export?${query}&methods=true`, { retryCount: 0 }).catch((error) => error.message);
  if (query === buildQuery()) methods.textContent = text;
});
form.addEventListener("input", schedulePreview);
window.addEventListener("pageshow", schedulePreview);
