import assert from "node:assert/strict";
import { after, test } from "node:test";

import { Site, assertAccessible } from "./site.mjs";

const site = await Site.start();
after(() => site.close());

const log = "nid00001: CUDA error: uncorrectable ECC error encountered";
await site.api("POST", "/jobs", { cluster: "peak", job_id: "1", nodes: "nid[00001-00400]", state: "FAILED", log });

async function items(path) {
  return (await site.api("GET", path)).items;
}

/**
 * Presses a button twice. The server has acted on the first press by the time of the second, but the
 * browser never sees that answer.
 */
async function pressTwice(page, name) {
  const button = await page.getByRole("button", { name, exact: true }).elementHandle();
  let presses = 0;
  await page.route("**/*", async (route) => {
    const request = route.request();
    if (request.method() !== "POST" || ++presses > 1) return route.continue();
    const headers = await request.allHeaders();
    await fetch(request.url(), { method: "POST", headers, body: request.postData(), redirect: "manual" });
    // With no content, the browser stays on the page.
    await route.fulfill({ status: 204 });
  });
  await Promise.all([page.waitForResponse((response) => response.status() === 204), button.evaluate((it) => it.click())]);
  await button.click();
}

test("a sign-in link that is pressed twice signs in, without scripts too", async (t) => {
  const { url } = await site.api("POST", `/users/${site.account("viewer")}/links`);
  const page = await site.page(t, { role: null, javaScriptEnabled: false });
  await page.goto(`/sign-in/link${new URL(url).search}`);
  await pressTwice(page, "Sign in");
  await page.waitForURL("**/account");
});

test("a token that is asked for twice is made once, and shown", async (t) => {
  const page = await site.page(t, { role: "admin", javaScriptEnabled: false });
  await page.goto("/admin/tokens");
  await page.getByLabel("What it is for").fill("epilog");
  await pressTwice(page, "Create the token");
  const headers = { Authorization: `Bearer ${await page.locator("#secret").innerText()}` };
  assert.equal((await fetch(`${site.url}/api/v1/clusters/peak/exclude`, { headers })).status, 200);
  assert.equal((await items("/tokens")).length, 1);
});

test("a mistyped hostlist is shown, recorded once, undone in one step, and recorded anew after Back", async (t) => {
  const page = await site.page(t);
  const count = async () => (await items("/clusters/peak/events?limit=1000")).length;
  await page.goto("/clusters/peak/events");
  await page.getByLabel("Nodes").fill("nid[0001-0299]");
  await page.getByRole("button", { name: "Record" }).click();
  await page.getByLabel("Record it for 299 nodes: nid[00001-00299]").check();
  await assertAccessible(page);
  await pressTwice(page, "Record");
  await page.getByText("Recorded for 299 nodes").waitFor();
  assert.equal(await count(), 299);
  await page.getByRole("button", { name: "Undo" }).click();
  await page.getByText("deleted from 299 nodes").waitFor();
  assert.equal(await count(), 0);

  for (const expected of [1, 2]) {
    await page.getByLabel("Nodes").fill("nid00007");
    await page.getByRole("button", { name: "Record" }).click();
    await page.getByText("Recorded for 1 node").waitFor();
    assert.equal(await count(), expected);
    await page.goBack();
  }
});

test("two people who edit a fix see both texts, and can join them", async (t) => {
  const signature = `/signatures/${(await items("/signatures"))[0].id}`;
  await site.api("POST", `${signature}/fixes`, { text: "Reseat the GPU." });
  const [first, second] = [await site.page(t), await site.page(t, { role: "admin" })];
  for (const [page, text] of new Map([[first, "Swap the GPU."], [second, "Reboot."]])) {
    await page.goto(signature);
    await page.locator(".fix summary").click();
    await page.locator(".fix textarea").fill(text);
  }
  await first.getByRole("button", { name: "Save changes" }).click();
  await first.locator(".fix .prose", { hasText: "Swap the GPU." }).waitFor();
  await second.getByRole("button", { name: "Save changes" }).click();
  await second.locator("#theirs").getByText("Swap the GPU.").waitFor();
  assert.equal(await second.getByLabel("What fixes it").inputValue(), "Reboot.");
  await assertAccessible(second);
  assert.match(second.problems.shift(), /409/);

  await second.getByLabel("What fixes it").fill("Reboot, then swap the GPU.");
  await second.getByRole("button", { name: "Save yours instead" }).click();
  await second.locator(".fix .prose", { hasText: "Reboot, then swap the GPU." }).waitFor();
});
