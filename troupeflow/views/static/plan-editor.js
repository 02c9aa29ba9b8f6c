// Edits a plan as rows of steps. It has the value editor's interface.
import { button, h } from "./dom.js";
import { t } from "./words.js";

export function createPlanEditor({ text }, draft) {
  const readers = new Map();
  const rows = h("tbody");

  function addRow(step) {
    const field = (tag, label, value) => Object.assign(h(tag, { "aria-label": t(label), rows: 1 }), { value });
    const lists = { needs: step.needs ?? [], agent: [step.agent ?? []].flat() };
    const fields = {
      id: field("input", "Step id", step.id),
      task: field("textarea", "Task", step.task),
      needs: field("input", "Needs", lists.needs.join(", ")),
      agent: field("input", "Agent", lists.agent.join(", ")),
    };
    // A name may hold a comma, so a list that was not touched is not split again.
    const isUntouched = (name) => fields[name].value === lists[name].join(", ");
    const names = (name) =>
      isUntouched(name) ? lists[name] : fields[name].value.split(/[,，、]/).map((each) => each.trim()).filter(Boolean);
    const remove = button("✕", () => row.remove(), { "aria-label": t("Remove step"), class: "tf-quiet" });
    const cells = Object.values(fields).map((control) => h("td", { "data-label": control.ariaLabel }, control));
    const row = h("tr", {}, cells, h("td", {}, remove));
    readers.set(row, () => {
      const agents = names("agent");
      const agent = agents.length > 1 ? agents : (agents[0] ?? null);
      const merge = agents.length > 1 ? step.merge : null;
      return { id: fields.id.value.trim(), task: fields.task.value, needs: names("needs"), agent, merge };
    });
    rows.append(row);
    return fields.task;
  }

  function unusedId() {
    const ids = read().steps.map((step) => step.id);
    let number = ids.length + 1;
    while (ids.includes(`step${number}`)) number += 1;
    return `step${number}`;
  }

  const read = () => ({ steps: [...rows.children].map((row) => readers.get(row)()) });
  JSON.parse(text).steps.forEach(addRow);
  const original = JSON.stringify(read());
  if (draft) {
    rows.replaceChildren();
    draft.steps.forEach(addRow);
  }
  const titles = h("tr", {}, ["Step id", "Task", "Needs", "Agent", ""].map((title) => h("th", {}, t(title))));
  const element = h(
    "div",
    { class: "tf-plan" },
    h("table", {}, h("thead", {}, titles), rows),
    button(t("+ Add step"), () => addRow({ id: unusedId(), task: "" }).focus(), { class: "tf-quiet" }),
  );
  return { element, isChanged: () => JSON.stringify(read()) !== original, read, typed: read };
}
