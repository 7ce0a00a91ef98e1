// Finds out what the server has, and switches between the two views.

import { enqueue, models, setToken } from "./api.js";
import { find, part } from "./dom.js";
import { startIkg } from "./ikg.js";
import { startWalker } from "./walker.js";

/**
 * The line of facts for each view that the server has a model for.
 * @type {Map<string, string>}
 */
const views = new Map();

function showView() {
  const wanted = location.hash.slice(1);
  const shown = views.has(wanted) ? wanted : [...views.keys()][0];
  for (const [view, facts] of views) {
    part(`${view}-view`).hidden = view !== shown;
    Object.assign(part(`${view}-tab`), { hidden: false, ariaCurrent: view === shown ? "page" : null });
    if (view === shown) part("facts").textContent = facts;
  }
}

async function start() {
  const { walker, ikg } = await models();
  if (views.size > 0) return;
  const count = new Intl.NumberFormat("en").format;
  if (walker) {
    views.set("walker", `${count(walker.entities)} entities · ${count(walker.edges)} edges`);
    startWalker(walker);
  }
  if (ikg) {
    views.set("ikg", `${count(ikg.entities)} entities · ${count(ikg.attributes.length)} attributes`);
    startIkg(ikg);
  }
  showView();
}

part("unlock").addEventListener("submit", (event) => {
  event.preventDefault();
  setToken(find("token", HTMLInputElement).value.trim());
  enqueue(start);
});
addEventListener("hashchange", showView);
enqueue(start);
