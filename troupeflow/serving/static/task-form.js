// A box for a task. `start(task, button)` is given what was typed, which is kept until it has succeeded.
import { fill, h, notice } from "./dom.js";
import { keepTyped } from "./drafts.js";

export function createTaskForm({ label, placeholder, buttons, draft, start }) {
  const field = keepTyped(h("textarea", { rows: 2, required: true, "aria-label": label, placeholder, onkeydown }), draft);
  const form = h("form", { class: "task-form", onsubmit }, field, h("div", {}, buttons));
  const trouble = h("div");
  let isStarting = false;

  async function onsubmit(event) {
    event.preventDefault();
    if (isStarting) return;
    isStarting = true;
    fill(trouble);
    try {
      await start(field.value, event.submitter);
      form.reset();
      draft.clear();
    } catch (error) {
      fill(trouble, notice(error.message, "red"));
    }
    isStarting = false;
  }

  function onkeydown(event) {
    // An input method for Chinese uses Enter to choose a word. Safari tells of that only by the key's code.
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || event.keyCode === 229) return;
    event.preventDefault();
    form.requestSubmit();
  }

  return { element: h("div", {}, form, trouble), focus: () => field.focus() };
}
