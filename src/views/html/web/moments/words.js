// Words that marks, stacks and output share.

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
 * "rank 2, pid 4121 on node7", or what is known of that.
 * @param {{host?: string | null, rank?: number | null, pid?: number | null}} whose
 */
function ownerWords({ host, rank, pid }) {
  const who = [rank != null && `rank ${rank}`, pid != null && `pid ${pid}`].filter(Boolean);
  return visibleText([who.join(", "), host].filter(Boolean).join(" on "));
}

/** @param {number} time */
function momentWords(time) {
  return formatElapsed(time, Math.min(axis.perPixel(), 0.001));
}

/** @param {number} count @param {string} noun */
function counted(count, noun) {
  return `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
}
