import assert from "node:assert/strict";
import { after, test } from "node:test";

import { Site, assertAccessible, clipboard, signIn } from "./site.mjs";

const MARKUP = "<img src=x onerror=alert(1)><b>bold</b>";
const ECC = "CUDA error: uncorrectable ECC error encountered";

const site = await Site.start();
after(() => site.close());

/** A job that failed on `node`, or passed if there is none, on a day of March 2024. */
function job(cluster, id, day, nodes, node, more = {}) {
  const time = (hour) => new Date(Date.UTC(2024, 2, day, hour)).toISOString();
  const failure = node && { state: "FAILED", log: `${ECC}\nsrun: error: ${node}: task 1: Aborted\n` };
  const facts = { user: `u${id % 5}`, state: "COMPLETED", started_at: time(8), ended_at: time(10) };
  return { cluster, job_id: String(id), nodes, ...facts, ...failure, ...more };
}

/** 400 nodes at work, of which n007 fails five jobs. */
function upload(cluster, more) {
  const work = Array.from({ length: 20 }, (_, day) => job(cluster, 1000 + day, day + 1, "n[001-400]"));
  const failures = [3, 6, 9, 12, 15].map((day) => job(cluster, 2000 + day, day, "n[005-008]", "n007", more));
  return site.api("POST", "/jobs", [...work, ...failures]);
}

test("an empty server says how to connect a cluster", async (t) => {
  const page = await site.page(t);
  await page.goto("/");
  await page.getByRole("heading", { name: "Connect a cluster" }).waitFor();
  await assertAccessible(page);
});

test("a link leads through signing in to its page, and signing out closes it", async (t) => {
  await upload("gate");
  const page = await site.page(t, { role: null });
  await page.goto("/clusters/gate/offenders?days=14");
  await assertAccessible(page);
  await signIn(page, site.account("viewer"));
  assert.equal(page.url(), `${site.url}/clusters/gate/offenders?days=14`);

  await page.getByRole("button", { name: "Sign out" }).click();
  await page.waitForURL("**/sign-in*");
  await page.goto("/clusters/gate");
  assert.match(page.url(), /\/sign-in\?next=/);
});

test("from a ticket to the job, its node, a drain and the exclude list", async (t) => {
  await upload("peak");
  const page = await site.page(t);
  await page.goto("/clusters/peak");
  await page.keyboard.press("/");
  await page.keyboard.type("job 2012");
  await page.keyboard.press("Enter");
  await page.waitForURL("**/jobs/2012*");
  await page.locator("main").getByRole("link", { name: "n007", exact: true }).first().click();

  await page.getByRole("textbox", { name: "Note" }).fill("Ticket 881");
  await page.getByRole("button", { name: "Record" }).click();
  await page.getByRole("heading", { name: "n007 offender out of service" }).waitFor();
  assert.match(await page.locator("#events").innerText(), /Ticket 881\s+Recorded by staff1/);
  await page.getByRole("button", { name: "Copy ticket" }).click();
  assert.match(await clipboard(page), /^Node: +n007\n[^]*job 2012\n[^]*UTC, drained\n$/);

  await page.getByRole("link", { name: "Offenders" }).click();
  await page.getByRole("button", { name: "Copy hostlist" }).click();
  assert.equal(await clipboard(page), "n007");
});

test("a mistyped node is created only on request, and an event is deleted only on request", async (t) => {
  await upload("vale");
  const page = await site.page(t);
  await page.goto("/clusters/vale/events");
  await page.getByLabel("Nodes").fill("m007");
  await page.getByRole("button", { name: "Record" }).click();
  await page.getByLabel("Record it for 1 node: m007").check();
  await assertAccessible(page);
  await page.getByRole("button", { name: "Record" }).click();
  await page.waitForURL("**/nodes/m007*");

  page.once("dialog", (dialog) => dialog.dismiss());
  await page.getByRole("button", { name: "Delete", exact: true }).click();
  assert.equal((await site.api("GET", "/clusters/vale/events")).items.length, 1);
  page.once("dialog", (dialog) => dialog.accept());
  await page.getByRole("button", { name: "Delete", exact: true }).click();
  await page.getByText("Nothing has been recorded.").waitFor();
});

test("markup in a log, a job's name, a user's name or a note stays text", async (t) => {
  await upload("trap", { user: MARKUP, name: MARKUP, log: `${ECC} ${MARKUP}\nsrun: error: n007: task 1: Aborted\n` });
  await site.api("POST", "/clusters/trap/nodes/n007/events", { kind: "note", note: MARKUP });
  await site.api("POST", "/clusters/trap/aliases", { node: "n007", cabinet: MARKUP });
  const page = await site.page(t);
  const pages = ["/nodes/n007", "/nodes/n006", "/events", "/map"].map((path) => `/clusters/trap${path}`);
  for (const path of [...pages, "/search?q=onerror", "/search?q=2003"]) {
    await page.goto(path);
    assert.ok((await page.locator("#content").innerText()).includes(MARKUP), path);
    assert.equal(await page.locator("#content img, #content b").count(), 0, path);
  }
});

test("the chosen theme outlasts the page", async (t) => {
  const page = await site.page(t, { colorScheme: "light" });
  const ink = () => page.evaluate(() => getComputedStyle(document.body).color);
  const light = await ink();
  await page.getByRole("button", { name: "Theme" }).click();
  const dark = await ink();
  await page.reload();
  assert.notEqual(dark, light);
  assert.equal(await ink(), dark);
});
