// The server's routes. openapi.json specifies these types.

import { part } from "./dom.js";

/**
 * @typedef {[string, number][]} Weights
 * @typedef {{modalities: Weights, words: Weights, history: number[], relations: Weights[]}} Attention
 * @typedef {{entity: string, score: number, path: [string, string, string][], attention: Attention}} Answer
 * @typedef {{starts: {entity: string, probability: number}[], answers: Answer[]}} Reply
 * @typedef {{attribute: string, value: string, weight: number}} Constraint
 * @typedef {{name: string, log_odds: number, matches: string[], misses: string[]}} Ranked
 * @typedef {{
 *   state: {constraints: Constraint[]}, entities: Ranked[], sweeps: number | null,
 *   unknown: string[], heatmap?: string, beliefs?: Record<string, {value: string}[]>,
 * }} Tracked
 * @typedef {{entities: number, edges: number, window: number, examples: string[]}} WalkerFacts
 * @typedef {{entities: number, attributes: string[]}} IkgFacts
 * @typedef {{walker: WalkerFacts | null, ikg: IkgFacts | null}} Models
 */

let token = "";
let lastTask = Promise.resolve();

/** @param {string} text */
export function setToken(text) {
  token = text;
}

/**
 * @param {string} path
 * @param {object} [body]
 */
async function call(path, body) {
  const headers = new Headers(token ? { authorization: `Bearer ${token}` } : {});
  if (body) headers.set("content-type", "application/json");
  const request = body ? { method: "POST", body: JSON.stringify(body) } : {};
  const response = await fetch(path, { headers, ...request }).catch(() => {
    throw new Error("The server does not answer.");
  });
  part("unlock").hidden = response.status !== 401;
  if (response.ok) return response.json();
  if (response.status === 401) throw new Error(token ? "That is not the server's token." : "");
  const problem = await response.json().catch(() => ({ error: `HTTP ${response.status}` }));
  throw new Error(problem.error);
}

/** @type {() => Promise<Models>} */
export const models = () => call("v1/models");

/** @type {(body: object) => Promise<Reply>} */
export const ask = (body) => call("v1/walker/ask", body);

/** @type {(body: object) => Promise<Tracked>} */
export const track = (body) => call("v1/ikg/track", body);

/**
 * Runs tasks in order, since each carries the history or state that the one before it left.
 * A failure is shown until the next task succeeds.
 * @param {() => Promise<void>} task
 */
export function enqueue(task) {
  const show = (/** @type {string} */ text) => {
    Object.assign(part("problem"), { textContent: text, hidden: !text });
  };
  lastTask = lastTask.then(task).then(
    () => show(""),
    (error) => show(error.message),
  );
}
