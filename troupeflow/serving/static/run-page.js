// All that the page shows of one run: its conversation, its task, its view, its result and a box to follow it up.
import { createConversation } from "./conversation.js";
import { fill, h, notice, redrawing } from "./dom.js";
import { followRun } from "./live-run.js";
import { resultView } from "./result.js";
import { t } from "./words.js";

export function createRunPage(id, { onOpen, onChange }) {
  const heading = h("h1", { id: "task", tabindex: -1 });
  const conversation = createConversation(id, { onOpen });
  const result = redrawing(h("section", { id: "report", "aria-label": t("Report"), hidden: true }), resultView);
  let standing;

  const live = followRun(id, {
    onOpen,
    onMissing: () => fill(element, notice(t("There is no run “{}” on this server.", id), "red")),
    onPanels({ run, task, prose, sources }) {
      if (heading.textContent !== task) fill(heading, task);
      result.element.hidden = !run.report && prose === null;
      if (!result.element.hidden) result.show({ id, report: run.report, prose, sources });
      conversation.box.hidden = run.status !== "done" || run.readOnly;
      if (standing === (standing = `${run.status} ${run.queued}`)) return;
      conversation.refresh();
      onChange();
    },
  });
  const element = h("section", { id: "run" }, conversation.turns, heading, live.element, result.element, conversation.box);
  return { element, focus: () => heading.focus(), close: live.close };
}
