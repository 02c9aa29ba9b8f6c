// A run's name, status and cost, with the buttons that drive it.
import { button, fill, h, runBadge } from "./dom.js";
import { t } from "./words.js";

export function createControls({ send }) {
  const facts = h("div", { class: "tf-facts", role: "status", tabindex: -1 });
  const clock = h("span", { class: "tf-muted tf-clock", role: "timer" });
  const runs = h("select", { "aria-label": t("Run on show"), onchange: () => send({ type: "open", run: runs.value }) });
  // Not `disabled`, which would take the keyboard's focus away.
  const action = (type, label, attributes) =>
    button(t(label), (event) => event.currentTarget.ariaDisabled === "true" || send({ type }), attributes);
  const step = action("step", "Step");
  const resume = action("resume", "Run", { class: "tf-primary", title: t("Run to the end, or to the next question") });
  const pause = action("pause", "Pause", { title: t("Let the running steps finish, and start no more") });
  const cancel = action("cancel", "Cancel", { title: t("Stop the calls in flight") });
  const buttons = h("div", { class: "tf-actions", hidden: true }, runs, step, resume, pause, cancel);
  const element = h("header", { class: "tf-controls" }, h("div", { class: "tf-actions" }, facts, clock), buttons);
  let nextTick;

  function showTime(run, since = performance.now()) {
    clearTimeout(nextTick);
    if (run.status !== "running") return fill(clock, run.time);
    const seconds = Math.floor(run.seconds + (performance.now() - since) / 1000);
    fill(clock, seconds < 60 ? `${seconds} s` : `${Math.floor(seconds / 60)} min ${seconds % 60} s`);
    nextTick = setTimeout(() => element.isConnected && showTime(run, since), 250);
  }

  return {
    element,
    focus: () => facts.focus({ preventScroll: true }),
    show(run) {
      const parent = run.fork?.parent;
      const canOpen = run.runs?.includes(parent) ?? true;
      const origin = parent && button(t("fork of {}", parent), () => send({ type: "open", run: parent }), { class: "tf-quiet", disabled: !canOpen });
      fill(facts, h("b", {}, run.name), runBadge(run), origin, h("span", { class: "tf-muted" }, run.usage));
      showTime(run);
      const isBusy = run.queued || run.status === "running";
      step.ariaDisabled = resume.ariaDisabled = isBusy || run.status === "done" || run.questions.length > 0;
      step.title = run.next.length ? t("Run {}", run.next[0]) : t("Run one more step");
      pause.ariaDisabled = !isBusy || run.pausing;
      cancel.ariaDisabled = !isBusy && run.status !== "paused";
      buttons.hidden = run.readOnly;
      const ids = run.runs ?? [];
      runs.hidden = ids.length < 2;
      if (runs.length !== ids.length) {
        fill(runs, ids.map((id, index) => h("option", { value: id }, index ? t("Fork {}", index) : t("Original"))));
      }
      runs.value = run.id;
    },
  };
}
