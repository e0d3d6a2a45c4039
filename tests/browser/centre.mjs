// What a centre already has, on loopback: a certificate authority, OpenLDAP and an OIDC provider.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { generateKeyPairSync, randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer as createHttpsServer } from "node:https";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";

import Provider from "oidc-provider";

import { PASSWORD } from "./site.mjs";

const SUFFIX = "dc=example,dc=org";
const MANAGER = `cn=manager,${SUFFIX}`;
const SECRET = "the secret of the server's own account";

/** Waits until `read` gives this value. The deadline only keeps a broken test from hanging. */
export async function eventually(read, expected = true) {
  const deadline = Date.now() + 120_000;
  while ((await read()) !== expected) {
    if (Date.now() > deadline) return assert.equal(await read(), expected);
    await setTimeout(100);
  }
}

/** Gives a function that returns what the site has logged from now on. */
export function logOf(site) {
  let log = "";
  site.server.stderr.on("data", (text) => (log += text));
  return () => log;
}

/** The status of an API read with the page's session. */
export async function status(page, path) {
  return (await page.request.get(`/api/v1${path}`)).status();
}

/** Makes a token as the page's admin, and gives a function that returns the status of a read with it. */
export async function tokenOf(page, role) {
  let reply;
  await eventually(async () => (reply = await page.request.post("/api/v1/tokens", { data: { role } })).status(), 201);
  const headers = { Authorization: `Bearer ${(await reply.json()).token}` };
  return async () => (await fetch(new URL("openapi.json", reply.url()), { headers })).status;
}

/** A folder with an authority (`ca.pem`), its certificate for this machine (`host.pem`, `host.key`) and a `secret`. */
export class Files {
  directory = mkdtempSync(join(tmpdir(), "rapsheet-centre-"));

  constructor() {
    const request = (words) =>
      execFileSync("openssl", `req -x509 -newkey rsa:2048 -nodes ${words}`.split(" "), { cwd: this.directory, stdio: "pipe" });
    request("-subj /CN=authority -keyout ca.key -out ca.pem");
    request(
      "-subj /CN=localhost -keyout host.key -out host.pem -CA ca.pem -CAkey ca.key " +
        "-addext subjectAltName=DNS:localhost,IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    );
    writeFileSync(this.path("secret"), `${SECRET}\n`);
  }

  path(name) {
    return join(this.directory, name);
  }

  remove() {
    rmSync(this.directory, { recursive: true, force: true });
  }
}

async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

/** A slapd that hides its entries from strangers, and takes an empty password for an anonymous bind. */
export class Directory {
  /** The group of each role is of another kind. */
  static GROUPS = {
    admin: { objectClass: "groupOfNames", attribute: "member", always: `member: ${MANAGER}` },
    staff: { objectClass: "posixGroup", attribute: "memberUid", always: "gidNumber: 500" },
    viewer: { objectClass: "groupOfUniqueNames", attribute: "uniqueMember", always: `uniqueMember: ${MANAGER}` },
  };

  static async start(files) {
    const directory = Object.assign(new Directory(), { files });
    directory.url = `ldap://127.0.0.1:${await freePort()}`;
    directory.tlsUrl = `ldaps://127.0.0.1:${await freePort()}`;
    mkdirSync(files.path("ldap"));
    const config = [
      ...["core", "cosine", "nis", "inetorgperson"].map((name) => `include /etc/ldap/schema/${name}.schema`),
      "modulepath /usr/lib/ldap",
      "moduleload back_mdb",
      "moduleload ppolicy",
      "allow bind_anon_dn",
      `TLSCertificateFile ${files.path("host.pem")}`,
      `TLSCertificateKeyFile ${files.path("host.key")}`,
      "database mdb",
      `directory ${files.path("ldap")}`,
      `suffix ${SUFFIX}`,
      `rootdn ${MANAGER}`,
      `rootpw "${SECRET}"`,
      "access to attrs=userPassword by anonymous auth",
      `access to * by dn=cn=rapsheet,${SUFFIX} read by anonymous auth`,
      "overlay ppolicy",
    ];
    writeFileSync(files.path("slapd.conf"), `${config.join("\n")}\n`);
    await directory.resume();
    directory.change(SUFFIX, "objectClass: domain");
    directory.change(`cn=rapsheet,${SUFFIX}`, "objectClass: person", "sn: rapsheet", `userPassword: ${SECRET}`);
    for (const unit of ["people", "groups"]) directory.change(`ou=${unit},${SUFFIX}`, "objectClass: organizationalUnit");
    for (const [role, { objectClass, always }] of Object.entries(Directory.GROUPS)) {
      directory.change(groupDn(role), `objectClass: ${objectClass}`, always);
    }
    return directory;
  }

  /** The flags with which a server uses it. */
  flags(url = this.url) {
    return [
      ...["--ldap-url", url, "--ldap-user-base", `ou=people,${SUFFIX}`, "--group-recheck", "1s"],
      ...["--ldap-bind-dn", `cn=rapsheet,${SUFFIX}`, "--ldap-password-file", this.files.path("secret")],
      ...Object.keys(Directory.GROUPS).flatMap((role) => [`--${role}-group`, `cn=gone,${SUFFIX}; ${groupDn(role)}`]),
    ];
  }

