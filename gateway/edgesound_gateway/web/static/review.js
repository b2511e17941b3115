// The Review and Detection pages. Only the user's own key or click changes which detection is shown.
import { changeGain, loadClip, showClip, startPlayback, togglePlayback } from "./clip_player.js";
import { buildEventPath, chooseSpecies, createElement, describeVerdict, formatLocalTime, renderTags } from "./detection_view.js";
import { getJson, postJson } from "./requests.js";
import { ReviewQueue } from "./review_queue.js";
import { isOwnRevision, saveVerdict, startQueue } from "./verdict_queue.js";

const PREFETCH_CLIP_COUNT = 3;
const PREFETCH_ITEM_COUNT = 15;
const POLL_INTERVAL_MS = 1000;
const CLIP_FIELDS = ["clip_state", "clip_problem"];

const getElement = (id) => document.getElementById(id);
const source = JSON.parse(getElement("review-source").textContent);
const [panel, noteInput] = [getElement("review"), getElement("note")];
const [canReview, hasBroker] = [panel.dataset.canReview === "true", panel.dataset.hasBroker === "true"];
const hasQueue = source.queries.length > 0;
const queue = new ReviewQueue(source);
const undoStack = [];
let currentIndex = 0;
let currentItem = null; // null while a page of the queue loads, and after its end
let pollTimer;

const getDraftKey = (item) => `note:${item.station}/${item.id}`;
const getVerdictFields = ({ review, corrected_label, corrected_common_name }) => ({ verdict: review, corrected_label, corrected_common_name });
const setLink = (id, href, textContent) => Object.assign(getElement(id), { href, textContent });

function showMessage(message) {
  getElement("queue-message").textContent = message;
  getElement("queue-message").hidden = !message;
  panel.hidden = Boolean(message);
  if (!message) return;
  currentItem = null;
  getElement("history").hidden = true;
  showClip(null);
}

function renderReview() {
  renderTags(getElement("tags"), currentItem);
  for (const button of panel.querySelectorAll("[data-verdict]")) {
    Object.assign(button, { ariaPressed: String(button.dataset.verdict === currentItem.review), disabled: currentItem.superseded });
  }
  const note = sessionStorage.getItem(getDraftKey(currentItem)) ?? currentItem.note ?? "";
  if (noteInput && noteInput.value !== note) noteInput.value = note;
  const rows = currentItem.history.toReversed().map((entry) => {
    const row = createElement("li");
    row.append(
      createElement("strong", { textContent: `${entry.author ?? "Someone"}: ` }),
      `${describeVerdict(entry.verdict, entry.corrected_label)} `,
      createElement("time", { className: "muted nowrap", textContent: formatLocalTime(entry.local_time) }),
      createElement("div", { className: "user-text", textContent: entry.note }),
    );
    return row;
  });
  getElement("history").hidden = !rows.length;
  getElement("history").lastElementChild.replaceChildren(...rows);
}

function showClipStatus(message, buttonText) {
  getElement("clip-message").hidden = !message;
  getElement("clip-status").textContent = message;
  getElement("fetch").hidden = !buttonText;
  getElement("fetch").firstChild.textContent = `${buttonText} `;
}

function describeMissingClip({ clip_state: state, clip_problem: problem, no_clip: reason }) {
  if (state === "fetching") return `Waiting for the station to send the clip. ${problem ?? ""}`;
  if (state === "refused") return `The fetch failed: ${problem}`;
  if (state) return "The clip is on the station.";
  return reason === "speech" ? "No clip: speech was detected." : "No clip was stored for this detection.";
}

async function renderClip(shouldPlay) {
  const item = currentItem;
  clearTimeout(pollTimer);
  showClip(null);
  if (item.clip_state !== "held") {
    const canFetch = canReview && hasBroker && ["on_station", "refused"].includes(item.clip_state);
    showClipStatus(describeMissingClip(item), canFetch && "Fetch clip");
    if (item.clip_state === "fetching") pollTimer = setTimeout(refreshClipState, POLL_INTERVAL_MS, item);
    return;
  }
  showClipStatus("Loading the clip…");
  try {
    const clip = await loadClip(item);
    if (item !== currentItem) return;
    showClipStatus("");
    showClip(clip, item.window_s);
    if (shouldPlay) startPlayback();
  } catch (error) {
    if (item !== currentItem) return;
    if (error.status === 404) showClipStatus("The clip's file is missing from the gateway.", canReview && hasBroker && "Fetch clip");
    else showClipStatus(`The clip did not load: ${error.message}`, "Retry");
    item.isFileMissing = error.status === 404;
  }
}

async function refreshClipState(item) {
  const requestNumber = (item.requestCount = (item.requestCount ?? 0) + 1);
  const latest = await getJson(buildEventPath(item)).catch((error) => ({ clip_state: item.clip_state, clip_problem: error.message }));
  if (requestNumber !== item.requestCount) return;
  for (const field of CLIP_FIELDS) item[field] = latest[field];
  if (item === currentItem) renderClip(false);
}

async function fetchClip() {
  const item = currentItem;
  if (getElement("fetch").hidden) return;
  if (item.clip_state === "held" && !item.isFileMissing) return renderClip(true);
  showClipStatus("Requesting the clip…");
  await refreshClipState(item); // Someone else may have fetched it.
  if (item.clip_state === "held" && !item.isFileMissing) return;
  try {
    await postJson(`${buildEventPath(item)}/fetch`, {}, { retryCount: 2 });
    Object.assign(item, { clip_state: "fetching", clip_problem: null, isFileMissing: false });
  } catch (error) {
    Object.assign(item, { clip_state: "refused", clip_problem: error.message });
  }
  if (item === currentItem) renderClip(false);
}

