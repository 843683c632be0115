/** Shows untrusted text so that what a person reads is what the server gets. */

const HIDDEN = /[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800]/u;
/** One hidden character, or a run of visible ones outside ASCII. */
const UNUSUAL = new RegExp(`(?![ \\n])${HIDDEN.source}|(?:(?!${HIDDEN.source})[^ -~])+`, "gu");
const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|\{\s*\}|\[\s*\]|[{}[\],:]|[^\s{}[\],:"]+/g;
/** Past these, text is still shown whole, but without an element for each part. */
const MAX_MARKS = 500;
const MAX_COLOURED = 5000;
const MAX_INDENT = 24;

/** Hidden characters become their code points; all others outside ASCII are marked. @param {string} text */
export function reveal(text) {
  const shown = document.createDocumentFragment();
  let [done, marks] = [0, 0];
  for (const { 0: found, index } of text.matchAll(UNUSUAL)) {
    if (++marks > MAX_MARKS) break;
    const end = index + found.length;
    const inWord = /\w/.test(text.charAt(index - 1) + text.charAt(end));
    shown.append(text.slice(done, index), mark(found, inWord));
    done = end;
  }
  shown.append(spell(text.slice(done)));
  return shown;
}

/** Indents JSON text without parsing its numbers, which would round them. @param {string} json */
export function pretty(json) {
  const block = element("pre", "json");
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

/** @param {string} found @param {boolean} inWord */
function mark(found, inWord) {
  if (HIDDEN.test(found)) return element("mark", "unseen", codePoints(found));
  // Whole words of another script stay readable.
  const label = found.length <= (inWord ? 8 : 2) ? element("small", "", codePoints(found)) : "";
  const marked = element("mark", "foreign", found, label);
  marked.title = `Not ASCII: ${codePoints(found.slice(0, 32))}`;
  return marked;
}

/** @param {string} text */
const spell = (text) => text.replace(UNUSUAL, (found) => `<${codePoints(found)}>`);

/** @param {string} text */
const codePoints = (text) =>
  Array.from(text, (one) => `U+${one.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0")}`).join(" ");

/** @param {string} tag @param {string} className @param {...(Node | string)} children */
function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}
