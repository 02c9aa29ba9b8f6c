// Asks for a new budget when a run has spent its own. `onBudget` gets the limits that are filled in.
import { fill, h } from "./dom.js";
import { t } from "./words.js";

const MEASURES = { calls: "Model calls", tokens: "Tokens", cost: "Dollars", seconds: "Seconds" };

export function createBudgetForm({ onBudget }) {
  const element = h("div");
  let shown = "";

  function form({ own, most }) {
    const field = (name) => {
      const placeholder = most[name] === null ? t("no limit") : t("server's limit: {}", most[name]);
      const step = ["calls", "tokens"].includes(name) ? 1 : "any";
      const value = most[name] !== null && own[name] > most[name] ? null : own[name];
      return h("input", { type: "number", name, min: 0, max: most[name], step, placeholder, value });
    };
    const fields = Object.keys(MEASURES).map(field);
    function onsubmit(event) {
      event.preventDefault();
      onBudget(Object.fromEntries(fields.filter(({ value }) => value).map(({ name, valueAsNumber }) => [name, valueAsNumber])));
    }
    const isCapped = Object.values(most).some((limit) => limit !== null);
    return h(
      "form",
      { class: "tf-question", onsubmit },
      h("b", {}, t("The run has reached its budget. Give it a new one.")),
      h("div", { class: "tf-form tf-limits" }, fields.map((each) => h("label", {}, t(MEASURES[each.name]), each))),
      h(
        "div",
        { class: "tf-actions" },
        h("button", { class: "tf-primary" }, t("Run with this budget")),
        isCapped && h("span", { class: "tf-muted" }, t("To go past the server's limit, start the server with a larger one.")),
      ),
      h("div"),
    );
  }

  return {
    element,
    show(runId, budget) {
      const key = JSON.stringify([runId, budget]);
      if (key !== shown) fill(element, budget && form(budget));
      shown = key;
    },
  };
}
