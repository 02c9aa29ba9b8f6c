// A checked report, from the HTML file that `run.report("html")` gives. Each number opens its passage.
import { button, fill, h } from "./dom.js";
import { t } from "./words.js";

export function checkedReport(html) {
  const source = new DOMParser().parseFromString(html, "text/html");
  const passages = new Map([...source.querySelectorAll("aside")].map((aside) => [`#${aside.id}`, aside]));
  const opened = h("aside", { class: "tf-passage", role: "dialog", tabindex: -1, hidden: true });
  let opener = null;

  function open(link) {
    const [, ...parts] = passages.get(link.getAttribute("href")).cloneNode(true).childNodes; // Without its own way to close.
    fill(opened, button(t("Close"), close), parts);
    opened.ariaLabel = opened.querySelector("h3").textContent;
    opened.hidden = false;
    opener = link;
    opened.focus({ preventScroll: true });
  }

  function close() {
    opened.hidden = true;
    opener.focus({ preventScroll: true });
  }

  for (const link of source.querySelectorAll("a")) {
    const address = link.getAttribute("href");
    if (passages.has(address)) {
      link.addEventListener("click", (event) => (event.preventDefault(), open(link)));
    } else if (/^(https?|mailto):/i.test(address)) Object.assign(link, { target: "_blank", rel: "noopener noreferrer" });
    else link.removeAttribute("href");
  }
  for (const aside of passages.values()) aside.remove();
  opened.addEventListener("keydown", (event) => event.key === "Escape" && close());
  return h("div", { class: "tf-report", lang: source.documentElement.lang }, [...source.querySelector("main").childNodes], opened);
}
