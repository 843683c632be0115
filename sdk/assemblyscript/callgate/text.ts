// Steps through JSON text that is known to be valid, and writes and reads its strings.

const QUOTE = 0x22;
const BACKSLASH = 0x5c;
const SPACE = 0x20;
const COMMA = 0x2c;
const COLON = 0x3a;

/** The texts directly inside an array or object. An object's keys and values alternate. */
export function children(text: string): string[] {
  const found: string[] = [];
  for (let start = childStart(text, 1); start < text.length - 1; ) {
    const end = childEnd(text, start);
    found.push(text.substring(start, end));
    start = childStart(text, end);
  }
  return found;
}

/** The text of an object's member, or "" if there is none. It copies no other member. */
export function member(text: string, key: string): string {
  for (let keyStart = childStart(text, 1); keyStart < text.length - 1; ) {
    const keyEnd = childEnd(text, keyStart);
    const start = childStart(text, keyEnd);
    const end = childEnd(text, start);
    if (spells(text, keyStart, keyEnd, key)) return text.substring(start, end);
    keyStart = childStart(text, end);
  }
  return "";
}

/** The JSON text of a string. */
export function quote(value: string): string {
  const parts: string[] = ['"'];
  let start = 0;
  for (let at = 0; at < value.length; at++) {
    const unit = value.charCodeAt(at);
    if (unit >= SPACE && unit !== QUOTE && unit !== BACKSLASH) continue;
    parts.push(value.substring(start, at));
    parts.push(unit < SPACE ? `\\u${unit.toString(16).padStart(4, "0")}` : `\\${value.charAt(at)}`);
    start = at + 1;
  }
  parts.push(value.substring(start));
  parts.push('"');
  return parts.join("");
}

/** The string that a JSON text spells. */
export function unquote(text: string): string {
  let at = text.indexOf("\\");
  if (at < 0) return text.substring(1, text.length - 1);
  const parts: string[] = [];
  let start = 1;
  while (at >= 0) {
    parts.push(text.substring(start, at));
    const letter = text.charAt(at + 1);
    if (letter === "u") {
      start = at + 6;
      parts.push(String.fromCharCode(i32.parse(text.substring(at + 2, start), 16)));
    } else {
      start = at + 2;
      const control = "bfnrt".indexOf(letter);
      parts.push(control < 0 ? letter : "\b\f\n\r\t".charAt(control));
    }
    at = text.indexOf("\\", start);
  }
  parts.push(text.substring(start, text.length - 1));
  return parts.join("");
}

function childStart(text: string, from: i32): i32 {
  let at = from;
  while (at < text.length && isGap(text.charCodeAt(at))) at++;
  return at;
}

function childEnd(text: string, start: i32): i32 {
  let depth = 0;
  let at = start;
  for (; at < text.length - 1; at++) {
    const unit = text.charCodeAt(at);
    if (unit === QUOTE) at = closingQuote(text, at);
    else if (isOpening(unit)) depth++;
    else if (isClosing(unit)) depth--;
    else if (depth === 0 && isGap(unit)) break;
  }
  return at;
}

/** Whether the JSON string from `start` to `end` stands for `value`. */
function spells(text: string, start: i32, end: i32, value: string): bool {
  for (let at = start + 1; at < end - 1; at++) {
    const unit = text.charCodeAt(at);
    if (unit === BACKSLASH) return unquote(text.substring(start, end)) === value;
    if (unit !== value.charCodeAt(at - start - 1)) return false;
  }
  return end - start - 2 === value.length;
}

function isGap(unit: i32): bool {
  return unit === COMMA || unit === COLON || unit <= SPACE;
}

function closingQuote(text: string, opening: i32): i32 {
  let at = opening + 1;
  while (at < text.length && text.charCodeAt(at) !== QUOTE) at += text.charCodeAt(at) === BACKSLASH ? 2 : 1;
  return at;
}

/** `[` or `{`. */
function isOpening(unit: i32): bool {
  return unit === 0x5b || unit === 0x7b;
}

/** `]` or `}`. */
function isClosing(unit: i32): bool {
  return unit === 0x5d || unit === 0x7d;
}
