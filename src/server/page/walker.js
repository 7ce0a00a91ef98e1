// The conversation. As in `kgdial walker chat`, the model says its best answer each time.

import { ask, enqueue } from "./api.js";
import { describeAttention } from "./attention.js";
import { button, element, figure, find, name, part } from "./dom.js";
import { drawPaths } from "./paths.js";

/** @import { Reply, WalkerFacts } from "./api.js" */

const TOP = 5;
const NOTHING_LINKED = "That names no entity of the graph.";

/** @param {WalkerFacts} facts */
export function startWalker(facts) {
  const input = find("text", HTMLInputElement);
  /** @type {string[]} */
  let said = [];

  /** @param {string} text */
  async function say(text) {
    const history = said.slice(Math.max(said.length - facts.window, 0));
    const reply = await ask({ text, history, top: TOP, attention: true });
    const [best] = reply.answers;
    // In quotes, so that a title such as Up is linked later.
    said.push(text, ...(best ? [`"${best.entity}"`] : []));
    addTurn(text, reply, history);
  }

  for (const text of facts.examples) {
    const chip = button("chip", () => enqueue(() => say(text)), name(text));
    part("examples").append(chip);
  }
  part("say").addEventListener("submit", (event) => {
    event.preventDefault();
    const text = input.value.trim();
    input.value = "";
    const giveBack = (/** @type {Error} */ error) => {
      input.value ||= text;
      throw error;
    };
    if (text) enqueue(() => say(text).catch(giveBack));
  });
  part("restart").addEventListener("click", () => {
    enqueue(async () => {
      said = [];
      part("messages").replaceChildren();
      showReply({ starts: [], answers: [] }, []);
    });
  });
}

/**
 * @param {string} text
 * @param {Reply} reply
 * @param {string[]} history
 */
function addTurn(text, reply, history) {
  const messages = part("messages");
  const [best] = reply.answers;
  const choose = () => {
    for (const other of messages.querySelectorAll("button")) other.ariaPressed = String(other === answer);
    showReply(reply, history);
  };
  const answer = best
    ? button("message model", choose, element("bdi", {}, best.entity), figure(best.score.toFixed(2)))
    : button("message model muted", choose, reply.starts.length ? "No walk leads on from there." : NOTHING_LINKED);
  messages.append(element("p", { className: "message user", dir: "auto" }, text), answer);
  messages.scrollTop = messages.scrollHeight;
  choose();
}

/**
 * @param {Reply} reply
 * @param {string[]} history
 */
function showReply(reply, history) {
  const linked = reply.starts.map(({ entity, probability }) =>
    element("span", { className: "chip linked" }, name(entity), figure(probability.toFixed(2))),
  );
  const label = linked.length ? [element("span", { className: "muted" }, "Linked")] : [];
  part("linked").replaceChildren(...label, ...linked);
  for (const id of ["paths", "attended", "attention"]) part(id).replaceChildren();
  if (reply.answers.length === 0) return;
  const graph = drawPaths(reply, ({ entity, attention }) => {
    part("attended").replaceChildren("on the way to ", name(entity));
    part("attention").replaceChildren(...describeAttention(attention, history));
  });
  part("paths").append(graph);
}