  async resume() {
    const flags = ["-d", "stats", "-f", this.files.path("slapd.conf"), "-h", `${this.url} ${this.tlsUrl}`];
    this.log = "";
    this.slapd = spawn("/usr/sbin/slapd", flags, { stdio: ["ignore", "ignore", "pipe"] });
    this.slapd.stderr.on("data", (text) => (this.log += text));
    await eventually(() => this.log.includes("slapd starting") || this.slapd.exitCode !== null);
    assert.equal(this.slapd.exitCode, null, this.log);
  }

  async stop() {
    if (this.slapd.kill()) await once(this.slapd, "exit");
  }

  /** Applies one record of LDIF, which adds an entry unless it says otherwise. */
  change(dn, ...lines) {
    const input = `dn: ${dn}\n${lines.join("\n")}\n`;
    execFileSync("ldapmodify", ["-a", "-x", "-H", this.url, "-D", MANAGER, "-w", SECRET], { input, stdio: "pipe" });
  }

  add(name, roles, ...lines) {
    const person = ["objectClass: inetOrgPerson", `uid: ${name}`, `cn: ${name}`, `sn: ${name}`, `userPassword: ${PASSWORD}`];
    this.change(personDn(name), ...person, ...lines);
    for (const role of roles) this.membership("add", name, role);
  }

  /** `verb` is add or delete. */
  membership(verb, name, role) {
    const { attribute } = Directory.GROUPS[role];
    const value = attribute === "memberUid" ? name : personDn(name);
    this.change(groupDn(role), "changetype: modify", `${verb}: ${attribute}`, `${attribute}: ${value}`);
  }
}

export function personDn(name) {
  return `uid=${name},ou=people,${SUFFIX}`;
}

function groupDn(role) {
  return `cn=hpc-${role},ou=groups,${SUFFIX}`;
}

/** An OIDC provider over TLS, on another site than the server. It demands PKCE, and a refresh token works once. */
export class Issuer {
  /** Each subject's claims. */
  people = new Map();
  isAway = false;
  givesRefreshTokens = true;
  /** False to give claims only as the user's info. */
  fillsIdTokens = true;

  static async start(files) {
    const issuer = Object.assign(new Issuer(), { files });
    const tls = { cert: readFileSync(files.path("host.pem")), key: readFileSync(files.path("host.key")) };
    issuer.server = createHttpsServer(tls, (request, response) => issuer.#answer(request, response));
    await once(issuer.server.listen(0, "127.0.0.1"), "listening");
    issuer.url = `https://localhost:${issuer.server.address().port}`;
    return issuer;
  }

  /** The flags with which a server uses it. */
  flags() {
    return [
      ...["--oidc-issuer", this.url, "--oidc-client-id", "rapsheet", "--group-recheck", "1s"],
      ...["--oidc-secret-file", this.files.path("secret"), "--oidc-ca-file", this.files.path("ca.pem")],
      ...["admin", "staff", "owner"].flatMap((role) => [`--${role}-group`, `hpc-${role}`]),
      ...["--oidc-cluster-user-claim", "eppn", "--oidc-cluster-user-domain", "example.org"],
    ];
  }

  /** Starts over, with a new signing key and this site as its client. */
  serve(site) {
    const key = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" });
    const client = { client_id: "rapsheet", client_secret: SECRET, grant_types: ["authorization_code", "refresh_token"] };
    const lasting = ["AccessToken", "Grant", "IdToken", "Interaction", "RefreshToken", "Session"];
    this.provider = new Provider(this.url, {
      clients: [{ ...client, redirect_uris: [`${site.url}/sign-in/oidc/callback`] }],
      jwks: { keys: [key] },
      cookies: { keys: [randomUUID()] },
      claims: { profile: ["preferred_username", "eppn"], groups: ["groups"] },
      conformIdTokenClaims: !this.fillsIdTokens,
      features: { devInteractions: { enabled: false } },
      pkce: { required: () => true },
      issueRefreshToken: (_context, _client, code) => this.givesRefreshTokens && code.scopes.has("offline_access"),
      rotateRefreshToken: true,
      ttl: Object.fromEntries(lasting.map((name) => [name, 3600])),
      renderError: (context, out) => (context.body = out),
      findAccount: (_, sub) => this.people.has(sub) && { accountId: sub, claims: () => ({ sub, ...this.people.get(sub) }) },
    });
  }

  async close() {
    this.server.closeAllConnections();
    await once(this.server.close(), "close");
  }

  async #answer(request, response) {
    if (this.isAway) return response.writeHead(503).end();
    const { pathname, searchParams } = new URL(request.url, this.url);
    if (!pathname.startsWith("/interaction/")) return this.provider.callback()(request, response);
    const accountId = searchParams.get("subject");
    if (accountId === null) {
      const form = '<link rel="icon" href="data:,"><form><input name="subject"><button>Continue</button></form>';
      return response.writeHead(200, { "Content-Type": "text/html" }).end(form);
    }
    if (!this.people.has(accountId)) return this.provider.interactionFinished(request, response, { error: "access_denied" });
    const grant = new this.provider.Grant({ accountId, clientId: "rapsheet" });
    grant.addOIDCScope((await this.provider.interactionDetails(request, response)).params.scope);
    return this.provider.interactionFinished(request, response, { login: { accountId }, consent: { grantId: await grant.save() } });
  }
}
