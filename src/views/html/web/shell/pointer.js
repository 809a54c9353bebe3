// The mouse, the wheel and fingers on the rows and on the overview.

const DRAG_PIXELS = 4;

/**
 * Where the pointer rests on a row.
 * @type {{row: Row, event: MouseEvent} | null}
 */
let resting = null;

/** @param {MouseEvent} event */
function pointerX(event) {
  return event.clientX - byId("rows").getBoundingClientRect().left;
}

/** @param {MouseEvent} event */
function pointerTime(event) {
  return clamp(axis.time(pointerX(event)), axis.from, axis.to);
}

/** @param {Row} row @param {MouseEvent} event @returns {[number, number]} */
function pointOn(row, event) {
  return [pointerX(event), event.clientY - row.canvas.getBoundingClientRect().top];
}

/** @param {Event} event */
function rowAt(event) {
  return rowOfCanvas.get(/** @type {Element} */ (event.target));
}

/** @param {MouseEvent} event */
function hoverAt(event) {
  const row = rowAt(event);
  const x = pointerX(event);
  const onAxis = event.target instanceof HTMLCanvasElement && event.target.id !== "overview";
  axis.crosshair = onAxis && x >= axis.left && x <= axis.right ? axis.time(x) : null;
  resting = row ? { row, event } : null;
  const content = row?.options.hover?.(...pointOn(row, event));
  if (content) showTooltip(content, event.clientX, event.clientY);
  else hideTooltip();
  redrawCursors();
}

function stopHovering() {
  axis.crosshair = resting = null;
  hideTooltip();
  redrawCursors();
}

/**
 * Follows a press. `drop` is called at its end, unless the browser took it for scrolling.
 * @param {PointerEvent} press
 * @param {(event: PointerEvent) => void} drag
 * @param {(event: PointerEvent, dragged: boolean) => void} drop
 */
function followPress(press, drag, drop) {
  const target = /** @type {HTMLElement} */ (press.target);
  const over = new AbortController();
  const options = { signal: over.signal };
  let dragged = false;
  target.setPointerCapture(press.pointerId);
  target.addEventListener("pointermove", (event) => {
    event.stopPropagation();
    dragged ||= Math.abs(event.clientX - press.clientX) > DRAG_PIXELS;
    if (dragged && event.isPrimary) drag(event);
  }, options);
  target.addEventListener("pointerup", (event) => drop(event, dragged), options);
  target.addEventListener("pointercancel", () => (axis.highlight = null), options);
  target.addEventListener("lostpointercapture", () => over.abort(), options);
}

/** @param {PointerEvent} press */
function pressRows(press) {
  const row = rowAt(press);
  const start = pointerTime(press);
  const pans = press.shiftKey || press.button === 1 || (press.pointerType === "touch" && row);
  followPress(press, (event) => {
    stopHovering();
    if (pans) return panBy(start - axis.time(pointerX(event)));
    const end = (axis.crosshair = pointerTime(event));
    axis.highlight = [Math.min(start, end), Math.max(start, end)];
    showTooltip(formatDuration(Math.abs(end - start)), event.clientX, event.clientY);
  }, (event, dragged) => {
    if (!dragged) {
      const onAxis = axis.time(pointerX(press)) === start;
      if (!row?.options.click?.(...pointOn(row, event)) && onAxis) choose(start);
    } else if (!pans && axis.highlight) {
      if (axis.highlight[1] > axis.highlight[0]) zoomTo(...axis.highlight);
      axis.highlight = null;
      stopHovering();
    }
  });
}

/**
 * Drags the window, one of its edges, or a new one.
 * @param {PointerEvent} press
 */
function pressOverview(press) {
  const perPixel = (axis.last - axis.first) / (axis.right - axis.left);
  const timeOf = (/** @type {MouseEvent} */ event) =>
    clamp(axis.first + (pointerX(event) - axis.left) * perPixel, axis.first, axis.last);
  const { from, to } = axis;
  const start = timeOf(press);
  const near = (/** @type {number} */ edge) => Math.abs(start - edge) < 6 * perPixel;
  const grabbed = axis.zoomed() && (near(from) || near(to) || (start > from && start < to));
  const resizes = grabbed && near(from) !== near(to);
  const anchor = resizes ? (near(from) ? to : from) : start;
  followPress(press, (event) => {
    const time = timeOf(event);
    if (grabbed && !resizes) zoomTo(from + time - start, to + time - start);
    else zoomTo(Math.min(anchor, time), Math.max(anchor, time));
  }, (_, dragged) => dragged || panBy(start - (from + to) / 2));
}

/**
 * A plain turn is left to scroll the page.
 * @param {WheelEvent} event
 */
function turnWheel(event) {
  const pixels = event.deltaMode ? 30 : 1;
  if (event.ctrlKey || event.metaKey) {
    zoomBy(Math.exp(clamp(event.deltaY * pixels, -40, 40) / 100), pointerTime(event));
  } else if (event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
    panBy((event.deltaX || event.deltaY) * pixels * axis.perPixel());
  } else {
    return;
  }
  event.preventDefault();
  axis.crosshair = pointerTime(event);
  hideTooltip();
}

function startPointer() {
  const timeline = byId("timeline");
  timeline.addEventListener("pointermove", hoverAt);
  timeline.addEventListener("pointerleave", stopHovering);
  timeline.addEventListener("wheel", turnWheel, { passive: false });
  timeline.addEventListener("pointerdown", (event) => {
    if (!(event.target instanceof HTMLCanvasElement)) return;
    if (event.button > 1 || !event.isPrimary) return;
    if (event.target.id === "overview") pressOverview(event);
    else pressRows(event);
  });
  timeline.addEventListener("dblclick", (event) => {
    if (!(event.target instanceof HTMLCanvasElement)) return;
    const row = rowAt(event);
    if (event.target.id === "overview") zoomTo(axis.first, axis.last);
    else if (event.shiftKey || !row?.options.doubleClick?.(...pointOn(row, event)))
      zoomBy(event.shiftKey ? 4 : 1 / 4, pointerTime(event));
  });
  addEventListener("scroll", () => resting && stopHovering(), { passive: true });
  listen("range", () => resting && hoverAt(resting.event));
}
