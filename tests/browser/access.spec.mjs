// What a browser still shows once its user has signed out.

import assert from "node:assert/strict";
import { after, test } from "node:test";

import { Site } from "./site.mjs";

const LOG = "loading the confidential genome\nSegmentation fault (core dumped)\n";

const site = await Site.start();
after(() => site.close());
await site.api("PUT", "/clusters/lab/jobs/1/logs/out?state=FAILED", LOG);

async function signOutAndGoBack(page) {
  await page.goto("/account");
  await page.getByRole("button", { name: "Sign out", exact: true }).click();
  await page.waitForURL("**/sign-in");
  await page.goBack();
  // The browser may show an error page of its own.
  await page.goBack().catch(() => page.waitForURL("chrome-error://**"));
  page.problems.length = 0;
}

for (const path of ["/clusters/lab/jobs/1/logs/out", "/clusters/lab/jobs/1", "/api/v1/clusters/lab/jobs/1"]) {
  test(`after signing out, Back does not show ${path}`, async (t) => {
    const page = await site.page(t);
    await page.goto(path);
    assert.match(await page.content(), /Segmentation fault/);
    await signOutAndGoBack(page);
    assert.doesNotMatch(await page.content(), /Segmentation fault/);
  });
}

test("Back leads to a pasted log's diagnosis only until its user signs out", async (t) => {
  const page = await site.page(t);
  await page.goto("/diagnose");
  await page.getByLabel("Log or ticket").fill(LOG);
  await Promise.all([page.waitForEvent("load"), page.getByRole("button", { name: "Diagnose", exact: true }).click()]);
  await page.goto("/signatures");
  await page.goBack();
  assert.match(await page.content(), /confidential genome/);
  await signOutAndGoBack(page);
  assert.doesNotMatch(await page.content(), /confidential genome/);
});
