// The keyboard, the buttons that do the same, and the help that lists both.

/** @type {[string, string][]} */
const HELP = [
  ["W, S or +, −", "Zoom in and out. So do Ctrl and the wheel, and a pinch on a touchpad"],
  ["A, D", "Pan. So do Shift and a drag, and Shift and the wheel"],
  ["Drag", "Zoom to a range"],
  ["Double click", "Zoom in there; with Shift, out"],
  ["0", "Show the whole run"],
  ["Click", "Choose a time, or open what is there"],
  ["Tab", "Go to the next finding, button or row"],
  ["←, →", "On a row: move the chosen time and read the values; with Shift, further"],
  ["↑, ↓", "On a row: go to the one above or below"],
  ["Home, End", "On a row: choose the run's start or end"],
  ["N, P", "Show the next or previous finding"],
  ["F", "Fit the charts to their values, or start them at zero"],
  ["C", "Wall clock, or time since the start"],
  ["T", "Light or dark"],
  ["Escape", "Close this, or clear the chosen time and the highlight"],
];

function showHelp() {
  showPopup("Keys and mouse", pairs(HELP.map(([keys, text]) => [el("kbd", {}, keys), text])));
}

/** What a zoom by key keeps in place. */
function zoomCentre() {
  const time = axis.crosshair ?? axis.chosen;
  return time != null && time >= axis.from && time <= axis.to ? time : (axis.from + axis.to) / 2;
}

/** @param {Row} row @param {number} time */
function readRowAt(row, time) {
  choose(time);
  if (!row.drawn || nextFrame.all) row.paint(rulerTicks().times); // it reads what is drawn
  const x = axis.x(axis.chosen ?? time);
  const content = row.options.hover?.(x, row.keyboardY);
  const box = row.canvas.getBoundingClientRect();
  if (content) showTooltip(content, box.left + x, box.top);
  else hideTooltip();
  announce(content ? byId("tooltip").innerText : formatElapsed(time));
}

/** @param {Row} row @param {KeyboardEvent} event */
function keyOnRow(row, event) {
  if (row.options.key?.(event)) return true;
  const step = (axis.to - axis.from) / (event.shiftKey ? 10 : 100);
  const time = axis.chosen ?? (axis.from + axis.to) / 2;
  const times = new Map([
    ["ArrowLeft", time - step], ["ArrowRight", time + step],
    ["Home", axis.first], ["End", axis.last],
  ]);
  const wanted = times.get(event.key);
  if (wanted != null) {
    readRowAt(row, wanted);
    return true;
  }
  if (event.key !== "ArrowUp" && event.key !== "ArrowDown") return false;
  const shown = [...byId("rows").querySelectorAll("canvas")].filter((one) => one.offsetParent);
  const next = shown[shown.indexOf(row.canvas) + (event.key === "ArrowUp" ? -1 : 1)];
  next?.focus();
  return Boolean(next);
}

/**
 * Keys that work anywhere but in a field. Panels add theirs.
 * @type {Map<string, () => unknown>}
 */
const pageKeys = new Map();

/** @param {KeyboardEvent} event */
function pressKey(event) {
  if (event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey) return;
  const target = /** @type {Element} */ (event.target);
  if (target.closest("input, textarea, select, dialog")) return;
  if (event.key.startsWith("Arrow") && target.closest("#blocks")) return; // they scroll there
  const row = rowAt(event);
  if (row && keyOnRow(row, event)) return event.preventDefault();
  const action = pageKeys.get(event.key.toLowerCase());
  if (!action) return;
  event.preventDefault();
  hideTooltip();
  action();
}

function startKeys() {
  /** @type {[string[], string, () => unknown][]} Keys, a button's id, and what they do. */
  const actions = [
    [["w", "+", "="], "zoom-in", () => zoomBy(2 / 3, zoomCentre())],
    [["s", "-"], "zoom-out", () => zoomBy(3 / 2, zoomCentre())],
    [["a", "arrowleft"], "earlier", () => panBy((axis.from - axis.to) / 8)],
    [["d", "arrowright"], "later", () => panBy((axis.to - axis.from) / 8)],
    [["0"], "whole", () => zoomTo(axis.first, axis.last)],
    [["?"], "help", showHelp],
  ];
  for (const [keys, id, action] of actions) {
    byId(id).addEventListener("click", action);
    for (const key of keys) pageKeys.set(key, action);
  }
  pageKeys.set("t", () => byId("theme").click());
  pageKeys.set("c", () => byId("clock").hidden || byId("clock").click());
  pageKeys.set("escape", () => {
    axis.highlight = null;
    choose(null);
    emit("cleared");
  });
  addEventListener("keydown", pressKey);
  byId("rows").addEventListener("focusout", () => resting || hideTooltip());
}
