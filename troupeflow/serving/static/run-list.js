// Earlier runs, newest first, a page at a time. A fork stands under its parent.
import { ask, linkTo } from "./api.js";
import { button, chip, h, redrawing, runBadge } from "./dom.js";
import { language, t } from "./words.js";

const PAGE = 30;
const MOST_A_REQUEST = 500;

function linkContent(run) {
  const when = new Date(run.created * 1000).toLocaleString(language === "zh" ? "zh" : [], { dateStyle: "short", timeStyle: "short" });
  return [h("span", { class: "task" }, run.task), runBadge(run), run.parent && chip(t("fork"), "violet"), h("small", { class: "tf-muted" }, when)];
}

export function createRunList() {
  const list = h("ul");
  const more = button(t("Show older"), () => ((wanted += PAGE), refresh()), { hidden: true });
  const empty = h("p", { class: "tf-muted", hidden: true }, t("None yet."));
  const rows = new Map();
  let wanted = PAGE;
  let current = null;
  let asked = 0;
  let answered = 0;

  function newRow(run) {
    const link = redrawing(h("a", { href: linkTo(run.id), title: run.task }), linkContent);
    const forks = h("ul");
    return { link, forks, item: h("li", {}, link.element, forks) };
  }

  function show(runs) {
    const ids = new Set(runs.map((run) => run.id));
    for (const [id, row] of rows) if (!ids.has(id) && rows.delete(id)) row.item.remove();
    const placed = new Map();
    // Oldest first, so that a parent is there before its forks.
    for (const run of runs.toReversed()) {
      const holder = placed.has(rows.get(run.parent)?.forks) ? rows.get(run.parent).forks : list;
      const row = rows.get(run.id) ?? newRow(run);
      rows.set(run.id, row);
      row.link.show(run);
      // A row that is in its place is not moved, which would take the keyboard's focus away.
      const older = placed.get(holder) ?? null;
      if (row.item.parentNode !== holder || row.item.nextSibling !== older) holder.insertBefore(row.item, older);
      placed.set(holder, row.item).set(row.forks, null);
    }
    choose(current);
    empty.hidden = runs.length > 0;
  }

  async function refresh() {
    const number = ++asked;
    const runs = [];
    let before = null;
    do {
      const limit = Math.min(wanted - runs.length, MOST_A_REQUEST);
      const page = await ask(`runs?${new URLSearchParams({ limit, ...(before && { before }) })}`).catch(() => null);
      if (!page || number < answered) return;
      runs.push(...page.runs);
      before = page.next;
    } while (before && runs.length < wanted);
    answered = number;
    show(runs);
    more.hidden = !before;
  }

  function choose(id) {
    current = id;
    for (const [each, { link }] of rows) link.element.ariaCurrent = each === id ? "page" : null;
  }

  return { elements: [list, empty, more], refresh, choose };
}
