// The server, by addresses relative to the page, so that it works wherever the app is mounted.
import { toJson } from "./json.js";
import { t } from "./words.js";

export const linkTo = (id) => `#${new URLSearchParams({ run: id })}`;
export const runPath = (id, suffix) => `runs/${encodeURIComponent(id)}/${suffix}`;

// Gives the answer's JSON, or throws the server's own words with its `status`. A body makes it a POST.
export async function ask(path, body) {
  const post = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: toJson(body) };
  const response = await fetch(path, post).catch(() => {
    throw new Error(t("The server cannot be reached."));
  });
  const answer = await response.json().catch(() => ({}));
  if (response.ok) return answer;
  throw Object.assign(new Error(answer.detail ?? t("The server answered {}.", response.status)), { status: response.status });
}

export function openSocket(id, after) {
  const url = new URL(runPath(id, `events?after=${after}`), location.href);
  url.protocol = url.protocol.replace("http", "ws");
  return new WebSocket(url);
}
