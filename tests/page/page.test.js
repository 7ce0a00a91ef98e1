// Drives the page in headless Chromium. Every name in the graph looks like markup.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { KGDIAL, launch, say, serve, visit } from "./harness.js";

/** @import { Page } from "playwright-core" */

const BOOK = "<img src=x onerror=alert(1)>Emma";
const AUTHOR = "</bdi><script>alert(2)</script>Austen &amp; Co";
const RELATION = "<i>written by</i>";
const [LOTUS, SIAM, FORNO] = ["<u>Lotus</u>", "Siam</text><svg onload=alert(3)>", "<marquee>Forno"];
const [FOOD, THAI] = ["<b>Food</b>", "<s>Thai</s>"];
const TOKEN = "0123456789abcdef";

const folder = mkdtempSync(join(tmpdir(), "kgdial-page-"));
/** @type {(name: string, ...lines: string[]) => string} */
const file = (name, ...lines) => {
  writeFileSync(join(folder, name), lines.join("\n"));
  return join(folder, name);
};
const graph = file(
  "graph.tsv",
  `${BOOK}\t${RELATION}\t${AUTHOR}`,
  `${BOOK}\trelease year\t1815`,
  `Persuasion\t${RELATION}\t${AUTHOR}`,
  "Persuasion\trelease year\t1817",
);
const table = file(
  "town.csv",
  `Name,${FOOD},Price`,
  `${LOTUS},${THAI},Cheap`,
  `${SIAM},${THAI},Dear`,
  `${FORNO},Pizza,Cheap`,
);
const model = join(folder, "model");
const recipe = "--device cpu --threads 1 --entity-size 16 --hidden-size 8 --word-size 8 --epochs 4 --questions 600";
execFileSync(KGDIAL, ["walker", "train", "--graph", graph, "--out", model, ...recipe.split(" ")]);

const [browser, server] = await Promise.all([launch(), serve(["--walker", model, "--ikg", table])]);
after(async () => {
  await Promise.all([browser.close(), server.stop()]);
  rmSync(folder, { recursive: true });
});

/** @type {(page: Page, selector: string) => Promise<string[]>} */
const texts = (page, selector) => page.locator(selector).allTextContents();

/** @param {Page} page */
async function assertNoMarkup(page) {
  assert.equal(await page.locator("body :is(script, i, u, s, b, marquee, [onerror], [onload])").count(), 0);
}

test("a conversation shows its links, paths and attention, with names as text", () =>
  visit(browser, server.url, async (page) => {
    const question = `Who wrote ${BOOK}?`;
    const first = await say(page, question);
    assert.deepEqual(await texts(page, ".message.user"), [question]);
    assert.deepEqual(await texts(page, "#linked .name"), [BOOK]);
    assert.deepEqual(await texts(page, ".node.chosen .name"), [BOOK, AUTHOR]);
    assert.deepEqual(await texts(page, ".relation.chosen"), [RELATION]);
    assert.ok((await texts(page, ".word .name")).includes("wrote"));
    await assertNoMarkup(page);

    await page.locator(".answer", { hasText: "Persuasion" }).click();
    assert.deepEqual(await texts(page, ".node.chosen .name"), [BOOK, AUTHOR, "Persuasion"]);
    assert.deepEqual(await texts(page, ".relation.chosen"), [RELATION, `← ${RELATION}`]);
    assert.equal(await page.locator(".graph path.chosen").count(), 2);
    assert.deepEqual(await texts(page, "#attended .name"), ["Persuasion"]);

    await say(page, "Tell me more.");
    assert.ok((await texts(page, "#linked .name")).includes(AUTHOR), "its own answer is part of the history");
    assert.ok((await texts(page, ".bars .name")).includes(question));
    await assertNoMarkup(page);
    await first.click();
    assert.deepEqual(await texts(page, "#linked .name"), [BOOK]);

    await page.getByText("Start over").click();
    await first.waitFor({ state: "detached" });
    assert.match(await (await say(page, "Tell me more.")).innerText(), /no entity/);
    assert.equal(await page.locator(".node").count(), 0);
  }));

test("constraints that are added, denied and weighted change the ranking and the heat map", () =>
  visit(browser, `${server.url}/#ikg`, async (page) => {
    /** @type {(place: number, name: string) => Promise<void>} */
    const ranks = (place, name) => page.locator(`#ranking li:nth-child(${place}) > .name`, { hasText: name }).waitFor();
    const heatmap = page.locator("#heatmap img");

    await page.locator("#suggestions").getByText(THAI).click();
    await ranks(3, FORNO);
    const before = await heatmap.screenshot();
    await page.getByLabel("Attribute").selectOption("Price");
    await page.getByLabel("Value", { exact: true }).fill("daer");
    await page.getByText("Rule out").click();
    assert.match(await page.getByRole("status").innerText(), /nearest are.*Dear/);
    assert.deepEqual(await texts(page, "#constraints .name"), [`${FOOD}: ${THAI}`]);

    await page.getByLabel("Value", { exact: true }).fill("dear");
    await page.getByText("Rule out").click();
    await page.locator("#constraints .denied").waitFor();
    await ranks(1, LOTUS);
    assert.deepEqual(await texts(page, "#ranking li:first-child .met .name"), [`${FOOD}=${THAI}`, "Price!=Dear"]);
    await page.getByLabel("Weight of Price").fill("0.2");
    await ranks(2, SIAM);
    await page.getByLabel(`Weight of ${FOOD}`).fill("0.05");
    await ranks(2, FORNO);
    await page.locator("#constraints .denied .sign").click();
    await ranks(1, SIAM);
    // An SVG that a name had broken would not decode.
    await heatmap.evaluate((/** @type {HTMLImageElement} */ image) => image.decode());
    assert.notDeepEqual(await heatmap.screenshot(), before);
    await assertNoMarkup(page);

    await page.getByLabel("Remove Price").click();
    assert.equal(await page.locator("#constraints li").count(), 1);
    await page.getByText("Clear").click();
    await heatmap.waitFor({ state: "detached" });
  }));

test("the policy stops any script from making markup of text", () =>
  visit(browser, server.url, async (page) => {
    page.removeAllListeners("console");
    const inject = page.evaluate(() => document.body.insertAdjacentHTML("beforeend", "<b>text</b>"));
    await assert.rejects(inject, /TrustedHTML/);
  }));

test("the page asks for a token, offers only what is served, and says when the server is gone", async () => {
  const guarded = await serve(["--ikg", table, "--token-file", file("token", TOKEN)]);
  await visit(browser, guarded.url, async (page) => {
    const unlock = (/** @type {string} */ token) =>
      page
        .getByLabel("token")
        .fill(token)
        .then(() => page.keyboard.press("Enter"));
    await unlock("wrong");
    assert.match(await page.getByRole("alert").innerText(), /not the server's token/);
    await unlock(TOKEN);
    const suggestion = page.locator("#suggestions").getByText("Pizza");
    await suggestion.waitFor();
    assert.deepEqual(await page.locator("nav a:visible").allInnerTexts(), ["IKG"]);
    await guarded.stop();
    await suggestion.click();
    assert.match(await page.getByRole("alert").innerText(), /does not answer/);
  }).finally(guarded.stop);
});
