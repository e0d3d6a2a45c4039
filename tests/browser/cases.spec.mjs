import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { after, test } from "node:test";

import { Site, assertAccessible } from "./site.mjs";

const ECC = "CUDA error: uncorrectable ECC error encountered";

const site = await Site.start();
after(() => site.close());

const time = (day, hour) => new Date(Date.UTC(2024, 2, day, hour)).toISOString();

/** Ten hours of a day in March 2024. It fails on `node`, if there is one. */
function job(cluster, id, day, nodes, node) {
  const failure = node && { state: "FAILED", log: `${ECC}\nsrun: error: ${node}: task 1: Aborted\n` };
  const facts = { user: `u${id % 5}`, account: "chem", cpus: 8, state: "COMPLETED" };
  return { cluster, job_id: String(id), nodes, started_at: time(day, 0), ended_at: time(day, 10), ...facts, ...failure };
}

/** 400 nodes at work, of which these go on to fail five jobs each. */
async function upload(cluster, ...offenders) {
  const work = Array.from({ length: 10 }, (_, day) => job(cluster, 1000 + day, day + 1, "n[001-400]"));
  const failures = offenders.flatMap((node, index) =>
    [11, 12, 13, 14, 15].map((day) => job(cluster, 2000 + 100 * index + day, day + 5 * index, node, node)),
  );
  await site.api("POST", "/jobs", [...work, ...failures]);
  await site.api("GET", `/clusters/${cluster}/cases`);
}

test("a case from its finding through repair and probation to its relapse", async (t) => {
  await upload("life", "n007");
  const page = await site.page(t);
  const happens = async (path, body) => {
    await site.api("POST", path, body);
    await site.api("GET", "/clusters/life/cases");
    await page.reload();
  };
  const event = (kind, day) => happens("/clusters/life/nodes/n007/events", { kind, at: time(day, 12) });
  const stage = (name) => page.getByRole("heading", { name: `n007 ${name}` }).waitFor();

  await page.goto("/clusters/life/offenders");
  await page.getByRole("heading", { name: "New", exact: true }).waitFor();
  await page.getByRole("link", { name: /^Case \d+$/ }).click();
  await stage("open");
  await page.getByLabel("Owner").fill("ana");
  await page.getByLabel("Ticket").fill("https://vendor.example.org/7");
  await page.getByLabel("Note").fill("<b>Sent</b> the logs");
  await page.getByRole("button", { name: "Save" }).click();
  await page.locator("#timeline").getByText("<b>Sent</b> the logs").waitFor();
  await page.getByRole("link", { name: "https://vendor.example.org/7" }).waitFor();

  await event("drained", 15);
  await stage("out");
  await event("repaired", 16);
  await page.getByText("can return to service").waitFor();
  await event("returned", 17);
  await happens("/jobs", [job("life", 3001, 18, "n007")]);
  await page.getByText(/It needs \d+ more hours of clean jobs/).waitFor();
  await assertAccessible(page);
  await happens("/jobs", [19, 20, 21, 22].map((day) => job("life", 3000 + day, day, "n007")));
  await stage("closed: confirmed");

  await happens("/jobs", [job("life", 4001, 24, "n007", "n007")]);
  await page.getByRole("link", { name: "Today" }).click();
  await page.getByRole("heading", { name: "Back again" }).waitFor();
  assert.match(await page.locator(".case").innerText(), /open\s+ana/);
});

test("several rows are closed as unfounded at once, and that is undone", async (t) => {
  await upload("rows", "n007", "n200");
  const page = await site.page(t);
  await page.goto("/clusters/rows/offenders");
  for (const box of await page.getByRole("checkbox").all()) await box.check();
  await page.getByRole("button", { name: "Close as unfounded" }).click();
  await page.getByText("Recorded for 2 cases").waitFor();
  assert.equal((await site.api("GET", "/clusters/rows/exclude")).trim(), "");

  await page.getByRole("button", { name: "Undo" }).click();
  await page.getByText("That is undone").waitFor();
  assert.equal((await site.api("GET", "/clusters/rows/exclude")).trim(), "n[007,200]");
  await page.reload();
  await page.getByRole("button", { name: "Record drain" }).first().click();
  await page.getByRole("heading", { name: "Out of service" }).waitFor();
});

test("a repeated drain is back again, and leads from the node to its case", async (t) => {
  await upload("again");
  await site.api("POST", "/clusters/again/events", [
    { node: "n009", kind: "drained", at: time(9, 11), note: "NHC: GPU 2 is missing" },
    { node: "n009", kind: "returned", at: time(9, 12) },
    { node: "n009", kind: "drained", at: time(10, 11), note: "Xid 79" },
  ]);
  await site.api("GET", "/clusters/again/cases");
  const page = await site.page(t);
  await page.goto("/clusters/again/offenders");
  await page.getByRole("heading", { name: "Back again" }).waitFor();
  await page.getByRole("button", { name: "Take", exact: true }).click();
  await page.locator("#findings").getByRole("link", { name: "n009" }).click();
  await page.getByText("staff1 is on it.").waitFor();
  await assertAccessible(page);
  await page.getByRole("link", { name: /^Case \d+$/ }).click();
  await page.locator("#timeline").getByText("relapsed").waitFor();
});

test("credits are capped, approved and exported", async (t) => {
  await upload("pay", "n007");
  const page = await site.page(t);
  await page.goto("/clusters/pay/credits");
  await page.getByLabel("Most hours of one run").fill("4");
  await page.getByRole("button", { name: "Save" }).click();
  page.once("dialog", (dialog) => dialog.accept());
  await page.getByRole("button", { name: "Approve 5 runs" }).click();
  const download = page.waitForEvent("download");
  await page.getByRole("link", { name: "CSV" }).click();
  assert.match(readFileSync(await (await download).path(), "utf8"), /\nchem,2011,.*,credit,4,32,0,4,false\n/);
});
