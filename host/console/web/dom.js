/** Builds elements. Strings only ever become text nodes, so no markup can get in. */

import { reveal } from "./text.js";

/** @typedef {Node | string | false | null | undefined} Child */

/** An element from `tag.class.class`. @param {string} name @param {...Child} children */
export function h(name, ...children) {
  const [tag = "div", ...classes] = name.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  element.append(...children.flatMap((child) => child || []));
  return element;
}

/** @param {string} id */
export function byId(id) {
  const element = document.getElementById(id);
  if (!element) throw new Error(`the page has no #${id}`);
  return element;
}

/** Leaves equal text alone, for selections and screen readers. @param {Element} element @param {string} text */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** Replaces the children only if they differ. @param {Element} element @param {...Child} children */
export function fill(element, ...children) {
  const fresh = children.flatMap((child) => child || []).map((c) => (c instanceof Node ? c : new Text(c)));
  const old = element.childNodes;
  if (fresh.length === old.length && fresh.every((node, i) => node.isEqualNode(old[i] ?? null))) return;
  element.replaceChildren(...fresh);
}

/** Named values, without the absent ones. @param {Record<string, Child>} values */
export function facts(values) {
  const rows = Object.entries(values).map(
    ([name, value]) =>
      value && h("div", h("dt", name), h("dd", typeof value === "string" ? reveal(value) : value)),
  );
  return h("dl.facts", ...rows);
}

/** A small label for a resource, prompt or method. A tool has none. @param {string | undefined} kind */
export function kindLabel(kind) {
  return kind !== undefined && kind !== "tool" && h("span.kind", reveal(kind));
}

/** A labelled bar. @param {string} label @param {string} value @param {number} share @param {string} tone */
export function meter(label, value, share, tone) {
  const bar = h(`span.${tone}`);
  bar.style.width = `${Math.min(100, 100 * share || 0)}%`;
  return h("div.meter", h("span", reveal(label)), h("b", value), h("div.track", bar));
}

/** Brings a section's top under the page's header, and moves the focus to it. @param {HTMLElement} section */
export function scrollToSection(section) {
  scrollTo(0, scrollY + section.getBoundingClientRect().top - byId("top").offsetHeight - 16);
  section.focus({ preventScroll: true });
}

/**
 * Makes the children of `list` stand for `items`, in order. An element is built once for its key and is not
 * moved while it stays, because that would drop its focus.
 * @template T
 * @param {Element} list @param {T[]} items @param {(item: T) => string} keyOf @param {(item: T) => HTMLElement} build
 */
export function fillByKey(list, items, keyOf, build) {
  const old = new Map([...list.children].map((child) => [child.getAttribute("data-key"), child]));
  const fresh = items.map((item) => {
    const element = old.get(keyOf(item)) ?? build(item);
    element.setAttribute("data-key", keyOf(item));
    old.delete(keyOf(item));
    return element;
  });
  for (const element of old.values()) element.remove();
  for (const [i, element] of fresh.entries()) {
    if (list.children[i] !== element) list.insertBefore(element, list.children[i] ?? null);
  }
}
