// What a person has typed and not yet sent. It lasts as long as the browser's tab, also through a reload.

export function draftOf(...place) {
  const key = JSON.stringify(["troupeflow", ...place]);
  const attempt = (work) => {
    try {
      return work();
    } catch {
      return null; // A sandboxed or full storage must not stop the editing.
    }
  };
  return {
    read: () => attempt(() => JSON.parse(sessionStorage.getItem(key))),
    save: (value) => attempt(() => sessionStorage.setItem(key, JSON.stringify(value))),
    clear: () => attempt(() => sessionStorage.removeItem(key)),
  };
}

// Fills a field from its draft, and saves each change.
export function keepTyped(field, draft) {
  field.value = draft.read() ?? field.value;
  field.addEventListener("input", () => draft.save(field.value));
  return field;
}
