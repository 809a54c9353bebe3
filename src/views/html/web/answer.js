// The answer at the top of the page: the verdict, a few figures, and findings that lead to their
// evidence.

const FINDINGS_AT_FIRST = 4;
const KIND_WORDS = new Map([
  ["oom", "OOM"], ["gpu", "GPU"], ["cpu", "CPU"], ["cuda", "CUDA"], ["fd", "descriptor"],
  ["nccl", "NCCL"], ["cow", "copy-on-write"],
]);

/** @param {string} text */
function capitalised(text) {
  const plainWord = /^(?!gpufl)[a-z]+([ :,]|$)/;
  return plainWord.test(text) ? text[0].toUpperCase() + text.slice(1) : text;
}

/** @param {Finding} finding */
function findingName(finding) {
  if (finding.kind === "first_cause") return "Grew first"; // which need not be why the job ended
  return capitalised(finding.kind.split("_").map((word) => KIND_WORDS.get(word) ?? word).join(" "));
}

/** @param {Finding} finding */
function findingSubject({ kind, rank, chart }) {
  return `${kind} ${rank} ${chart}`;
}

/**
 * Lines without a label continue the one before.
 * @param {Labelled[]} lines
 */
function labelledLines(lines) {
  const aligned = (/** @type {string} */ text) => text.includes("  ");
  return pairs(lines.map(({ label, text }) =>
    [label, aligned(text) ? el("span", { class: "mono" }, text) : text]));
}

/** @param {Finding} finding */
function findingLines({ details, advice }) {
  return advice ? [...details, { label: "advice", text: advice }] : details;
}

/**
 * From which line on the verdict goes on below the findings, so that both columns are about as
 * tall and the charts come sooner.
 * @param {Labelled[]} lines @param {number} least @param {number} findings
 */
function evenSplit(lines, least, findings) {
  const height = (/** @type {Labelled[]} */ some) =>
    some.reduce((sum, { text }) => sum + Math.ceil(text.length / 80), 0);
  const taken = 2 + 3.5 * Math.min(findings, FINDINGS_AT_FIRST);
  const tallest = (/** @type {number} */ at) =>
    Math.max(height(lines.slice(0, at)), taken + height(lines.slice(at)));
  let best = lines.length;
  for (let at = best - 1; at >= Math.max(least, 1); at--)
    if (lines[at].label && tallest(at) < tallest(best)) best = at;
  return best;
}

/** @param {Run} run @param {Finding} finding */
function showEvidence(run, finding) {
  const from = finding.from_s ?? finding.at_s;
  const to = finding.to_s ?? finding.at_s;
  const lasts = from != null && to != null && to > from;
  const margin = lasts ? (to - from) * 0.1 : (axis.last - axis.first) / 20;
  if (from == null || to == null) zoomTo(axis.first, axis.last);
  else zoomTo(Math.max(axis.first, from - margin), Math.min(axis.last, to + margin));
  axis.highlight = lasts ? [from, to] : null;
  choose(finding.at_s);
  const info = run.charts.find(({ id }) => id === finding.chart);
  const chart = info && openChart(run, info);
  offerCharts(run);
  for (const one of chartOfId.values()) one.stress(one === chart ? finding.series : []);
  const words = `${findingName(finding)}: ${finding.summary}`;
  setText(byId("evidence"), (byId("evidence").title = visibleText(words)));
  announce(`Showing the evidence. ${words}`);
  const row = chart?.row ?? [...rowOfCanvas.values()][0];
  row?.reveal();
  row?.canvas.focus({ preventScroll: true });
}

class Answer {
  /** @param {Run} run */
  constructor(run) {
    this.run = run;
    /** The finding whose evidence is shown, or -1, and what it is about. */
    this.current = -1;
    this.subject = "";
    this.verdict = el("div");
    this.rest = el("div", { id: "figures" });
    this.list = el("ol");
    this.more = button("", () => this.showAll(), { class: "plain more" });
    this.all = false;
    this.findings = el("section", { id: "findings", "aria-label": "Findings" },
      el("h2", {}, "Findings ", el("span", { class: "muted" }, "· choose one to see its evidence")),
      this.list, this.more, this.rest);
    this.head = el("header");
    this.notes = el("details", { id: "notes" });
    byId("answer").append(el("section", { id: "verdict", class: "card", "aria-label": "Verdict" },
      this.head, el("div", { class: "columns" }, this.verdict, this.findings), this.notes));
    this.update();
  }

