// Posts forms and buttons that have `data-post`, and stores fields that have `data-draft`.
import { refreshPage } from "./refresh.js";
import { clearError, postJson, showError, showStatus } from "./requests.js";

const SETTLE_DURATION_MS = 600;
const movedTimesMs = new WeakMap();
const getDraftKey = (field) => `draft:${location.pathname}#${field.id}`;

export function restoreDrafts() {
  for (const field of document.querySelectorAll("[data-draft]")) {
    const draft = sessionStorage.getItem(getDraftKey(field));
    if (draft !== null && draft !== field.value) field.value = draft;
  }
}

export function storeDraft({ target }) {
  if (target.matches("[data-draft]")) sessionStorage.setItem(getDraftKey(target), target.value);
}

// `source` is a form or a button. Resolves to true if the gateway accepted `body`.
async function postFrom(source, path, body) {
  if (source.ariaBusy === "true" || (source.dataset.confirm && !confirm(source.dataset.confirm))) return false;
  source.ariaBusy = "true";
  source.querySelector(".form-error")?.remove();
  try {
    await postJson(path, body);
    clearError();
    if (source.dataset.success) showStatus(source.dataset.success);
    return true;
  } catch (error) {
    const message = error.isTransient ? `${error.message} The change may not be saved. Try again.` : error.message;
    if (source.matches("form") && source.isConnected) {
      source.append(Object.assign(document.createElement("p"), { className: "form-error notice danger", role: "alert", textContent: message }));
      source.lastChild.scrollIntoView({ block: "nearest" });
    } else showError(message);
    return false;
  } finally {
    source.ariaBusy = null;
  }
}

async function showResult(source) {
  if (source.dataset.redirect) return location.assign(source.dataset.redirect);
  await refreshPage().catch((error) => showError(`The change is saved, but this page is out of date. ${error.message}`));
}

export async function submitForm(event) {
  const form = event.target;
  if (!form.dataset.post || event.defaultPrevented) return;
  event.preventDefault();
  const fields = Object.fromEntries(new FormData(form, event.submitter));
  const path = event.submitter?.getAttribute("formaction") ?? form.dataset.post;
  if (!(await postFrom(form, path, { ...fields, ...JSON.parse(event.submitter?.dataset.body ?? "{}") }))) return;
  for (const field of form.elements) {
    // Text that was edited during the request is not saved yet.
    if (!field.matches("[data-draft], [data-reset]") || field.value !== fields[field.name]) continue;
    sessionStorage.removeItem(getDraftKey(field));
    field.value = field.defaultValue;
  }
  await showResult(form);
}

// Call before a refresh. It can move another row's button under the pointer.
export function trackMovedButtons() {
  const getTops = () => new Map([...document.querySelectorAll(".list button[data-post]")].map((button) => [button, button.getBoundingClientRect().top]));
  const oldTops = getTops();
  const recordMoves = () => getTops().forEach((top, button) => Math.abs(top - oldTops.get(button)) < 8 || movedTimesMs.set(button, Date.now()));
  document.addEventListener("page-refreshed", recordMoves, { once: true });
}

export async function submitButton({ target, detail: clickCount }) {
  const button = target.closest("button[data-post]");
  if (clickCount && Date.now() - movedTimesMs.get(button) < SETTLE_DURATION_MS) return showError("The list has just changed, so nothing was sent. Check the row, then press again.");
  if (button && (await postFrom(button, button.dataset.post, JSON.parse(button.dataset.body ?? "{}")))) await showResult(button);
}
