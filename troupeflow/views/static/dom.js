// Builds elements. Children that are strings become text, never markup.
import { t } from "./words.js";

export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, ...children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

// Fills `element` with `draw(data)` only when the data has changed, so that focus and selection stay.
export function redrawing(element, draw) {
  let shown;
  return { element, show: (data) => shown !== (shown = JSON.stringify(data)) && fill(element, draw(data)) };
}

// The second click of a double click would repeat the action, or press whatever has taken the button's place.
export function ignoreSecondClicks(element) {
  function ignore(event) {
    if (event.detail !== 2 || !event.target.closest("button")) return;
    event.preventDefault();
    event.stopPropagation();
  }
  element.addEventListener("click", ignore, { capture: true });
}

export function button(label, onclick, attributes = {}) {
  return h("button", { type: "button", onclick, ...attributes }, label);
}

const STATUS_TONES = {
  done: "green",
  running: "blue",
  failed: "red",
  paused: "amber",
  waiting: "amber",
  undone: "amber",
  edited: "violet",
  inherited: "teal",
};

export function chip(words, tone = "muted") {
  return h("span", { class: `tf-chip tf-${tone}` }, words);
}

export function badge(status, words) {
  return chip(words, STATUS_TONES[status]);
}

export function runBadge({ status, queued, pausing }) {
  return queued ? chip(t("queued")) : pausing ? badge("paused", t("pausing")) : badge(status, t(status));
}

export function notice(words, tone) {
  return h("div", { class: `tf-notice tf-${tone}`, role: tone === "red" ? "alert" : null }, words);
}
