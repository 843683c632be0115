/** Finds the characters that are invisible, or that pass for others. Ordinary writing, in any language, has none. */

/** @typedef {{index: number, found: string}} Suspect */

export const HIDDEN = /[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800]/u;
const NOT_ASCII = /[^ -~]/gu;
const PICTURE = String.raw`\p{Extended_Pictographic}[\uFE0F\p{Emoji_Modifier}]?`;
/** A host name, an emoji, a JSON escape, a word, or any other character. */
const PIECE = new RegExp(
  String.raw`(?<host>(?:://|(?<=\w)@|www\.)[^/?#"]*)|(?<fine>(?!\p{L})${PICTURE}(?:\u200D${PICTURE})*|\\[bfrt])|(?<word>[\p{L}\p{M}]+)|.`,
  "gsu",
);
const ORDINARY_SIGN =
  /[‐‑‒–—―−‘’‚“”„«»‹›…•·°±×÷§¶¡¿¹²³¼½¾†‡‰≤≥≠≈∞✓✗★☆№⌘⌥←-⇿─-◿、。「-】・，：；！？（）،؛؟।\p{Sc}\p{Regional_Indicator}]/u;
const ORDINARY_LETTER =
  /[ßæÆœŒøØđĐðÐþÞłŁıħĦŋəºªµμΩπΔー\p{sc=Han}\p{sc=Hira}\p{sc=Kana}\p{sc=Hang}\p{sc=Thai}]/u;
const ACCENTED = /^[a-z][\u0300-\u0333]+$/i;
const LATIN = /\p{sc=Latin}/u;
const LIKE_LATIN = String.raw`аеорсухіјѕԁһӏԛԝАВЕКМНОРСТУХІЈЅαινορυΑΒΕΖΗΙΚΜΝΟΡΤΥΧօոսհց\p{sc=Cherokee}\p{sc=Lisu}`;
const ALL_LIKE_LATIN = new RegExp(`^[${LIKE_LATIN}]+$`, "u");
const PLAINLY_FOREIGN = new RegExp(String.raw`(?![\p{sc=Latin}${LIKE_LATIN}])\p{L}`, "u");
/** A shell does not take curly quotes for quotes, so it runs what seems to be inside them. */
const QUOTED_COMMAND = /[“‘][^“‘”’]*(?:[;|`]|&&|\$\()/;
/** A command does not take a typographic dash for an option's, so `–dry-run` does not do what it seems to. */
const FALSE_OPTION = /^[-‐‑‒–−]{1,2}(?=[a-z])/i;

/** Yields them in order, one character at a time. @param {string} text @returns {Generator<Suspect>} */
export function* suspects(text) {
  if (!/[^ -~\n]/.test(text)) return;
  const [isForeign, hidesCommand] = [PLAINLY_FOREIGN.test(text), QUOTED_COMMAND.test(text)];
  for (const { 0: run, index: start } of text.matchAll(/[^ \n]+/g)) {
    if (!/[^ -~]/.test(run)) continue;
    const amongLatin = !isForeign || LATIN.test(run.replace(/\\./g, ""));
    const dashes = FALSE_OPTION.exec(run)?.[0].length ?? 0;
    for (const { 0: piece, index: offset, groups } of run.matchAll(PIECE)) {
      if (groups?.fine) continue;
      const posing = LATIN.test(piece) || (amongLatin && ALL_LIKE_LATIN.test(piece));
      for (const { 0: found, index } of piece.matchAll(NOT_ASCII)) {
        const isOdd = groups?.word ? isOddLetter(found, posing) : isOddSign(found, hidesCommand);
        if (groups?.host || offset < dashes || isOdd || HIDDEN.test(found))
          yield { index: start + offset + index, found };
      }
    }
  }
}

/** @param {string} letter @param {boolean} inLatinWord whether its word reads as Latin */
function isOddLetter(letter, inLatinWord) {
  if (ORDINARY_LETTER.test(letter) || /[\u0300-\u0333]/.test(letter)) return false;
  if (LATIN.test(letter)) return !ACCENTED.test(letter.normalize("NFD"));
  return inLatinWord || /^[ -~]+$/.test(letter.normalize("NFKC"));
}

/** @param {string} sign @param {boolean} hidesCommand */
function isOddSign(sign, hidesCommand) {
  return !ORDINARY_SIGN.test(sign) || (hidesCommand && "“‘”’".includes(sign));
}
