// Calls to the service, and elements. Recognised text and names only ever become text nodes.

export const $ = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(Boolean));
  return node;
}

export const span = (className, text) => element("span", { className }, text);

/** Redraws only the items that changed, so that focus and selections survive. */
export function showList(list, items, draw) {
  const old = new Map([...list.children].map((node) => [node.shows, node]));
  const nodes = items.map((item) => {
    const shows = JSON.stringify(item);
    const node = old.get(shows) ?? Object.assign(draw(item), { shows });
    old.delete(shows);
    return node;
  });
  const kept = new Set(nodes);
  for (const node of [...list.children]) if (!kept.has(node)) node.remove();
  nodes.forEach((node, index) => {
    if (list.children[index] !== node) list.insertBefore(node, list.children[index]);
  });
}

export function clock(seconds) {
  const hours = Math.floor(seconds / 3600);
  return (hours ? `${hours}:` : "") + new Date(seconds * 1000).toISOString().slice(14, 21);
}

export function notify(message, failed = false) {
  Object.assign($("notice"), { textContent: message, className: failed ? "failed" : "faint" });
}

/** A handler whose failure is shown. */
export const reported = (action) => (...given) =>
  action(...given).catch((error) => notify(error.message, true));

// The token travels in a header only: a URL would be logged, and a cookie goes to every port.
export async function call(path, options = {}) {
  for (;;) {
    const token = sessionStorage.getItem("token");
    const headers = token ? { Authorization: `Bearer ${token}` } : {};
    const response = await fetch(path, { ...options, headers });
    if (response.ok) return response;
    if (response.status !== 401) {
      const { detail } = await response.json().catch(() => ({}));
      const message = typeof detail === "string" ? detail : response.statusText;
      throw Object.assign(new Error(message), { status: response.status });
    }
    if (token === sessionStorage.getItem("token")) await askForToken(Boolean(token));
  }
}

export const get = async (path) => (await call(path)).json();

function askForToken(refused) {
  $("refused").hidden = !refused;
  if (!$("login").open) $("login").showModal();
  return new Promise((resolve) => $("login").addEventListener("close", resolve, { once: true }));
}

$("login").addEventListener("submit", () => sessionStorage.setItem("token", $("token").value));
