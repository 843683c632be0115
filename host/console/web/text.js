/** Shows untrusted text so that what a person reads is what the server gets. */

import { HIDDEN, suspects } from "./suspects.js";

const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|\{\s*\}|\[\s*\]|[{}[\],:]|[^\s{}[\],:"]+/g;
/** Past these, text is still shown whole, but without an element for each part. */
const MAX_MARKS = 500;
const MAX_COLOURED = 5000;
const MAX_INDENT = 24;

/** Hidden characters become their code points, and look-alikes are marked. @param {string} text */
export function reveal(text) {
  const shown = document.createDocumentFragment();
  let [done, marks] = [0, 0];
  for (const { found, index } of suspects(text)) {
    if (++marks > MAX_MARKS) break;
    shown.append(text.slice(done, index), mark(found));
    done = index + found.length;
  }
  shown.append(marks > MAX_MARKS ? spell(text.slice(done)) : text.slice(done));
  return shown;
}

/** The same as plain text, with a code point in place of each mark. @param {string} text */
export function spell(text) {
  let [spelt, done] = ["", 0];
  for (const { found, index } of suspects(text)) {
    spelt += `${text.slice(done, index)}<${codePoint(found)}>`;
    done = index + found.length;
  }
  return spelt + text.slice(done);
}

/** Indents JSON text without parsing its numbers, which would round them. @param {string} json */
export function pretty(json) {
  const block = element("pre", "json");
  // A long block scrolls, which the keyboard must be able to do.
  block.tabIndex = 0;
  const tokens = json.match(TOKEN) ?? [];
  let [depth, plain] = [0, ""];
  const line = () => `\n${"  ".repeat(Math.max(0, Math.min(depth, MAX_INDENT)))}`;
  for (const [i, token] of tokens.entries()) {
    if (token === "{" || token === "[") {
      depth++;
      plain += token + line();
    } else if (token === "}" || token === "]") {
      depth--;
      plain += line() + token;
    } else if (token === "," || token === ":") {
      plain += token + (token === "," ? line() : " ");
    } else if (i > MAX_COLOURED) {
      plain += spell(readable(token, line()));
    } else {
      const kind = tokens[i + 1] === ":" ? "key" : token.startsWith('"') ? "string" : "literal";
      block.append(plain, element("span", kind, reveal(readable(token, line()))));
      plain = "";
    }
  }
  block.append(plain);
  return block;
}

/**
 * Undoes needless escapes, which could disguise a command, and breaks the line after each `\n`.
 * @param {string} token @param {string} line
 */
function readable(token, line) {
  if (!token.startsWith('"')) return token;
  return JSON.stringify(JSON.parse(token)).replace(/\\./g, (pair) =>
    pair === "\\n" ? `\\n${line}  ` : pair,
  );
}

/** @param {string} found */
function mark(found) {
  if (HIDDEN.test(found)) return element("mark", "unseen", codePoint(found));
  return element("mark", "foreign", found, element("small", "", codePoint(found)));
}

/** @param {string} character */
const codePoint = (character) => `U+${character.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0")}`;

/** @param {string} tag @param {string} className @param {...(Node | string)} children */
function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}
