// Changes one step's result, or its agent's instructions. `onFork` resolves to whether the fork was made.
import { button, fill, h, notice } from "./dom.js";
import { draftOf } from "./drafts.js";
import { createValueEditor } from "./value-editor.js";
import { t } from "./words.js";

// `part` is "edits" or "instructions", as the request for a fork names them.
export const forkDraft = (step, part) => draftOf(step.run, part, step.path);

export function createForkEditor(step, part, { onFork, onClose }) {
  const draft = forkDraft(step, part);
  const value = part === "edits" ? step.result : { text: step.instructions, isJson: false };
  const editor = createValueEditor(value, t(part === "edits" ? "New result of {}" : "New instructions of {}", step.path), draft.read());
  const problem = h("div");
  editor.element.addEventListener("input", () => draft.save(editor.typed()));

  function close() {
    draft.clear();
    onClose();
  }

  async function fork() {
    fill(problem);
    try {
      if (await onFork({ [part]: { [step.path]: editor.read() } })) close();
    } catch (error) {
      fill(problem, notice(error.message, "red"));
    }
  }

  const element = h(
    "div",
    { class: "tf-fork" },
    editor.element,
    problem,
    h(
      "div",
      { class: "tf-actions" },
      button(t("Fork"), fork, { class: "tf-primary" }),
      button(t("Discard"), close),
      h("span", { class: "tf-muted" }, t("Only the steps that this affects will run again.")),
    ),
  );
  return { element, focus: () => editor.element.focus() };
}
