// The whole view of a run, for any host. Style it with theme.css and run-view.css.
//
// The host passes `send(action)`, which resolves to whether the action was taken. An action is one of
//   {type: "select", step, until?, start?, only?}    reply with showStep(step_panel(…)); step is null when it is closed
//   {type: "step" or "resume", answers?, budget?}    {type: "pause"}    {type: "cancel"}
//   {type: "fork", edits or instructions}            {type: "open", run}
// and is written with `toJson`. The host calls showRun(run_panel(run)) as the run changes. The panels come from
// views/panels.py and views/step_panel.py. To a run's panel a host may add `runs`, the ids to switch between.
import { createBudgetForm } from "./budget.js";
import { checkedReport } from "./checked-report.js";
import { comparison } from "./comparison.js";
import { createControls } from "./controls.js";
import { button, fill, h, ignoreSecondClicks, notice, redrawing } from "./dom.js";
import { draftOf } from "./drafts.js";
import { createGraph } from "./graph.js";
import { createInspector } from "./inspector.js";
import { createQuestions } from "./questions.js";
import { stateRows } from "./state.js";
import { language, t } from "./words.js";

export function createRunView({ send }) {
  const onTheirWay = new Map();
  let runId = null;
  let page = "Graph";
  let selected = null;
  let streams = {};
  let hadFocus = null;

  const stepping = () => draftOf(runId, "stepping");

  // One of a kind at a time, however often its key or button is pressed.
  async function act(action) {
    const drives = ["step", "resume"].includes(action.type);
    const kind = drives ? "drive" : action.type;
    // A question can be on show before the step that led to it has replied.
    if (action.answers) await onTheirWay.get(kind);
    if (onTheirWay.has(kind)) return false;
    if (drives) stepping().save(action.type === "step");
    onTheirWay.set(kind, send(action).finally(() => onTheirWay.delete(kind)));
    return onTheirWay.get(kind);
  }

  function onSelect(choice) {
    // Until the host replies, the buttons on show are those of the step that was left.
    if (choice?.step !== selected?.path || (choice?.until ?? null) !== selected?.until) inspector.element.inert = true;
    send({ type: "select", step: null, ...choice });
  }

  const controls = createControls({ send: act });
  const questions = createQuestions({ onAnswer: (answers, oneStep) => act({ type: oneStep ? "step" : "resume", answers }) });
  const budget = createBudgetForm({ onBudget: (limits) => act({ type: "resume", budget: limits }) });
  const inspector = createInspector({ onSelect, onFork: (changes) => act({ type: "fork", ...changes }) });
  const graph = createGraph({ onSelect });
  const timeline = createGraph({ onSelect });
  const pane = (draw) => redrawing(h("div", { class: "tf-page" }), draw);
  const output = pane(({ report, text }) => (report ? checkedReport(report) : h("div", { class: "tf-output" }, text)));
  const state = pane(stateRows);
  const compare = pane((fork) => fork && comparison(fork, onSelect));
  const warnings = redrawing(h("div"), (all) => all.map(([words, tone]) => words && notice(words, tone)));
  const problem = h("div");
  const hint = h("span", { class: "tf-muted tf-hint" });

  const pages = { Graph: graph.element, Timeline: timeline.element, Output: output.element, State: state.element, Compare: compare.element };
  const tabs = Object.fromEntries(Object.keys(pages).map((name) => [name, button(t(name), () => turnTo(name), { role: "tab" })]));

  function turnTo(name) {
    page = tabs[name].hidden ? "Graph" : name;
    for (const each of Object.keys(pages)) {
      pages[each].hidden = each !== page;
      tabs[each].setAttribute("aria-selected", each === page);
    }
    // A step opens beside a tall picture, and under a wide one.
    const { width, height } = pages[page].querySelector("svg")?.viewBox.baseVal ?? {};
    element.classList.toggle("tf-stacked", width > 700 && height < 420);
  }

  // When what had the keyboard's focus is gone, the focus stays in the view.
  function keepFocus(fallBack) {
    if (hadFocus && !hadFocus.isConnected && document.activeElement === document.body) fallBack();
  }

  const showStream = () => inspector.showStream(selected?.until === null && Object.hasOwn(streams, selected.path) ? streams[selected.path] : "");
  const element = h(
    "div",
    { class: "tf-run tf-themed tf-ink", lang: language, onfocusin: (event) => (hadFocus = event.target) },
    controls.element,
    problem,
    warnings.element,
    budget.element,
    questions.element,
    h("div", { class: "tf-tabs" }, h("div", { role: "tablist" }, Object.values(tabs)), hint),
    h("div", { class: "tf-body" }, h("div", { class: "tf-main" }, Object.values(pages)), inspector.element),
  );
  ignoreSecondClicks(element);

  return {
    element,
    showRun(run) {
      runId = run.id;
      const asks = run.questions.length > 0 || run.budget;
      controls.show(run);
      budget.show(run.id, run.budget);
      questions.show(run.id, run.questions, stepping().read() === true);
      graph.show(run.graph, run.next);
      timeline.show(run.timeline);
      output.show({ report: run.report, text: run.output });
      state.show(run.state);
      compare.show(run.fork);
      const readOnly = run.readOnly && t("It was made with another mode or model, so this server can only show it.");
      warnings.show([[run.error, "red"], [asks && t(run.note), "amber"], [readOnly, "muted"]]);
      const next = run.next.length > 0 && t("Next: {}", run.next.slice(0, 20).join(", "));
      const doing = run.queued ? [t("It is waiting for its turn.")] : asks ? [] : [t(run.note), next];
      fill(hint, doing.filter(Boolean).join(" ") || t("Click a step to see its prompt and result."));
      tabs.Output.hidden = run.output == null;
      tabs.State.hidden = run.state.length === 0;
      tabs.Compare.hidden = !run.fork;
      turnTo(page);
      keepFocus(controls.focus);
    },
    showStep(step) {
      selected = step && { path: step.path, until: step.until };
      graph.select(selected);
      timeline.select(selected);
      inspector.show(step);
      inspector.element.inert = false;
      showStream();
      keepFocus(step ? () => inspector.element.focus({ preventScroll: true }) : controls.focus);
    },
    // Each running step's reply so far, by path.
    showStreams(texts) {
      streams = texts;
      showStream();
    },
    // Why the last action was refused. An empty text clears it.
    showProblem(words) {
      if (problem.textContent !== words) fill(problem, words && notice(words, "red"));
    },
  };
}
