// Builds elements. Strings become text nodes, so no name or utterance is ever parsed as markup.

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {(Node | string)[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/**
 * @template {HTMLElement} Kind
 * @param {string} id
 * @param {new () => Kind} kind
 */
export function find(id, kind) {
  const found = document.getElementById(id);
  if (!(found instanceof kind)) throw new Error(`the page has no ${kind.name} #${id}`);
  return found;
}

/** @param {string} id */
export function part(id) {
  return find(id, HTMLElement);
}

/**
 * A user's text on one line. Its direction cannot leak into the text around it.
 * @param {string} text
 */
export function name(text) {
  return element("bdi", { className: "name", title: text }, text);
}

/** @param {string} text */
export function figure(text) {
  return element("span", { className: "figure" }, text);
}

/**
 * @param {string} className
 * @param {() => void} onclick
 * @param {(Node | string)[]} children
 */
export function button(className, onclick, ...children) {
  return element("button", { type: "button", className, onclick }, ...children);
}

/**
 * Gives the style sheet a share from 0 to 1 to draw.
 * @template {HTMLElement} Kind
 * @param {Kind} target
 * @param {number} share
 */
export function weighted(target, share) {
  target.style.setProperty("--share", String(Math.min(Math.max(share, 0), 1)));
  return target;
}

/** @param {number} share */
export function bar(share) {
  return weighted(element("span", { className: "bar" }), share);
}
