// A paused run's questions. `onAnswer` gets {id: answer} once every one has been answered, and whether to take only
// one step. It resolves to whether the answers were taken.
import { createAnswerEditor } from "./answer-editor.js";
import { button, fill, h, notice } from "./dom.js";
import { draftOf } from "./drafts.js";
import { createFormEditor } from "./form-editor.js";
import { createPlanEditor } from "./plan-editor.js";
import { createValueEditor } from "./value-editor.js";
import { t } from "./words.js";

function titleOf({ kind, step, tool }) {
  const who = step ?? t("the run");
  if (kind === "before") return t("May {} start with this input?", who);
  if (kind === "after") return t("Accept this result of {}?", who);
  if (kind === "tool") return t("May {} call {} with these arguments?", who, tool);
  if (kind === "input") return t("{} asks:", who);
  const [, owner, planner] = (step ?? "").match(/^(?:(.*)\/)?(.*)$/);
  return t(planner.startsWith("@replan") ? "Run this repaired plan{}?" : "Run this plan{}?", owner ? t(" for {}", owner) : "");
}

function editorOf(question, draft) {
  if (question.kind === "plan") return createPlanEditor(question.value, draft);
  if (question.kind === "tool") return createFormEditor(question.json_schema, question.arguments, draft);
  if (question.kind === "input") return createAnswerEditor(question.json_schema, draft);
  return createValueEditor(question.value, titleOf(question), draft);
}

function createQuestion(runId, question, onDecided) {
  const draft = draftOf(runId, "question", question.id, question.step, question.kind);
  const editor = editorOf(question, draft.read()?.value);
  const reason = h("input", { placeholder: t("Why not? (optional)"), "aria-label": t("Reason for rejecting"), value: draft.read()?.reason });
  const outcome = h("div");
  const isInput = question.kind === "input";
  let isAccepted = null;

  // Read only when it is sent, so that a change made after the click counts.
  function answer() {
    try {
      if (!isAccepted) return { action: "reject", reason: reason.value };
      if (isInput) return { action: "answer", value: editor.read() };
      return editor.isChanged() ? { action: "edit", value: editor.read() } : { action: "approve" };
    } catch (error) {
      fill(outcome, notice(error.message, "red"));
      return null;
    }
  }

  function decide(accepts) {
    if (accept.ariaDisabled === "true") return;
    isAccepted = accepts;
    fill(outcome);
    if (!answer() || onDecided()) return;
    const words = accepts ? "Noted. It is sent, as it then stands, when all are answered." : "Rejected. The run goes on when all are answered.";
    fill(outcome, notice(t(words), "muted"));
  }

  const accept = button("", () => decide(true), { class: "tf-primary" });
  const reject = button(t("Reject"), () => decide(false));
  const relabel = () => fill(accept, t(isInput ? "Answer" : editor.isChanged() ? "Approve with edits" : "Approve"));
  function changed() {
    relabel();
    draft.save({ value: editor.typed(), reason: reason.value });
  }
  for (const type of ["input", "click"]) editor.element.addEventListener(type, changed);
  reason.addEventListener("input", changed);
  relabel();
  const asked = isInput && h("div", { class: `tf-text ${question.value.isJson ? "tf-code" : ""}` }, question.value.text);
  const actions = h("div", { class: "tf-actions" }, accept, reject, reason);
  const element = h("section", { class: "tf-question" }, h("b", {}, titleOf(question)), asked, editor.element, actions, outcome);
  // Not `disabled`, which would take the keyboard's focus away.
  const hold = (isHeld) => (accept.ariaDisabled = reject.ariaDisabled = isHeld);
  return { id: question.id, element, answer, draft, hold, isDecided: () => isAccepted !== null };
}

export function createQuestions({ onAnswer }) {
  const element = h("div", { class: "tf-questions" });
  const stepping = h("input", { type: "checkbox" });
  const sending = h("div");
  let shown = "";
  let forms = [];

  function sendIfComplete() {
    const sent = forms;
    if (!sent.every((form) => form.isDecided())) return false;
    const answers = sent.map((form) => [form.id, form.answer()]);
    if (answers.some(([, answer]) => !answer)) return false;
    send(sent, Object.fromEntries(answers));
    return true;
  }

  // Until the host replies, another answer would be dropped. So the buttons wait, and it says why.
  async function send(sent, answers) {
    sent.forEach((form) => form.hold(true));
    fill(sending, notice(t("Sending…"), "muted"));
    const isTaken = await onAnswer(answers, stepping.checked);
    sent.forEach((form) => form.hold(false));
    if (isTaken) sent.forEach((form) => form.draft.clear());
    fill(sending);
  }

  return {
    element,
    show(runId, questions, isStepping) {
      const key = JSON.stringify([runId, questions]);
      if (key === shown) return;
      shown = key;
      stepping.checked = isStepping;
      forms = questions.map((question) => createQuestion(runId, question, sendIfComplete));
      const choice = forms.length > 0 && h("label", { class: "tf-stepping tf-muted" }, stepping, t("Pause after one more step"));
      fill(element, forms.map((form) => form.element), fill(sending), choice);
    },
  };
}
