// The blocks of the two flame graphs: which graphs each shows, and the words that say so.

/**
 * @typedef {{graphs: FlameData[], caption: string}} FlameChoice
 * @typedef {object} FlameKind
 * @property {string} name Of its document.
 * @property {string} title
 * @property {number} order
 * @property {PageEvent} follows
 * @property {() => Record<string, number | null>} query For the server.
 * @property {(answer: FlameAnswer, graphs: FlameData[], owner: FlameOwner, measure: string)
 *     => FlameChoice} choose Among the graphs of one owner and measure.
 */

const MEASURE_NAMES = new Map([
  ["host", "Host"], ["gpu", "GPU"], ["wall", "Wall"], ["cpu", "CPU"], ["scopes", "Scopes"],
]);
const ONLY_SERVED = "This page keeps nothing else for it, but floodline serve does.";

/** @param {number} time */
function flameTime(time) {
  return formatElapsed(time, Math.min(1, axis.perPixel()));
}

/** @param {FlameAnswer} answer @param {string} measure */
function peakWords({ at_s: time, several_peaks: several }, measure) {
  if (measure === "gpu") return "with each process at its fullest";
  if (several) return "with each host at its peak";
  return `at the peak${time == null ? "" : `, ${flameTime(time)}`}`;
}

/** @type {FlameKind["choose"]} */
function chooseHeap(answer, graphs, owner, measure) {
  const { chosen } = axis;
  const first = graphs.filter((graph) => !graph.slot);
  const peak = peakWords(answer, measure);
  if (!answer.at_peak) return { graphs, caption: `at ${flameTime(answer.at_s ?? 0)}.` };
  if (chosen == null || source.served)
    return { graphs: first, caption: `${peak}. Click the timeline for another moment.` };
  const edges = owner.followed ? answer.edges_s : null;
  if (!edges) return { graphs: first, caption: `${peak}. ${ONLY_SERVED}` };
  // A later moment could be after the process has died.
  const slot = clamp(bisect(edges, chosen) - 1, 1, edges.length - 1);
  const which = edges[slot] > chosen ? "the first" : `the last by ${flameTime(chosen)}`;
  const peakAt = measure === "host" ? answer.at_s ?? NaN : NaN;
  // A spike may be gone by the next stored moment, and a click seldom hits it exactly.
  if (Math.abs(peakAt - chosen) <= 3 * axis.perPixel())
    return { graphs: first, caption: `${peak}.` };
  const nearest = `: of the moments in this page, ${which}.`;
  if (peakAt <= chosen && (peakAt >= edges[slot] || edges[slot] > chosen))
    return { graphs: first, caption: `${peak}${nearest}` };
  const when = slot < edges.length - 1 ? `at ${flameTime(edges[slot])}` : "as the recording ends";
  // A slot in which nothing changed has no graph.
  const held = graphs.filter((graph) => graph.slot && graph.slot <= slot).slice(-1);
  return { graphs: held, caption: `${when}${nearest}` };
}

/** @type {FlameKind["choose"]} */
function chooseTime(answer, graphs, owner, measure) {
  const what = { scopes: "in scopes", cpu: "running" }[measure] ?? "running or waiting";
  const say = (/** @type {string} */ when) => `${what}, summed over threads, ${when}`;
  const between = (/** @type {number} */ from, /** @type {number} */ to) =>
    `from ${flameTime(from)} to ${flameTime(to)}`;
  const whole = (/** @type {string} */ why) =>
    ({ graphs: graphs.filter(({ slot }) => !slot), caption: say(`in the whole run. ${why}`) });
  const edges = owner.followed ? answer.edges_s : null;
  if (measure === "scopes" && answer.scopes_are_totals)
    return whole("This is self time by stage: the spans were thinned, or are too many to nest.");
  if (!axis.zoomed()) return whole("Zoom the timeline for a part.");
  if (source.served)
    return { graphs, caption: say(`${between(answer.from_s ?? 0, answer.to_s ?? 0)}.`) };
  if (!edges) return whole(ONLY_SERVED);
  const half = (edges[1] - edges[0]) / 2;
  const middle = clamp(bisect(edges, (axis.from + axis.to) / 2), 1, edges.length - 1);
  const from = clamp(bisect(edges, axis.from + half) - 1, 0, middle - 1);
  const to = clamp(bisect(edges, axis.to + half) - 1, middle, edges.length - 1);
  return {
    graphs: graphs.filter(({ slot }) => slot && slot > from && slot <= to),
    caption: say(`${between(edges[from], edges[to])}: the nearest range in this page.`),
  };
}

