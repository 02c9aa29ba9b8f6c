// A run's graph or timeline, drawn in Python, whose steps can be chosen by mouse or keyboard.
import { h } from "./dom.js";

export function createGraph({ onSelect }) {
  const element = h("div", { class: "tf-graph", onclick: choose, onkeydown: press });
  let markup = "";
  let selected = null;
  let upNext = [];

  const steps = () => [...element.querySelectorAll("[data-step]")];

  // A replaced step and its successor can have one path.
  const isSelected = ({ dataset }) => dataset.step === selected?.path && dataset.until === selected.until?.toString();

  function choose(event) {
    const { step, until } = event.target.closest("[data-step]")?.dataset ?? {};
    if (step !== undefined) onSelect({ step, ...(until && { until: Number(until) }) });
  }

  function press(event) {
    const move = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1 }[event.key];
    if (event.key === "Enter" || event.key === " ") choose(event);
    else if (move) steps()[steps().indexOf(event.target) + move]?.focus();
    else return;
    event.preventDefault();
  }

  function highlight() {
    for (const step of steps()) {
      step.setAttribute("aria-pressed", isSelected(step));
      step.classList.toggle("tf-next", upNext.includes(step.dataset.step));
    }
    for (const link of element.querySelectorAll(".tf-link")) {
      link.classList.toggle("tf-chosen", [link.dataset.from, link.dataset.to].includes(selected?.path || null));
    }
  }

  function reveal() {
    const frame = element.getBoundingClientRect();
    const boxes = steps().filter(isSelected).map((step) => step.getBoundingClientRect());
    const isSeen = (box) => box.left >= frame.left && box.right <= frame.right && box.top >= frame.top && box.bottom <= frame.bottom;
    if (boxes.length === 0 || boxes.some(isSeen)) return;
    element.scrollBy(boxes[0].left - frame.left - frame.width / 3, boxes[0].top - frame.top - frame.height / 3);
  }

  function draw(svg) {
    const focused = element.contains(document.activeElement) ? document.activeElement.dataset.step : undefined;
    const { scrollLeft, scrollTop } = element;
    const picture = new DOMParser().parseFromString(svg, "image/svg+xml").documentElement;
    element.replaceChildren(picture);
    // It shrinks to fit while it stays legible, and then scrolls.
    picture.style.minWidth = `${picture.getAttribute("width") * 0.7}px`;
    element.scrollTo(scrollLeft, scrollTop);
    steps().find((step) => step.dataset.step === focused)?.focus({ preventScroll: true });
  }

  // A picture redrawn between press and release would swallow the click.
  let isPressed = false;
  let drawn = "";
  function catchUp() {
    if (!isPressed && drawn !== markup) draw((drawn = markup));
    highlight();
  }
  element.addEventListener("pointerdown", () => (isPressed = true));
  for (const type of ["pointerup", "pointercancel", "pointerleave"]) {
    element.addEventListener(type, () => {
      isPressed = false;
      setTimeout(catchUp);
    });
  }

  return {
    element,
    show(svg, next = []) {
      markup = svg;
      upNext = next;
      catchUp();
    },
    select(step) {
      const isNew = step?.path !== selected?.path;
      selected = step;
      highlight();
      // Opening a step narrows the picture, which can push that step out of sight.
      if (isNew) requestAnimationFrame(reveal);
    },
  };
}
