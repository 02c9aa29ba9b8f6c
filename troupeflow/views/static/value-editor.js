// Edits a value: text as text, and anything else as JSON.
//
// Every editor has `element`, `isChanged()`, `read()`, which throws an Error that says what is wrong, and `typed()`,
// whose result it takes back as `draft`.
import { h } from "./dom.js";
import { TypedJson } from "./json.js";

export function createValueEditor({ text, isJson }, label, draft, fewestRows = 3) {
  const rows = Math.min(14, Math.max(fewestRows, text.split("\n").length, Math.ceil(text.length / 60)));
  const element = h("textarea", { class: isJson && "tf-code", rows, spellcheck: "false", "aria-label": label });
  element.value = text;
  const original = element.value;
  element.value = draft ?? original;
  const isChanged = () => element.value !== original;
  // A text box rewrites line ends.
  const current = () => (isChanged() ? element.value : text);
  return { element, isChanged, typed: () => element.value, read: () => (isJson ? new TypedJson(current()) : current()) };
}
