// The answer to `interrupt()`: a form if it has a schema, and otherwise text or JSON. It has the value editor's interface.
import { h } from "./dom.js";
import { createFieldEditor, createFormEditor } from "./form-editor.js";
import { TypedJson } from "./json.js";
import { createValueEditor } from "./value-editor.js";
import { t } from "./words.js";

export function createAnswerEditor(schema, draft) {
  if (schema?.properties) return createFormEditor(schema, {}, draft);
  if (schema) return createFieldEditor(t("Your answer"), schema, undefined, draft);
  const editor = createValueEditor({ text: "", isJson: false }, t("Your answer"), draft?.text, 2);
  const asJson = h("input", { type: "checkbox", checked: draft?.isJson });
  return {
    element: h("div", {}, editor.element, h("label", { class: "tf-muted" }, asJson, t("as JSON"))),
    isChanged: editor.isChanged,
    typed: () => ({ text: editor.typed(), isJson: asJson.checked }),
    read: () => (asJson.checked ? new TypedJson(editor.read()) : editor.read()),
  };
}
