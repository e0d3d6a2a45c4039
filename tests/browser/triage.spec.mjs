// From a ticket or a paste to an answer and an action, in a real browser.

import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { gzipSync } from "node:zlib";

import { Site, assertAccessible, clipboard } from "./site.mjs";

const SHARED_TICKET = join(process.env.RAPSHEET_SHARED ?? "../shared", "data/threads/gpu-errors-six-jobs.txt");
const MARKUP = "<img src=x onerror=alert(1)>";
const NO_LIBRARY = "./wave: error while loading shared libraries: libwave.so.2: cannot open shared object file\n";

const site = await Site.start();
after(() => site.close());

function eccError(node) {
  const error = `${node}: RuntimeError: CUDA error: uncorrectable ECC error encountered`;
  return `${"step done\n".repeat(500)}${error}\nsrun: error: ${node}: task 1: Exited with exit code 1\n`;
}

/** A job that ended on this day of March 2019. */
function job(cluster, id, day, fields) {
  const [started_at, ended_at] = ["10", "12"].map((hour) => `2019-03-${day}T${hour}:00:00Z`);
  return { cluster, job_id: id, user: `u${id}`, nodes: "n[01-04]", state: "FAILED", started_at, ended_at, ...fields };
}

/** Clicks a link or a button, and waits for the page that it leads to. */
async function go(page, control) {
  await Promise.all([page.waitForEvent("load"), control.click()]);
}

const button = (page, name) => page.getByRole("button", { name, exact: true });
const link = (page, name) => page.getByRole("link", { name, exact: true }).first();

async function paste(page, path, text) {
  await page.goto(path);
  await page.getByLabel("Log or ticket").fill(text);
  await go(page, button(page, "Diagnose"));
}

async function drop(page, files) {
  const dataTransfer = await page.evaluateHandle((dropped) => {
    const transfer = new DataTransfer();
    for (const [name, text] of dropped) transfer.items.add(new File([text], name));
    return transfer;
  }, Object.entries(files));
  await page.dispatchEvent("#content", "drop", { dataTransfer });
}

test("a ticket leads to its job, the node, a drain and the exclude list", async (t) => {
  const log = eccError("n02");
  await site.api("POST", "/jobs", [job("c1", "60", "10", { nodes: "n[01-99]", state: "COMPLETED" })]);
  const days = ["11", "13", "15", "17", "19"];
  await site.api("POST", "/jobs", days.map((day, index) => job("c1", `${68 + index}`, day, { log })));
  const page = await site.page(t);
  await paste(page, "/diagnose?cluster=c1", `Hello, my job died again:\n\n> ${log.slice(-140)}`);
  await go(page, link(page, "72"));
  await assertAccessible(page);
  await button(page, "Copy reply").click();
  assert.match(await clipboard(page), /Your job 72 .* node n02[^]*line 501 of job\.log/);

  await go(page, page.locator("#origin").getByRole("link", { name: "n02" }));
  await page.locator("select[name=kind]").selectOption("drained");
  await go(page, button(page, "Record"));
  await go(page, link(page, "Offenders"));
  await page.locator("[data-copy]").first().click();
  assert.match(await clipboard(page), /n02/);
  assert.equal((await site.api("GET", "/clusters/c1/events")).items[0].kind, "drained");
});

test("a fix that staff write is found by the next paste", async (t) => {
  await site.api("POST", "/jobs", [job("c2", "73", "11", { log: NO_LIBRARY })]);
  const staff = await site.page(t);
  await staff.goto("/clusters/c2/jobs/73");
  await go(staff, link(staff, "Write the known fix"));
  await staff.getByLabel("What fixes it").fill("Load the module wave/2 first.");
  await assertAccessible(staff);
  await go(staff, button(staff, "Save fix"));
  await go(staff, staff.getByRole("navigation", { name: "Main" }).getByRole("link", { name: "Signatures" }));
  await assertAccessible(staff);

  const viewer = await site.page(t, { role: "viewer" });
  await paste(viewer, "/diagnose", `starting\n${NO_LIBRARY}`);
  assert.equal(await viewer.locator(".fix .prose").textContent(), "Load the module wave/2 first.");
  assert.equal(await button(viewer, "Save as a job").count(), 0);
  await assertAccessible(viewer);
});

for (const [cluster, file, node] of [
  ["c3", "tests/triage/six-jobs.txt", "c3-0c1s4n1"],
  ["c4", SHARED_TICKET, "c2-1c2s3n2"],
]) {
  test(`saving the six jobs of ${file} leads to their repeat offender`, { skip: !existsSync(file) }, async (t) => {
    const page = await site.page(t);
    await site.api("PATCH", `/clusters/${cluster}`, {});
    await paste(page, `/diagnose?cluster=${cluster}`, readFileSync(file, "utf8"));
    assert.equal(await page.locator(".plan").count(), 6);
    assert.equal(await page.locator(".draft").count(), 6);
    assert.equal(await page.locator(".repeat strong").textContent(), node);
    await assertAccessible(page);
    await go(page, button(page, "Save ticked jobs"));
    assert.equal(await page.locator(".notice.good").textContent(), `Saved 6 jobs to ${cluster}.`);
    await assertAccessible(page);
    await go(page, link(page, "Offenders at that time"));
    await go(page, link(page, node));
    assert.match(await page.locator(".page-head .badge").first().textContent(), /offender|suspect/);
  });
}

