// Draws ranked paths as a tree from each start, so that shared hops appear once and no edges cross.

import { button, element, figure, name, weighted } from "./dom.js";

/** @import { Answer, Reply } from "./api.js" */

/**
 * @typedef {object} Stop An entity on some answer's path.
 * @property {string} entity
 * @property {string} relation The one that leads here.
 * @property {number} depth
 * @property {number} row
 * @property {Stop[]} next
 * @property {Answer[]} passing The answers whose paths come through here.
 * @property {Answer} [answer] The one that ends here.
 */

const SVG = "http://www.w3.org/2000/svg";
/** Widths in arbitrary units, which are stretched to fill the card. */
const NODE = 9;
const ANSWER = 14;
const GAP = 8;

/** @param {Reply} reply */
function growTrees({ starts, answers }) {
  /** @type {Stop[]} */
  const roots = [];
  for (const answer of answers) {
    // One baseline gives answers with no path.
    const path = answer.path.length ? answer.path : [[starts[0].entity, "", answer.entity]];
    const steps = [["", path[0][0]], ...path.map((triple) => triple.slice(1))];
    let stops = roots;
    steps.forEach(([relation, entity], depth) => {
      let stop = stops.find((it) => it.entity === entity && it.relation === relation);
      if (!stop) {
        stop = { entity, relation, depth, row: 0, next: [], passing: [] };
        stops.push(stop);
      }
      stop.passing.push(answer);
      if (depth === path.length) stop.answer = answer;
      stops = stop.next;
    });
  }
  return roots;
}

/**
 * Gives each leaf a row, and puts every other stop level with the middle of its branches.
 * @param {Stop[]} roots
 */
function layOut(roots) {
  let rows = 0;
  /** @type {(stop: Stop) => Stop[]} */
  const place = (stop) => {
    const below = stop.next.flatMap(place);
    stop.row = below.length ? (stop.next[0].row + stop.next[stop.next.length - 1].row) / 2 : rows++;
    return [stop, ...below];
  };
  const stops = roots.flatMap(place);
  return { stops, rows, hops: Math.max(...stops.map((stop) => stop.depth)) };
}

/**
 * @param {string} tag
 * @param {Record<string, string>} attributes
 */
function shape(tag, attributes) {
  const made = document.createElementNS(SVG, tag);
  for (const [key, value] of Object.entries(attributes)) made.setAttribute(key, value);
  return made;
}

/**
 * A relation that starts with ~ is walked against its direction.
 * @param {string} relation
 */
export function relationLabel(relation) {
  return relation.startsWith("~") ? `← ${relation.slice(1)}` : relation;
}

/**
 * @param {Reply} reply
 * @param {(answer: Answer) => void} onChoose Called for the best answer, and for each that is clicked.
 */
export function drawPaths(reply, onChoose) {
  const { stops, rows, hops } = layOut(growTrees(reply));
  const spans = Array.from({ length: hops + 1 }, (_, depth) =>
    stops.some((stop) => stop.depth === depth && stop.answer) ? ANSWER : NODE,
  );
  const left = (/** @type {number} */ depth) => spans.slice(0, depth).reduce((sum, span) => sum + span + GAP, 0);
  const width = left(hops + 1) - GAP;
  const edges = shape("svg", { viewBox: `0 -0.5 ${width} ${rows}`, preserveAspectRatio: "none" });
  const graph = element("div", { className: "graph" }, edges);
  graph.style.setProperty("--rows", String(rows));
  graph.style.setProperty("--units", String(width));

  /** @type {[Element, Stop][]} */
  const drawn = [];
  /** @type {(item: HTMLElement, stop: Stop, x: number, span: number) => void} */
  const put = (item, stop, x, span) => {
    const [across, down] = [100 / width, 100 / rows];
    const box = { left: x * across, width: span * across, top: (stop.row + 0.5) * down };
    for (const [key, percent] of Object.entries(box)) item.style.setProperty(key, `${percent}%`);
    graph.append(item);
    drawn.push([item, stop]);
  };
  const choose = (/** @type {Answer} */ answer) => {
    for (const [item, stop] of drawn) {
      item.classList.toggle("chosen", stop.passing.includes(answer));
      if (item instanceof HTMLButtonElement) item.ariaPressed = String(stop.answer === answer);
      // The last edge is drawn on top where branches overlap.
      if (item instanceof SVGElement && stop.passing.includes(answer)) edges.append(item);
    }
    onChoose(answer);
  };

  for (const stop of stops) {
    put(node(stop, reply.answers, choose), stop, left(stop.depth), spans[stop.depth]);
    const end = left(stop.depth + 1);
    const [from, bend, level] = [1, 0.88, 0.76].map((share) => end - share * GAP);
    for (const next of stop.next) {
      const d = `M${from} ${stop.row}C${bend} ${stop.row} ${bend} ${next.row} ${level} ${next.row}H${end}`;
      drawn.push([edges.appendChild(shape("path", { d })), next]);
      const label = element("span", { className: "relation" }, name(relationLabel(next.relation)));
      put(label, next, level, end - level);
    }
  }
  choose(reply.answers[0]);
  return graph;
}

/**
 * @param {Stop} stop
 * @param {Answer[]} answers
 * @param {(answer: Answer) => void} choose
 */
function node({ entity, depth, answer }, answers, choose) {
  if (!answer) return element("span", { className: depth ? "node" : "node start" }, name(entity));
  const rank = element("span", { className: "rank" }, String(answers.indexOf(answer) + 1));
  const score = figure(answer.score.toFixed(2));
  const made = button("node answer", () => choose(answer), rank, name(entity), score);
  return weighted(made, answer.score / Math.max(answers[0].score, 1));
}
