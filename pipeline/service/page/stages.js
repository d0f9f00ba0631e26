// Each stage's busy share over the last few seconds. The busiest one sets the pace.

import { $, element, span } from "./shared.js";

const WINDOW = 5; // seconds
const IDLE = 0.02;
let history = [];

export function showStages(now) {
  history = [...history.filter(({ uptime }) => uptime < now.uptime), now];
  while (history.length > 2 && history[1].uptime < now.uptime - WINDOW) history.shift();
  const scopes = Object.keys(now.stats.scopes).map((name) => shares(name, history[0], now));
  const busiest = scopes.flat().reduce((a, b) => (b.share > a.share ? b : a));
  const bottleneck = busiest.share > IDLE ? busiest : null;
  $("bottleneck").textContent = bottleneck ? `bottleneck: ${busiest.scope} ${busiest.name}` : "idle";
  $("stages").replaceChildren(
    ...scopes.flatMap((stages) => [
      element("h3", {}, stages[0].scope),
      element("ol", {}, ...stages.map((stage) => cell(stage, stage === bottleneck))),
    ]),
  );
}

function shares(scope, then, now) {
  // `execute` only queues a run, so the device's own time stands for it.
  // A scope that was loaded later is missing from `then`.
  const busy = ({ stats: { scopes } }, name) =>
    (name === "execute" ? scopes[scope]?.device_busy : scopes[scope]?.stages[name].busy) ?? 0;
  const seconds = now.uptime - then.uptime || Infinity;
  return Object.entries(now.stats.scopes[scope].stages).map(([name, { queued }]) => {
    const share = Math.min((busy(now, name) - busy(then, name)) / seconds, 1);
    return { scope, name, queued, share };
  });
}

function cell({ name, share, queued }, isBottleneck) {
  return element(
    "li",
    { className: isBottleneck ? "bottleneck" : "" },
    span("name", name),
    element("b", {}, `${Math.round(share * 100)}%`),
    element("progress", { value: share, ariaLabel: `${name} busy` }),
    span("faint", `${queued} queued`),
  );
}
