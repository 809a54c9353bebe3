// The section of lanes: which of them are shown, and in what order.

const FIRST_LANES_HEIGHT = 520;
const FEW_LANES = 8;
const MORE_LANES = 50;

class LanesPanel {
  /** @param {Run} run @param {LanesAnswer} answer */
  constructor(run, answer) {
    this.run = run;
    this.sheets = new Sheets(answer);
    const kinds = new Set(answer.lanes.map((lane) => lane.kind === "gpu"));
    this.title = kinds.has(true) ? (kinds.has(false) ? "Scopes and kernels" : "Kernels") : "Scopes";
    /** @type {Map<string, Lane>} */
    this.lanes = new Map();
    /** @type {{lane: string, depth: number, begin: number, end: number} | null} */
    this.choice = null;
    /** How many lanes are shown beyond the first screenful. */
    this.extra = 0;
    this.filter = el("input", {
      type: "search", placeholder: "Rank, host or thread", "aria-label": "Find lanes",
    });
    this.filter.addEventListener("input", () => this.arrange());
    this.status = el("span", { class: "note" });
    this.more = button("Show more", () => this.showMore(MORE_LANES));
    this.all = button("Show all", () => this.showMore(Infinity));
    this.remarks = el("span", { class: "note" });
    this.footer = el("div", { class: "toolbar lanes-footer" },
      this.more, this.all, this.status, this.remarks, ...this.windowButtons());
    this.section = sectionOf(byId("rows"), this.title, 100, false);
    this.section.tools.append(this.filter);
    this.update(answer);
  }

  windowButtons() {
    const { windows = [] } = this.sheets.whole.answer;
    return [...windows].sort((a, b) => a.from_s - b.from_s).map(({ from_s: from, to_s: to }) =>
      button(formatElapsed(Math.max(from, axis.first), (to - from) / 10), () => zoomTo(from, to),
        { title: "Zoom to where this page has full detail" }));
  }

  /** @param {LanesAnswer} answer */
  update(answer) {
    const { only_in_totals: summed, stretch_s: stretch, windows = [] } = answer;
    this.sheets.whole = new Sheet(answer);
    for (const name of answer.names) pieceColour(name);
    this.remarks.textContent = [
      summed && `${formatCount(summed)} spans or kernels were kept only as totals.`,
      stretch && !source.served &&
        `This page merges spans under ${formatDuration(stretch)}; floodline serve shows all.`,
      windows.length && "Full detail from:",
    ].filter(Boolean).join(" ");
    this.arrange();
  }

  /** @param {number} count */
  showMore(count) {
    this.extra += count;
    this.arrange();
  }

  /** @param {LaneInfo} lane */
  matches(lane) {
    const wanted = this.filter.value.trim().toLowerCase();
    const number = wanted.match(/^(?:rank )?(\d+)$/)?.[1];
    if (number && this.sheets.whole.answer.lanes.some((other) => other.rank === Number(number)))
      return lane.rank === Number(number);
    return `${lane.process} ${lane.host} ${lane.label}`.toLowerCase().includes(wanted);
  }

  isCrowded() {
    return this.sheets.whole.answer.lanes.length > FEW_LANES;
  }

  /** In a crowd, the ranks that findings name come first. */
  ordered() {
    const lanes = this.sheets.whole.answer.lanes.filter((lane) => this.matches(lane));
    const named = new Set(this.run.findings.map((finding) => /** @type {any} */ (finding).rank));
    const first = lanes.filter((lane) => lane.rank != null && named.has(lane.rank));
    return this.isCrowded() ? [...new Set([...first, ...lanes])] : lanes;
  }

  arrange() {
    const wanted = this.ordered();
    const total = this.sheets.whole.answer.lanes.length;
    const ranks = new Set(this.sheets.whole.answer.lanes.map((lane) => lane.rank));
    const onePerRank = this.isCrowded() && ranks.size === total && !ranks.has(null);
    const leads = (/** @type {number} */ i) =>
      !onePerRank && (!i || wanted[i].process !== wanted[i - 1].process);
    let fitting = 0;
    for (let height = 0; fitting < wanted.length && height < FIRST_LANES_HEIGHT; fitting++)
      height += Math.min(wanted[fitting].rows, USUAL_DEPTH) * LANE_ROW + 2 * LANE_MARGIN +
        (leads(fitting) ? LANE_HEADING : 0);
    const shown = wanted.slice(0, fitting + 2 < wanted.length ? fitting + this.extra : Infinity);
    const ids = new Set(shown.map((info) => info.id));
    for (const [id, lane] of this.lanes) {
      if (ids.has(id)) continue;
      lane.row.remove();
      this.lanes.delete(id);
    }
    const { body } = this.section;
    shown.forEach((info, i) => {
      const lane = this.lanes.get(info.id) ?? new Lane(this, info);
      this.lanes.set(info.id, lane);
      lane.update(info, leads(i), onePerRank ? `rank ${info.rank}` : info.label);
      const { element } = lane.row;
      if (body.children[i] !== element) body.insertBefore(element, body.children[i]);
    });
    if (body.lastChild !== this.footer) body.append(this.footer);
    this.section.element.hidden = byId("timeline").hidden = false;
    this.more.hidden = shown.length + MORE_LANES >= wanted.length;
    this.all.hidden = shown.length === wanted.length;
    this.filter.hidden = !this.isCrowded();
    this.status.textContent =
      shown.length < total ? `${formatCount(shown.length)} of ${formatCount(total)} lanes.` : "";
    this.footer.hidden = !this.status.textContent && !this.remarks.textContent;
  }
}

/** @param {Run} run */
async function addLanes(run) {
  /** @type {LanesPanel | null} */
  let panel = null;
  const refresh = latest(async () => {
    /** @type {LanesAnswer | null} */
    const answer = await wholeAnswer("lanes", { points: 500 });
    if (answer && panel) panel.update(answer);
    else if (answer?.lanes.length || answer?.only_in_totals) panel = new LanesPanel(run, answer);
  });
  listen("run", refresh);
  await refresh();
}
