// Joins the form, the list of runs and the run that the address names.
import { ask, linkTo } from "./api.js";
import { fill, h, ignoreSecondClicks } from "./dom.js";
import { draftOf } from "./drafts.js";
import { createRunList } from "./run-list.js";
import { createRunPage } from "./run-page.js";
import { createTaskForm } from "./task-form.js";
import { language, t } from "./words.js";

const MS_BETWEEN_LISTINGS = 2000;

const open = (id) => (location.hash = linkTo(id));
const runs = createRunList();
const holder = h("div");
const paused = h("button", { title: t("Make the run, and leave each step to you") }, t("Start paused"));
const form = createTaskForm({
  label: t("Task"),
  placeholder: t("What should be done? Enter runs it."),
  buttons: [h("button", { class: "primary" }, t("Start")), paused],
  draft: draftOf("task"),
  start: async (task, button) => open((await ask("runs", { task, start: button !== paused })).id),
});
let shown = null;

function showAddressedRun() {
  const id = new URLSearchParams(location.hash.slice(1)).get("run");
  shown?.close();
  shown = id ? createRunPage(id, { onOpen: open, onChange: runs.refresh }) : null;
  fill(holder, shown?.element);
  runs.choose(id);
  runs.refresh();
  (shown ?? form).focus();
}

document.documentElement.lang = language;
fill(document.querySelector("main"), form.element, holder);
fill(document.querySelector("nav"), h("h2", {}, t("Runs")), runs.elements).ariaLabel = t("Runs");
ignoreSecondClicks(document.body);
addEventListener("hashchange", showAddressedRun);
document.addEventListener("visibilitychange", runs.refresh);
setInterval(() => document.hidden || runs.refresh(), MS_BETWEEN_LISTINGS);
showAddressedRun();
