// Draws a tree of boxes, callers above callees, and lets the pointer and the keys explore it.

const FLAME_ROW = 20;
const FLAME_KEYS = "Arrow keys move, Enter zooms in, Backspace out, Escape resets.";

/** @typedef {{box: FlameBox, x: number, width: number}} PlacedBox */

class FlameGraph {
  /** @param {string} title */
  constructor(title) {
    this.root = this.top = new FlameBox(null, "all", null);
    this.unit = "bytes";
    this.ofScopes = false;
    /** @type {FlameBox | null} The one that the keys are at. */
    this.cursor = null;
    /** @type {string[]} The keys down to the box that was zoomed to, which outlast an answer. */
    this.zoom = [];
    /** @type {PlacedBox[][]} By row, from the left. */
    this.rows = [];
    this.search = el("input", {
      type: "search", placeholder: "Search", "aria-label": `Search: ${title}`,
    });
    this.matches = el("span", { class: "note matches", role: "status" });
    this.crumbs = el("nav", { class: "crumbs", "aria-label": `Zoom: ${title}` });
    this.canvas = el("canvas", {
      tabindex: 0, role: "application", "aria-label": `${title}. ${FLAME_KEYS}`,
    });
    this.element = el("div", { class: "scroller" }, this.canvas);
    this.search.addEventListener("input", () => this.find());
    this.canvas.addEventListener("pointermove", (event) => this.hover(event));
    this.canvas.addEventListener("pointerleave", hideTooltip);
    this.canvas.addEventListener("click", (event) => {
      const box = this.boxAt(event);
      if (box) this.zoomTo(box === this.top ? box.parent ?? box : box);
    });
    this.canvas.addEventListener("keydown", (event) => this.key(event) && event.preventDefault());
    this.canvas.addEventListener("blur", () => this.moveCursor(null));
    let width = 0;
    new ResizeObserver(() => {
      if (width !== this.element.clientWidth) requestAnimationFrame(() => this.draw());
      width = this.element.clientWidth;
    }).observe(this.element);
    listen("theme", () => this.draw());
  }

  /** @param {FlameBox} root @param {string} unit @param {boolean} ofScopes */
  show(root, unit, ofScopes) {
    const follow = (/** @type {string[]} */ keys) =>
      keys.reduce((/** @type {FlameBox | undefined} */ box, key) => box?.byKey.get(key), root);
    const cursor = this.cursor?.path().slice(1).map((box) => box.key);
    const top = follow(this.zoom) ?? root;
    const moved = top.key !== this.top.key || !this.crumbs.childElementCount;
    Object.assign(this, { root, top, unit, ofScopes, cursor: (cursor && follow(cursor)) ?? null });
    if (moved || !this.crumbs.contains(document.activeElement)) this.writeCrumbs();
    this.find();
  }

  /** @param {number} amount */
  describe(amount) {
    const share = formatValue((100 * amount) / this.root.total, "percent");
    return `${formatValue(amount, this.unit)} (${share})`;
  }

  find() {
    const text = this.search.value.trim().toLowerCase();
    const amount = searchBoxes(this.root, text);
    this.matches.textContent = text && (amount ? `${this.describe(amount)} found` : "Not found");
    this.draw();
  }

  /** @param {FlameBox} box */
  zoomTo(box) {
    this.zoom = box.path().slice(1).map((each) => each.key);
    this.top = this.zoom.reduce((above, key) => above.byKey.get(key) ?? above, this.root);
    this.element.scrollTop = 0;
    hideTooltip();
    this.writeCrumbs();
    this.draw();
  }

  writeCrumbs() {
    const most = 5;
    const path = this.top.path();
    const crumb = (/** @type {FlameBox} */ box) => button(box.label, () => {
      this.zoomTo(box);
      this.canvas.focus({ preventScroll: true });
    }, { class: "plain", title: box.label });
    const crumbs = path.length > most
      ? [crumb(this.root), el("span", {}, "…"), ...path.slice(2 - most).map(crumb)]
      : path.map(crumb);
    const hint = el("span", { class: "note" }, `Click a box to zoom. ${FLAME_KEYS}`);
    this.crumbs.replaceChildren(...(path.length > 1 ? crumbs : [hint]));
  }

  /** @param {FlameBox} box @param {number} x @param {number} width @param {number} row */
  place(box, x, width, row) {
    (this.rows[row] ??= []).push({ box, x, width });
    for (const child of box.folded && row ? [] : box.children()) {
      const part = (width * child.total) / box.total;
      if (!(part >= 1)) break;
      this.place(child, x, part, row + 1);
      x += part;
    }
  }

  /** @param {FlameBox} box */
  fillOf(box) {
    const { frame } = box;
    if (!frame) return theme.grid;
    if (this.ofScopes) return nameColour(frame.name ?? "");
    if (frame.blamed_for) return theme.danger;
    return frame.users ? theme.fills[0] : theme.border;
  }

