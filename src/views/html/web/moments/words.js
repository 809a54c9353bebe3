// Words that marks, stacks and output share.

/**
 * "rank 2, pid 4121 on node7", or what is known of that.
 * @param {{host?: string | null, rank?: number | null, pid?: number | null}} whose
 */
function ownerWords({ host, rank, pid }) {
  const who = [rank != null && `rank ${rank}`, pid != null && `pid ${pid}`].filter(Boolean);
  return [who.join(", "), host].filter(Boolean).join(" on ");
}

/** @param {number} time */
function momentWords(time) {
  return formatElapsed(time, Math.min(axis.perPixel(), 0.001));
}

/** @param {number} count @param {string} noun */
function counted(count, noun) {
  return `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
}
