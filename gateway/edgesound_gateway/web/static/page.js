// The entry module of every page.
import { restoreDrafts, storeDraft, submitButton, submitForm, trackMovedButtons } from "./forms.js";
import { pollChanges } from "./refresh.js";

document.addEventListener("submit", submitForm);
document.addEventListener("click", submitButton);
document.addEventListener("input", storeDraft);
document.addEventListener("page-refreshing", trackMovedButtons);
document.addEventListener("page-refreshed", restoreDrafts);
// Enter in a text field would press the form's first button, which can be a verdict.
document.addEventListener("keydown", (event) => event.key === "Enter" && event.target.name === "author" && event.preventDefault());
restoreDrafts();
if (document.querySelector("main").dataset.changeCount) pollChanges();
