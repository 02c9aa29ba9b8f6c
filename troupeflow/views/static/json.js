// JSON goes to the host as it was typed. Parsed here, 1.0 would become 1 and a long number would be rounded.
import { t } from "./words.js";

export class TypedJson {
  constructor(text) {
    try {
      JSON.parse(text.replaceAll(/\b(NaN|Infinity)\b/g, "0")); // Python writes and reads these two.
    } catch (error) {
      throw new Error(t("This value is edited as JSON: {}", error.message));
    }
    this.text = text;
  }
}

export function toJson(value) {
  if (value instanceof TypedJson) return value.text;
  if (value?.constructor !== Object) return JSON.stringify(value);
  const given = Object.entries(value).filter(([, item]) => item !== undefined);
  return `{${given.map(([key, item]) => `${JSON.stringify(key)}:${toJson(item)}`)}}`;
}
