// Signing in at a real OIDC provider.

import assert from "node:assert/strict";
import { after, test } from "node:test";

import { Files, Issuer, eventually, logOf, status, tokenOf } from "./centre.mjs";
import { Site, assertAccessible, signIn } from "./site.mjs";

const files = new Files();
const issuer = await Issuer.start(files);
const site = await Site.start(...issuer.flags());
issuer.serve(site);
after(async () => {
  await site.close();
  await issuer.close();
  files.remove();
});

/** Gives the provider a person, and returns their claims. */
function person(name, groups, more = {}) {
  const claims = { preferred_username: name, eppn: `${name}@example.org`, groups, ...more };
  issuer.people.set(`subject-${name}`, claims);
  return claims;
}

async function newPage(t, at = site) {
  const isExpected = (problem) => problem.startsWith(issuer.url) || /status of (403|503)/.test(problem);
  // Hooks run in order, so this comes before the page's own check.
  t.after(() => (page.problems = page.problems.filter((problem) => !isExpected(problem))));
  const page = await at.page(t, { role: null, ignoreHTTPSErrors: true });
  return page;
}

async function leave(page, path = "/signatures") {
  await page.goto(path);
  await page.getByRole("link", { name: "Sign in with your centre's account" }).click();
}

async function answerAs(page, name, at = site) {
  await page.locator("[name=subject]").fill(`subject-${name}`);
  await page.getByRole("button", { name: "Continue" }).click();
  await page.waitForURL(`${at.url}/**`);
}

async function signedIn(t, name, at = site) {
  const page = await newPage(t, at);
  await leave(page);
  await answerAs(page, name, at);
  return page;
}

const refusal = (page) => page.getByRole("alert").innerText();

test("signing in leads to the page that was asked for, with the role of the highest group", async (t) => {
  person("a1", ["hpc-owner", "hpc-staff", "hpc-admin-not"], { eppn: "Ab12@example.org" });
  const page = await newPage(t);
  await page.goto("/sign-in");
  await assertAccessible(page);
  await leave(page, "/jobs?user=u1&state=FAILED");
  await answerAs(page, "a1");
  assert.equal(page.url(), `${site.url}/jobs?user=u1&state=FAILED`);
  const { role, cluster_user, source } = await site.api("GET", "/users/a1");
  assert.deepEqual([role, cluster_user, source], ["staff", "Ab12", "oidc"]);
  assert.deepEqual((await page.context().cookies(site.url)).map(({ name }) => name), ["rapsheet_session"]);

  await page.goto(`/sign-in/oidc?next=${encodeURIComponent(issuer.url)}`);
  await answerAs(page, "a1");
  assert.equal(page.url(), `${site.url}/`);
});

test("a local account still signs in with its password", async (t) => {
  const page = await newPage(t);
  await page.goto("/sign-in");
  await page.getByText("Use a password of this server").click();
  await signIn(page, site.account("admin"));
});

test("those who get no account are told why", async (t) => {
  person("b1", ["others"]);
  person("b2", ["hpc-owner"], { eppn: "a1@example.com" });
  person("b3", ["hpc-staff"], { preferred_username: site.account("admin") });
  person("b4", ["hpc-staff"]);
  person("b5", ["hpc-staff"], { preferred_username: "B4" });
  await signedIn(t, "b4");
  for (const [name, why] of [
    ["b1", /have no role here/],
    ["b2", /have no role here/],
    ["b3", /admin1 belongs to another account/],
    ["b5", /b4 belongs to another account/],
    ["stranger", /did not sign you in \(access_denied\)/],
  ]) {
    const page = await signedIn(t, name);
    assert.match(await refusal(page), why);
    assert.equal(await status(page, "/openapi.json"), 401);
  }
});

test("a new name at the provider keeps the account, and brings the new cluster user", async (t) => {
  const claims = person("c1", ["hpc-staff"]);
  await signedIn(t, "c1");
  Object.assign(claims, { preferred_username: site.account("admin"), eppn: "cd34@example.org" });
  const page = await signedIn(t, "c1");
  await page.goto("/account");
  await page.getByText("Signed in as c1, with the role staff.").waitFor();
  assert.equal((await site.api("GET", "/users/c1")).cluster_user, "cd34");
});

test("a sign-in holds only with its own state, nonce and code challenge, in its own browser", async (t) => {
  person("d1", ["hpc-staff"]);
  const log = logOf(site);
  const begin = async (page) => new URL((await page.request.get("/sign-in/oidc", { maxRedirects: 0 })).headers().location);
  for (const [parameter, why, logged] of [
    ["state", /began in another browser/, ""],
    ["nonce", /no usable answer/, "nonce mismatch"],
    ["code_challenge", /no usable answer/, "invalid_grant"],
    [null, /began in another browser/, ""],
  ]) {
    const [page, other] = [await newPage(t), await newPage(t)];
    const foreign = await begin(other);
    const url = parameter ? await begin(page) : foreign;
    if (parameter) url.searchParams.set(parameter, foreign.searchParams.get(parameter));
    await page.goto(url.href);
    await answerAs(page, "d1");
    assert.match(await refusal(page), why, parameter);
    assert.equal(await status(page, "/openapi.json"), 401);
    await eventually(() => log().includes(logged));
  }
});

