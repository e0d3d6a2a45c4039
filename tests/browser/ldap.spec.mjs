// Signing in against a real OpenLDAP.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { after, test } from "node:test";

import { Directory, Files, eventually, logOf, personDn, status, tokenOf } from "./centre.mjs";
import { PASSWORD, Site, assertAccessible, signIn } from "./site.mjs";

const files = new Files();
const directory = await Directory.start(files);
const site = await Site.start(...directory.flags(), "--ldap-ca-file", files.path("ca.pem"));
after(async () => {
  await site.close();
  await directory.stop();
  files.remove();
});

async function signedIn(t, name, at = site) {
  const page = await at.page(t, { role: null });
  await page.goto("/sign-in");
  await signIn(page, name);
  return page;
}

/** The status with which the form is answered. */
async function attempt(name, password = PASSWORD, at = site) {
  const body = new URLSearchParams({ name, password });
  return (await fetch(`${at.url}/sign-in`, { method: "POST", body, redirect: "manual" })).status;
}

/** Runs `work` with another server, which outlasts the test's pages. */
async function withSite(t, flags, work) {
  const other = await Site.start(...flags);
  try {
    await t.test("on a server of its own", (inner) => work(other, inner));
  } finally {
    await other.close();
  }
}

test("the highest of someone's groups gives their role, whatever kind of group it is", async (t) => {
  const posix = ["objectClass: posixAccount", "uidNumber: 1", "gidNumber: 500", "homeDirectory: /"];
  for (const [name, groups, role, more] of [
    ["a1", ["viewer", "admin"], "admin", []],
    ["a2", ["staff"], "staff", []],
    ["o'a3", ["viewer"], "viewer", []],
    ["a4", [], "staff", posix],
  ]) {
    directory.add(name, groups, ...more);
    const page = await signedIn(t, name.toUpperCase());
    await page.goto("/account");
    await page.getByText(`Signed in as ${name}, with the role ${role}.`).waitFor();
  }
  const page = await signedIn(t, "a1");
  for (const path of ["/sign-in", "/account", "/admin/users"]) {
    await page.goto(path);
    await assertAccessible(page);
  }
});

test("only the right password for the exact name signs in, and only with a role", async () => {
  directory.add("b1", ["staff"], "uid: another-b1");
  directory.add("b2", []);
  for (const password of ["", "\0", "wrong", "*"]) assert.equal(await attempt("b1", password), 401);
  for (const name of ["b*", "*", "b1)(uid=*", "ｂ1", "nobody"]) assert.equal(await attempt(name), 401, name);
  assert.deepEqual([await attempt("b2", "wrong"), await attempt("b2")], [401, 403]);
  assert.deepEqual([await attempt("b1"), await attempt("another-b1")], [303, 303]);
  const names = (await site.api("GET", "/users")).items.map(({ name }) => name);
  assert.deepEqual(names.filter((name) => name.includes("b")), ["b1"]);
});

test("leaving a group takes its role from an open session, and from the tokens made in it", async (t) => {
  directory.add("c1", ["admin", "staff"]);
  const page = await signedIn(t, "c1");
  const [admin, upload] = [await tokenOf(page, "admin"), await tokenOf(page, "upload")];
  const { url: link } = await (await page.request.post(`/api/v1/users/${site.account("admin")}/links`)).json();

  directory.membership("delete", "c1", "admin");
  await eventually(() => status(page, "/users"), 403);
  assert.deepEqual([await status(page, "/jobs"), await admin(), await upload()], [200, 401, 200]);
  assert.equal((await fetch(link)).status, 410);

  directory.membership("delete", "c1", "staff");
  await eventually(() => status(page, "/jobs"), 401);
  assert.deepEqual([await upload(), await attempt("c1")], [401, 403]);

  directory.membership("add", "c1", "admin");
  assert.deepEqual([await attempt("c1"), await admin(), await upload()], [303, 401, 401]);
  const actions = (await site.api("GET", "/actions?actor=LDAP+directory")).items.map(({ summary }) => summary);
  assert.ok(actions.includes("changed c1 from admin to staff"), actions.join("\n"));
});

test("the tokens of someone who has signed out follow the directory too", async (t) => {
  directory.add("d1", ["admin"]);
  const page = await signedIn(t, "d1");
  const token = await tokenOf(page, "viewer");
  await page.getByRole("button", { name: "Sign out" }).click();
  assert.equal(await token(), 200);
  directory.change(personDn("d1"), "changetype: delete");
  await eventually(token, 401);
});

test("an account that is locked in the directory loses its session", async (t) => {
  directory.add("d2", ["staff"]);
  const page = await signedIn(t, "d2");
  directory.change(personDn("d2"), "changetype: modify", "add: pwdAccountLockedTime", "pwdAccountLockedTime: 000001010000Z");
  await eventually(() => status(page, "/jobs"), 401);
});

