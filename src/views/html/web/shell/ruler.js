// The sticky head of the rows: an overview of the whole run, the ticks, and the cursors.

const OVERVIEW_HEIGHT = 30;
const RULER_HEIGHT = 24;

const ruler = {
  /** Whether ticks show the wall clock. */
  wall: false,
  /**
   * Draws the run's outline.
   * @type {((pen: CanvasRenderingContext2D) => void) | null}
   */
  outline: null,
};

/**
 * The x of a time on the overview.
 * @param {number} time
 */
function overviewX(time) {
  return axis.left + ((time - axis.first) / (axis.last - axis.first)) * (axis.right - axis.left);
}

/** @param {number} time @param {number} step */
function tickLabel(time, step) {
  if (!ruler.wall) return Math.abs(time) < step / 2 ? "0" : formatElapsed(time, step);
  const [day, clock] = formatWall(time, step).split(" ");
  if (step < 60) return clock;
  return clock.startsWith("00:00") || step >= 86400 ? day : clock.slice(0, 5);
}

function rulerTicks() {
  const letters = tickLabel(axis.to, axis.perPixel() * 80).length;
  const room = Math.max(80, letters * 7 + 24);
  const origin = ruler.wall ? axis.wallOrigin ?? 0 : 0;
  const zone = ruler.wall ? new Date((origin + axis.from) * 1000).getTimezoneOffset() * 60 : 0;
  return timeTicks(axis.from, axis.to, axis.perPixel() * room, origin - zone);
}

function drawTicks() {
  const pen = freshPen(/** @type {HTMLCanvasElement} */ (byId("ticks")), axis.width, RULER_HEIGHT);
  const { step, times } = rulerTicks();
  pen.textAlign = "center";
  for (const time of times) {
    const x = Math.round(axis.x(time));
    const label = tickLabel(time, step);
    const half = pen.measureText(label).width / 2;
    pen.fillStyle = theme.border;
    pen.fillRect(x, RULER_HEIGHT - 5, 1, 5);
    pen.fillStyle = theme.muted;
    if (x >= half && x + half <= axis.width) pen.fillText(label, x, 11);
  }
}

function drawOverview() {
  const canvas = /** @type {HTMLCanvasElement} */ (byId("overview"));
  const pen = freshPen(canvas, axis.width, OVERVIEW_HEIGHT);
  pen.fillStyle = theme.raised;
  pen.fillRect(axis.left, 0, axis.right - axis.left, OVERVIEW_HEIGHT);
  ruler.outline?.(pen);
  if (!axis.zoomed()) return;
  const left = Math.round(overviewX(axis.from));
  const right = Math.max(left + 1, Math.round(overviewX(axis.to)));
  pen.fillStyle = theme.surface;
  pen.globalAlpha = 0.6;
  pen.fillRect(axis.left, 0, left - axis.left, OVERVIEW_HEIGHT);
  pen.fillRect(right, 0, axis.right - right, OVERVIEW_HEIGHT);
  pen.globalAlpha = 1;
  pen.strokeStyle = pen.fillStyle = theme.accent;
  pen.strokeRect(left + 0.5, 0.5, right - left - 1, OVERVIEW_HEIGHT - 1);
  for (const x of [left - 3, right]) pen.fillRect(x, 7, 3, OVERVIEW_HEIGHT - 14);
}

/** @param {string} id @param {number | null} time */
function placeCursor(id, time) {
  const line = byId(id);
  const flag = byId(`${id}-flag`);
  line.hidden = flag.hidden = time == null || time < axis.from || time > axis.to;
  if (time == null || line.hidden) return;
  const x = Math.round(axis.x(time));
  const label = ruler.wall ? formatWall(time) : formatElapsed(time);
  const half = label.length * 3.5 + 6;
  line.style.transform = `translateX(${x}px)`;
  flag.style.transform = `translateX(${clamp(x, half, axis.width - half)}px) translateX(-50%)`;
  setText(flag, label);
}

function placeHighlight() {
  const [from, to] = axis.highlight ?? [Infinity, Infinity];
  for (const band of [byId("highlight"), byId("highlight-bar")]) {
    band.hidden = from > axis.to || to < axis.from;
    if (band.hidden) continue;
    const left = Math.round(Math.max(axis.left, axis.x(from)));
    band.style.transform = `translateX(${left}px)`;
    band.style.borderLeftWidth = from < axis.from ? "0" : "";
    band.style.borderRightWidth = to > axis.to ? "0" : "";
    band.style.width = `${Math.max(2, Math.min(axis.right, axis.x(to)) - left)}px`;
  }
}

function rangeWords() {
  const length = formatDuration(axis.to - axis.from);
  return axis.zoomed() || axis.first > 0
    ? `${formatElapsed(axis.from)} to ${formatElapsed(axis.to)} (${length})`
    : `The whole run (${length})`;
}

/** @param {boolean} moved Whether more than the cursors may have changed. */
function drawRuler(moved) {
  if (moved) {
    drawTicks();
    drawOverview();
  }
  // Any new text makes the browser go through the whole page, which a zoom's frames cannot afford.
  if (!axis.settling || !axis.zoomed()) setText(byId("range"), rangeWords());
  placeCursor("crosshair", axis.crosshair);
  placeCursor("chosen", axis.chosen);
  placeHighlight();
}

function measureAxis() {
  const width = byId("page").clientWidth - 2; // within the border
  const narrow = width < 720;
  axis.width = Math.max(width, 200);
  axis.left = narrow ? 68 : 132;
  axis.right = axis.width - (narrow ? 56 : 76);
  byId("page").style.setProperty("--gutter", `${axis.left}px`);
}

function startRuler() {
  measureAxis();
  let measured = `${axis.width} ${devicePixelRatio}`;
  const resized = () => {
    measureAxis();
    const now = `${axis.width} ${devicePixelRatio}`;
    if (now === measured) return;
    measured = now;
    reloadRows();
    emit("resize");
  };
  new ResizeObserver(resized).observe(byId("page"));
  addEventListener("resize", resized);
  byId("clock").addEventListener("click", () => {
    ruler.wall = !ruler.wall;
    byId("clock").setAttribute("aria-pressed", String(ruler.wall));
    redraw();
  });
}
