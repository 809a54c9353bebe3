// The row of stacks: dumps, crashes, other tools' backtraces, and periodic samples once zoomed in.

const LISTED_STACKS = 40;
const SAMPLES_PER_PIXEL = 4;

/**
 * @typedef {{time_s: number, reason: string, state: string | null, host: string | null,
 *     rank: number | null, pid: number | null, tid: number | null, stack: number}} Sample
 * @typedef {{function: string | null, file: string | null, line: number | null,
 *     module: string | null, offset: number | null}} StackCall
 * @typedef {{samples: Sample[], periodic_from_s: number, left_out: number, frames: StackCall[][],
 *     stacks: {place: string, blamed: number | null, frames: number[]}[]}} StacksAnswer
 */

/** By their weight. */
const SAMPLE_REASONS = new Map([
  ["sample", "Sample"], ["backtrace", "Backtrace"], ["dump", "Dump of all threads"],
  ["gpu_oom", "Out of GPU memory"], ["crash", "Crash"],
]);

/** @param {StackCall} call */
function callPlace({ file, line, module, offset }) {
  if (file) return line ? `${file}:${line}` : file;
  return (module ?? "") + (module && offset ? `+0x${offset.toString(16)}` : "");
}

/**
 * Innermost first. The line that findings would name stands out.
 * @param {StacksAnswer} answer @param {number} index
 */
function stackList(answer, index) {
  const { frames, blamed } = answer.stacks[index];
  const innermost = frames.indexOf(blamed ?? -1);
  return el("ol", { class: "stack mono" }, ...frames.flatMap((frame, i) =>
    answer.frames[frame].map((call) => el("li", i === innermost ? { class: "blamed" } : {},
      call.function ?? "?", " ",
      el("span", { class: "muted" }, callPlace(call))))));
}

/**
 * The stack that came with a crash or a GPU's lack of memory.
 * @param {Mark} mark
 */
async function stackOfMark({ kind, time_s: time, pid }) {
  if (!SAMPLE_REASONS.has(kind)) return null;
  const range = { from: Math.max(time - 1e-3, 0), to: time + 1e-3 };
  /** @type {StacksAnswer | null} */
  const answer = await wholeAnswer("stacks", range);
  const sample = answer?.samples.find((one) =>
    one.reason === kind && one.pid === pid && Math.abs(one.time_s - time) < 1e-6);
  return answer && sample ? stackList(answer, sample.stack) : null;
}

/** @param {Sample} sample */
function sampleWeight(sample) {
  const reason = [...SAMPLE_REASONS.keys()].indexOf(sample.reason);
  return 4 * reason + 2 * Number(sample.tid === sample.pid) + Number(sample.state === "running");
}

/** @param {Sample} sample */
function sampleOrigin(sample) {
  const { tid, pid, state, reason } = sample;
  const thread = tid == null ? "" : tid === pid ? "main thread" : `thread ${tid}`;
  return [SAMPLE_REASONS.get(reason), momentWords(sample.time_s), ownerWords(sample), thread,
    reason !== "crash" && state].filter(Boolean).join(" · ");
}

/**
 * Threads in the same place are listed together, and the most telling first.
 * @param {StacksAnswer} answer @param {Sample[]} samples
 */
function openStacks(answer, samples) {
  /** @type {Map<number, Sample[]>} */
  const alike = new Map();
  for (const sample of samples.sort((a, b) => sampleWeight(b) - sampleWeight(a))) {
    if (!alike.has(sample.stack)) alike.set(sample.stack, []);
    alike.get(sample.stack)?.push(sample);
  }
  const entries = [...alike].slice(0, LISTED_STACKS).map(([stack, group], i) => {
    const ranks = [...new Set(group.flatMap(({ rank }) => rank ?? []))].sort((a, b) => a - b);
    const more = group.length > 1 ? `, and ${formatCount(group.length - 1)} more` : "";
    const named = ranks.length > 8 ? `${ranks.length} ranks` : `ranks ${ranks.join(", ")}`;
    return el("details", i < 2 ? { class: "moment", open: "" } : { class: "moment" },
      el("summary", {}, el("strong", {}, answer.stacks[stack].place), " ",
        el("span", { class: "muted" }, sampleOrigin(group[0]), more,
          ranks.length > 1 && ` in ${named}`)),
      stackList(answer, stack));
  });
  const rest = alike.size - entries.length;
  showPopup(`${counted(samples.length, "stack")} at ${momentWords(samples[0].time_s)}`,
    ...entries, rest ? `${formatCount(rest)} more. Zoom in to see them.` : "");
}

/**
 * Periodic samples would only be a solid line, until there are few in view.
 * @param {StacksAnswer} answer
 */
function shownSamples({ samples, periodic_from_s: since }) {
  const inView = samples.filter(({ reason, time_s: time }) =>
    reason === "sample" && time >= axis.from && time <= axis.to);
  const whole = since <= axis.from + axis.perPixel();
  const few = axis.zoomed() && whole && inView.length <= SAMPLES_PER_PIXEL * axis.width;
  return samples.filter(({ reason }) => few || reason !== "sample")
    .sort((a, b) => a.time_s - b.time_s);
}

/** @param {StacksAnswer} answer */
function samplesHint({ samples, periodic_from_s: since }) {
  if (!source.served && since > axis.from + axis.perPixel())
    return `Zoom in after ${formatElapsed(since)} to see samples`;
  const any = samples.some(({ time_s: time }) => time >= axis.from && time <= axis.to);
  return any ? "Zoom in to see samples" : "";
}

function addStacks() {
  /** @type {StacksAnswer} */
  let shown;
  const weights = new WeakMap();
  const row = new MarkRow({
    title: "Stacks",
    place: 3,
    weight: (/** @type {Sample} */ sample) =>
      weights.get(sample) ?? weights.set(sample, sampleWeight(sample)).get(sample),
    look: ({ reason }) => ({
      shape: { sample: "dot", backtrace: "ring", dump: "ring" }[reason] ?? "disc",
      colour: { sample: theme.muted, backtrace: theme.accent, dump: theme.warning }[reason] ??
        theme.danger,
    }),
    tip: (samples, lead) => el("div", {},
      el("h3", {}, shown.stacks[lead.stack].place),
      el("p", { class: "muted" }, sampleOrigin(lead)),
      el("p", { class: "note" }, `Click to open ${counted(samples.length, "stack")}.`)),
    open: (samples) => openStacks(shown, samples),
  });
  return followMoments("stacks",
    (points) => ({ limit: SAMPLES_PER_PIXEL * Math.ceil(Math.min(points, 1500)) }),
    (/** @type {StacksAnswer} */ answer) => {
      shown = answer;
      row.hint = samplesHint(answer);
      const samples = shownSamples(answer);
      row.set(samples, answer.samples.length > 0);
    },
    () => false);
}
