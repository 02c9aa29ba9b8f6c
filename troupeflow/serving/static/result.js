// A finished run's report or answer, with the passages that its searches returned.
import { runPath } from "./api.js";
import { checkedReport } from "./checked-report.js";
import { h } from "./dom.js";
import { t } from "./words.js";

export function resultView({ id, report, prose, sources }) {
  const article = report ? checkedReport(report) : h("div", { class: "tf-report" });
  if (!report) article.innerHTML = prose; // The server has sanitised it.
  const passage = ({ location, page, title, text }) =>
    h("li", {}, h("b", {}, [location, page && t("page {}", page), title].filter(Boolean).join(" · ")), h("p", {}, text));
  const found = h("details", {}, h("summary", {}, t("Passages found ({})", sources.length)), h("ul", {}, sources.map(passage)));
  const download = h("a", { href: runPath(id, "report"), download: "report.md", class: "download" }, t("Download"));
  return [download, article, sources.length > 0 && found];
}
