// One run on show: follows its events, redraws it, and carries out its buttons.
import { ask, openSocket, runPath } from "./api.js";
import { draftOf } from "./drafts.js";
import { createRunView } from "./run-view.js";
import { language } from "./words.js";

const MS_BETWEEN_DRAWINGS = 120;
const MS_BETWEEN_LOOKS = 1000;

export function followRun(id, { onPanels, onOpen, onMissing }) {
  const view = createRunView({ send });
  const selection = draftOf(id, "selection");
  let selected = selection.read();
  let streams = Object.create(null);
  let version = "";
  let socket = null;
  let isStale = false;
  let isDrawing = false;
  let isClosed = false;
  let isCutOff = false;
  let isOver = false;
  let isNewStep = false;

  async function send({ type, ...body }) {
    view.showProblem("");
    try {
      if (type === "select") select(body.step === null ? null : body);
      else if (type === "open") onOpen(body.run);
      else if (type === "fork") openFork((await ask(runPath(id, "fork"), body)).id);
      else await ask(runPath(id, type), body);
      return true;
    } catch (error) {
      view.showProblem(error.message);
      return false;
    } finally {
      redraw();
    }
  }

  function select(choice) {
    selection.save((selected = choice));
    isNewStep = true;
  }

  function openFork(forkId) {
    draftOf(forkId, "selection").save(selected);
    onOpen(forkId);
  }

  async function redraw() {
    isStale = true;
    if (isDrawing) return;
    isDrawing = true;
    while (isStale && !isClosed) {
      isStale = false;
      const started = performance.now();
      await draw();
      // Drawing a large run leaves it at least half the server's time.
      const rest = Math.min(Math.max(MS_BETWEEN_DRAWINGS, performance.now() - started), MS_BETWEEN_LOOKS);
      await new Promise((done) => setTimeout(done, rest));
    }
    isDrawing = false;
  }

  async function draw() {
    try {
      const choice = selected;
      const query = new URLSearchParams({ run_id: id, lang: language, since: version, new_step: isNewStep, ...choice });
      const panels = await ask(`panels?${query}`);
      if (isClosed) return;
      if (isCutOff) view.showProblem("");
      isCutOff = false;
      if (panels.run) show(panels);
      if ("step" in panels && choice === selected) {
        view.showStep(panels.step);
        isNewStep = false;
      }
    } catch (error) {
      if (error.status === 404) return close(), onMissing();
      // A server that has started again may have other limits.
      [isCutOff, version] = [true, ""];
      view.showProblem(error.message);
    }
  }

  function show(panels) {
    view.showRun(panels.run);
    version = panels.version;
    onPanels(panels);
    isOver = ["done", "failed", "cancelled"].includes(panels.run.status) && !panels.run.queued;
    if (!socket && !isOver) listen(panels.seq);
  }

  function listen(after) {
    socket = openSocket(id, after);
    socket.onmessage = ({ data }) => {
      const event = JSON.parse(data);
      const path = event.step ?? "";
      if (event.type === "token") streams[path] = (streams[path] ?? "") + event.text;
      else delete streams[path];
      view.showStreams(streams);
      if (event.type !== "token") redraw();
    };
    socket.onclose = () => {
      [socket, version] = [null, isOver ? version : ""];
      view.showStreams((streams = Object.create(null)));
    };
  }

  function close() {
    isClosed = true;
    clearInterval(looking);
    socket?.close();
  }

  // No event tells of a prompt, a driver's death, or another tab that resumes a run which had ended.
  const looking = setInterval(() => document.hidden || redraw(), MS_BETWEEN_LOOKS);
  redraw();
  return { element: view.element, close };
}
