import { $, clock, element, get, span } from "./shared.js";

const AT_ONCE = 20;
let latest = 0;

export async function search(before) {
  const mine = ++latest;
  const q = $("query").value.trim();
  const query = new URLSearchParams({ q, limit: AT_ONCE, ...(before && { before }) });
  const hits = q ? await get(`v1/search?${query}`) : [];
  if (mine !== latest) return;
  $("hits")[before ? "append" : "replaceChildren"](...hits.map((hit) => hitItem(hit, q)));
  $("hits").dataset.empty = q ? "Nothing found." : "";
  $("older").hidden = hits.length < AT_ONCE;
  $("older").value = hits.at(-1)?.number;
}

function hitItem(hit, query) {
  const moment = hit.time === null ? `page ${hit.page}` : clock(hit.time);
  const when = hit.shown_at ? new Date(hit.shown_at).toLocaleString() : moment;
  return element(
    "li",
    { className: "row" },
    element("span", { className: "text" }, ...marked(hit.text, query)),
    span("faint source", hit.source),
    span("faint", when),
  );
}

function marked(text, query) {
  const words = query.split(/\s+/).map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  const parts = text.split(new RegExp(`(${words.join("|")})`, "i"));
  return parts.map((part, index) => (index % 2 ? element("mark", {}, part) : part));
}
