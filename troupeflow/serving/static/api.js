// The server, by addresses relative to the page, so that it works wherever the app is mounted.
import { toJson } from "./json.js";
import { t } from "./words.js";

const MOST_TRIES = 4;

export const linkTo = (id) => `#${new URLSearchParams({ run: id })}`;
export const runPath = (id, suffix) => `runs/${encodeURIComponent(id)}/${suffix}`;

function unreachable() {
  throw new Error(t("The server cannot be reached."));
}

// Gives the answer's JSON, or throws the server's own words with its `status`. A body makes it a POST.
export async function ask(path, body, tries = 1) {
  const post = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: toJson(body) };
  const response = await fetch(path, post).catch(unreachable);
  // A request over the rate limit has done nothing, so it is safe to send again. A full queue asks for a longer wait.
  if (response.status === 429 && response.headers.get("Retry-After") === "1" && tries < MOST_TRIES) {
    await new Promise((done) => setTimeout(done, 1000));
    return ask(path, body, tries + 1);
  }
  if (response.status === 204) return {};
  // A server that stops may have sent the status, and not the rest.
  if (response.ok) return response.json().catch(unreachable);
  const answer = await response.json().catch(() => ({}));
  throw Object.assign(new Error(answer.detail ?? t("The server answered {}.", response.status)), { status: response.status });
}

export function openSocket(id, after) {
  const url = new URL(runPath(id, `events?after=${after}`), location.href);
  url.protocol = url.protocol.replace("http", "ws");
  return new WebSocket(url);
}
