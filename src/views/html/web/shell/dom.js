// Small helpers for elements and canvases. Text is only ever added as text, and el(), setText()
// and fitText() make all of it visible.

/**
 * A job's text without colour codes, and with what would act unseen spelled out.
 * @param {string} text
 */
function visibleText(text) {
  /* eslint-disable no-control-regex */
  return text
    .replace(/\x1b\[[0-?]*[ -/]*[@-~]/g, "")
    .replace(/[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g,
      (letter) => `\\u${letter.charCodeAt(0).toString(16).padStart(4, "0")}`);
  /* eslint-enable no-control-regex */
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | number>} attributes
 * @param {(Node | string | null | undefined | false)[]} children
 */
function el(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [key, value] of Object.entries(attributes))
    element.setAttribute(key, key === "title" ? visibleText(String(value)) : String(value));
  for (const child of children)
    if (child) element.append(typeof child === "string" ? visibleText(child) : child);
  return element;
}

/**
 * The same text again would cost a frame its layout, and a reader the selection.
 * @param {Element} element @param {string} text
 */
function setText(element, text) {
  const shown = visibleText(text);
  if (element.textContent !== shown) element.textContent = shown;
}

/** @param {string} id Of an element of page.html. */
function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * @param {Node | string} content
 * @param {() => unknown} action
 * @param {Record<string, string | number>} attributes
 */
function button(content, action, attributes = {}) {
  const element = el("button", { type: "button", ...attributes }, content);
  element.addEventListener("click", () => guarded(action));
  return element;
}

/** @type {WeakMap<Element, string>} */
const filledWith = new WeakMap();

/**
 * Replaces an element's children only if what they are made from has changed, as a live run
 * would otherwise take the focus and the selection away every second.
 * @param {Element} parent @param {unknown} content @param {() => Node[]} make
 */
function refill(parent, content, make) {
  const key = JSON.stringify(content);
  if (filledWith.get(parent) === key) return;
  const buttons = () => [...parent.querySelectorAll("button")];
  const focused = buttons().findIndex((one) => one === document.activeElement);
  filledWith.set(parent, key);
  parent.replaceChildren(...make());
  buttons()[focused]?.focus({ preventScroll: true });
}

/**
 * Labels beside their values. Pairs without a value are left out.
 * @param {[Node | string, Node | string | null | undefined][]} list
 */
function pairs(list) {
  const element = el("dl", { class: "pairs" });
  for (const [label, value] of list)
    if (value) element.append(el("dt", {}, label), el("dd", {}, value));
  return element;
}

/** @param {string} colour @param {string} shape "box", "line", "dashed" or "dots" */
function swatch(colour, shape = "box") {
  const element = el("span", { class: `swatch ${shape}` });
  element.style.color = colour;
  return element;
}

/** @param {number} value @param {number} low @param {number} high */
function clamp(value, low, high) {
  return Math.max(low, Math.min(high, value));
}

/**
 * How many of the sorted numbers are at most `value`.
 * @param {ArrayLike<number>} sorted @param {number} value
 */
function bisect(sorted, value) {
  let low = 0;
  for (let high = sorted.length; low < high; ) {
    const middle = (low + high) >>> 1;
    if (sorted[middle] <= value) low = middle + 1;
    else high = middle;
  }
  return low;
}

/**
 * As much of the text as fits the width, with an ellipsis if it was cut.
 * @param {CanvasRenderingContext2D} pen @param {string} raw @param {number} width
 */
function fitText(pen, raw, width) {
  const narrowestLetter = 3;
  const text = visibleText(raw);
  let shown = text.slice(0, Math.max(0, width / narrowestLetter));
  let needed = pen.measureText(shown).width;
  if (shown === text && needed <= width) return text;
  do {
    shown = shown.slice(0, Math.max(0, Math.min(1, width / needed) * shown.length - 1));
    needed = pen.measureText(`${shown}…`).width;
  } while (shown && needed > width);
  return shown && `${shown}…`;
}

/**
 * Sizes a canvas for the screen's density, clears it, and returns a pen that counts CSS pixels.
 * @param {HTMLCanvasElement} canvas @param {number} width @param {number} height
 */
function freshPen(canvas, width, height) {
  const wide = Math.round(width * devicePixelRatio);
  const high = Math.round(height * devicePixelRatio);
  if (canvas.width !== wide || canvas.height !== high) {
    canvas.width = wide;
    canvas.height = high;
  }
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  pen.clearRect(0, 0, width + 1, height + 1);
  pen.font = theme.font;
  pen.textAlign = "left";
  pen.textBaseline = "middle";
  return pen;
}
