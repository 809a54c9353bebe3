// What floats above the page: one tooltip, one pop-up, and words for screen readers.

/** @param {Node | string} content @param {number} x @param {number} y In the window. */
function showTooltip(content, x, y) {
  const tooltip = byId("tooltip");
  const gap = 14;
  tooltip.replaceChildren(content);
  tooltip.hidden = false;
  const { offsetWidth: width, offsetHeight: height } = tooltip;
  const { clientWidth, clientHeight } = document.documentElement;
  const left = x + gap + width < clientWidth ? x + gap : x - gap - width;
  const top = Math.min(y + gap, clientHeight - height - 4);
  tooltip.style.transform = `translate(${Math.max(4, left) | 0}px, ${Math.max(4, top) | 0}px)`;
}

function hideTooltip() {
  byId("tooltip").hidden = true;
}

/**
 * Opens a dialog. Escape or a click beside it closes it, and the focus goes back.
 * @param {string} title @param {(Node | string)[]} content
 */
function showPopup(title, ...content) {
  const popup = /** @type {HTMLDialogElement} */ (byId("popup"));
  const close = button("✕", closePopup, { class: "plain", "aria-label": "Close" });
  hideTooltip();
  popup.replaceChildren(
    el("header", {}, el("h2", { id: "popup-title" }, title), close),
    el("div", { class: "content", tabindex: 0 }, ...content),
  );
  popup.onclick = (event) => event.target === popup && closePopup();
  if (!popup.open) popup.showModal();
}

function closePopup() {
  /** @type {HTMLDialogElement} */ (byId("popup")).close();
}

/**
 * Has a screen reader say it.
 * @param {string} text
 */
function announce(text) {
  byId("spoken").textContent = text;
}
