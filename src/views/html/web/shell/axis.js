// The one time axis that all rows share. Times are seconds since the run's start.

const SETTLE_MS = 120;

const axis = {
  /** The whole run. */
  first: 0,
  last: 1,
  /** What is in view. */
  from: 0,
  to: 1,
  /** The x of `from` and of `to` on a row's canvas, and that canvas's width. */
  left: 0,
  right: 1,
  width: 1,
  /**
   * The time that was clicked.
   * @type {number | null}
   */
  chosen: null,
  /**
   * The time under the pointer.
   * @type {number | null}
   */
  crosshair: null,
  /**
   * What is being dragged over, or a finding's evidence.
   * @type {[number, number] | null}
   */
  highlight: null,
  /** @type {number | null} */
  wallOrigin: null,
  /** Whether scales fit the values in view, instead of starting at zero. */
  fitted: false,
  settling: 0,

  /** @param {number} time */
  x(time) {
    return this.left + ((time - this.from) / (this.to - this.from)) * (this.right - this.left);
  },
  /** @param {number} x */
  time(x) {
    return this.from + (x - this.left) * this.perPixel();
  },
  perPixel() {
    return (this.to - this.from) / (this.right - this.left);
  },
  zoomed() {
    return this.from > this.first || this.to < this.last;
  },
};

/** A microsecond, or as little as a double can still divide among the pixels. */
function shortestRange() {
  return Math.max(1e-6, Math.abs(axis.last) * 1e-11);
}

/**
 * Shows a range, moved or cut to lie within the run.
 * @param {number} from @param {number} to
 */
function zoomTo(from, to) {
  if (!Number.isFinite(to - from)) return;
  const whole = axis.last - axis.first;
  const length = Math.min(Math.max(to - from, shortestRange()), whole);
  axis.from = clamp((from + to - length) / 2, axis.first, axis.last - length);
  axis.to = axis.from >= axis.last - length ? axis.last : axis.from + length;
  reloadRows();
  if (axis.settling) clearTimeout(axis.settling);
  else countWork(1);
  axis.settling = setTimeout(() => {
    axis.settling = 0;
    emit("range");
    redrawCursors();
    countWork(-1);
  }, SETTLE_MS);
}

/** @param {number} factor Below 1 zooms in. @param {number} around The time that stays put. */
function zoomBy(factor, around) {
  const allowed = Math.max(factor, shortestRange() / (axis.to - axis.from));
  zoomTo(around - (around - axis.from) * allowed, around + (axis.to - around) * allowed);
}

/** @param {number} seconds */
function panBy(seconds) {
  zoomTo(axis.from + seconds, axis.to + seconds);
}

/**
 * Sets the chosen time, and pans to it if it is out of view.
 * @param {number | null} time
 */
function choose(time) {
  axis.chosen = time == null ? null : clamp(time, axis.first, axis.last);
  if (axis.chosen != null && (axis.chosen < axis.from || axis.chosen > axis.to))
    panBy(axis.chosen - (axis.from + axis.to) / 2);
  redrawCursors();
  emit("chosen");
}

const CLOCK_STEPS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800]
  .concat([1, 2, 3, 6, 12].map((hours) => hours * 3600));

/**
 * The least of 1, 2, 5, 10, 20… (or a tenth of them…) that is at least this.
 * @param {number} least
 */
function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
}

/**
 * Round times in a range, at least `least` apart.
 * @param {number} from @param {number} to @param {number} least @param {number} offset
 */
function timeTicks(from, to, least, offset = 0) {
  const days = 86400 * roundStep(Math.max(1, least / 86400));
  const step = least < 1 ? roundStep(least) : CLOCK_STEPS.find((one) => one >= least) ?? days;
  const shift = offset % step;
  const first = Math.ceil((from + shift) / step);
  const count = clamp(Math.floor((to + shift) / step) - first + 1, 0, 200);
  return { step, times: Array.from({ length: count }, (_, i) => (first + i) * step - shift) };
}
