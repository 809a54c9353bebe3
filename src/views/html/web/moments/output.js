// The job's output: a row of marks, and a searchable list that makes only the lines in view.

const OUTPUT_LINE = 18;
const OUTPUT_LINES_IN_VIEW = 20;
const SERVED_LINES = 2000;

/**
 * @typedef {{time_s: number, host: string | null, rank: number | null, stream: string,
 *     text: string}} OutputLine
 * @typedef {{time_s: number, count: number, text: string}} OutputStretch
 * @typedef {{count: number, before: number, lines: OutputLine[], ranks: number[],
 *     stretches: OutputStretch[], thinned_until_s: number | null}} OutputAnswer
 */

/** @param {string} text @param {string} wanted */
function withMatchesMarked(text, wanted) {
  const pattern = new RegExp(`(${wanted.replace(/[^\w\s]/g, "\\$&")})`, "i");
  const pieces = wanted ? text.split(pattern, 401) : [text];
  return pieces.map((piece, i) => (i % 2 ? el("mark", {}, piece) : piece));
}

class OutputList {
  /** @param {OutputAnswer} whole */
  constructor(whole) {
    this.whole = whole;
    this.shown = whole;
    /**
     * Around which time a server is asked for lines; null for the end.
     * @type {number | null}
     */
    this.anchor = null;
    this.current = -1;
    /** Whether the job has printed more since the lines were fetched. */
    this.behind = false;
    this.refresh = latest(() => this.find());
    this.search = el("input", {
      type: "search", placeholder: "Search", "aria-label": "Search the output",
    });
    this.rank = el("select", { "aria-label": "Rank" }, el("option", { value: "" }, "All ranks"));
    this.stream = el("select", { "aria-label": "Stream" },
      el("option", { value: "" }, "Both streams"),
      el("option", {}, "stdout"), el("option", {}, "stderr"));
    for (const field of [this.search, this.rank, this.stream])
      field.addEventListener("input", () => this.goTo(null));
    this.status = el("span", { class: "note", role: "status" });
    this.earlier = button("Earlier lines", () => this.goTo(this.shown.lines[0].time_s));
    this.later = button("Later lines", () =>
      this.goTo(this.shown.lines.slice(-1)[0]?.time_s ?? null));
    this.lines = el("div", { class: "lines" });
    this.list = el("div",
      { class: "output mono", tabindex: 0, role: "listbox", "aria-label": "Output" }, this.lines);
    this.list.addEventListener("scroll", () => {
      this.render();
      this.catchUp();
    }, { passive: true });
    this.list.addEventListener("keydown", (event) => this.key(event));
    this.block = addBlock("Output", 40);
    this.block.tools.append(this.search, this.rank, this.stream);
    this.block.body.append(this.list,
      el("div", { class: "toolbar output-footer" }, this.earlier, this.later, this.status));
    listen("chosen", () => this.followChosen());
    this.update(whole);
    this.show(whole, null);
  }

  /** @param {OutputAnswer} whole */
  update(whole) {
    this.behind ||= whole.count !== this.whole.count;
    this.whole = whole;
    if (whole.ranks.length !== this.rank.length - 1) {
      const { value } = this.rank;
      this.rank.length = 1;
      for (const rank of whole.ranks)
        this.rank.append(el("option", { value: rank }, `Rank ${rank}`));
      this.rank.value = value;
    }
    this.rank.hidden = whole.ranks.length < 2;
    this.stream.hidden = whole.lines.every((line) => line.stream === "output");
    this.byHost = new Set(whole.lines.map((line) => line.host)).size > 1;
    this.catchUp();
  }

  /** New lines come by themselves only to a reader who is at the end. */
  catchUp() {
    if (!this.behind) return;
    const { scrollTop, clientHeight, scrollHeight } = this.list;
    if (this.anchor == null && scrollTop + clientHeight >= scrollHeight - OUTPUT_LINE)
      this.refresh();
    else this.later.hidden = false;
  }

  /** @param {number | null} time */
  goTo(time) {
    this.anchor = time;
    return this.refresh();
  }

  async find() {
    const { anchor } = this;
    const [text, rank, stream] = [this.search.value, this.rank.value, this.stream.value];
    if (source.served) {
      const ids = [rank && `rank:${rank}`, stream].filter(Boolean).join();
      const params = { q: text.slice(0, 200), ids, at: anchor, limit: SERVED_LINES, points: 1 };
      const { whole } = this;
      const answer = await source.ask("output", params);
      this.behind = whole.count !== this.whole.count;
      return this.show(answer, anchor);
    }
    const wanted = text.toLowerCase();
    const lines = this.whole.lines.filter((line) => (!rank || line.rank === Number(rank)) &&
      (!stream || line.stream === stream) && (!wanted || line.text.toLowerCase().includes(wanted)));
    return this.show({ ...this.whole, lines, count: lines.length, before: 0 }, anchor);
  }

  /** @param {OutputAnswer} answer @param {number | null} anchor */
  show(answer, anchor) {
    const { lines, count, before, thinned_until_s: thinned } = answer;
    const filtered = this.search.value || this.rank.value || this.stream.value;
    const leftOut = source.served ? 0 : this.whole.before;
    this.shown = answer;
    this.times = lines.map((line) => line.time_s);
    this.current = anchor == null ? -1 : this.firstFrom(anchor);
    this.earlier.hidden = !source.served || !before;
    this.later.hidden = !this.behind && (!source.served || before + lines.length >= count);
    const part = source.served && lines.length < count
      ? `Lines ${formatCount(before + 1)} to ${formatCount(before + lines.length)} of ` : "";
    this.status.textContent = [
      `${part}${counted(count, filtered ? "matching line" : "line")}.`,
      leftOut &&
        `This page lacks the first ${counted(leftOut, "line")}; floodline serve searches all.`,
      thinned != null &&
        `Before ${formatElapsed(thinned, 1)} the recording kept only some lines.`,
    ].filter(Boolean).join(" ");
    this.lines.style.height = `${lines.length * OUTPUT_LINE}px`;
    this.scrollTo(anchor == null ? lines.length : this.current);
  }

