// Edits an object as a form, with a field for each property of its JSON Schema. It has the value editor's interface.
import { h } from "./dom.js";
import { TypedJson } from "./json.js";
import { createValueEditor } from "./value-editor.js";

export function createFormEditor(schema, given, draft) {
  const names = [...new Set([...Object.keys(schema?.properties ?? {}), ...Object.keys(given)])];
  const fields = names.map((name) => {
    const property = resolved(schema?.properties?.[name] ?? {}, schema);
    const editor = createFieldEditor(name, property, given[name], draft?.[name]);
    const title = h("b", {}, name, schema?.required?.includes(name) && " *");
    const help = property.description && h("small", { class: "tf-muted" }, property.description);
    return { name, editor, row: h("label", {}, title, editor.element, help) };
  });
  const each = (chosen, read) => Object.fromEntries(chosen.map(({ name, editor }) => [name, read(editor, name)]));
  const isGiven = ({ name, editor }) => editor.typed() !== "" || given[name]?.isJson === false;
  return {
    element: h("div", { class: "tf-form" }, fields.map(({ row }) => row)),
    isChanged: () => fields.some(({ editor }) => editor.isChanged()),
    typed: () => each(fields, (editor) => editor.typed()),
    read: () => each(fields.filter(isGiven), readField),
  };
}

function readField(editor, name) {
  try {
    return editor.read();
  } catch (error) {
    throw new Error(`${name}: ${error.message}`);
  }
}

// Without a reference, and without the null of an optional type.
function resolved(property, schema) {
  const options = property.anyOf?.filter((option) => option.type !== "null");
  const inner = options?.length === 1 ? options[0] : schema?.$defs?.[property.$ref?.split("/").pop()];
  return inner ? { ...resolved(inner, schema), ...property } : property;
}

export function createFieldEditor(label, property, value, draft) {
  const choices = property.enum ?? (property.type === "boolean" ? [true, false] : null);
  if (choices) return createChoiceEditor(label, choices, value, draft);
  const editor = createValueEditor(value ?? { text: "", isJson: property.type !== "string" }, label, draft, 1);
  if (property.default != null) editor.element.placeholder = JSON.stringify(property.default);
  return editor;
}

function createChoiceEditor(label, choices, value, draft) {
  const original = value ? (value.isJson ? value.text : JSON.stringify(value.text)) : "";
  const texts = [...new Set([...(value ? [] : [""]), ...choices.map((choice) => JSON.stringify(choice)), original])];
  const element = h("select", { "aria-label": label }, texts.map((text) => h("option", { value: text }, text && String(JSON.parse(text)))));
  element.value = draft ?? original;
  return { element, isChanged: () => element.value !== original, typed: () => element.value, read: () => new TypedJson(element.value) };
}
