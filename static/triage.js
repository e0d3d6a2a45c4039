// Ticking jobs to compare, moving about in a log, and dropping files to diagnose.
"use strict";

(() => {
  const MATCHES_WANTED = 100;
  const TELLING_BYTES = 512;

  /** A file too large for a form, which is sent again when its job is saved. @type {File | undefined} */
  let heldFile;

  /** @param {Response} response */
  async function parsePage(response) {
    return new DOMParser().parseFromString(await response.text(), "text/html");
  }

  /**
   * @param {ParentNode} within
   * @param {string} selector
   */
  function inputs(within, selector) {
    return [...within.querySelectorAll(selector)].filter((found) => found instanceof HTMLInputElement);
  }

  /** @param {HTMLButtonElement} button */
  function watchTicks(button) {
    const form = button.form;
    if (!form) return;
    const update = () => (button.disabled = new FormData(form).getAll("run").length < 2);
    for (const all of inputs(form, "[data-tick-all]")) {
      all.hidden = false;
      all.addEventListener("change", () => inputs(form, "[name=run]").forEach((box) => (box.checked = all.checked)));
    }
    form.addEventListener("change", update);
    // Going back restores the ticks, with no change event.
    window.addEventListener("pageshow", update);
  }

  /** The server searches one stretch of a log at a time. This asks on until there is enough to read. */
  async function searchOn() {
    const [matches, end] = [document.getElementById("matches"), document.getElementById("search-end")];
    while (matches && end && matches.childElementCount < MATCHES_WANTED) {
      const next = end.querySelector("a");
      const page = next && (await parsePage(await fetch(next.href)));
      const laterEnd = page?.getElementById("search-end");
      if (!page || !laterEnd) return;
      matches.append(...page.querySelectorAll("#matches > *"));
      end.replaceChildren(...laterEnd.childNodes);
    }
  }

  function showFocusedLine() {
    const id = document.querySelector("[data-focus]")?.getAttribute("data-focus");
    const line = id && !location.hash && document.getElementById(id);
    if (!line) return;
    line.classList.add("focus");
    line.scrollIntoView({ block: "center" });
  }

  /** @param {string} message */
  function tell(message) {
    const progress = document.getElementById("progress");
    progress?.removeAttribute("hidden");
    progress?.replaceChildren(message);
  }

  /**
   * Archives and documents start with control codes. The server unpacks them, or says what they are.
   * @param {File} file
   */
  async function isPacked(file) {
    return [...(await readText(file.slice(0, TELLING_BYTES)))].some((char) => char < "\u0007");
  }

  /**
   * Unlike `File.text`, this honours a byte order mark.
   * @param {Blob} file
   * @returns {Promise<string>}
   */
  function readText(file) {
    return new Promise((resolve, reject) => {
      const reader = new FileReader();
      reader.addEventListener("load", () => resolve(String(reader.result)));
      reader.addEventListener("error", () => reject(reader.error));
      reader.readAsText(file);
    });
  }

  /**
   * As text, a form would change the file's line ends and encoding.
   * @param {File} file
   */
  async function readHex(file) {
    const bytes = new Uint8Array(await file.arrayBuffer());
    return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
  }

  /**
   * @param {File} file
   * @param {URL} url
   */
  async function sendFile(file, url) {
    tell(`Sending ${file.name}…`);
    const response = await fetch(url, { method: "POST", body: file });
    if (response.redirected) return location.assign(response.url);
    const content = (await parsePage(response)).getElementById("content");
    if (!content?.querySelector("#review")) return tell(content?.textContent ?? response.statusText);
    heldFile = file;
    document.getElementById("content")?.replaceChildren(...content.childNodes);
    offerFiles();
  }

  /** @param {File[]} files */
  async function diagnoseFiles(files) {
    const form = document.forms.namedItem("paste");
    const [first] = files;
    if (!form || !first) return;
    // In a form, a byte takes two, and the review adds its fields.
    const room = Number(form.dataset.maxSize) / 3;
    const packed = (await Promise.all(files.map(isPacked))).includes(true);
    if (packed || files.reduce((size, file) => size + file.size, 0) > room) {
      if (files.length > 1) return tell("Large or compressed logs go one at a time.");
      const url = new URL(form.dataset.fileAction ?? "", location.href);
      url.searchParams.set("file", first.name.replace(/\.(gz|zst)$/, ""));
      return sendFile(first, url);
    }
    const carrier = Object.assign(document.createElement("form"), { method: "post", action: form.action });
    for (const file of files) {
      for (const [name, value] of Object.entries({ file: file.name, bytes: await readHex(file) })) {
        carrier.append(Object.assign(document.createElement("input"), { type: "hidden", name, value }));
      }
    }
    document.body.appendChild(carrier).submit();
  }

  /** @param {Promise<unknown>} work */
  function reportFailure(work) {
    work.catch((/** @type {Error} */ error) => tell(`The file could not be sent: ${error.message}`));
  }

  function offerFiles() {
    for (const chooser of inputs(document, "#paste [type=file]")) {
      chooser.closest("label")?.removeAttribute("hidden");
      chooser.addEventListener("change", () => reportFailure(diagnoseFiles([...(chooser.files ?? [])])));
    }
  }

  /** @param {SubmitEvent} event */
  function submitPaste(event) {
    const form = event.target;
    if (!(form instanceof HTMLFormElement)) return;
    const fields = new URLSearchParams([...new FormData(form)].map(([name, value]) => [name, String(value)]));
    if (heldFile && "sendsFile" in form.dataset) {
      event.preventDefault();
      reportFailure(sendFile(heldFile, new URL(`?${fields}`, form.action)));
    } else if (form.id === "paste" && String(fields).length > Number(form.dataset.maxSize) * 0.9) {
      event.preventDefault();
      reportFailure(diagnoseFiles([new File([fields.get("text") ?? ""], "pasted.txt")]));
    }
  }

  /** @param {DragEvent} event */
  function drag(event) {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.toggle("dropping", event.type === "dragover");
    if (event.type === "drop") reportFailure(diagnoseFiles([...event.dataTransfer.files]));
  }

  for (const button of document.querySelectorAll("button")) {
    if ("compare" in button.dataset) watchTicks(button);
  }
  showFocusedLine();
  // If the connection fails, the link to search on is still there.
  searchOn().catch(() => {});
  if (document.getElementById("paste")) {
    offerFiles();
    document.addEventListener("submit", submitPaste);
    document.addEventListener("dragover", drag);
    document.addEventListener("dragleave", drag);
    document.addEventListener("drop", drag);
  }
})();