  update() {
    const { title, verdict, facts, findings, notes } = this.run;
    setText(byId("title"), (byId("title").title = visibleText(title)));
    refill(this.head, [verdict.headline, facts, this.state()], () => this.heading());
    const story = findings[0] && !findings[0].minor ? findingLines(findings[0]) : [];
    const lines = [...story, ...verdict.lines];
    const split = findings.length ? evenSplit(lines, story.length, findings.length) : lines.length;
    const [left, right] = [lines.slice(0, split), lines.slice(split)];
    refill(this.verdict, left, () => [labelledLines(left)]);
    refill(this.rest, right, () => (right.length ? [labelledLines(right)] : []));
    refill(this.list, findings, () => findings.map((finding, i) => this.entry(finding, i)));
    refill(this.notes, notes, () => [
      el("summary", {}, `${notes.length} ${notes.length > 1 ? "notes" : "note"} on this recording`),
      el("ul", {}, ...notes.map((note) => el("li", {}, note))),
    ]);
    this.verdict.hidden = !left.length;
    this.findings.hidden = !findings.length;
    this.notes.hidden = !notes.length;
    // A live run's findings change places.
    const subjects = findings.map(findingSubject);
    if (subjects[this.current] !== this.subject) this.current = subjects.indexOf(this.subject);
    this.mark();
  }

  /** @returns {[string, string]} A class and a word: colour alone says nothing. */
  state() {
    const { status, exit_code: code, findings } = this.run;
    if (source.live) return ["live", "Live"];
    if (status === "oom_killed") return ["failed", "Out of memory"];
    if (status === "signaled" || code) return ["failed", "Failed"];
    if (!status) return ["", ""];
    if (status === "running") return ["live", "Still running"];
    if (status === "incomplete" && !findings.length) return ["", "Incomplete"];
    const count = `${findings.length || "No"} ${findings.length === 1 ? "finding" : "findings"}`;
    return [findings.length ? "warned" : status === "exited" ? "healthy" : "", count];
  }

  heading() {
    const [style, word] = this.state();
    byId("verdict").className = `card ${style}`;
    const tiles = this.run.facts.map(({ label, text }) =>
      el("div", {}, el("dt", {}, capitalised(label)), el("dd", {}, text)));
    return [
      el("div", { class: "headline" }, word && el("span", { class: "badge" }, word),
        el("h1", {}, capitalised(this.run.verdict.headline))),
      el("dl", { id: "facts" }, ...tiles),
    ];
  }

  /** @param {Finding} finding @param {number} index */
  entry(finding, index) {
    const place = finding.file && `${finding.file.split("/").pop()}:${finding.line ?? "?"}`;
    const tags = [finding.rank != null && `rank ${finding.rank}`, place].filter(Boolean);
    const open = button(el("span", {},
      el("span", { class: "tags" }, el("strong", {}, findingName(finding)),
        ...tags.map((tag) => el("span", { class: "tag mono" }, tag)),
        el("span", { class: "muted" }, `${finding.confidence} confidence`)),
      el("span", { class: "summary" }, capitalised(finding.summary)),
    ), () => this.show(index), { class: "finding" });
    const frames = (finding.stack ?? []).map(({ file, line, function: name, module }) =>
      `${name ?? "?"}  ${file ? `${file}:${line ?? "?"}` : module ?? ""}`);
    const details = button("Details", () => showPopup(findingName(finding),
      el("p", { class: "lead" }, capitalised(finding.summary)),
      labelledLines(findingLines(finding)),
      ...(frames.length ? [el("h3", {}, "Stack, innermost call first"),
        el("pre", {}, frames.join("\n"))] : []),
    ), { class: "plain", "aria-label": `Details of ${findingName(finding)}` });
    return el("li", {}, open, details);
  }

  mark() {
    const entries = [...this.list.querySelectorAll("li")];
    entries.forEach((entry, i) => {
      entry.hidden = !this.all && i >= FINDINGS_AT_FIRST;
      entry.setAttribute("aria-current", String(i === this.current));
    });
    this.more.hidden = this.all || entries.length <= FINDINGS_AT_FIRST;
    this.more.textContent = `Show all ${entries.length}`;
  }

  showAll() {
    this.all = true;
    this.mark();
    this.list.children[FINDINGS_AT_FIRST]?.querySelector("button")?.focus();
  }

  /** @param {number} index */
  show(index) {
    const finding = this.run.findings[index];
    if (!finding) return;
    this.current = index;
    this.subject = findingSubject(finding);
    this.all ||= index >= FINDINGS_AT_FIRST;
    this.mark();
    showEvidence(this.run, finding);
  }

  clear() {
    this.current = -1;
    this.subject = "";
    this.mark();
    byId("evidence").textContent = "";
    for (const chart of chartOfId.values()) chart.stress([]);
  }
}

/** @param {Run} run */
function addAnswer(run) {
  const answer = new Answer(run);
  const count = () => run.findings.length;
  const { style } = byId("verdict");
  listen("run", () => {
    // As a live verdict's words come and go, the charts below must not bob up and down.
    style.minHeight = source.live ? `${byId("verdict").offsetHeight}px` : "";
    answer.update();
  });
  listen("resize", () => (style.minHeight = ""));
  listen("cleared", () => answer.clear());
  pageKeys.set("n", () => answer.show((answer.current + 1) % count()));
  pageKeys.set("p", () => answer.show((answer.current > 0 ? answer.current : count()) - 1));
}
