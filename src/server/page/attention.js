// Shows what the model looked at on the way to one answer.

import { bar, element, figure, name, weighted } from "./dom.js";
import { relationLabel } from "./paths.js";

/** @import { Attention, Weights } from "./api.js" */

/**
 * @param {Attention} attention
 * @param {string[]} history The utterances that were sent, of which the model reads the last few.
 */
export function describeAttention({ modalities, words, history: earlier, relations }, history) {
  const read = history.slice(history.length - earlier.length);
  /** @type {[string, Weights][]} */
  const lists = [
    ["Inputs", modalities],
    ["Earlier utterances", earlier.map((weight, at) => [read[at], weight])],
  ];
  // These weights make the decoder's context. They are not the odds of taking each relation.
  relations.forEach((weights, hop) => {
    lists.push([`Read before hop ${hop + 1}`, weights.map(([it, weight]) => [relationLabel(it), weight])]);
  });
  const groups = lists.filter(([, weights]) => weights.length > 0).map(([title, it]) => bars(title, it));
  if (words.length > 0) groups.unshift(sentence(words));
  return groups.length ? groups : [element("p", { className: "muted" }, "This model has no attention.")];
}

/** @param {Weights} words */
function sentence(words) {
  const strongest = Math.max(...words.map(([, weight]) => weight));
  const shaded = words.map(([word, weight]) =>
    weighted(element("span", { className: "word" }, name(word), figure(weight.toFixed(2))), weight / strongest),
  );
  const line = element("p", { className: "chips", dir: "auto" }, ...shaded);
  return element("div", { className: "sentence" }, element("h3", {}, "Words"), line);
}

/**
 * @param {string} title
 * @param {Weights} weights
 */
function bars(title, weights) {
  const rows = weights.map(([label, weight]) => element("li", {}, name(label), figure(weight.toFixed(2)), bar(weight)));
  return element("div", {}, element("h3", {}, title), element("ul", { className: "bars" }, ...rows));
}