  /** @param {number} time */
  firstFrom(time) {
    return Math.min(bisect(this.times ?? [], time - 1e-9), this.shown.lines.length - 1);
  }

  /** @param {number} index */
  scrollTo(index) {
    const top = index * OUTPUT_LINE;
    const { scrollTop, clientHeight } = this.list;
    if (top < scrollTop || top + OUTPUT_LINE > scrollTop + clientHeight)
      this.list.scrollTop = top - clientHeight / 2;
    this.render();
  }

  render() {
    const first = Math.max(0, Math.floor(this.list.scrollTop / OUTPUT_LINE) - OUTPUT_LINES_IN_VIEW);
    const lines = this.shown.lines.slice(first, first + 3 * OUTPUT_LINES_IN_VIEW);
    this.lines.style.paddingTop = `${first * OUTPUT_LINE}px`;
    this.lines.replaceChildren(...lines.map((line, i) => this.lineElement(line, first + i)));
  }

  /** @param {OutputLine} line @param {number} index */
  lineElement({ time_s: time, rank, host, stream, text }, index) {
    const whose = rank != null ? `rank ${rank}` : this.byHost ? host ?? "" : "";
    const attributes = {
      role: "option", id: `line-${index}`, class: stream === "stderr" ? stream : "",
      "aria-selected": String(index === this.current),
    };
    const element = el("div", attributes,
      el("span", { class: "when" }, formatElapsed(time, 0.001)),
      (this.byHost || !this.rank.hidden) && el("span", { class: "whose" }, whose),
      ...withMatchesMarked(visibleText(text), this.search.value));
    element.addEventListener("click", () => getSelection()?.isCollapsed && this.pick(index));
    return element;
  }

  /** @param {number} index */
  pick(index) {
    this.current = clamp(index, 0, this.shown.lines.length - 1);
    this.list.setAttribute("aria-activedescendant", `line-${this.current}`);
    this.scrollTo(this.current);
    choose(this.shown.lines[this.current].time_s);
  }

  /** @param {KeyboardEvent} event */
  key(event) {
    const step = { ArrowUp: -1, ArrowDown: 1, PageUp: -OUTPUT_LINES_IN_VIEW,
      PageDown: OUTPUT_LINES_IN_VIEW, Home: -Infinity, End: Infinity }[event.key];
    if (!step || !this.shown.lines.length) return;
    event.preventDefault();
    const top = Math.floor(this.list.scrollTop / OUTPUT_LINE);
    this.pick((this.current < 0 ? top : this.current) + step);
  }

  followChosen() {
    const { lines } = this.shown;
    const time = axis.chosen;
    const at = lines[this.current]?.time_s;
    if (time == null || !lines.length || time === clamp(at, axis.first, axis.last))
      return undefined;
    const beyond = (time < lines[0].time_s && !this.earlier.hidden) ||
      (time > lines[lines.length - 1].time_s && !this.later.hidden);
    if (beyond) return this.goTo(time);
    this.current = this.firstFrom(time);
    return this.scrollTo(this.current);
  }
}

/**
 * A stored page has each line of the end, and of what it left out one in each stretch.
 * @param {OutputAnswer} answer @returns {OutputStretch[]}
 */
function outputMarks({ lines, stretches, before }) {
  if (source.served && before) return stretches;
  const since = lines[0]?.time_s ?? Infinity;
  return [...stretches.filter((stretch) => before && stretch.time_s < since),
    ...lines.map(({ time_s, text }) => ({ time_s, text, count: 1 }))];
}

/** @param {OutputStretch[]} marks */
function linesIn(marks) {
  return marks.reduce((sum, mark) => sum + mark.count, 0);
}

/** @param {OutputStretch[]} marks @param {OutputList | null} list */
function openOutput(marks, list) {
  const shown = marks.slice(0, 200);
  const rest = linesIn(marks) - shown.length;
  const reveal = button("Show in the output", () => {
    closePopup();
    list?.block.fold(false);
    list?.list.focus();
    list?.list.scrollIntoView({ block: "center" });
  });
  showPopup(`Output at ${momentWords(marks[0].time_s)}`,
    el("pre", {}, shown.map((mark) => mark.text).join("\n")),
    el("p", { class: "toolbar output-footer note" },
      reveal, rest > 0 && `${formatCount(rest)} more here.`));
}

async function addOutput() {
  /** @type {OutputList | null} */
  let list = null;
  const row = new MarkRow({
    title: "Output",
    place: 2,
    cell: 4,
    look: () => ({ shape: "tick", colour: theme.muted }),
    tip: (/** @type {OutputStretch[]} */ marks) => el("div", {},
      el("pre", {}, marks.slice(0, 5).map((mark) => shortDetail(mark.text)).join("\n")),
      el("p", { class: "note" }, `Click to open ${counted(linesIn(marks), "line")}.`)),
    open: (marks) => openOutput(marks, list),
  });
  const adopt = (/** @type {OutputAnswer} */ whole) => {
    if (list) list.update(whole);
    else if (whole.count) list = new OutputList(whole);
  };
  await followMoments("output", (points) => ({ points: Math.ceil(points / 4), limit: 500 }),
    (/** @type {OutputAnswer} */ answer) => row.set(outputMarks(answer)),
    (whole) => !whole.before, adopt);
}
