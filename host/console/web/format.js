/** Numbers and times, as people read them. */

/** @type {[string, number][]} */
const UNITS = [
  ["d", 86400],
  ["h", 3600],
  ["min", 60],
  ["s", 1],
];

/** @param {number} value */
export const count = (value) => value.toLocaleString(undefined, { maximumFractionDigits: 2 });

/** Such as "9 min 5 s". @param {number} ms @param {number} [parts] how many units at most */
export function span(ms, parts = 2) {
  let seconds = Math.max(0, Math.round(ms / 1000));
  const words = UNITS.flatMap(([unit, size]) => {
    const amount = Math.floor(seconds / size);
    seconds %= size;
    return amount ? `${amount} ${unit}` : [];
  });
  return words.slice(0, parts).join(" ") || "0 s";
}

/** @param {number} us */
export function duration(us) {
  if (us >= 1e6) return `${(us / 1e6).toFixed(1)} s`;
  return `${(us / 1000).toFixed(us < 10_000 ? 1 : 0)} ms`;
}

/** The time of day, or the date too if it is not today's. @param {number | string} time */
export function clock(time) {
  const date = new Date(time);
  /** @type {Intl.DateTimeFormatOptions} */
  const rest =
    date.toDateString() === new Date().toDateString()
      ? { second: "2-digit" }
      : { month: "short", day: "numeric" };
  return date.toLocaleString(undefined, { hour: "2-digit", minute: "2-digit", hourCycle: "h23", ...rest });
}
