// A real server on a Postgres of its own, and a real Chromium to look at it.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";

import axe from "axe-core";
import { chromium } from "playwright-core";

export const PASSWORD = "a password for the tests";
const TOKEN = "the-admin-token-of-the-tests";
const BINARY = process.env.RAPSHEET_BINARY ?? "target/debug/rapsheet";

export class Site {
  #accounts = new Set();

  /** Starts `rapsheet serve` with these flags. Close it in an `after` hook. */
  static async start(...flags) {
    const site = new Site();
    site.directory = mkdtempSync(join(tmpdir(), "rapsheet-browser-"));
    // Under root, Postgres runs as another user.
    chmodSync(site.directory, 0o755);
    const inherited = Object.entries(process.env).filter(([name]) => !/^(RAPSHEET_|DATABASE_URL$)/.test(name));
    site.env = { ...Object.fromEntries(inherited), RAPSHEET_DATA_DIR: join(site.directory, "data") };
    if (flags.includes("--demo")) site.env.RAPSHEET_DEMO = "1";
    site.server = spawn(BINARY, ["serve", ...flags], {
      env: { ...site.env, RAPSHEET_LISTEN: "127.0.0.1:0", RAPSHEET_ADMIN_TOKEN: TOKEN },
      stdio: ["ignore", "ignore", "pipe"],
    });
    try {
      site.url = await addressOf(site.server);
      site.browser = await launchChromium();
    } catch (error) {
      await site.close();
      throw error;
    }
    return site;
  }

  /** Calls a path under /api/v1 as the admin. An array goes as NDJSON, and a string as it is. */
  async api(method, path, body) {
    const lines = Array.isArray(body);
    const response = await fetch(`${this.url}/api/v1${path}`, {
      method,
      headers: { Authorization: `Bearer ${TOKEN}`, "Content-Type": `application/${lines ? "x-ndjson" : "json"}` },
      body: typeof body === "string" ? body : [body].flat().map((each) => JSON.stringify(each)).join("\n") || undefined,
    });
    const text = await response.text();
    assert.ok(response.ok, `${method} ${path}: ${response.status} ${text}`);
    return response.headers.get("content-type")?.includes("json") ? JSON.parse(text) : text;
  }

  /** Makes sure of an account with this role, and gives its name. */
  account(role) {
    const name = `${role}1`;
    if (!this.#accounts.has(name)) {
      execFileSync(BINARY, ["user", "add", name, "--role", role, "--password-stdin"], { env: this.env, input: PASSWORD });
      this.#accounts.add(name);
    }
    return name;
  }

  /**
   * A page for the test `t`, signed in through the form unless `role` is null. Other options go to
   * Playwright's context. The test fails if `page.problems` holds anything at its end: an error on the
   * console, or a request to another site.
   */
  async page(t, { role = "staff", ...options } = {}) {
    const permissions = ["clipboard-read", "clipboard-write"];
    const context = await this.browser.newContext({ baseURL: this.url, permissions, ...options });
    const page = await context.newPage();
    page.problems = [];
    page.on("console", (message) => message.type() === "error" && page.problems.push(message.text()));
    page.on("pageerror", (error) => page.problems.push(error.message));
    page.on("request", (request) => request.url().startsWith(this.url) || page.problems.push(request.url()));
    t.after(async () => {
      await context.close();
      assert.deepEqual(page.problems, []);
    });
    if (role) {
      await page.goto("/sign-in");
      await signIn(page, this.account(role));
    }
    return page;
  }

  async close() {
    await this.browser?.close();
    if (this.server.kill()) await once(this.server, "exit");
    rmSync(this.directory, { recursive: true, force: true });
  }
}

/** Fills in the sign-in form that the page shows. */
export async function signIn(page, name) {
  await page.locator("[name=name]").fill(name);
  await page.locator("[name=password]").fill(PASSWORD);
  await page.getByRole("button", { name: "Sign in" }).click();
  await page.getByRole("search").waitFor();
}

/** Fails on any serious or critical finding of axe-core, in the light theme and in the dark. */
export async function assertAccessible(page) {
  await page.waitForLoadState();
  await page.evaluate(axe.source);
  for (const colorScheme of ["dark", "light"]) {
    await page.emulateMedia({ colorScheme });
    const { violations } = await page.evaluate(() => window.axe.run({ resultTypes: ["violations"], preload: false }));
    const serious = violations.filter(({ impact }) => ["serious", "critical"].includes(impact));
    const found = serious.map(({ id, nodes }) => `${id}: ${nodes[0].html} ${nodes[0].failureSummary}`);
    assert.deepEqual(found, [], `${page.url()} in the ${colorScheme} theme`);
  }
}

export function clipboard(page) {
  return page.evaluate(() => navigator.clipboard.readText());
}

function launchChromium() {
  const find = ["-c", 'command -v "${CHROMIUM:-chromium}"'];
  return chromium.launch({ executablePath: execFileSync("sh", find, { encoding: "utf8" }).trim() });
}

function addressOf(server) {
  return new Promise((resolve, reject) => {
    const log = [];
    createInterface({ input: server.stderr }).on("line", (line) => {
      log.push(line);
      const address = line.match(/listening on (https?:\/\/[\d.:]+)/);
      if (address) resolve(address[1]);
    });
    server.on("error", reject).on("close", () => reject(new Error(`the server ended:\n${log.join("\n")}`)));
  });
}
