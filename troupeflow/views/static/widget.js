// Joins the run view to anywidget.
import { h } from "./dom.js";
import { toJson } from "./json.js";
import { createRunView } from "./run-view.js";
import { language, t } from "./words.js";

const MS_TO_ANSWER = 4000;

export default {
  render({ model, el }) {
    const waiting = new Map();

    function send(action) {
      const ticket = Math.random();
      const late = setTimeout(() => view.showProblem(t("The kernel is busy or has stopped. To stop a cell, interrupt the kernel.")), MS_TO_ANSWER);
      model.send(toJson({ ...action, ticket }));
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
