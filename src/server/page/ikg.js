// Constraints, and the ranking and heat map that they lead to. The page holds the state.

import { enqueue, track } from "./api.js";
import { bar, button, element, figure, find, name, part } from "./dom.js";

/** @import { Constraint, IkgFacts, Ranked, Tracked } from "./api.js" */

const TOP = 6;
const LISTED_VALUES = 100;
const SUGGESTED_VALUES = 12;
/** The attribute that stands for an entity itself. */
const NAME = "name";

/** @type {Constraint[]} */
let constraints = [];
let isRefreshQueued = false;

/** @param {IkgFacts} facts */
export function startIkg(facts) {
  const [attribute, value] = [find("attribute", HTMLSelectElement), find("value", HTMLInputElement)];
  attribute.append(...[...new Set([...facts.attributes, NAME])].map((it) => new Option(it, it)));
  const offer = () => enqueue(() => offerValues(attribute.value, facts.attributes.includes(attribute.value)));
  attribute.addEventListener("change", offer);
  offer();
  part("add").addEventListener("submit", (event) => {
    event.preventDefault();
    const act = event.submitter?.getAttribute("value") ?? "inform";
    takeTurn({ [act]: { [attribute.value]: value.value } });
  });
  part("clear").addEventListener("click", () => keep([]));
}

/**
 * @param {string} attribute
 * @param {boolean} hasValues
 */
async function offerValues(attribute, hasValues) {
  const { beliefs } = await track({ beliefs: hasValues ? [attribute] : [], top: LISTED_VALUES });
  const values = (beliefs?.[attribute] ?? []).map((belief) => belief.value);
  part("values").replaceChildren(...values.map((value) => new Option(value, value)));
  const chip = (/** @type {string} */ value) =>
    button("chip", () => takeTurn({ inform: { [attribute]: value } }), name(value));
  part("suggestions").replaceChildren(...values.slice(0, SUGGESTED_VALUES).map(chip));
}

/** @param {object} [turn] */
function rank(turn) {
  return track({ state: { constraints }, turn, top: TOP, heatmap: true });
}

/**
 * A value that the graph lacks is most likely a slip of typing, so its turn is not kept.
 * @param {object} turn
 */
function takeTurn(turn) {
  enqueue(async () => {
    const tracked = await rank(turn);
    const isKnown = tracked.unknown.length === 0;
    Object.assign(part("unknown"), { textContent: tracked.unknown.join(" "), hidden: isKnown });
    if (!isKnown) return;
    find("value", HTMLInputElement).value = "";
    constraints = tracked.state.constraints;
    showConstraints();
    showRanking(tracked);
  });
}

/** A slider moves faster than replies come, so the changes that pile up share one request. */
function refresh() {
  if (isRefreshQueued) return;
  isRefreshQueued = true;
  enqueue(async () => {
    isRefreshQueued = false;
    showRanking(await rank());
  });
}

/** @param {Constraint[]} kept */
function keep(kept) {
  constraints = kept;
  showConstraints();
  refresh();
}

function showConstraints() {
  part("constraints").replaceChildren(...constraints.map(constraintRow));
}

/** @param {Constraint} constraint */
function constraintRow(constraint) {
  const label = `${constraint.attribute}: ${constraint.value}`;
  const slider = element("input", { type: "range", min: "0.05", max: "1", step: "0.05" });
  Object.assign(slider, { valueAsNumber: Math.abs(constraint.weight), ariaLabel: `Weight of ${label}` });
  const sign = button("sign", () => set(-constraint.weight));
  const weight = figure("");
  sign.title = "Switch between wanting it and ruling it out";
  const remove = button("quiet", () => keep(constraints.filter((it) => it !== constraint)), "×");
  remove.ariaLabel = `Remove ${label}`;
  const row = element("li", {}, sign, name(label), remove, slider, weight);

  function show() {
    row.className = constraint.weight > 0 ? "wanted" : "denied";
    sign.textContent = constraint.weight > 0 ? "Want" : "Not";
    weight.textContent = Math.abs(constraint.weight).toFixed(2);
  }
  /** @param {number} changed */
  function set(changed) {
    constraint.weight = changed;
    show();
    refresh();
  }
  slider.addEventListener("input", () => set(Math.sign(constraint.weight) * slider.valueAsNumber));
  show();
  return row;
}

/** @param {Tracked} tracked */
function showRanking({ entities, sweeps, heatmap }) {
  const largest = Math.max(...entities.map((entity) => Math.abs(entity.log_odds)), Number.MIN_VALUE);
  part("ranking").replaceChildren(...entities.map((entity, at) => rankingRow(entity, at + 1, largest)));
  const settled = sweeps === null ? "mean field did not converge" : `log-odds after ${sweeps} sweeps`;
  part("sweeps").textContent = entities.length ? settled : "";
  if (entities.length === 0 || !heatmap) return part("heatmap").replaceChildren();

  // As an image, the SVG can neither run a script nor reach the page.
  const image = part("heatmap").querySelector("img") ?? element("img", { alt: "Log-odds around the best entities" });
  URL.revokeObjectURL(image.src);
  image.src = URL.createObjectURL(new Blob([heatmap], { type: "image/svg+xml" }));
  part("heatmap").replaceChildren(image);
}

/**
 * @param {Ranked} entity
 * @param {number} place
 * @param {number} largest
 */
function rankingRow({ name: text, log_odds: logOdds, matches, misses }, place, largest) {
  /** @type {(className: string, mark: string) => (constraint: string) => HTMLElement} */
  const chip = (className, mark) => (constraint) => element("span", { className }, mark, name(constraint));
  const reasons = [...matches.map(chip("chip met", "✓")), ...misses.map(chip("chip missed", "✗"))];
  const digits = Math.abs(logOdds) >= 0.001 ? logOdds.toFixed(4) : logOdds.toExponential(1);
  return element(
    "li",
    { className: logOdds < 0 ? "denied" : "wanted" },
    element("span", { className: "rank" }, String(place)),
    name(text),
    element("span", { className: "chips" }, ...reasons),
    bar(Math.abs(logOdds) / largest),
    figure(logOdds > 0 ? `+${digits}` : digits),
  );
}
