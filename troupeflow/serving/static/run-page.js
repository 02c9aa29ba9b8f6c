// All that the page shows of one run: its conversation, its task, its view, its result and a box to follow it up.
import { ask, linkTo, runPath } from "./api.js";
import { fill, h, notice, redrawing } from "./dom.js";
import { draftOf } from "./drafts.js";
import { followRun } from "./live-run.js";
import { resultView } from "./result.js";
import { createTaskForm } from "./task-form.js";
import { t } from "./words.js";

export function createRunPage(id, { onOpen, onChange }) {
  const heading = h("h1", { id: "task", tabindex: -1 });
  const turn = (each) => h("li", {}, each.id === id ? h("b", {}, each.task) : h("a", { href: linkTo(each.id) }, each.task));
  const turns = redrawing(h("ol", { id: "turns", "aria-label": t("Conversation") }), (all) => all.length > 1 && all.map(turn));
  const result = redrawing(h("section", { id: "report", "aria-label": t("Report"), hidden: true }), resultView);
  const followUp = createTaskForm({
    label: t("Follow-up"),
    placeholder: t("Ask a follow-up. Enter sends it."),
    buttons: h("button", { class: "primary" }, t("Send")),
    draft: draftOf(id, "follow-up"),
    start: async (task) => onOpen((await ask(runPath(id, "follow_up"), { task })).id),
  });
  let standing;

  const live = followRun(id, {
    onOpen,
    onMissing: () => fill(element, notice(t("There is no run “{}” on this server.", id), "red")),
    onPanels({ run, task, prose, sources, turns: conversation }) {
      if (heading.textContent !== task) fill(heading, task);
      turns.show(conversation);
      result.element.hidden = !run.report && prose === null;
      if (!result.element.hidden) result.show({ id, report: run.report, prose, sources });
      followUp.element.hidden = run.status !== "done" || run.readOnly;
      if (standing !== (standing = `${run.status} ${run.queued}`)) onChange();
    },
  });
  followUp.element.hidden = true;
  const element = h("section", { id: "run" }, turns.element, heading, live.element, result.element, followUp.element);
  return { element, focus: () => heading.focus(), close: live.close };
}
