// JSON in which large integers stay exact, as bigints.

const LONG_DIGITS = /\d{16}/;
const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;
const INTEGER = /^-?\d+$/;

/**
 * Like `JSON.parse`, but an integer that a number cannot hold exactly is a bigint.
 * @param {string} text
 * @returns {import("./index.js").Json}
 */
export function parse(text) {
  const rounded = JSON.parse(text);
  if (!LONG_DIGITS.test(text)) return rounded;
  // A second reading with those integers quoted needs no marker, which an argument could imitate.
  const quoted = text.replace(STRING_OR_NUMBER, (token) =>
    INTEGER.test(token) && !Number.isSafeInteger(Number(token)) ? `"${token}"` : token,
  );
  return restore(rounded, JSON.parse(quoted));
}

/**
 * @param {*} rounded
 * @param {*} quoted
 * @returns {import("./index.js").Json}
 */
function restore(rounded, quoted) {
  if (typeof rounded === "number" && typeof quoted === "string") return BigInt(quoted);
  if (typeof rounded === "object" && rounded !== null) {
    for (const key of Object.keys(rounded)) rounded[key] = restore(rounded[key], quoted[key]);
  }
  return rounded;
}

/**
 * Like `JSON.stringify`, but it writes bigints, and refuses NaN and Infinity instead of writing null.
 * @param {unknown} value
 * @returns {string}
 */
export function stringify(value) {
  if (typeof value === "bigint") return String(value);
  if (typeof value === "number" && !Number.isFinite(value)) throw new TypeError(`${value} is not JSON`);
  if (typeof value !== "object" || value === null) return JSON.stringify(value) ?? "null";
  if (Array.isArray(value)) return `[${Array.from(value, stringify).join(",")}]`;
  if ("toJSON" in value && typeof value.toJSON === "function") return stringify(value.toJSON());
  const members = [];
  for (const [key, member] of Object.entries(value)) {
    if (member !== undefined) members.push(`${JSON.stringify(key)}:${stringify(member)}`);
  }
  return `{${members.join(",")}}`;
}