function prefetchItems() {
  for (const item of queue.items.slice(currentIndex + 1, currentIndex + 1 + PREFETCH_CLIP_COUNT)) {
    if (item.clip_state === "held") loadClip(item);
  }
  queue.loadThrough(currentIndex + PREFETCH_ITEM_COUNT).catch(() => {}); // `showItem` retries, and reports a failure.
}

async function showItem(index, shouldPlay) {
  currentIndex = index = Math.min(Math.max(0, index), queue.items.length);
  if (index === queue.items.length) {
    showMessage("Loading…");
    try {
      await queue.loadThrough(index);
    } catch (error) {
      if (index === currentIndex) showMessage(`${error.message} Press Skip to retry.`);
      return;
    }
    if (index !== currentIndex) return;
  }
  const item = queue.items[index];
  if (hasQueue) getElement("progress").textContent = `${(item ? index + 1 : index).toLocaleString("en")} of ${queue.total.toLocaleString("en")}`;
  if (!item) return showMessage(index ? "This is the end of the queue." : "No detection with a clip matches these filters.");
  showMessage("");
  currentItem = item;
  setLink("species-link", `/species/${encodeURIComponent(item.label)}`, item.common_name ?? item.label);
  setLink("station-link", `/stations/${item.station}`, item.station);
  setLink("detection-link", `/detections/${item.station}/${encodeURIComponent(item.id)}`, formatLocalTime(item.local_start));
  getElement("scientific-name").textContent = item.common_name ? item.label : "";
  getElement("score").textContent = item.score.toFixed(2);
  renderReview();
  renderClip(shouldPlay);
  if (["on_station", "refused"].includes(item.clip_state)) refreshClipState(item); // It may have arrived since.
  prefetchItems();
}

function saveReview(change) {
  const note = sessionStorage.getItem(getDraftKey(currentItem));
  saveVerdict([currentItem], { ...change, note });
  sessionStorage.removeItem(getDraftKey(currentItem));
  renderReview();
}

function submitVerdict(change) {
  undoStack.push({ index: currentIndex, change: getVerdictFields(currentItem) });
  saveReview(change);
  if (hasQueue && change.verdict) showItem(currentIndex + 1, true);
}

// Returns to the detection of the latest verdict, wherever the user is now, and restores the one before.
function undoVerdict() {
  if (!undoStack.length) return;
  const { index, change } = undoStack.pop();
  const item = queue.items[index];
  // After a conflict the item has another person's revision, which an undo must not overwrite.
  if (isOwnRevision(item.revision)) saveVerdict([item], change);
  showItem(index, false);
}

const reviewActions = {
  y: () => submitVerdict({ verdict: "confirmed" }),
  n: () => submitVerdict({ verdict: "rejected" }),
  s: () => submitVerdict({ verdict: "unsure" }),
  o: () => chooseSpecies(submitVerdict),
  x: () => currentItem.review && submitVerdict({ verdict: null }),
  t: () => noteInput.focus(),
};
const clipActions = { " ": togglePlayback, f: fetchClip, "+": () => changeGain(1), "=": () => changeGain(1), "-": () => changeGain(-1) };
const queueActions = { ArrowLeft: () => showItem(currentIndex - 1, true), ArrowRight: () => showItem(currentIndex + 1, true) };

function findAction(key) {
  const actions = {
    ...(hasQueue && queueActions),
    ...(canReview && { u: undoVerdict }),
    ...(currentItem && clipActions),
    ...(canReview && currentItem && !currentItem.superseded && reviewActions),
  };
  return actions[key.length === 1 ? key.toLowerCase() : key];
}

function handleKey(event) {
  const { target, key = "" } = event;
  if (key === "Escape" && target === noteInput) noteInput.blur();
  const isTyping = target.closest("dialog[open], #search, #note") || (target.type === "range" && key.startsWith("Arrow"));
  const isSummaryShortcut = target.matches("summary") && key !== " ";
  const action = findAction(key);
  if (!action || (isTyping && !isSummaryShortcut) || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault(); // On keyup too, or Space would also press the focused button.
  if (event.type === "keydown" && !event.repeat) action();
}

document.addEventListener("keydown", handleKey);
document.addEventListener("keyup", handleKey);
document.addEventListener("click", ({ target }) => findAction(target.closest("[data-key]")?.dataset.key ?? "")?.());
noteInput?.addEventListener("input", () => sessionStorage.setItem(getDraftKey(currentItem), noteInput.value));
getElement("note-form")?.addEventListener("submit", (event) => {
  event.preventDefault();
  if (noteInput.value !== (currentItem.note ?? "")) saveReview(getVerdictFields(currentItem));
  noteInput.blur();
});
startQueue((detection) => {
  const item = queue.findItem(detection.number);
  if (!item) return;
  // A response must not restart the player, so the clip's state is left to `refreshClipState`.
  Object.assign(item, detection, Object.fromEntries(CLIP_FIELDS.map((field) => [field, item[field]])));
  if (item === currentItem) renderReview();
});
showItem(0, false);
