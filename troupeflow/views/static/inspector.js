// One step: its result, prompt, tool calls, sources, state and streaming output.
import { badge, button, chip, fill, h, notice } from "./dom.js";
import { createForkEditor, forkDraft } from "./fork-editor.js";
import { innerSteps } from "./inner-steps.js";
import { stateRows } from "./state.js";
import { t } from "./words.js";

const ROLE_TONES = { user: "blue", assistant: "green", call: "violet", result: "teal" };

export function createInspector({ onSelect, onFork }) {
  const element = h("aside", { class: "tf-inspector", hidden: true, tabindex: -1, "aria-label": t("The step on show") });
  const stream = h("div", { class: "tf-text tf-stream", hidden: true });
  const opened = new Map();
  const editors = new Map();
  // Where each list of inner steps was left, to come back to.
  const lists = new Map();
  let step = null;

  const prose = (words, isJson) => h("div", { class: `tf-text ${isJson ? "tf-code" : ""}` }, words);
  const section = (title, ...body) => h("section", {}, h("div", { class: "tf-label" }, title), body);
  const link = (label, path) => button(label, () => onSelect({ step: path, ...lists.get(path) }), { class: "tf-quiet" });

  function fold(key, summary, body, isOpen) {
    const remember = (event) => opened.set(key, !event.currentTarget.parentElement.open);
    return h("details", { open: opened.get(key) ?? isOpen }, h("summary", { onclick: remember }, summary), body);
  }

  function turnView(turn, index) {
    const role = turn.failed ? chip(t("error"), "red") : chip(t(turn.role), ROLE_TONES[turn.role]);
    const summary = [role, turn.tool && h("b", {}, turn.tool), h("span", { class: "tf-start" }, turn.text.slice(0, 200))];
    const isOpen = turn.role !== "thinking" && (turn.role !== "result" || turn.text.length < 300);
    return fold(`turn ${index}`, summary, prose(turn.text, turn.role === "call"), isOpen);
  }

  function sourceView(source) {
    const place = source.location + (source.page == null ? "" : `, ${t("page {}", source.page)}`);
    const summary = [chip(source.id), h("span", { class: "tf-place" }, source.title ? `${source.title} · ${place}` : place)];
    return fold(source.id, summary, prose(source.text), false);
  }

  function openEditor(part) {
    const editor = createForkEditor(step, part, { onFork, onClose: () => editors.get(part) === editor && editors.delete(part) && render() });
    editors.set(part, editor);
    return editor;
  }

  function editable(part, title, label, shown) {
    function edit() {
      const editor = openEditor(part);
      render();
      editor.focus();
    }
    return section([t(title), step.canFork && !editors.has(part) && button(t(label), edit)], editors.get(part)?.element ?? shown);
  }

  function render() {
    const { reads = [], setbacks = [], sources = [], earlierCalls = [] } = step;
    // The last reply is the result, which stands at the top.
    const turns = (step.turns ?? []).filter(
      (turn, index) => !(index === step.turns.length - 1 && turn.role === "assistant" && turn.text === step.result?.text),
    );
    const { scrollTop } = element;
    const controls = () => [...element.querySelectorAll("button, summary")];
    const focused = controls().find((control) => control === document.activeElement)?.textContent;
    fill(
      element,
      h(
        "header",
        {},
        h("b", {}, step.path),
        step.path && badge(step.status, step.statusWords),
        h("span", { class: "tf-muted tf-grow" }, step.figures),
        button("✕", () => onSelect(null), { class: "tf-quiet", "aria-label": t("Close step") }),
      ),
      step.within != null && link(`← ${t("Back to {}", step.within || t("the list"))}`, step.within),
      step.task && h("div", { class: "tf-muted" }, step.task),
      step.until != null && notice(t("A replan replaced this step. It is shown as it was then."), "amber"),
      step.why && notice(t("It ran again, because {}.", t(step.why)), "violet"),
      step.error && notice(step.error, "red"),
      setbacks.map((cause) => notice(t("An earlier try failed: {}", cause), "amber")),
      stream,
      step.inside && section(t("Steps inside"), innerSteps(step, onSelect)),
      step.result && editable("edits", "Result", "Edit and fork", prose(step.result.text, step.result.isJson)),
      step.instructions != null && editable("instructions", "Instructions", "Edit instructions and fork", null),
      step.state && section(t("State after this step"), stateRows(step.state)),
      step.details && section(t("Details"), prose(step.details, true)),
      reads.length > 0 && section(t("Made from"), reads.map((path) => link(path, path)), step.moreReads > 0 && t("… and {} more", step.moreReads)),
      turns.length > 0 && section(t("Prompt and tool calls"), turns.map(turnView)),
      step.input && !turns.some((turn) => turn.role === "user") && section(t("Input"), prose(step.input)),
      step.traceback && section(t("Traceback"), prose(step.traceback, true)),
      sources.length > 0 && section(t("Sources"), sources.map(sourceView)),
      earlierCalls.length > 0 && section(t("Tool calls of earlier tries"), earlierCalls.map((turn, index) => turnView(turn, `earlier ${index}`))),
      step.status === "pending" && !step.inside && h("div", { class: "tf-muted" }, t("Its prompt and result appear here once it starts.")),
    );
    element.scrollTop = scrollTop;
    controls().find((control) => control.textContent === focused)?.focus({ preventScroll: true });
  }

  return {
    element,
    show(next) {
      const isAnother = ["run", "path", "until"].some((key) => next?.[key] !== step?.[key]);
      if (!isAnother && JSON.stringify(next) === JSON.stringify(step)) return;
      step = next;
      element.hidden = !step;
      if (!step) return;
      if (step.inside) lists.set(step.path, { only: step.inside.only, start: step.inside.start });
      if (isAnother) {
        opened.clear();
        editors.clear();
        element.scrollTop = 0;
        for (const [part, value] of Object.entries({ edits: step.result, instructions: step.instructions })) {
          if (step.canFork && value != null && forkDraft(step, part).read() !== null) openEditor(part);
        }
      }
      // Drawing again would take the caret out of an editor.
      if (isAnother || editors.size === 0) render();
    },
    showStream(words) {
      const isAtEnd = stream.scrollTop + stream.clientHeight >= stream.scrollHeight - 8;
      stream.hidden = !words;
      stream.textContent = words ?? "";
      if (isAtEnd) stream.scrollTop = stream.scrollHeight;
    },
  };
}
