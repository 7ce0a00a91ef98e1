// Starts `kgdial serve` and opens its page in headless Chromium.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { chromium } from "playwright-core";

export const KGDIAL = process.env.KGDIAL ?? fileURLToPath(new URL("../../target/debug/kgdial", import.meta.url));

export function launch() {
  const executablePath = process.env.CHROMIUM ?? execFileSync("which", ["chromium"], { encoding: "utf8" }).trim();
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}

/** @param {string[]} flags */
export async function serve(flags) {
  const common = ["serve", "--listen", "127.0.0.1:0", "--device", "cpu", "--timeout", "600", "--json"];
  const child = spawn(KGDIAL, [...common, ...flags], { stdio: ["ignore", "pipe", "inherit"] });
  const exited = once(child, "exit");
  for await (const line of createInterface(child.stdout)) {
    /** @type {{url: string}} */
    const { url } = JSON.parse(line);
    return { url, stop: () => child.kill() && exited };
  }
  throw new Error("the server did not start");
}

/**
 * Runs `use` on a page, which must raise no error, break no policy and ask no other origin.
 * @param {import("playwright-core").Browser} browser
 * @param {string} url
 * @param {(page: import("playwright-core").Page) => Promise<void>} use
 */
export async function visit(browser, url, use) {
  const page = await browser.newPage({ viewport: { width: 1200, height: 720 } });
  /** @type {string[]} */
  const faults = [];
  page.setDefaultTimeout(120_000);
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => message.text().startsWith("Failed to load") || faults.push(message.text()));
  page.on("request", (request) => new URL(request.url()).origin === new URL(url).origin || faults.push(request.url()));
  page.on("response", (response) => response.status() === 404 && faults.push(response.url()));
  await page.goto(url);
  await use(page).finally(() => page.close());
  assert.deepEqual(faults, []);
}

/**
 * Says something to the Walker, and waits for the answer.
 * @param {import("playwright-core").Page} page
 * @param {string} text
 */
export async function say(page, text) {
  const answers = page.locator(".message.model");
  const answer = answers.nth(await answers.count());
  await page.getByLabel("Your message").fill(text);
  await page.keyboard.press("Enter");
  await answer.waitFor();
  return answer;
}
