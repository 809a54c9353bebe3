// The rows of events and of the job's own marks.

const LISTED_MARKS = 100;

/**
 * @typedef {{time_s: number, kind: string, text: string, count: number, host: string | null,
 *     rank: number | null, pid: number | null, gpu: number | null,
 *     attributes: Record<string, any>}} Mark
 */

const FATAL_MARKS = ["killed", "failed", "crash", "gpu_oom", "gpu_fault", "oom_kill"];
const BYTE_ATTRIBUTES = new Set([
  "bytes", "limit", "requested", "device_free", "largest_free", "private", "allocated", "released",
]);

/** @param {Mark} mark */
function markWeight({ kind }) {
  return FATAL_MARKS.includes(kind) ? 2 + FATAL_MARKS.indexOf(kind) : Number(kind === "alert");
}

/** @param {Mark} mark */
function markLook(mark) {
  const text = mark.text.slice(0, 120);
  const weight = markWeight(mark);
  if (mark.kind === "mark") return { shape: "flag", colour: theme.accent, text };
  if (weight > 1) return { shape: "diamond", colour: theme.danger, text };
  return weight ? { shape: "triangle", colour: theme.warning, text }
    : { shape: "square", colour: theme.muted, text };
}

/** @param {string} key @param {any} value @returns {[string, string]} */
function markAttribute(key, value) {
  const label = key.replaceAll("_", " ");
  if (typeof value !== "number") return [label, String(value)];
  if (BYTE_ATTRIBUTES.has(key)) return [label, formatBytes(value)];
  if (key === "bytes_per_s") return ["growth", formatValue(value, key)];
  if (key === "time_left" || key.startsWith("time_")) return [label, formatDuration(value / 1e9)];
  if (key === "since" || key === "retry") return [label, momentWords(value)];
  const isAddress = key === "address" || key === "stack_pointer";
  return [label, isAddress ? `0x${value.toString(16)}` : String(value)];
}

/** @param {Mark} mark */
function markOrigin(mark) {
  const others = mark.count > 1 && `and ${formatCount(mark.count - 1)} more like it`;
  return [momentWords(mark.time_s), ownerWords(mark), mark.gpu != null && `GPU ${mark.gpu}`, others]
    .filter(Boolean).join(" · ");
}

/** @param {Mark[]} marks @param {Mark} lead */
function markTip(marks, lead) {
  const more = marks.length > 1 ? `${formatCount(marks.length - 1)} more here. ` : "";
  return el("div", {},
    el("p", {}, shortDetail(lead.text)),
    el("p", { class: "muted" }, markOrigin(lead)),
    el("p", { class: "note" }, `${more}Click to open.`));
}

/** @param {Mark} mark @param {boolean} first */
async function markEntry(mark, first) {
  const said = ["text", "kind", "message", "exception", "pid", "proven"];
  const attributes = Object.entries(mark.attributes).filter(([key]) => !said.includes(key));
  return el("article", { class: "moment" },
    el("pre", {}, mark.text),
    el("p", { class: "muted" }, markOrigin(mark)),
    pairs(attributes.map(([key, value]) => markAttribute(key, value))),
    first && (await stackOfMark(mark)));
}

/** @param {Mark[]} marks @param {Mark} lead */
async function openMarks(marks, lead) {
  const listed = [lead, ...marks.filter((mark) => mark !== lead)].slice(0, LISTED_MARKS);
  const entries = await Promise.all(listed.map((mark, i) => markEntry(mark, i < 4)));
  const rest = marks.length - listed.length;
  const noun = lead.kind === "mark" ? "mark" : "event";
  showPopup(`${counted(marks.length, noun)} at ${momentWords(lead.time_s)}`,
    ...entries, rest ? `${formatCount(rest)} more. Zoom in to see them.` : "");
}

function addMarks() {
  const kind = { weight: markWeight, look: markLook, tip: markTip, open: openMarks };
  const events = new MarkRow({ title: "Alerts and endings", place: 0, ...kind });
  const own = new MarkRow({ title: "Marks", place: 1, ...kind });
  return followMoments("marks", () => ({}),
    (/** @type {{marks: Mark[]}} */ { marks }) => {
      events.set(marks.filter((mark) => mark.kind !== "mark"));
      own.set(marks.filter((mark) => mark.kind === "mark"));
    },
    ({ marks }) => marks.every((mark) => mark.count === 1));
}
