// A table that sorts, filters, and shows its rows a screenful at a time.

/**
 * @typedef {object} TableColumn
 * @property {string} key
 * @property {string} label
 * @property {string} unit "text", "place" (a path), "id", or one that formatValue() knows.
 * @property {boolean} [signed] A difference: it has its sign, and sorts by its size.
 * @property {boolean} [bar] By default only percentages have one.
 */

/**
 * @typedef {Record<string, any>} TableRow A missing or null value is unknown. If it has
 *     `short_KEY`, that is shown in place of KEY.
 * @typedef {{id: string, title: string, note?: string | null, sort?: string | null,
 *     columns: TableColumn[], rows: TableRow[], left_out?: number}} TableSpec
 */

const FIRST_TABLE_ROWS = 10;
const MORE_TABLE_ROWS = 100;
/** Sums that may cover only some of a row's `count`, and the keys that say how many. */
const MEASURED_BY = new Map([
  ["retained_bytes", "measured_count"], ["gpu_retained_bytes", "gpu_measured_count"],
]);

/** @param {TableColumn} column @param {TableRow} row */
function isPartSum({ key }, row) {
  return row[key] != null && row[MEASURED_BY.get(key) ?? ""] < row.count;
}

/** @param {TableColumn} column */
function holdsWords(column) {
  return column.unit === "text" || column.unit === "place";
}

/** @param {TableColumn} column @param {TableRow} row @returns {string} */
function cellText(column, row) {
  const value = row[`short_${column.key}`] ?? row[column.key];
  if (value == null) return "–";
  if (column.unit === "place") return shortPath(value);
  if (column.unit === "text" || column.unit === "id") return String(value);
  return `${column.signed && value > 0 ? "+" : ""}${formatValue(value, column.unit)}`;
}

/**
 * From the package's name on, or else with as few folders as tell what it is.
 * @param {string} path
 */
function shortPath(path) {
  const names = path.split("/");
  const packages = names.findIndex((name) => /^(site|dist)-packages$/.test(name));
  const saysNothing = /^__\w+__\.py/.test(names[names.length - 1]);
  return names.slice(packages >= 0 ? packages + 1 : saysNothing ? -2 : -1).join("/");
}

class SortableTable {
  /** @param {TableSpec} spec */
  constructor(spec) {
    this.spec = spec;
    this.key = spec.sort ?? null;
    this.descending = true;
    this.shown = FIRST_TABLE_ROWS;
    /** @type {TableColumn[]} */
    this.columns = [];
    this.head = el("tr");
    this.body = el("tbody");
    this.count = el("span", { class: "note", role: "status" });
    this.filter = el("input", {
      type: "search", placeholder: "Filter", "aria-label": `Filter ${spec.title}`,
    });
    this.filter.addEventListener("input", () => this.fill());
    this.more = button("", () => {
      this.shown = this.more.dataset.all ? FIRST_TABLE_ROWS : this.shown + MORE_TABLE_ROWS;
      this.fill();
    });
    this.element = el("div", { class: "sortable", "data-table": spec.id },
      el("div", { class: "toolbar" },
        el("h3", {}, spec.title), el("span", { class: "note" }, spec.note), this.filter),
      el("div", { class: "scroller" },
        el("table", { "aria-label": spec.title }, el("thead", {}, this.head), this.body)),
      el("div", { class: "toolbar" }, this.more, this.count));
    this.show(spec);
  }

  /**
   * New rows, in the order and with the filter that were chosen. Empty columns are left out.
   * @param {TableSpec} spec
   */
  show(spec) {
    const keys = () => this.columns.map((column) => column.key).join();
    const before = keys();
    this.spec = spec;
    this.columns = spec.columns.filter(({ key }) => spec.rows.some((row) => row[key] != null));
    if (keys() !== before)
      this.head.replaceChildren(...this.columns.map((column) =>
        el("th", { scope: "col", class: holdsWords(column) ? "words" : "number" },
          button(column.label, () => this.sortBy(column), { class: "plain" }))));
    this.filter.hidden = spec.rows.length < 2;
    this.fill();
  }