class FlameBlock {
  /** @param {FlameKind} kind @param {() => unknown} reload */
  constructor(kind, reload) {
    this.kind = kind;
    this.graph = new FlameGraph(kind.title);
    /** @type {FlameAnswer | null} */
    this.answer = null;
    /** @type {string | null} */
    this.measure = null;
    this.folds = true;
    this.listed = "";
    this.owners = el("select", { "aria-label": `Whose: ${kind.title}` });
    this.owners.addEventListener("change", reload);
    this.measures = el("span", { class: "toolbar", role: "group", "aria-label": "Measure" });
    this.fold = button("Fold libraries", () => {
      this.folds = !this.folds;
      this.graph.zoom = [];
      this.render();
    });
    this.blamed = button("⚑ Blamed line", () => {
      this.graph.zoomTo(blamedBox(this.graph.root) ?? this.graph.root);
    }, { title: "Zoom to the line that a finding blames" });
    this.caption = el("p", { class: "caption" });
    this.key = el("span", { class: "key note" },
      swatch("var(--fill-0)"), "your code", swatch("var(--border)"), "libraries");
    const { body, tools } = addBlock(kind.title, kind.order);
    const { graph } = this;
    tools.append(el("div", { class: "toolbar flame-tools", "data-tools": kind.name }, graph.matches,
      graph.search, this.blamed, this.fold, this.measures, this.owners));
    body.append(el("div", { class: "flame", "data-flame": kind.name },
      this.caption, el("div", { class: "above" }, graph.crumbs, this.key), graph.element));
  }

  /** @param {FlameAnswer} answer */
  show(answer) {
    const { owners, measures } = answer;
    const listed = [...measures, ...owners.map(({ id }) => id)].join();
    this.answer = answer;
    if (listed !== this.listed) {
      const chosen = owners.find(({ id }) => id === this.owners.value) ?? owners[0];
      const [job, ...parts] = owners;
      const option = (/** @type {FlameOwner} */ { id, label, suspect }) =>
        el("option", { value: id }, `${suspect ? "⚑ " : ""}${label}`);
      parts.sort((a, b) => Number(b.suspect) - Number(a.suspect));
      this.owners.replaceChildren(...[job, ...parts].map(option));
      this.owners.value = chosen.id;
      this.owners.hidden = !parts.length;
      this.measures.replaceChildren(...measures.map((measure) =>
        button(MEASURE_NAMES.get(measure) ?? measure, () => {
          this.measure = measure;
          this.render();
        }, { "data-measure": measure })));
      this.measures.hidden = measures.length < 2;
      this.listed = listed;
    }
    this.render();
  }

  render() {
    const { answer, graph } = this;
    if (!answer) return;
    const measure = answer.measures.find((each) => each === this.measure) ?? answer.measures[0];
    const owner = answer.owners.find(({ id }) => id === this.owners.value) ?? answer.owners[0];
    const its = answer.graphs.filter((each) => each.owner === owner.id && each.measure === measure);
    const { graphs, caption } = this.kind.choose(answer, its, owner, measure);
    const ofScopes = measure === "scopes";
    const canFold = !ofScopes && hasUsersCode(answer, graphs);
    const root = buildBoxes(answer, graphs, canFold && this.folds);
    const amount = root.total > 0 ? formatValue(root.total, answer.unit) : "Nothing";
    const where = answer.unit !== "bytes" ? "" : measure === "gpu" ? "live on GPUs " : "live ";
    const sampled = root.total > 0 && !ofScopes && measure !== "gpu";
    this.caption.replaceChildren(el("strong", {}, `${sampled ? "About " : ""}${amount} `),
      where, caption, sampled ? el("span", { class: "muted" }, " An estimate, from samples.") : "");
    for (const each of this.measures.querySelectorAll("button"))
      each.setAttribute("aria-pressed", String(each.dataset.measure === measure));
    this.fold.setAttribute("aria-pressed", String(this.folds));
    this.fold.hidden = !canFold;
    this.key.hidden = ofScopes || !root.total;
    this.blamed.hidden = ofScopes || !blamedBox(root);
    graph.crumbs.hidden = !root.total;
    graph.show(root, answer.unit, ofScopes);
  }
}

/** @param {FlameKind} kind @param {string | null} measure To begin with, if the run has it. */
async function addFlameBlock(kind, measure) {
  /** @type {FlameBlock | undefined} */
  let block;
  const ask = () => source.ask(kind.name, { ...kind.query(), ids: block?.owners.value });
  const load = latest(async () => {
    const answer = await (source.served ? ask() : source.part(kind.name));
    if (!answer?.measures.length) return;
    block ??= Object.assign(new FlameBlock(kind, load), { measure });
    block.show(answer);
  });
  listen(kind.follows, () => block && load());
  refreshSlowly(load);
  await load();
}

/** @param {Run} run */
function addHeapFlames(run) {
  return addFlameBlock({
    name: "heap", title: "Live heap", order: 10, follows: "chosen", choose: chooseHeap,
    query: () => ({ at: axis.chosen }),
  }, run.findings[0]?.kind.startsWith("gpu_") ? "gpu" : null);
}

function addTimeFlames() {
  return addFlameBlock({
    name: "profile", title: "Where the time went", order: 20, follows: "range", choose: chooseTime,
    query: () => (axis.zoomed() ? { from: axis.from, to: axis.to } : { from: null, to: null }),
  }, null);
}
