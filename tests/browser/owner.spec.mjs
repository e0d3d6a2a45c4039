// A job's owner signs in, and finds their own jobs and nothing else.

import assert from "node:assert/strict";
import { after, test } from "node:test";

import { assertAccessible, Site } from "./site.mjs";

const ECC = "step 1\nRuntimeError: CUDA error: uncorrectable ECC error encountered\nsrun: error: n02: task 0: Exited with exit code 1\n";
const TYPO = "job.sh: line 3: syntax error near unexpected token `done'\n";

const site = await Site.start();
after(() => site.close());
const job = (id, user, state, log) => ({ cluster: "lab", job_id: id, user, name: `code-of-${user}`, nodes: "n[01-02]", state, log, ended_at: `2026-03-0${id}T12:00:00Z` });
await site.api("POST", "/jobs", [job("1", "owner1", "FAILED", ECC), job("2", "owner1", "FAILED", TYPO), job("3", "owner1", "COMPLETED"), job("4", "stranger", "FAILED", TYPO)]);

const listed = (page) => page.locator("tbody th").allTextContents();

async function go(page, control) {
  await Promise.all([page.waitForEvent("load"), control.click()]);
}

async function search(page, text) {
  await page.getByRole("searchbox", { name: "Search" }).fill(text);
  await Promise.all([page.waitForEvent("load"), page.keyboard.press("Enter")]);
}

test("an owner goes from My jobs to what happened, and on to the log", async (t) => {
  const page = await site.page(t, { role: "owner" });
  assert.equal(await page.locator("h1").textContent(), "My jobs");
  assert.deepEqual(await listed(page), ["3", "2", "1"]);
  await assertAccessible(page);
  await go(page, page.getByRole("link", { name: "Because of the machine" }));
  assert.deepEqual(await listed(page), ["1"]);
  await go(page, page.getByRole("link", { name: "1", exact: true }));
  assert.match(await page.locator("main").textContent(), /It was our machine[^]*uncorrectable ECC[^]*submit it again/);
  await assertAccessible(page);
  await go(page, page.getByRole("link", { name: "job.log" }));
  assert.match(await page.locator("#L2").textContent(), /uncorrectable ECC/);
});

test("the search box finds only their own jobs", async (t) => {
  const page = await site.page(t, { role: "owner", viewport: { width: 390, height: 800 } });
  await search(page, "syntax");
  assert.deepEqual(await listed(page), ["2"]);
  await search(page, "4");
  assert.match(await page.locator("main").textContent(), /None of your jobs matches/);
  await search(page, "2");
  assert.match(await page.locator("h1").textContent(), /^Job 2/);
  assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= window.innerWidth));
});

test("every link that an owner is shown opens, and tells of nobody else", async (t) => {
  const page = await site.page(t, { role: "owner" });
  const found = new Set([`${site.url}/`]);
  for (const url of found) {
    const response = await page.goto(url);
    assert.ok(response?.ok() ?? true, url);
    assert.doesNotMatch(await page.content(), /stranger/, url);
    const links = await page.locator("a[href]:not([download])").evaluateAll((all) => all.map((link) => link.href.split("#")[0]));
    for (const link of links) found.add(link);
  }
  assert.ok(found.size > 10);
});
