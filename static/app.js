// What every page does: the theme, copy buttons, confirmations, forms' keys and the search key.
"use strict";

(() => {
  const root = document.documentElement;
  root.dataset.theme = localStorage.getItem("theme") ?? "";

  function switchTheme() {
    const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    const next = (root.dataset.theme || system) === "dark" ? "light" : "dark";
    root.dataset.theme = next === system ? "" : next;
    localStorage.setItem("theme", root.dataset.theme);
  }

  /** @param {string} text */
  async function writeClipboard(text) {
    if (window.isSecureContext) return navigator.clipboard.writeText(text);
    // Over plain HTTP, as inside many clusters, browsers offer only the older way.
    /** @param {ClipboardEvent} event */
    const supply = (event) => {
      event.clipboardData?.setData("text/plain", text);
      event.preventDefault();
    };
    document.addEventListener("copy", supply, { once: true });
    if (!document.execCommand("copy")) throw new Error("the browser refused to copy");
  }

  /** @param {HTMLElement} button */
  async function copy(button) {
    const source = document.getElementById(button.dataset.copy ?? "");
    const text = source instanceof HTMLTextAreaElement ? source.value : (source?.textContent ?? "");
    const outcome = await writeClipboard(text).then(
      () => "Copied",
      () => "Not copied: select the text instead",
    );
    button.dataset.outcome = outcome;
    document.getElementById("announcer")?.replaceChildren(outcome);
    setTimeout(() => delete button.dataset.outcome, 2000);
  }

  document.addEventListener("click", ({ target }) => {
    if (!(target instanceof Element)) return;
    const button = target.closest("button");
    if (button?.dataset.copy) void copy(button);
    if (button?.hasAttribute("data-theme-switch")) switchTheme();
    if (!target.closest(".switcher")) document.querySelector(".switcher")?.removeAttribute("open");
  });

  document.addEventListener("submit", (event) => {
    const question = event.target instanceof HTMLElement && event.target.dataset.confirm;
    if (question && !confirm(question)) event.preventDefault();
  });

  // Whoever goes back and sends a form again means it, so it must not pass for a double click.
  window.addEventListener("pageshow", ({ persisted }) => {
    const [arrival] = performance.getEntriesByType("navigation");
    const isBack = persisted || (arrival instanceof PerformanceNavigationTiming && arrival.type === "back_forward");
    if (!isBack) return;
    const key = crypto.getRandomValues(new Uint32Array(6)).join("-");
    for (const field of document.querySelectorAll("input[name=once]")) field.setAttribute("value", key);
  });

  document.addEventListener("keydown", (event) => {
    const typing = event.target instanceof Element && event.target.matches("input, textarea, select");
    if (event.key === "Escape") document.querySelector(".switcher")?.removeAttribute("open");
    if (event.key !== "/" || typing || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    document.getElementById("search")?.focus();
  });
})();
