// Pages as people read them: a long log, an array, on paper and on a phone.

import assert from "node:assert/strict";
import { after, test } from "node:test";

import { Site, assertAccessible } from "./site.mjs";

const LONG = "a".repeat(60);
const site = await Site.start();
after(() => site.close());

const times = { started_at: "2019-03-10T10:00:00Z", ended_at: "2019-03-10T12:00:00Z" };
const job = (id, fields) => ({ cluster: "c1", job_id: id, user: "u1", nodes: "n01", state: "FAILED", ...times, ...fields });
const log = `${"step done\n".repeat(3000)}srun: error: n01: task 0: Segmentation fault\n`;
const tasks = Array.from({ length: 500 }, (_, task) => job(`8_${task}`, task < 3 ? { log } : { state: "COMPLETED" }));
const long = job("9", { user: LONG, name: LONG.repeat(3), partition: LONG, account: LONG, nodes: `${LONG}1`, log: `${LONG}1: uncorrectable ECC error encountered` });
await site.api("POST", "/jobs", [job("7", { log }), long, ...tasks]);

test("Go leads to the line, also from another line of the same page", async (t) => {
  const page = await site.page(t);
  const { logs } = await site.api("GET", "/clusters/c1/jobs/7");
  await page.goto(`/clusters/c1/jobs/7/logs/${logs[0].name}?line=2990#L2990`);
  for (const line of ["2900", "12"]) {
    await page.getByLabel("Line number").fill(line);
    await Promise.all([page.waitForEvent("load"), page.getByRole("button", { name: "Go" }).click()]);
    await page.waitForFunction((id) => {
      const { top, bottom } = document.getElementById(id).getBoundingClientRect();
      return top > 0 && bottom < window.innerHeight;
    }, `L${line}`);
  }
});

test("an array is one row that opens", async (t) => {
  const page = await site.page(t);
  await page.goto("/clusters/c1/jobs");
  assert.equal(await page.locator("tbody tr").count(), 3);
  await page.getByText("3 of 500 tasks failed").click();
  await assertAccessible(page);
  await page.locator(".failed-on").getByRole("link", { name: "3 tasks" }).click();
  await page.getByRole("link", { name: "8_2", exact: true }).waitFor();
});

test("a page in the dark theme prints as in the light", async (t) => {
  const page = await site.page(t);
  await page.goto("/clusters/c1/jobs/7");
  const ink = () => page.evaluate(() => window.getComputedStyle(document.querySelector("h1")).color);
  const light = await ink();
  await page.getByRole("button", { name: "Theme" }).click();
  assert.notEqual(await ink(), light);
  await page.emulateMedia({ media: "print" });
  assert.equal(await ink(), light);
});

test("on a phone the menu is one button, and long names fit", async (t) => {
  const page = await site.page(t, { viewport: { width: 360, height: 700 } });
  const jobs = page.getByRole("navigation", { name: "Main" }).getByRole("link", { name: "Jobs" });
  assert.equal(await jobs.isVisible(), false);
  await page.getByRole("button", { name: "Menu" }).click();
  await assertAccessible(page);
  await jobs.click();
  await page.waitForURL("**/jobs");
  for (const path of ["", "/jobs", "/jobs/9", `/nodes/${LONG}1`, "/offenders", "/map", "/credits"]) {
    await page.goto(`/clusters/c1${path}`);
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360, path);
  }
});

test("a refused form keeps what was typed, and points to the field", async (t) => {
  const page = await site.page(t, { role: "admin" });
  await page.goto("/admin/deliveries");
  const form = page.locator("form", { hasText: "Add mail addresses" });
  await form.getByLabel("Addresses").fill("operations");
  await form.getByLabel("Name").fill("Morning list");
  await form.getByRole("button").click();
  await form.getByRole("alert").getByText("is no list of mail addresses").waitFor();
  assert.match(page.problems.pop(), /422/);
  assert.equal(await form.locator(":focus").inputValue(), "operations");
  await assertAccessible(page);
  await form.getByLabel("Addresses").fill("operations@example.org");
  await form.getByRole("button").click();
  await page.locator("#destinations").getByText("Morning list").waitFor();
});
