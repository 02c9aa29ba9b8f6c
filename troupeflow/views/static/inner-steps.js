// The steps inside a step, such as a map's items, a page at a time.
import { badge, button, h } from "./dom.js";
import { t } from "./words.js";

export function innerSteps({ path, inside }, onSelect) {
  const { counts, only, total, start, size, rows } = inside;
  const filter = ([status, words]) =>
    button(words, () => onSelect({ step: path, only: status }), { "aria-pressed": String(status === only) });
  const turn = (label, to) =>
    button(t(label), () => onSelect({ step: path, only, start: to }), { disabled: to < 0 || to >= total });
  const row = (step) =>
    button(
      [badge(step.status, step.statusWords), h("span", { class: "tf-place" }, step.input || step.path), h("span", { class: "tf-start" }, step.result)],
      () => onSelect({ step: step.path }),
      { class: "tf-item", title: step.path },
    );
  return [
    counts.length > 1 && h("div", { class: "tf-actions" }, [["", t("All")], ...counts].map(filter)),
    total > size &&
      h("div", { class: "tf-actions" }, turn("Previous", start - size), turn("Next", start + size), t("{}–{} of {}", start + 1, start + rows.length, total)),
    rows.map(row),
  ];
}
