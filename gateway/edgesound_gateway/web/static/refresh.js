// Updates <main> in place. Nodes that stay keep their focus, input, selection and playback.
import { getText, setToast } from "./requests.js";

const POLL_INTERVAL_MS = 700;
const REFRESH_INTERVAL_MS = 10000;
const STATIC_SELECTOR = "[data-static], .chart";
const CLIENT_ATTRIBUTES = ["open", "aria-busy"];
const main = document.querySelector("main");
let lastRefreshMs = Date.now();
let startedCount = 0;
let appliedCount = 0;

// True if removing `node` would stop playback or discard input.
function isInUse(node) {
  if (!(node instanceof Element)) return false;
  const hasUnsavedText = (field) => field.value !== field.defaultValue;
  return (
    node.matches(".form-error") ||
    [node, ...node.querySelectorAll("audio")].some((audio) => audio.paused === false) ||
    [...node.querySelectorAll("[data-draft]")].some(hasUnsavedText)
  );
}

function patchNode(node, newNode) {
  if (!(node instanceof Element)) {
    if (node.nodeValue !== newNode.nodeValue) node.nodeValue = newNode.nodeValue;
    return;
  }
  if (node.matches(STATIC_SELECTOR) && newNode.matches(STATIC_SELECTOR)) return;
  for (const name of new Set([...node.getAttributeNames(), ...newNode.getAttributeNames()])) {
    const value = newNode.getAttribute(name);
    if (CLIENT_ATTRIBUTES.includes(name) || value === node.getAttribute(name)) continue;
    if (value === null) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  patchChildren(node, newNode);
}

// Children match by tag and id, in order. Matched nodes are moved only if their order changed.
function patchChildren(parent, newParent) {
  const getKey = (node) => `${node.nodeName}#${node.getAttribute?.("id") ?? ""}`;
  const candidatesByKey = new Map();
  for (const node of parent.childNodes) {
    if (node.matches?.(".form-error")) continue;
    if (!candidatesByKey.has(getKey(node))) candidatesByKey.set(getKey(node), []);
    candidatesByKey.get(getKey(node)).push(node);
  }
  const pairs = [...newParent.childNodes].map((newNode) => [candidatesByKey.get(getKey(newNode))?.shift(), newNode]);
  for (const node of [...candidatesByKey.values()].flat()) if (!isInUse(node)) node.remove();
  const matchedNodes = new Set(pairs.map(([node]) => node));
  let cursor = parent.firstChild;
  for (const [node, newNode] of pairs) {
    while (cursor && !matchedNodes.has(cursor)) cursor = cursor.nextSibling;
    if (node?.contains(document.activeElement) || (node && isInUse(node))) cursor = node;
    if (node && node === cursor) cursor = cursor.nextSibling;
    else parent.insertBefore(node ?? newNode, cursor);
    if (node) patchNode(node, newNode);
  }
}

export async function refreshPage() {
  const requestNumber = ++startedCount;
  const text = await getText(location.pathname + location.search, { retryCount: 0 });
  if (requestNumber < appliedCount) return; // A later request was answered first.
  appliedCount = requestNumber;
  const newDocument = new DOMParser().parseFromString(text, "text/html");
  document.dispatchEvent(new Event("page-refreshing"));
  patchNode(main, newDocument.querySelector("main"));
  document.title = newDocument.title;
  lastRefreshMs = Date.now();
  document.dispatchEvent(new Event("page-refreshed"));
}

export async function pollChanges() {
  if (!document.hidden) {
    try {
      const changeCount = await getText("/api/pulse", { retryCount: 0 });
      if (changeCount !== main.dataset.changeCount || Date.now() - lastRefreshMs > REFRESH_INTERVAL_MS) await refreshPage();
      setToast("stale", "");
    } catch (error) {
      lastRefreshMs = 0; // The change count restarts with the gateway.
      setToast("stale", `${error.message} This page is out of date.`);
    }
  }
  setTimeout(pollChanges, POLL_INTERVAL_MS);
}
