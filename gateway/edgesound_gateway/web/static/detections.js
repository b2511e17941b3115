// The Detections page: selection and bulk verdicts. A verdict never moves or removes a row.
import { chooseSpecies, renderTags } from "./detection_view.js";
import { applyPendingChanges, saveVerdict, startQueue } from "./verdict_queue.js";

const items = JSON.parse(document.getElementById("detection-items").textContent).map(applyPendingChanges);
const checkboxes = [...document.querySelectorAll("#results tbody input")];
const [selectAll, toolbar] = ["select-all", "bulk"].map((id) => document.getElementById(id));

const listSelectedItems = () => checkboxes.filter(({ checked }) => checked).map(({ value }) => items[value]);
const renderRow = (item) => renderTags(document.querySelector(`#detection-${item.number} .tags`), item);

function renderSelection() {
  const count = listSelectedItems().length;
  Object.assign(selectAll, { checked: count === items.length, indeterminate: count > 0 && count < items.length });
  document.getElementById("selection-count").textContent = `${count} selected`;
  toolbar.hidden = !count;
}

function reviewSelection(change) {
  saveVerdict(listSelectedItems(), change);
  items.forEach(renderRow);
  for (const checkbox of checkboxes) checkbox.checked = false;
  renderSelection();
}

document.getElementById("results")?.addEventListener("change", ({ target }) => {
  if (target === selectAll) for (const checkbox of checkboxes) checkbox.checked = selectAll.checked;
  renderSelection();
});
toolbar?.addEventListener("click", ({ target }) => {
  if (target.value === "corrected") chooseSpecies(reviewSelection);
  else if (target.matches("button")) reviewSelection({ verdict: target.value || null });
});
document.getElementById("search").open ||= matchMedia("(min-width: 56rem)").matches;
items.forEach(renderRow);
startQueue((detection) => {
  const item = items.find(({ number }) => number === detection.number);
  if (item) renderRow(Object.assign(item, detection));
});
