// Text and elements that describe a detection, and the dialog that asks for another species.
import { getJson } from "./requests.js";

const TONES = { confirmed: "success", corrected: "success", rejected: "danger", unsure: "warning" };

export const createElement = (tag, properties) => Object.assign(document.createElement(tag), properties);
export const buildEventPath = ({ station, id }) => `/api/stations/${station}/events/${encodeURIComponent(id)}`;
export const formatLocalTime = (text) => text?.slice(0, 19).replace("T", " ") ?? "unknown time";

export function describeVerdict(verdict, correctedName) {
  return verdict === "corrected" ? `corrected to ${correctedName}` : (verdict ?? "no verdict");
}

export function renderTags(container, detection) {
  const correctedName = detection.corrected_common_name ?? detection.corrected_label;
  const tags = [
    [detection.replay && "replay", ""],
    [detection.clock === "unsynced" && "clock not set", "warning"],
    [detection.range === "unexpected" && !correctedName && "unexpected here", "warning"],
    [detection.review && describeVerdict(detection.review, correctedName), TONES[detection.review]],
    [detection.isPending && "saving", ""],
  ].filter(([text]) => text);
  container.replaceChildren(...tags.flatMap(([text, tone]) => [createElement("span", { className: `tag ${tone}`, textContent: text }), " "]));
}

// Calls `onChoice` with the fields of a `corrected` verdict, unless the user cancels.
export function chooseSpecies(onChoice) {
  const dialog = document.getElementById("correction");
  const [form, errorElement] = [dialog.querySelector("form"), dialog.querySelector("[role=alert]")];
  let isActive = true;
  const closeDialog = () => {
    isActive = false;
    dialog.close();
  };
  form.reset();
  errorElement.hidden = true;
  form.elements.cancel.onclick = dialog.oncancel = closeDialog;
  form.onsubmit = async (event) => {
    event.preventDefault();
    try {
      const species = await getJson(`/api/species-name?${new URLSearchParams({ name: form.elements.species.value })}`);
      if (!isActive) return;
      closeDialog();
      onChoice({ verdict: "corrected", corrected_label: species.label, corrected_common_name: species.common_name });
    } catch (error) {
      if (isActive) Object.assign(errorElement, { textContent: error.message, hidden: false });
    }
  };
  dialog.showModal();
}
