// Joins the run view to anywidget.
import { h } from "./dom.js";
import { toJson } from "./json.js";
import { createRunView } from "./run-view.js";
import { language, t } from "./words.js";

const MS_TO_ANSWER = 4000;

// The widget's own messages wait until a running cell has ended. One that opens a comm in a subshell does not.
// The subshell is never deleted, since the kernel may route the widget's later messages to it.
function sendPastCell(kernel, subshell, target, text) {
  const usual = kernel.subshellId;
  kernel.subshellId = subshell;
  kernel.createComm(target).open({ action: text });
  kernel.subshellId = usual;
}

export default {
  render({ model, el }) {
    const waiting = new Map();
    let subshell;

    function send(action) {
      const ticket = Math.random();
      const late = setTimeout(() => view.showProblem(t("The kernel is busy or has stopped. To stop a cell, interrupt the kernel.")), MS_TO_ANSWER);
      const [text, kernel] = [toJson({ ...action, ticket }), model.widget_manager?.kernel];
      if (kernel?.supportsSubshells && ["pause", "cancel"].includes(action.type)) {
        subshell ??= kernel.requestCreateSubshell({}).done;
        subshell.then(({ content }) => sendPastCell(kernel, content.subshell_id, `troupeflow-${model.get("_id")}`, text));
      } else model.send(text);
      return new Promise((resolve) => waiting.set(ticket, resolve)).finally(() => {
        clearTimeout(late);
        waiting.delete(ticket);
        view.showProblem(model.get("_problem"));
      });
    }

    const view = createRunView({ send });
    model.on("msg:custom", ({ ticket, taken }) => waiting.get(ticket)?.(taken));
    const shown = { _panel: view.showRun, _step: view.showStep, _streams: view.showStreams, _problem: view.showProblem };
    for (const [name, show] of Object.entries(shown)) {
      model.on(`change:${name}`, () => show(model.get(name)));
      show(model.get(name));
    }
    if (language !== "en") model.send(toJson({ type: "language", language }));
    // Keys pressed here must not add or delete the notebook's cells.
    view.element.setAttribute("data-lm-suppress-shortcuts", "true");
    view.element.addEventListener("keydown", (event) => event.stopPropagation());
    // The still display under the widget is for when there is no widget.
    el.append(h("style", {}, `.tf-still-${model.get("_id")} { display: none; }`), view.element);
  },
};
