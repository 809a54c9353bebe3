// Turns the graphs of `heap` or `profile` into a tree of boxes. docs/flames.md has their shape.

/**
 * @typedef {{name: string | null, file: string | null, line: number | null, module: string | null,
 *     users: boolean, blamed_for: string | null}} FlameFrame
 * @typedef {{owner: string, measure: string, slot?: number, total: number, calls: number[],
 *     amounts: number[]}} FlameData
 * @typedef {{id: string, label: string, rank: number | null, pid: number | null, suspect: boolean,
 *     followed?: boolean}} FlameOwner
 * @typedef {{unit: string, measures: string[], owners: FlameOwner[], graphs: FlameData[],
 *     frames: FlameFrame[], calls: {frame: number[], caller: number[]}, edges_s?: number[],
 *     at_peak?: boolean, several_peaks?: boolean, at_s?: number | null, from_s?: number,
 *     to_s?: number, scopes_are_totals?: boolean}} FlameAnswer
 */

class FlameBox {
  /**
   * @param {FlameBox | null} parent
   * @param {string} label
   * @param {FlameFrame | null} frame Null for the root.
   * @param {boolean} folded It stands for a library's calls, which show once it is zoomed to.
   */
  constructor(parent, label, frame, folded = false) {
    this.parent = parent;
    this.label = label;
    this.frame = frame;
    this.folded = folded;
    /** Tells it from its siblings, in any answer. */
    this.key = folded ? label : `${label}\n${frame?.file}\n${frame?.module}`;
    this.total = 0;
    this.own = 0;
    /** @type {Map<string, FlameBox>} */
    this.byKey = new Map();
    /** @type {FlameBox[] | null} */
    this.sorted = null;
    /** Whether a search found it, and whether it found anything beneath it. */
    this.found = false;
    this.leadsToFound = false;
  }

  /** @param {string} label @param {FlameFrame} frame @param {boolean} folded */
  child(label, frame, folded = false) {
    const box = new FlameBox(this, label, frame, folded);
    const known = this.byKey.get(box.key);
    if (!known) this.byKey.set(box.key, box);
    return known ?? box;
  }

  /** The widest first. */
  children() {
    this.sorted ??= [...this.byKey.values()].sort((a, b) => b.total - a.total);
    return this.sorted;
  }

  /**
   * From the root to itself.
   * @returns {FlameBox[]}
   */
  path() {
    return [...(this.parent?.path() ?? []), this];
  }
}

/** @param {FlameFrame} frame */
function framePlace(frame) {
  const path = frame.file ?? frame.module;
  return path && `${path}${frame.line ? `:${frame.line}` : ""}`;
}

/** @param {FlameFrame} frame */
function frameLabel(frame) {
  const place = framePlace(frame);
  if (!place) return frame.name ?? "no stack recorded";
  return `${frame.name ?? "?"} · ${shortPath(place)}`;
}

/** @param {FlameFrame} frame */
function isImporting(frame) {
  return Boolean(frame.file?.startsWith("<frozen importlib"));
}

/**
 * Of a library's calls, by the first of them.
 * @param {FlameFrame} frame
 */
function foldedLabel(frame) {
  if (isImporting(frame)) return "imports";
  const library = shortPath(frame.module ?? frame.file ?? "").replace(/^<frozen |[/.>].*/g, "");
  return `${library} · ${frame.name ?? "?"}`;
}

/** @param {FlameFrame} frame */
function staysUnfolded(frame) {
  return frame.users || frame.blamed_for != null || !framePlace(frame);
}

/**
 * Without any, folding would leave nothing to see.
 * @param {FlameAnswer} answer @param {FlameData[]} graphs
 */
function hasUsersCode({ frames, calls }, graphs) {
  /** @type {(call: number) => boolean} */
  const leadsThrough = (call) =>
    call > 0 && (frames[calls.frame[call]].users || leadsThrough(calls.caller[call]));
  return graphs.some((graph) => graph.calls.some(leadsThrough));
}

/**
 * Adds graphs up. With `fold`, a library's frames between two of the user's are left out, and
 * those after the last become one box, in which the import system's own are left out.
 * @param {FlameAnswer} answer @param {FlameData[]} graphs @param {boolean} fold
 */
function buildBoxes(answer, graphs, fold) {
  const { frames, calls } = answer;
  const root = new FlameBox(null, "all", null);
  const boxes = new Map([[0, root]]);
  /** @type {string[]} */
  const labels = [];
  const isKept = (/** @type {number} */ call) =>
    !call || !fold || staysUnfolded(frames[calls.frame[call]]);
  /** @type {(call: number) => FlameBox} */
  const boxOf = (call) => {
    let box = boxes.get(call);
    if (box) return box;
    const frame = frames[calls.frame[call]];
    let caller = calls.caller[call];
    while (isKept(call) && !isKept(caller)) caller = calls.caller[caller];
    box = boxOf(caller);
    if (!isKept(call) && isKept(caller)) box = box.child(foldedLabel(frame), frame, true);
    if (isKept(call) || !isImporting(frame))
      box = box.child((labels[calls.frame[call]] ??= frameLabel(frame)), frame);
    boxes.set(call, box);
    return box;
  };
  for (const graph of graphs)
    graph.calls.forEach((call, i) => (boxOf(call).own += graph.amounts[i]));
  /** @type {(box: FlameBox) => number} */
  const addUp = (box) => {
    box.total = box.own;
    for (const child of box.byKey.values()) box.total += addUp(child);
    return box.total;
  };
  addUp(root);
  return root;
}

/**
 * Marks the boxes whose name or place has the text. Returns what they hold, counted once.
 * @param {FlameBox} box @param {string} text In lower case.
 * @returns {number}
 */
function searchBoxes(box, text) {
  const { frame } = box;
  const words = frame && text ? `${box.label}\n${box.folded ? "" : framePlace(frame) ?? ""}` : "";
  let within = 0;
  for (const child of box.byKey.values()) within += searchBoxes(child, text);
  box.found = Boolean(words) && words.toLowerCase().includes(text);
  box.leadsToFound = within > 0;
  return box.found ? box.total : within;
}

/**
 * The widest box that a finding blames.
 * @param {FlameBox} box
 * @returns {FlameBox | null}
 */
function blamedBox(box) {
  if (box.frame?.blamed_for && !box.folded) return box;
  let widest = null;
  for (const child of box.byKey.values()) {
    const found = blamedBox(child);
    if (found && found.total > (widest?.total ?? 0)) widest = found;
  }
  return widest;
}
