// What a panel is given. A panel is a function of the run, listed in main.js. It adds rows to the
// time axis or blocks below it, and adds nothing if it has no data. It can also use, in shell/:
//   source.js    source.served, .live, .has(part), .part(name), .ask(document, params), latest()
//   axis.js      axis.from, .to, .left, .right, .chosen, .x(time), .time(x), zoomTo(), choose()
//   theme.js     theme.text, .muted, .grid, .font…, seriesColour(), nameColour()
//   units.js     formatValue(), formatBytes(), formatDuration(), formatElapsed(), formatWall()
//   dom.js       el(), setText(), button(), pairs(), swatch(), clamp(), bisect(), fitText()
//   overlays.js  showTooltip(), hideTooltip(), showPopup(), announce()
// and the classes of page.css: muted, mono, note, toolbar, scroller, number.

/**
 * @typedef {{label: string, text: string}} Labelled
 * @typedef {{id: string, label: string, unit: string, role: string, host?: string | null,
 *     rank?: number | null, gpu?: number | null, peak?: number | null, suspect?: boolean,
 *     part?: string | null}} SeriesInfo
 * @typedef {{id: string, title: string, section: string, kind: string, folded: boolean,
 *     series: SeriesInfo[], limits: {label: string, value: number, unit: string}[]}} ChartInfo
 * @typedef {{kind: string, confidence: string, summary: string, details: Labelled[],
 *     advice: string | null, minor: boolean, rank: number | null,
 *     file: string | null, line: number | null,
 *     stack?: {file: string?, line: number?, function: string?, module: string?}[],
 *     from_s: number | null, to_s: number | null, at_s: number | null, chart: string | null,
 *     series: string[]}} Finding
 * @typedef {{title: string, status: string, exit_code?: number | null, live: boolean,
 *     from_s: number, to_s: number,
 *     wall_origin_s: number | null, verdict: {headline: string, lines: Labelled[]},
 *     facts: Labelled[], findings: Finding[], notes: string[], charts: ChartInfo[],
 *     heat: {id: string, title: string, unit: string}[]}} Run
 */

/**
 * A row on the time axis. Its canvas is as wide as the page: time runs from axis.left to
 * axis.right, and the margins are for labels. All sizes are CSS pixels. Rows in view are
 * drawn and loaded at once, and the others when the page is idle.
 * @typedef {object} RowOptions
 * @property {string} section The foldable section that holds it, made when first named.
 * @property {number} [order] Sections are sorted by this: charts have 0 to 99. Default 100.
 * @property {boolean} [folded] Whether a new section starts folded.
 * @property {string} title For screen readers, and shown above the canvas unless `bare`.
 * @property {boolean} [bare]
 * @property {number} height
 * @property {(pen: CanvasRenderingContext2D, row: Row) => void} draw Draws what it has, at once,
 *     on a cleared canvas with grid lines. Chosen time, crosshair and selection are added for it.
 * @property {(from: number, to: number, points: number) => Promise<unknown>} [load] Fetches
 *     detail when the range or the run has changed. One call at a time; a redraw follows.
 * @property {(x: number, y: number) => Node | null} [hover] The tooltip at a point of the canvas.
 * @property {(x: number, y: number) => boolean} [click] True if it took the click; otherwise the
 *     click chooses a time.
 * @property {(x: number, y: number) => boolean} [doubleClick] Likewise; otherwise it zooms in.
 * @property {(event: KeyboardEvent) => boolean} [key] While it has the focus. True if it took it.
 */

/**
 * @typedef {"range" | "chosen" | "run" | "theme" | "resize" | "cleared"} PageEvent `range` comes
 *     once zooming has paused, `run` when a live run has grown, and `cleared` on Escape.
 * @type {Map<PageEvent, (() => unknown)[]>}
 */
const pageListeners = new Map();

/** @param {PageEvent} event @param {() => unknown} listener */
function listen(event, listener) {
  pageListeners.set(event, [...(pageListeners.get(event) ?? []), listener]);
}

/** @param {PageEvent} event */
function emit(event) {
  for (const listener of pageListeners.get(event) ?? []) guarded(listener);
}

/**
 * Runs a panel's work so that its failure costs no other panel.
 * @param {() => unknown} work
 */
async function guarded(work) {
  try {
    await work();
  } catch (error) {
    if (!(error instanceof ServerGone)) reportError(error);
  }
}

/** @param {RowOptions} options */
function addRow(options) {
  const { section, order = 100, folded = false } = options;
  return new Row(options, sectionOf(byId("rows"), section, order, folded));
}

/**
 * Adds a foldable block below the rows, and returns it to be filled. `tools` is in its heading.
 * @param {string} title
 * @param {number} order Blocks are sorted by this.
 */
function addBlock(title, order) {
  return sectionOf(byId("blocks"), title, order, false);
}
