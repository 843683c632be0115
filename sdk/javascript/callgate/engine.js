// Replaces the parts of the JavaScript engine that would give a plugin a wrong answer, or no reason.

import { stop } from "./stop.js";

const USE_LOOKUPS =
  "A plugin has no network. Name the service under `services` in the plugin's policy entry, and use a " +
  "lookup: get(call, service, path) or post(call, service, path, body)";
const USE_LOCAL_TIME = "For the time in a zone, use localTime(call, zone); for text, use toISOString()";
const NO_LOCALES = "a plugin has no locale or time zone data";

/** These stay undefined, because packages test for them and have a fallback. */
const MISSING_GLOBALS = new Map([
  ["Intl", `A plugin has no locale or time zone data. ${USE_LOCAL_TIME}`],
  ["Temporal", USE_LOCAL_TIME],
  ["EventSource", USE_LOOKUPS],
  ["WebSocket", USE_LOOKUPS],
  ["XMLHttpRequest", USE_LOOKUPS],
]);
/** The languages whose letters change case by rules of their own. */
const OWN_CASE_RULES = /^(az|el|hy|lt|tr)(-|$)/i;

// Every call starts from the same memory, so a generator with a seed would repeat itself.
Math.random = () => {
  const [high = 0, low = 0] = crypto.getRandomValues(new Uint32Array(2));
  return ((high >>> 11) * 2 ** 32 + low) / 2 ** 53;
};

globalThis.fetch = () => refuseNetwork("fetch");

// The engine ignores the locale and options that these methods are given.
for (const name of ["toLocaleString", "toLocaleDateString", "toLocaleTimeString"]) {
  refuseLocales(Date.prototype, name, USE_LOCAL_TIME);
}
for (const prototype of [Array.prototype, Object.getPrototypeOf(Uint8Array.prototype)]) {
  refuseLocales(prototype, "toLocaleString", "Format each item, and join them");
}
refuseLocales(String.prototype, "localeCompare", "Compare with < or ===, after toLowerCase() if need be", 1);
for (const prototype of [Number.prototype, BigInt.prototype]) {
  replace(prototype, "toLocaleString", (number, [locale = "en-US", options]) => {
    if (options === undefined && (locale === "en-US" || locale === "en")) return inEnglish(number.valueOf());
    throw new RangeError(`toLocaleString takes only "en-US" and no options: ${NO_LOCALES}. Use toFixed()`);
  });
}
for (const [name, plain] of /** @type {const} */ ([
  ["toLocaleLowerCase", "toLowerCase"],
  ["toLocaleUpperCase", "toUpperCase"],
])) {
  replace(String.prototype, name, (text, [locales]) => {
    if (!OWN_CASE_RULES.test(String([locales].flat()[0]))) return String(text)[plain]();
    throw new RangeError(`${name} cannot follow the rules of ${locales}: ${NO_LOCALES}. Use ${plain}()`);
  });
}

/** @type {(name: string) => never} */
export function refuseNetwork(name) {
  return stop(new Error(`${name} is not available. ${USE_LOOKUPS}`));
}

/**
 * An error's message, with the remedy if the cause is something that the engine lacks.
 * @type {(error: unknown) => string}
 */
export function explain(error) {
  if (error instanceof TypeError && error.message.endsWith(".normalize is not a function")) {
    return `${error}. A plugin's strings have no normalize(): use an npm package that brings the Unicode tables`;
  }
  const missing = error instanceof ReferenceError && MISSING_GLOBALS.get(error.message.split(" ")[0] ?? "");
  return missing ? `${error}. ${missing}` : String(error);
}

/**
 * Makes a method throw if it is given a locale or options, which come after `skip` other arguments.
 * @type {(prototype: *, name: string, remedy: string, skip?: number) => void}
 */
function refuseLocales(prototype, name, remedy, skip = 0) {
  const original = prototype[name];
  replace(prototype, name, (self, given) => {
    if (given[skip] === undefined && given[skip + 1] === undefined) return original.apply(self, given);
    throw new RangeError(`${name} cannot take a locale or options: ${NO_LOCALES}. ${remedy}`);
  });
}

/** @type {(prototype: object, name: string, method: (self: *, given: unknown[]) => unknown) => void} */
function replace(prototype, name, method) {
  Object.defineProperty(prototype, name, {
    /** @param {unknown[]} given */
    value(...given) {
      return method(this, given);
    },
  });
}

/**
 * A number as en-US writes it: in groups of three digits, and rounded to three decimals.
 * @type {(number: number | bigint) => string}
 */
function inEnglish(number) {
  if (Number.isNaN(number)) return "NaN";
  const sign = number < 0 || Object.is(number, -0) ? "-" : "";
  if (number === Infinity || number === -Infinity) return `${sign}∞`;
  // Rounding the decimal digits takes 1.0005 up, as Intl does. toFixed would round the binary value down.
  const [mantissa = "", exponent = 0] = String(number).replace(/^-/, "").split("e");
  const [whole = "", fraction = ""] = mantissa.split(".");
  const shift = Number(exponent) - fraction.length + 3;
  const scale = 10n ** BigInt(Math.abs(shift));
  const digits = BigInt(whole + fraction);
  const thousandths = shift < 0 ? (digits + scale / 2n) / scale : digits * scale;
  const grouped = String(thousandths / 1000n).replace(/\B(?=(\d{3})+$)/g, ",");
  const decimals = `.${String(thousandths % 1000n).padStart(3, "0")}`.replace(/\.?0*$/, "");
  return sign + grouped + decimals;
}
