// The typed state, a key at a time.
import { chip, h } from "./dom.js";
import { t } from "./words.js";

export function stateRows(rows) {
  return rows.map(({ key, type, text, written }) =>
    h(
      "div",
      { class: "tf-key" },
      h("div", { class: "tf-actions" }, h("b", {}, key), h("span", { class: "tf-muted tf-code" }, type), written && chip(t("written here"), "violet")),
      h("div", { class: "tf-text tf-code" }, text),
    ),
  );
}