test("nothing that is set here outlasts the directory's say, but disabling holds", async (t) => {
  directory.add("e1", ["staff"]);
  const page = await signedIn(t, "e1");
  const form = { password: "a password of my own", again: "a password of my own" };
  assert.equal((await page.request.post("/account/password", { form })).status(), 409);
  await assert.rejects(site.api("POST", "/users/e1/links"), /409.*LDAP directory/);
  await assert.rejects(site.api("PATCH", "/users/e1", { role: "admin" }), /409.*LDAP directory/);
  const command = spawnSync(site.server.spawnfile, ["user", "password", "e1"], { env: site.env, input: form.password });
  assert.match(String(command.stderr), /gets no password here/);
  await site.api("PATCH", "/users/e1", { disabled: true });
  assert.deepEqual([await status(page, "/jobs"), await attempt("e1")], [401, 403]);
});

test("an entry does not take over a local account, nor the name of the first admin", async () => {
  await site.api("POST", "/users", { name: "f1", role: "admin", password: "the local password" });
  directory.add("f1", ["viewer"], "uid: another-f1");
  directory.add("admin", ["admin"]);
  assert.deepEqual([await attempt("f1"), await attempt("another-f1"), await attempt("admin")], [401, 403, 403]);
  assert.equal(await attempt("f1", "the local password"), 303);
  assert.equal((await site.api("GET", "/users/f1")).role, "admin");
});

test("the cluster user follows an attribute, unless an admin has set one", async (t) => {
  directory.add("g1", [], "employeeNumber: Ab12");
  directory.add("g2", []);
  const flags = [...directory.flags(), "--everyone-is-owner", "--ldap-cluster-user-attribute", "employeenumber"];
  await withSite(t, flags, async (other) => {
    const stored = async () => (await other.api("GET", "/users/g1")).cluster_user;
    assert.deepEqual([await attempt("g1", PASSWORD, other), await attempt("g2", PASSWORD, other)], [303, 403]);
    assert.deepEqual([(await other.api("GET", "/users/g1")).role, await stored()], ["owner", "Ab12"]);
    directory.change(personDn("g1"), "changetype: modify", "replace: employeeNumber", "employeeNumber: cd34");
    await eventually(stored, "cd34");
    await other.api("PATCH", "/users/g1", { cluster_user: "ef56" });
    await attempt("g1", PASSWORD, other);
    assert.equal(await stored(), "ef56");
    await other.api("PATCH", "/users/g1", { cluster_user: null });
    assert.equal(await stored(), "cd34");
  });
});

test("a password goes only to a directory whose certificate is trusted", async (t) => {
  directory.add("h1", ["staff"]);
  const binds = () => [...directory.log.matchAll(/BIND dn="uid=h1,.* ssf=(\d+)/g)].map(([, strength]) => strength > 0);
  await withSite(t, directory.flags(directory.tlsUrl), async (other) => {
    assert.equal(await attempt("h1", PASSWORD, other), 503);
  });
  // The first address is the other server's, which is no directory.
  const replicas = `${site.url.replace("http", "ldaps")},${directory.tlsUrl}`;
  await withSite(t, [...directory.flags(replicas), "--ldap-ca-file", files.path("ca.pem")], async (other) => {
    assert.equal(await attempt("h1", PASSWORD, other), 303);
  });
  assert.equal(await attempt("h1"), 303);
  await eventually(() => binds().length, 2);
  assert.deepEqual(binds(), [true, true]);
});

test("an outage locks nobody out at once, and keeps no role for ever", async (t) => {
  directory.add("i1", ["admin"]);
  await withSite(t, [...directory.flags(), "--group-grace", "10s"], async (strict, t) => {
    const [patient, page] = [await signedIn(t, "i1"), await signedIn(t, "i1", strict)];
    const [token, revoked, log] = [await tokenOf(page, "upload"), await tokenOf(page, "viewer"), logOf(site)];

    await directory.stop();
    await eventually(() => log().includes("the LDAP directory gave no answer"));
    await eventually(() => status(page, "/users"), 401);
    await eventually(token, 401);
    assert.equal(await status(patient, "/users"), 200);
    for (let tries = 0; tries < 6; tries++) assert.equal(await attempt("i1"), 503);
    assert.equal(await attempt(site.account("admin")), 303);
    await strict.api("DELETE", "/tokens/2");

    await directory.resume();
    await eventually(() => status(page, "/users"), 200);
    await eventually(token, 200);
    assert.deepEqual([await revoked(), await attempt("i1")], [401, 303]);
    assert.ok(!log().includes(PASSWORD));
  });
});