  /** @param {TableColumn} column */
  sortBy(column) {
    const usually = !holdsWords(column) && column.unit !== "id";
    this.descending = this.key === column.key ? !this.descending : usually;
    this.key = column.key;
    this.fill();
  }

  /** Those that pass the filter, with unknown values last whichever way they are sorted. */
  chosenRows() {
    const words = this.filter.value.toLowerCase().split(/\s+/).filter(Boolean);
    const searched = this.columns.filter((column) => holdsWords(column) || column.unit === "id");
    const rows = this.spec.rows.filter((row) =>
      words.every((word) =>
        searched.some(({ key }) =>
          `${row[key] ?? ""} ${row[`short_${key}`] ?? ""}`.toLowerCase().includes(word))));
    const column = this.columns.find(({ key }) => key === this.key);
    if (!column) return rows;
    const { key, signed } = column;
    const letters = holdsWords(column) && new Intl.Collator(undefined, { numeric: true });
    /** @type {(a: TableRow, b: TableRow) => number} */
    const compare = letters
      ? (a, b) => letters.compare(cellText(column, a), cellText(column, b))
      : (a, b) => (signed ? Math.abs(a[key]) - Math.abs(b[key]) : a[key] - b[key]);
    return rows.sort((a, b) =>
      a[key] == null || b[key] == null
        ? Number(a[key] == null) - Number(b[key] == null)
        : compare(a, b) * (this.descending ? -1 : 1));
  }

  /** @param {TableColumn} column @returns {(row: TableRow) => HTMLElement} */
  cellMaker(column) {
    const { key, unit } = column;
    const barred = column.bar ?? (unit === "percent" && !column.signed);
    const least = unit === "percent" && !column.signed ? 100 : Number.MIN_VALUE;
    const full = barred &&
      this.spec.rows.reduce((most, row) => Math.max(most, Math.abs(row[key] ?? 0)), least);
    return (row) => {
      const value = row[key];
      const cell = el("td", { class: holdsWords(column) ? `words ${unit}` : "number" },
        el("span", {}, cellText(column, row), isPartSum(column, row) && "*"));
      if (value == null) cell.classList.add("muted");
      else if (holdsWords(column)) cell.title = visibleText(value);
      else if (full) {
        cell.classList.add("barred", value < 0 ? "below" : "above");
        cell.style.setProperty("--share", String(Math.abs(value) / full));
      }
      return cell;
    };
  }

  fill() {
    const rows = this.chosenRows();
    const makers = this.columns.map((column) => this.cellMaker(column));
    this.columns.forEach(({ key }, i) => {
      const order = this.descending ? "descending" : "ascending";
      this.head.children[i].setAttribute("aria-sort", key === this.key ? order : "none");
    });
    this.body.replaceChildren(
      ...rows.slice(0, this.shown).map((row) => el("tr", {}, ...makers.map((make) => make(row)))));
    const rest = rows.length - this.shown;
    this.more.hidden = rows.length <= FIRST_TABLE_ROWS;
    this.more.dataset.all = rest > 0 ? "" : "shown";
    this.more.textContent =
      rest > 0 ? `Show ${Math.min(rest, MORE_TABLE_ROWS)} more` : "Show fewer";
    const { left_out: leftOut } = this.spec;
    this.count.textContent = [
      !rows.length && "No row matches.",
      rest > 0 && `${formatCount(this.shown)} of ${formatCount(rows.length)} rows.`,
      this.columns.some((column) => rows.some((row) => isPartSum(column, row))) &&
        "* Of only those passes whose memory was measured.",
      leftOut && `${formatCount(leftOut)} smaller ones are left out; analyze --json has more.`,
    ].filter(Boolean).join(" ");
  }
}