  /** @param {CanvasRenderingContext2D} pen @param {PlacedBox} placed @param {number} y */
  drawBox(pen, { box, x, width }, y) {
    const found = box.found || (box.folded && box !== this.top && box.leadsToFound);
    const dimmed = this.matches.textContent && !found;
    const fill = found ? theme.fills[1] : this.fillOf(box);
    pen.globalAlpha = dimmed ? 0.45 : 1;
    pen.fillStyle = fill;
    pen.fillRect(x, y, Math.max(1, width - 1), FLAME_ROW - 1);
    if (box === this.cursor) {
      pen.globalAlpha = 1;
      pen.strokeStyle = theme.text;
      pen.lineWidth = 2;
      pen.strokeRect(x + 1, y + 1, Math.max(1, width - 3), FLAME_ROW - 3);
    }
    if (width < 28) return;
    const blamed = box.frame?.blamed_for && !this.ofScopes;
    pen.font = `${blamed ? "bold " : ""}${theme.font}`;
    pen.fillStyle = fill === theme.danger ? theme.surface : theme.onFill;
    const label = `${blamed ? "⚑ " : box.folded ? "▸ " : ""}${box.label}`;
    const amount = formatValue(box.total, this.unit);
    const amountWidth = pen.measureText(amount).width;
    const middle = y + FLAME_ROW / 2;
    if (pen.measureText(label).width + amountWidth + 24 < width)
      pen.fillText(amount, x + width - amountWidth - 6, middle);
    pen.fillText(fitText(pen, label, width - 9), x + 5, middle);
  }

  draw() {
    const width = this.element.clientWidth;
    this.rows = [];
    if (this.top.total > 0 && width) this.place(this.top, 0, width, 0);
    const height = this.rows.length * FLAME_ROW;
    this.canvas.style.height = `${height}px`;
    const pen = freshPen(this.canvas, width, height);
    for (const [i, row] of this.rows.entries())
      for (const placed of row) this.drawBox(pen, placed, i * FLAME_ROW);
  }

  /** @param {MouseEvent} event */
  boxAt({ offsetX, offsetY }) {
    const row = this.rows[Math.floor(offsetY / FLAME_ROW)];
    return row?.find(({ x, width }) => offsetX >= x && offsetX < x + width)?.box;
  }

  /** @param {FlameBox} box */
  details(box) {
    const frame = box.folded ? null : box.frame;
    const whose = frame && framePlace(frame) && (frame.users ? "yours" : "a library's");
    return el("div", {}, el("strong", {}, frame?.name ?? box.label), pairs([
      ["Where", frame && framePlace(frame)],
      ["Module", frame?.file && frame.module],
      ["Total", this.describe(box.total)],
      ["In no box below", box.own > 0 && box.byKey.size ? this.describe(box.own) : null],
      ["Code", box.folded ? "a library's; zoom in to open it" : this.ofScopes ? null : whose],
      ["Blamed for", frame?.blamed_for?.replaceAll("_", " ")],
    ]));
  }

  /** @param {PointerEvent} event */
  hover(event) {
    const box = this.boxAt(event);
    this.canvas.style.cursor = box ? "pointer" : "";
    if (box) showTooltip(this.details(box), event.clientX, event.clientY);
    else hideTooltip();
  }

  /** @param {FlameBox | null} box */
  locate(box) {
    for (const [row, boxes] of this.rows.entries()) {
      const column = boxes.findIndex((placed) => placed.box === box);
      if (column >= 0) return { row, column };
    }
    return null;
  }

  /** @param {FlameBox | null} box */
  moveCursor(box) {
    this.cursor = box;
    this.draw();
    const at = this.locate(box);
    if (!box || !at) return hideTooltip();
    const { x, width } = this.rows[at.row][at.column];
    const bottom = (at.row + 1) * FLAME_ROW;
    const { scrollTop, clientHeight } = this.element;
    this.element.scrollTop = clamp(scrollTop, bottom - clientHeight, bottom - FLAME_ROW);
    const { left, top } = this.canvas.getBoundingClientRect();
    showTooltip(this.details(box), left + x + Math.min(width / 2, 200), top + bottom - 8);
    announce(byId("tooltip").innerText);
  }

  /**
   * True if it took the key.
   * @param {KeyboardEvent} event
   */
  key(event) {
    if (!this.rows.length || event.ctrlKey || event.metaKey || event.altKey) return false;
    const { row, column } = this.locate(this.cursor) ?? { row: 0, column: 0 };
    const { box } = this.rows[row][column];
    const below = this.rows[row + 1]?.find((placed) => placed.box.parent === box);
    const moves = new Map([
      ["ArrowLeft", this.rows[row][column - 1]?.box],
      ["ArrowRight", this.rows[row][column + 1]?.box],
      ["ArrowUp", row ? box.parent : box], ["ArrowDown", below?.box],
    ]);
    const zooms = new Map([
      ["Enter", box], [" ", box], ["Backspace", this.top.parent ?? this.root],
    ]);
    if (this.top !== this.root) zooms.set("Escape", this.root);
    const zoom = zooms.get(event.key);
    if (zoom) this.zoomTo(zoom);
    else if (!moves.has(event.key)) return false;
    this.moveCursor(zoom ?? moves.get(event.key) ?? box);
    return true;
  }
}
