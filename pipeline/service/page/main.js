import { search } from "./search.js";
import { $, call, element, get, notify, reported, showList, span } from "./shared.js";
import { showStages } from "./stages.js";
import { follow, remember, showFrame, showJob } from "./viewer.js";

const REFRESH = 500; // milliseconds
const JOBS_SHOWN = 30;

/** A lone image is read at once. Anything else becomes a job, and is stored. */
async function read(files) {
  for (const file of files) {
    const body = new FormData();
    body.append("file", file);
    notify(`Sending ${file.name}…`);
    const send = async (path) => (await call(path, { method: "POST", body })).json();
    const isLoneImage = files.length === 1 && file.type.startsWith("image/");
    const frame = isLoneImage && (await send("v1/ocr").catch(unlessSeveralPictures));
    if (frame) {
      showFrame(frame, file);
    } else {
      const job = await send("v1/jobs");
      remember(job, file);
      await showJob(job);
    }
    notify("");
  }
}

function unlessSeveralPictures(error) {
  if (error.status !== 415) throw error;
}

async function download(job, format) {
  const response = await call(`v1/jobs/${job.id}/records?format=${format}`);
  const href = URL.createObjectURL(await response.blob());
  element("a", { href, download: `${job.source.split("/").pop()}.${format}` }).click();
  URL.revokeObjectURL(href);
}

const button = (label, action, className = "") =>
  element("button", { onclick: reported(action), className }, label);

function jobItem(job) {
  const active = ["queued", "running"].includes(job.state);
  const own = job.unit === "seconds" ? ["srt", "ass"] : job.has_original ? ["pdf"] : [];
  const formats = ["txt", "md", "jsonl", "csv", ...own];
  const actions = active
    ? [element("progress"), button("Cancel", () => call(`v1/jobs/${job.id}`, { method: "DELETE" }))]
    : formats.map((format) => button(format, () => download(job, format)));
  const name = button(job.source, async () => showJob(await get(`v1/jobs/${job.id}`)), "text link");
  return element(
    "li",
    { id: `job-${job.id}` },
    element("div", { className: "row" }, name, ...actions, span(`badge ${job.state}`, job.state)),
    job.error && span("failed", job.error),
    job.warning && span("failed", job.warning),
  );
}

function showJobs(jobs) {
  // Progress is set apart, or a button would be redrawn under the pointer.
  const steady = ({ id, source, state, unit, error, warning }) =>
    ({ id, source, state, unit, error, warning });
  showList($("jobs"), jobs.map(steady), jobItem);
  for (const { id, progress } of jobs.filter((job) => job.progress !== null)) {
    $(`job-${id}`).querySelector("progress")?.setAttribute("value", progress);
  }
}

function cameraItem({ source, connected, problem, lag, dropped, showing, recent }) {
  const line = (className) => ({ text }) => span(`line ${className}`, text);
  return element(
    "li",
    {},
    element(
      "div",
      { className: "row" },
      element("b", { className: "text" }, source),
      connected && span("faint", `lag ${lag.toFixed(1)} s, ${dropped} dropped`),
      span(`badge ${connected ? "done" : "failed"}`, connected ? "live" : "offline"),
    ),
    !connected && span("failed", problem ?? "connecting"),
    element("div", {}, ...(showing.length ? showing.map(line("")) : recent.map(line("faint")))),
  );
}

function showHealth(problem) {
  $("health").textContent = problem ?? "ready";
  $("health").className = `badge ${problem ? "failed" : "done"}`;
}

async function refresh() {
  const paths = ["v1/status", "v1/cameras", `v1/jobs?limit=${JOBS_SHOWN}`];
  const [status, cameras, jobs] = await Promise.all(paths.map(get));
  const { running, queued } = status.jobs;
  showHealth(status.problem);
  $("device").textContent = status.stats.device;
  $("waiting").textContent = running + queued ? `${running} running, ${queued} queued` : "";
  showStages(status);
  showList($("cameras"), cameras, cameraItem);
  showJobs(jobs);
  await follow(jobs);
}

const take = reported(read);
$("file").onchange = ({ target }) => take([...target.files]).then(() => (target.value = ""));
document.onpaste = ({ clipboardData }) => take([...clipboardData.files]);
document.ondragover = (event) => event.preventDefault();
document.ondrop = (event) => {
  event.preventDefault();
  take([...event.dataTransfer.files]);
};
$("query").oninput = reported(() => search());
$("older").onclick = reported(() => search($("older").value));

for (;;) {
  if (!document.hidden) await refresh().catch(() => showHealth("the service does not answer"));
  await new Promise((resolve) => setTimeout(resolve, REFRESH));
}