test("leaving a group takes its role from an open session, and from the tokens made in it", async (t) => {
  const claims = person("e1", ["hpc-admin", "hpc-staff"]);
  const page = await signedIn(t, "e1");
  const [admin, upload] = [await tokenOf(page, "admin"), await tokenOf(page, "upload")];
  claims.groups = ["hpc-staff"];
  await eventually(() => status(page, "/users"), 403);
  assert.deepEqual([await status(page, "/jobs"), await admin(), await upload()], [200, 401, 200]);
  delete claims.groups;
  await eventually(() => status(page, "/jobs"), 401);
  assert.equal(await upload(), 401);
});

test("when the provider ends its grant, the session ends and tokens rest until the next sign-in", async (t) => {
  const claims = person("f1", ["hpc-admin"]);
  const page = await signedIn(t, "f1");
  const [admin, upload] = [await tokenOf(page, "admin"), await tokenOf(page, "upload")];
  issuer.people.delete("subject-f1");
  await eventually(() => status(page, "/jobs"), 401);
  await eventually(upload, 401);
  issuer.people.set("subject-f1", { ...claims, groups: ["hpc-staff"] });
  await signedIn(t, "f1");
  assert.deepEqual([await status(page, "/jobs"), await admin(), await upload()], [401, 401, 200]);
});

test("disabling someone also revokes the tokens that rest", async (t) => {
  const claims = person("f2", ["hpc-admin"]);
  const token = await tokenOf(await signedIn(t, "f2"), "upload");
  issuer.people.delete("subject-f2");
  await eventually(token, 401);
  assert.equal((await site.api("PATCH", "/users/f2", { disabled: true })).revoked_tokens.length, 1);
  issuer.people.set("subject-f2", claims);
  assert.match(await refusal(await signedIn(t, "f2")), /is disabled/);
});

test("an outage leaves open sessions alone, and what changed meanwhile holds after it", async (t) => {
  const claims = person("g1", ["hpc-admin"]);
  const [page, log] = [await signedIn(t, "g1"), logOf(site)];
  issuer.isAway = true;
  await eventually(() => log().includes("the OIDC provider gave no answer"));
  claims.groups = ["hpc-staff"];
  assert.equal(await status(page, "/users"), 200);
  issuer.isAway = false;
  await eventually(() => status(page, "/users"), 403);
});

test("two servers that share a database never spend one refresh token twice", async (t) => {
  person("g2", ["hpc-staff"]);
  const page = await signedIn(t, "g2");
  const database = `postgres://rapsheet@localhost/postgres?host=${site.env.RAPSHEET_DATA_DIR}/postgres`;
  const twin = await Site.start(...issuer.flags(), "--database-url", database);
  t.after(() => twin.close());
  const confirmations = new Set();
  await eventually(async () => {
    assert.equal((await page.request.get(`${twin.url}/api/v1/jobs`)).status(), 200);
    return confirmations.add((await twin.api("GET", "/users/g2")).confirmed_until).size > 8;
  });
});

test("without a refresh token a role holds for an hour", async (t) => {
  person("h1", ["hpc-staff"]);
  issuer.givesRefreshTokens = false;
  const page = await signedIn(t, "h1");
  issuer.givesRefreshTokens = true;
  const left = new Date((await site.api("GET", "/users/h1")).confirmed_until) - Date.now();
  assert.ok(left > 1800_000 && left <= 3600_000, `${left}`);
  assert.equal(await status(page, "/jobs"), 200);
});

test("a new signing key works at once, and so do groups that are only in the user's info", async (t) => {
  const claims = person("i1", ["hpc-admin"]);
  issuer.fillsIdTokens = false;
  issuer.serve(site);
  const page = await signedIn(t, "i1");
  assert.equal(await status(page, "/users"), 200);
  claims.groups = ["hpc-staff"];
  await eventually(() => status(page, "/users"), 403);
});

test("under the server's own TLS, its cookies are Secure", async (t) => {
  person("j1", ["hpc-staff"]);
  const secure = await Site.start(...issuer.flags(), "--tls-cert", files.path("host.pem"), "--tls-key", files.path("host.key"));
  issuer.serve(secure);
  await t.test("on a server of its own", async (t) => {
    const page = await newPage(t, secure);
    const cookies = async () => (await page.context().cookies(secure.url)).map((it) => [it.name, it.secure, it.httpOnly]);
    await leave(page);
    await page.locator("[name=subject]").waitFor();
    assert.deepEqual(await cookies(), [["rapsheet_sign_in", true, true]]);
    await answerAs(page, "j1", secure);
    assert.deepEqual([await cookies(), await status(page, "/jobs")], [[["rapsheet_session", true, true]], 200]);
  });
  await secure.close();
});