test("ticked jobs are compared", async (t) => {
  const allocations = ["n[01-04]", "n[04-07]", "n[04,09]"];
  await site.api("POST", "/jobs", allocations.map((nodes, id) => job("c5", `${id}`, "11", { nodes })));
  const page = await site.page(t);
  await page.goto("/clusters/c5/jobs");
  await assertAccessible(page);
  await page.getByLabel("Compare job 1").check();
  assert.ok(await button(page, "Compare ticked jobs").isDisabled());
  await page.getByLabel("Tick all").check();
  await go(page, button(page, "Compare ticked jobs"));
  assert.equal(await page.locator("#common").textContent(), "n04");
});

test("a log opens at its cause, and a search goes on by itself to the far end", async (t) => {
  const filler = `${"step done ".repeat(100)}\n`.repeat(20_000);
  await site.api("PUT", "/clusters/c6/jobs/1/logs/out", `${eccError("n02")}${filler}the needle\n`);
  const page = await site.page(t);
  await page.goto("/clusters/c6/jobs/1");
  await go(page, link(page, "Open the log"));
  const { y } = await page.locator(".line.cause").boundingBox();
  assert.ok(y > 0 && y < page.viewportSize().height);
  await assertAccessible(page);
  await page.getByLabel("Text to find in this log").fill("Needle");
  await go(page, button(page, "Find"));
  await go(page, link(page, "20503"));
  assert.equal(await page.locator(".line:target mark").textContent(), "needle");
});

test("dropped files are diagnosed and saved, also a compressed one", async (t) => {
  await site.api("PATCH", "/clusters/c7", {});
  const page = await site.page(t);
  await page.goto("/diagnose");
  const withReturns = `10%\r20%\r\n${eccError("n09")}`;
  await drop(page, { "slurm-81.out": eccError("n09"), "slurm-82.out": withReturns });
  assert.match(await page.locator(".repeat").textContent(), /n09 .* 81, 82/);
  for (const date of await page.getByLabel("Date").all()) await date.fill("2019-03-10");
  await page.locator("#review [name=cluster]").fill("c7");
  await go(page, button(page, "Save ticked jobs"));
  await assertAccessible(page);
  await go(page, button(page, "Confirm and save"));
  assert.equal(await site.api("GET", "/clusters/c7/jobs/82/logs/slurm-82.out"), withReturns);
  await go(page, button(page, "Undo the save"));
  assert.deepEqual((await site.api("GET", "/jobs?cluster=c7")).items, []);

  await page.goto("/diagnose");
  const file = { name: "slurm-83.out.gz", mimeType: "application/gzip", buffer: gzipSync(eccError("n09")) };
  await page.getByLabel("Choose files").setInputFiles(file);
  await page.getByLabel("Date").fill("2019-03-11");
  await page.locator("#review [name=cluster]").fill("c7");
  await button(page, "Save as a job").click();
  await button(page, "Confirm and save").waitFor();
  await go(page, button(page, "Confirm and save"));
  assert.equal(await page.locator("h1").textContent(), "Job 83");
  assert.equal(await site.api("GET", "/clusters/c7/jobs/83/logs/slurm-83.out"), eccError("n09"));
});

test("a small archive is refused by name, whatever the file is called", async (t) => {
  const page = await site.page(t);
  await page.goto("/diagnose");
  const file = { name: "slurm-84.out", mimeType: "text/plain", buffer: Buffer.from("fd377a585a000004", "hex") };
  await page.getByLabel("Choose files").setInputFiles(file);
  await page.getByText("compressed with xz").waitFor();
  assert.match(page.problems.pop(), /status of 415/);
});

test("markup in a log, a job name, a user name or a note stays text, also in a narrow window", async (t) => {
  const log = `Traceback (most recent call last):\n  File "a.py", line 1, in f\nValueError: ${MARKUP}\n`;
  await site.api("POST", "/jobs", [job("c8", "1", "11", { user: MARKUP, name: MARKUP, log })]);
  const page = await site.page(t, { viewport: { width: 390, height: 800 } });
  const check = async (selector) => {
    assert.ok((await page.locator(selector).first().textContent()).includes(MARKUP), selector);
    assert.equal(await page.locator("#content img").count(), 0);
    assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= window.innerWidth), selector);
  };
  await page.goto("/clusters/c8/jobs");
  await check("tbody a.short");
  await go(page, link(page, "1"));
  await check("h1");
  await go(page, link(page, "Open the log"));
  await check(".log");
  await page.goBack();
  await go(page, page.locator("#cause .headline a").first());
  await page.getByLabel("Note").fill(MARKUP);
  await go(page, button(page, "Add note"));
  await check(".history .prose");
});

test("a job's page leads with its blame, which staff overrule and the list filters by", async (t) => {
  await site.api("POST", "/jobs", [job("c9", "1", "11", { log: eccError("n02") }), job("c9", "2", "12", { log: NO_LIBRARY })]);
  const page = await site.page(t);
  async function systemsJobs() {
    await page.goto("/clusters/c9/jobs");
    await page.locator("select[name=blame]").selectOption("system");
    await go(page, button(page, "Filter"));
    return page.locator("tbody th a").allTextContents();
  }
  assert.deepEqual(await systemsJobs(), ["1"]);
  await assertAccessible(page);

  await page.goto("/clusters/c9/jobs/2");
  assert.equal(await page.locator("#content h2").first().textContent(), "Blame");
  assert.match(await page.locator("#blame .headline").textContent(), /It was the job/);
  await page.getByText("Correct this diagnosis").click();
  await page.locator("select[name=blame]").selectOption("system");
  await assertAccessible(page);
  await go(page, button(page, "Save correction"));
  assert.match(await page.locator("#blame").textContent(), /It was the machine[^]*staff1 corrected the blame/);
  await button(page, "Copy reply").click();
  assert.match(await clipboard(page), /It was our machine[^]*submit it again/);
  assert.deepEqual(await systemsJobs(), ["2", "1"]);
});
