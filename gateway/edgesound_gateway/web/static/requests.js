// Requests to the gateway, with a timeout, retries and readable errors.
const TIMEOUT_MS = 10000;
const RETRY_DELAY_MS = 500;
const STATUS_DURATION_MS = 4000;
const TRANSIENT_STATUSES = [0, 408, 502, 503, 504];
let statusTimer;

// `status` is 0 if there was no response.
export class RequestError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
    this.isTransient = TRANSIENT_STATUSES.includes(status);
  }
}

function describeFailure(response, text) {
  if (response.status === 401) return "You are signed out. Sign in again in another tab, then retry.";
  if (response.headers.get("content-type")?.includes("json")) {
    const detail = JSON.parse(text)?.detail;
    if (Array.isArray(detail)) return detail.map(({ loc, msg }) => `${loc.at(-1)}: ${msg.replace(/^Value error, |\.$/g, "")}.`).join(" ");
    if (detail) return detail;
  }
  const pageMessage = new DOMParser().parseFromString(text, "text/html").getElementById("error-message")?.textContent;
  return pageMessage || `The gateway is unavailable (HTTP ${response.status}).`;
}

async function sendOnce(path, options) {
  let response, text;
  try {
    // fetch rejects a relative URL if the page's URL contains a password.
    response = await fetch(location.origin + path, { ...options, signal: AbortSignal.timeout(TIMEOUT_MS) });
    text = await response.text();
  } catch (error) {
    const isTimeout = ["TimeoutError", "AbortError"].includes(error.name);
    throw new RequestError(isTimeout ? `The gateway did not respond within ${TIMEOUT_MS / 1000} s.` : "The gateway cannot be reached.", 0);
  }
  if (!response.ok) throw new RequestError(describeFailure(response, text), response.status);
  return text;
}

async function sendRequest(path, options, retryCount) {
  // With this header, an expired session gets status 401 instead of a redirect or a password dialog.
  const headers = { "X-Requested-With": "fetch", ...options.headers };
  for (let attemptIndex = 0; ; attemptIndex++) {
    try {
      return await sendOnce(path, { ...options, headers });
    } catch (error) {
      if (!error.isTransient || attemptIndex >= retryCount) throw error;
      await new Promise((resolve) => setTimeout(resolve, RETRY_DELAY_MS * 2 ** attemptIndex));
    }
  }
}

export const getText = (path, { retryCount = 2 } = {}) => sendRequest(path, {}, retryCount);
export const getJson = async (path, options) => JSON.parse(await getText(path, options));

// Set `retryCount` only for an idempotent request: one that timed out may have been applied.
export async function postJson(path, body, { retryCount = 0 } = {}) {
  const options = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  return JSON.parse((await sendRequest(path, options, retryCount)) || "null");
}

// An empty `message` hides the toast.
export function setToast(id, message) {
  const toast = document.getElementById(id);
  if (toast.textContent !== message) toast.textContent = message;
  toast.hidden = !message;
}

export const showError = (message) => setToast("request-error", message);
export const clearError = () => showError("");

export function showStatus(message) {
  setToast("request-status", message);
  clearTimeout(statusTimer);
  statusTimer = setTimeout(() => setToast("request-status", ""), STATUS_DURATION_MS);
}
