import assert from "node:assert/strict";
import { after, test } from "node:test";

import { Site, assertAccessible } from "./site.mjs";

const site = await Site.start("--demo");
after(() => site.close());

const { items: findings } = await site.api("GET", "/clusters/demo/offenders");
const [offender] = findings[0].nodes;
const paths = ["", "/offenders", "/map", "/map?cabinet=c1-0", "/events", "/changes", `/nodes/${offender}`];
paths.push("/jobs/9000002", "/nodes/nid00951", "/gpus/0324818777");
const { items: cases } = await site.api("GET", "/clusters/demo/cases?stage=out");
paths.push("/cases", `/cases/${cases[0].id}`, "/scorecard", "/credits?account=climate");
const searches = ["nid[00000-00007]", "uncorrectable ECC", "nothing like this"];

for (const path of [
  "/",
  "/account",
  ...["users", "tokens", "clusters", "actions"].map((page) => `/admin/${page}`),
  ...paths.map((rest) => `/clusters/demo${rest}`),
  ...searches.map((text) => `/search?q=${encodeURIComponent(text)}`),
]) {
  test(`${path} says that it is a demo, is accessible, and fits a phone`, async (t) => {
    const page = await site.page(t, { role: "admin" });
    await page.goto(path);
    await page.getByText("This cluster and its history are made up.").waitFor();
    await assertAccessible(page);
    await page.setViewportSize({ width: 360, height: 700 });
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360);
  });
}

test("a square on the map and a mark on the plot lead to what they stand for", async (t) => {
  const page = await site.page(t);
  await page.goto("/clusters/demo/map");
  await page.locator(`.rack a[href$="${offender}"] rect`).click();
  await page.getByRole("heading", { name: offender }).waitFor();

  await page.goto("/clusters/demo/offenders");
  await page.locator(".lane:first-child a[href*='/jobs/'] use").last().click();
  await page.waitForURL(`**/jobs/${findings[0].jobs.at(-1)}*`);
});

test("a silent job leads to its node's line, and on to the GPU that failed elsewhere before", async (t) => {
  const page = await site.page(t);
  await page.goto("/clusters/demo");
  await page.locator("#stalls").getByText("node-hours so far").waitFor();
  await page.goto("/clusters/demo/jobs/9000002");
  await page.locator("#cause").getByText("GPU firmware stopped (Xid 119)").waitFor();
  await page.locator("#node-lines li", { hasText: "Xid 119" }).getByRole("link").click();
  await page.locator("#gpus").getByText("1 in other nodes").waitFor();
  await page.locator("#gpus").getByRole("link", { name: "0324818777" }).click();
  assert.equal(await page.locator("#places li").count(), 2);
});
