// The turns around a run, and the box that follows it up.
import { ask, linkTo, runPath } from "./api.js";
import { fill, h, notice, redrawing } from "./dom.js";
import { draftOf } from "./drafts.js";
import { createTaskForm } from "./task-form.js";
import { t } from "./words.js";

export function createConversation(id, { onOpen }) {
  const turn = (each) => h("li", {}, each.id === id ? h("b", {}, each.task) : h("a", { href: linkTo(each.id) }, each.task));
  const turns = redrawing(h("ol", { id: "turns", "aria-label": t("Conversation") }), (all) => all.length > 1 && all.map(turn));
  const words = t("The conversation has gone on. A follow-up here makes it forget the later turns.");
  const goOn = (last) => h("a", { href: linkTo(last) }, t("Go to the last turn"));
  const warning = redrawing(h("div", { id: "behind", role: "note" }), (last) => last && notice([words, " ", goOn(last)], "amber"));
  const send = h("button", { class: "primary" }, t("Send"));
  const form = createTaskForm({
    label: t("Follow-up"),
    placeholder: t("Ask a follow-up. Enter sends it."),
    buttons: send,
    draft: draftOf(id, "follow-up"),
    start: followUp,
  });
  let last = null;

  async function load() {
    const found = await ask(`conversation?${new URLSearchParams({ run_id: id })}`);
    turns.show(found.turns);
    warning.show((last = found.last));
    fill(send, t(last ? "Send and forget them" : "Send"));
  }

  // Another tab may have added a turn, which nobody must lose without the warning.
  async function followUp(task) {
    const wasWarned = last !== null;
    await load();
    if (last && !wasWarned) throw new Error(t("It was not sent, because the conversation has a new turn."));
    onOpen((await ask(runPath(id, "follow_up"), { task })).id);
  }

  // The run's own view says so if the server cannot be reached.
  const refresh = () => load().catch(() => {});
  return { turns: turns.element, box: h("div", { hidden: true }, warning.element, form.element), refresh };
}
