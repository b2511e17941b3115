// Saves verdicts in order. Each stays in localStorage until the gateway has it or the user discards it.
import { createElement, describeVerdict, formatLocalTime } from "./detection_view.js";
import { postJson } from "./requests.js";

const RETRY_DELAY_MS = 2000;
const SLOW_SAVE_MS = 1500;
const KEY_PREFIX = `verdict:${encodeURIComponent(document.querySelector("meta[name=user-name]").content)}:`;
const panel = document.querySelector(".toasts").appendChild(createElement("div", { id: "unsaved" }));
const statusElement = panel.appendChild(createElement("p", { className: "notice warning", role: "alert", hidden: true }));
const entries = Object.keys(localStorage)
  .filter((key) => key.startsWith(KEY_PREFIX))
  .map((key) => JSON.parse(localStorage.getItem(key)))
  .sort((a, b) => a.order - b.order);
const ownRequestIds = new Set();
let lastOrder = entries.at(-1)?.order ?? 0;
let isSending = false;
let failureMessage = "";
let onResponse;

// crypto.randomUUID needs HTTPS.
const createRequestId = () => crypto.getRandomValues(new Uint32Array(4)).join("-");
const removeEntry = (entry) => localStorage.removeItem(KEY_PREFIX + entry.request_id);

export const isOwnRevision = (revision) => ownRequestIds.has(revision);

function createEntry(detections, change) {
  lastOrder = Math.max(Date.now(), lastOrder + 1);
  const targets = detections.map(({ station, id, revision, number }) => ({ station, id, revision, number }));
  const entry = { ...change, request_id: createRequestId(), order: lastOrder, detections: targets };
  ownRequestIds.add(entry.request_id);
  localStorage.setItem(KEY_PREFIX + entry.request_id, JSON.stringify(entry));
  return entry;
}

// Shows `detection` as it will be once the queued verdicts are saved.
export function applyPendingChanges(detection) {
  detection.isPending = false;
  for (const entry of entries.filter(({ detections }) => detections.some(({ number }) => number === detection.number))) {
    const { verdict, corrected_label = null, corrected_common_name = null, note, request_id } = entry;
    Object.assign(detection, { review: verdict, corrected_label, corrected_common_name, note: note ?? detection.note, revision: request_id, isPending: true });
  }
  return detection;
}

// `change` has `verdict`, and optionally `note`, `corrected_label` and `corrected_common_name`.
export function saveVerdict(detections, change) {
  entries.push(createEntry(detections, change));
  detections.forEach(applyPendingChanges);
  sendEntries();
}

// `listener` gets each detection that the gateway returns, with pending changes applied.
export function startQueue(listener) {
  onResponse = (detection) => listener(applyPendingChanges(detection));
  addEventListener("beforeunload", (event) => entries.length && !statusElement.hidden && event.preventDefault());
  sendEntries();
}

function showUnsavedCount() {
  const count = entries.reduce((sum, entry) => sum + entry.detections.length, 0);
  statusElement.textContent = `${count} ${count === 1 ? "verdict is" : "verdicts are"} not saved yet. ${failureMessage} This browser keeps retrying.`;
  statusElement.hidden = !count;
}

async function sendEntries() {
  if (!statusElement.hidden) showUnsavedCount();
  if (isSending) return;
  isSending = true;
  while (entries.length) {
    const timer = setTimeout(showUnsavedCount, SLOW_SAVE_MS);
    await sendFirstEntry();
    clearTimeout(timer);
    if (failureMessage || !statusElement.hidden) showUnsavedCount();
    if (failureMessage) await new Promise((resolve) => setTimeout(resolve, RETRY_DELAY_MS));
  }
  isSending = false;
}

async function sendFirstEntry() {
  const entry = entries[0];
  failureMessage = "";
  try {
    const { saved, conflicts } = await postJson("/api/reviews", entry);
    entries.shift();
    if (conflicts.length) showConflicts(entry, conflicts);
    else removeEntry(entry);
    [...saved, ...conflicts].forEach((detection) => onResponse(detection));
  } catch (error) {
    if (error.isTransient || error.status === 401) failureMessage = error.message;
    else if (entries[0] === entry) showRefusal(entries.shift(), error.message);
  }
}

function describeEntry(entry) {
  const verdict = describeVerdict(entry.verdict, entry.corrected_common_name ?? entry.corrected_label);
  return `Yours (${verdict}${entry.note ? `, “${entry.note}”` : ""}) is not saved.`;
}

// `actions` maps each button's text to its handler. Any of them removes `entry`.
function showChoice(entry, message, actions) {
  const notice = panel.appendChild(createElement("div", { className: "notice danger", role: "alert" }));
  const buttons = Object.entries(actions).map(([textContent, action]) => {
    const onclick = () => {
      notice.remove();
      removeEntry(entry);
      action();
    };
    return createElement("button", { type: "button", className: "small", textContent, onclick });
  });
  notice.append(createElement("p", { textContent: `${message} ${describeEntry(entry)}` }), createElement("div", { className: "row" }));
  notice.lastChild.append(...buttons);
}

function showRefusal(entry, message) {
  showChoice(entry, message, { Retry: () => saveVerdict(entry.detections, entry), Discard: () => location.reload() });
}

function showConflicts(entry, conflicts) {
  const [first] = conflicts;
  const others = conflicts.length > 1 ? ` ${conflicts.length - 1} more changed too.` : "";
  const subject = `${first.common_name ?? first.label} at ${first.station}, ${formatLocalTime(first.local_start)}`;
  if (first.superseded) return showChoice(entry, `A later analysis superseded ${subject}.${others}`, { Discard() {} });
  const verdict = describeVerdict(first.review, first.corrected_common_name ?? first.corrected_label);
  const message = `${first.history.at(-1)?.author ?? "Someone"} reviewed ${subject} first: ${verdict}${first.note ? `, “${first.note}”` : ""}.${others}`;
  showChoice(entry, message, { "Keep theirs"() {}, "Use mine": () => saveVerdict(conflicts, entry) });
}
