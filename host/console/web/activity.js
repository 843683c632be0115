/** Calls over time, and the rules that deny most. */

import { keepInAddress } from "./address.js";
import { get } from "./api.js";
import { byId, fill, h, meter } from "./dom.js";
import { clock, count } from "./format.js";

/**
 * @typedef {{start_ms: number, allowed: number, denied: number, held: number}} Bucket
 * @typedef {object} Summary
 * @property {number} allowed
 * @property {number} denied
 * @property {number} held
 * @property {Bucket[]} buckets
 * @property {{rule: string, count: number}[]} top_denials
 */

const HEIGHT = 100;
const STEP = 10;
const HELD_WIDTH = 3;
const span = /** @type {HTMLSelectElement} */ (byId("span"));

keepInAddress(span);
// The next poll reports a failure.
span.addEventListener("change", () => refreshActivity().catch(() => {}));

export async function refreshActivity() {
  const asked = span.value;
  /** @type {Summary} */
  const { allowed, denied, held, buckets, top_denials } = await get(`summary?span=${asked}`);
  if (asked !== span.value) return;
  const totals = [
    total("good", "allowed", allowed),
    total("bad", "denied", denied),
    total("wary", "held", held),
  ];
  fill(
    byId("chart"),
    h("div.totals", ...totals),
    allowed + denied + held ? chart(buckets) : h("p.empty", "No calls in this time. Try a longer span."),
  );

  const most = top_denials[0]?.count ?? 1;
  const rules = top_denials.map((it) => meter(it.rule, count(it.count), it.count / most, "bad"));
  fill(byId("denials"), ...rules, !rules.length && h("p.empty", "Nothing was denied in this time."));
}

/** @param {string} tone @param {string} name @param {number} amount */
function total(tone, name, amount) {
  return h("div", h("b", count(amount)), h("span.dim", h(`i.dot.${tone}`), name));
}

/**
 * Stacked bars, with denials at the foot so that they can be compared. A held call is also allowed or denied once it
 * is answered, so held calls have a bar beside the stack.
 * @param {Bucket[]} buckets
 */
function chart(buckets) {
  const peak = Math.max(1, ...buckets.map((it) => Math.max(it.allowed + it.denied, it.held)));
  const round = Math.max(2, 10 ** Math.floor(Math.log10(peak)));
  const top = Math.ceil(peak / round) * round;
  const width = buckets.length * STEP;
  const plot = svg("svg", {
    viewBox: `0 0 ${width} ${HEIGHT}`,
    preserveAspectRatio: "none",
    role: "img",
    "aria-label": `Calls and denials over time. The tallest bar has ${count(peak)} calls.`,
  });
  plot.append(...[0, HEIGHT / 2, HEIGHT].map((y) => svg("path", { d: `M0 ${y}H${width}` })));
  for (const [i, { start_ms, allowed, denied, held }] of buckets.entries()) {
    const [bar, title] = [svg("g", {}), svg("title", {})];
    title.textContent = `${clock(start_ms)}: ${allowed} allowed, ${denied} denied, ${held} held`;
    bar.append(title, svg("rect", { class: "slot", x: i * STEP, width: STEP, height: HEIGHT }));
    const [left, stack] = [i * STEP + 1, STEP - 2 - (held ? HELD_WIDTH : 0)];
    for (const { tone, amount, below, ...place } of [
      { tone: "bad", amount: denied, below: 0, x: left, width: stack },
      { tone: "good", amount: allowed, below: denied, x: left, width: stack },
      { tone: "wary", amount: held, below: 0, x: left + stack, width: HELD_WIDTH },
    ]) {
      const [y, height] = [HEIGHT - (HEIGHT * (below + amount)) / top, (HEIGHT * amount) / top];
      if (amount) bar.append(svg("rect", { class: tone, y, height, ...place }));
    }
    plot.append(bar);
  }
  const times = [buckets[0], buckets[buckets.length >> 1]].map((it) => it && h("span", clock(it.start_ms)));
  const amounts = [top, top / 2, 0].map((amount) => h("span", count(amount)));
  return h("div.plot", h("div.amounts", ...amounts), plot, h("div.times", ...times, h("span", "now")));
}

/** @param {string} tag @param {Record<string, string | number>} attributes */
function svg(tag, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  return element;
}
