// One image's or one job's text beside its boxes, over the picture if the browser has it.

import { $, call, clock, element, span } from "./shared.js";

const MOST_LINES = 2000;
const dropped = new Map(); // by job; the service keeps no pictures
let shown = null;

export const remember = (job, file) => dropped.set(job.id, file);

export function showFrame(frame, file) {
  shown = null;
  open(frame.source, file, "img");
  list([frame]);
}

export async function showJob(job) {
  const file = dropped.get(job.id);
  shown = { id: job.id };
  open(job.source, file, file?.type.startsWith("video/") ? "video" : "img");
  await follow([job]);
}

/** Keeps up with the job that is shown. */
export async function follow(jobs) {
  const mine = shown;
  const job = jobs.find(({ id }) => id === mine?.id);
  if (!job || mine.full || job.records === mine.records) return;
  mine.records = job.records;
  const records = await firstRecords(job);
  mine.full = records.length >= MOST_LINES;
  if (mine === shown) list(records);
}

async function firstRecords(job) {
  const { body } = await call(`v1/jobs/${job.id}/records`);
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  const lines = [""];
  while (lines.length <= MOST_LINES) {
    const { value, done } = await reader.read();
    if (done) break;
    lines.push(...(lines.pop() + value).split("\n"));
  }
  await reader.cancel();
  return lines.slice(0, -1).map((line) => JSON.parse(line));
}

function open(title, file, tag) {
  $("viewer").hidden = false;
  $("viewer-title").textContent = title;
  URL.revokeObjectURL($("picture").querySelector("img, video")?.src);
  $("picture").replaceChildren();
  $("lines").replaceChildren();
  if (!file) return;
  const media = element(tag, { src: URL.createObjectURL(file), alt: title });
  // A video's controls would cover its subtitles.
  $("picture").onpointerenter = () => (media.controls = true);
  $("picture").onpointerleave = ({ pointerType }) => (media.controls = pointerType !== "mouse");
  media.onerror = () => media.remove(); // such as a PDF: its boxes are drawn on a blank page
  $("picture").append(media);
}

function list(records) {
  const paged = records.some(({ index }) => index > 0);
  const rows = records.flatMap((record) => rowsOf(record, paged));
  const nodes = rows.slice(0, MOST_LINES).map((row) => {
    const node = element("li", { tabIndex: 0 }, span("faint", row.place), span(row.kind, row.text));
    node.onfocus = () => select(row);
    node.onmouseenter = () => row.record.type === "frame" && select(row);
    return (row.node = node);
  });
  if (rows.length >= MOST_LINES) nodes.push(element("li", {}, "Download the job for the rest."));
  $("lines").replaceChildren(...nodes);

  const video = $("picture").querySelector("video");
  const ofFrame = (frame) => rows.filter(({ record }) => record === frame);
  const showMoment = () => {
    const now = video.currentTime;
    const visible = rows.filter(({ record }) => record.start <= now && now < record.end);
    draw({ width: video.videoWidth, height: video.videoHeight }, visible);
  };
  function select(row) {
    const { record } = row;
    if (record.type === "frame") draw(record, ofFrame(record), row);
    else if (video && row.box) video.currentTime = (record.start + record.end) / 2;
  }
  if (video) video.ontimeupdate = showMoment;
  else if (records[0]?.type === "frame") draw(records[0], ofFrame(records[0]));
}

function rowsOf(record, paged) {
  if (record.type === "error") return [{ record, text: record.message, kind: "failed" }];
  if (record.type === "span") return [{ ...record, record, place: clock(record.start) }];
  if (record.type !== "frame") return [];
  const place = record.time === null ? paged && `p. ${record.index + 1}` : clock(record.time);
  const unread = (record.unread ?? []).map((box) => ({ box, text: "Not read", kind: "faint" }));
  const lines = [...record.lines, ...unread];
  if (record.warning) lines.unshift({ text: record.warning, kind: "failed" });
  if (!lines.length) lines.push({ text: "No text", kind: "faint" });
  return lines.map((line) => ({ ...line, record, place }));
}

function draw({ width, height }, rows, chosen) {
  const boxes = shape("svg", { viewBox: `0 0 ${width} ${height}` });
  for (const row of rows.filter(({ box }) => box)) {
    const box = shape("polygon", { points: row.box.join(" "), class: row === chosen && "chosen" });
    const textContent = row.score === undefined ? row.text : `${row.text} (${row.score})`;
    box.append(Object.assign(shape("title"), { textContent }));
    box.onclick = () => row.node?.focus();
    boxes.append(box, lettering(row));
  }
  $("picture").querySelector("svg")?.remove();
  $("picture").append(boxes);
}

/** Shown only where there is no picture. */
function lettering({ text, box: [[x, y], [rightX, rightY], , [belowX, belowY]] }) {
  const size = Math.hypot(belowX - x, belowY - y);
  const turn = (Math.atan2(rightY - y, rightX - x) * 180) / Math.PI;
  const node = shape("text", {
    transform: `translate(${x} ${y}) rotate(${turn}) translate(0 ${0.75 * size})`,
    "font-size": 0.75 * size,
    textLength: Math.hypot(rightX - x, rightY - y),
    lengthAdjust: "spacingAndGlyphs",
  });
  return Object.assign(node, { textContent: text });
}

function shape(tag, attributes = {}) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value || "");
  return node;
}
