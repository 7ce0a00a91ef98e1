// Remakes the README's picture: node tests/page/screenshot.js docs/page.png

import { launch, say, serve, visit } from "./harness.js";

const [browser, server] = await Promise.all([launch(), serve(["--demo"])]);
await visit(browser, server.url, async (page) => {
  await say(page, "Who wrote Frankenstein?");
  await say(page, "Where was she born?");
  await say(page, "I loved The Time Machine. Is there more by the same author?");
  await page.screenshot({ path: process.argv[2] });
}).finally(() => Promise.all([browser.close(), server.stop()]));
