// A fork beside its parent: why each step ran again, what that saved, and what came out differently.
import { button, h } from "./dom.js";
import { t } from "./words.js";

export function comparison({ reruns, moreReruns, saved, diff }, onSelect) {
  const differences = h("div");
  differences.innerHTML = diff ?? ""; // Python has escaped its text.
  const reason = ([path, why]) => h("li", {}, button(path, () => onSelect({ step: path }), { class: "tf-quiet" }), t(why));
  return [
    h("div", { class: "tf-label" }, t("Why each step ran again")),
    h("ul", { class: "tf-reruns" }, reruns.map(reason), moreReruns > 0 && h("li", {}, t("… and {} more", moreReruns))),
    reruns.length === 0 && h("div", { class: "tf-muted" }, t("No step has run again yet.")),
    h("p", { class: "tf-green" }, t("Saved by this fork: {}", saved)),
    differences,
  ];
}
