//! Words: quotes, globs and braces.

use super::{Parser, ends_word, is_name};
use crate::Checked;
use crate::word::{Part, Shape, Word};

const CONTINUATION: &str = "a line is continued inside a word; join the lines, or put a space before the \\";

impl<'a> Parser<'a> {
    pub(super) fn word(&mut self) -> Checked<Word> {
        if ends_word(self.rest) {
            return Err(self.unexpected());
        }
        self.count_piece()?;
        if let Some(bracket) = ["[", "[["].into_iter().find(|bracket| self.eat_word(bracket)) {
            return Ok(Word::new(bracket));
        }
        let mut word = Word::default();
        let (mut first_brace, mut has_stray_brace) = (None, false);
        let mut last = "";
        while !ends_word(self.rest) {
            let from_here = self.rest;
            let next = self.take_char();
            match next {
                "'" => word.push(self.until('\'')?),
                "\"" => self.double_quotes(&mut word)?,
                "\\" => word.push(self.escaped()?),
                "$" => word.add(self.dollar(Shape::Many)?),
                "`" => word.add(self.backticks(Shape::Many)?),
                "<" | ">" => word.add(Part::Pipe(self.substitution(Shape::Many)?)),
                "*" => word.add(Part::Star),
                "?" => word.add(Part::AnyCharacter),
                "[" => word.add(self.class()),
                "~" if last.is_empty() && (ends_word(self.rest) || self.rest.starts_with('/')) => {
                    word.add(Part::Home);
                }
                "~" if matches!(last, "" | "=" | ":") => word.add(Part::Unknown(Shape::One)),
                "{" => {
                    first_brace.get_or_insert(from_here);
                    let choice = self.choice();
                    has_stray_brace |= choice.is_none();
                    word.add(choice.unwrap_or_else(|| Part::Text(next.into())));
                }
                _ if next.starts_with(char::is_whitespace) => {
                    return Err("the command holds an unusual space; quote it or use a plain one".into());
                }
                _ => word.push(next),
            }
            last = next;
        }
        if last == "}" && self.rest.starts_with(['<', '>']) {
            return Err("{name} before a redirection assigns a variable; use a descriptor's number".into());
        }
        if let Some(text) = first_brace
            && braces_expand(text.strip_suffix(self.rest).unwrap_or(text))?
            && has_stray_brace
        {
            word.add(Part::Unknown(Shape::Many));
        }
        Ok(word)
    }

    /// Reads what follows the `=` of an assignment, where globs and braces wait for the variable to be used.
    pub(super) fn value(&mut self) -> Checked<Word> {
        if ends_word(self.rest) {
            return Ok(Word::default());
        }
        let settle = |part: &Part| match part {
            Part::Star | Part::AnyCharacter | Part::Choice(_) => Part::Unknown(Shape::One),
            part => part.clone(),
        };
        Ok(self.word()?.parts().iter().map(settle).collect())
    }

    /// Reads the rest of a class such as `[a-z]`.
    fn class(&mut self) -> Part {
        let after = self.rest.trim_start_matches(|c| is_name(c) || ".-".contains(c));
        match after.strip_prefix(']') {
            Some(rest) if after.len() < self.rest.len() => {
                self.rest = rest;
                Part::AnyCharacter
            }
            _ => Part::Unknown(Shape::Many),
        }
    }

    /// Reads the rest of `{a,b}` or `{1..9}`, if the braces hold nothing more than that.
    fn choice(&mut self) -> Option<Part> {
        let after = self.rest.trim_start_matches(|c| is_name(c) || ",./-".contains(c));
        let (inside, rest) = (self.rest.strip_suffix(after)?, after.strip_prefix('}')?);
        let is_number = |text: &str| text.parse::<u32>().is_ok();
        let part = match inside.split_once("..") {
            _ if inside.contains(',') => Part::Choice(inside.split(',').map(String::from).collect()),
            Some((from, to)) if is_number(from) && is_number(to) => Part::Star,
            _ => return None,
        };
        self.rest = rest;
        Some(part)
    }

    fn double_quotes(&mut self, word: &mut Word) -> Checked {
        self.quoted_text(word, Some('"'))?;
        if self.eat("\"") { Ok(()) } else { Err(self.unexpected()) }
    }

    /// Reads text in which only `\`, `$` and backticks are special, up to `end` or the text's own end.
    pub(super) fn quoted_text(&mut self, word: &mut Word, end: Option<char>) -> Checked {
        loop {
            word.push(self.take_while(|c| !matches!(c, '\\' | '$' | '`') && Some(c) != end));
            if self.eat("$") {
                word.add(self.dollar(Shape::One)?);
            } else if self.eat("`") {
                word.add(self.backticks(Shape::One)?);
            } else if self.eat("\\") {
                let escaped = self.escaped()?;
                if !matches!(escaped, "\\" | "$" | "`" | "\"") {
                    word.push("\\");
                }
                word.push(escaped);
            } else {
                return Ok(());
            }
        }
    }

    pub(super) fn until(&mut self, end: char) -> Checked<&'a str> {
        let text = self.take_while(|c| c != end);
        if self.take_char().is_empty() { Err(self.unexpected()) } else { Ok(text) }
    }

    fn escaped(&mut self) -> Checked<&'a str> {
        match self.take_char() {
            "" | "\n" => Err(CONTINUATION.into()),
            escaped => Ok(escaped),
        }
    }
}

/// Whether a word, given as written from its first brace, may be a brace expansion.
///
/// Bash expands braces first and then reads the result again, so they can put together syntax that was
/// never written: `{$,}[1]` is arithmetic, and `{Z..a}` holds a backtick.
fn braces_expand(text: &str) -> Checked<bool> {
    let (inside, _) = text.rsplit_once('}').unwrap_or_default();
    if !inside.contains(',') && !inside.contains("..") {
        return Ok(false);
    }
    let letter_range = |part: &[u8]| matches!(part, [b'{', from, b'.', b'.'] if !from.is_ascii_digit());
    if text.contains(['$', '`', '\\', '\'', '"', '(', '~']) || text.as_bytes().windows(4).any(letter_range) {
        return Err(
            "braces may hold only plain words or a range of numbers; quote them or list the words".into()
        );
    }
    Ok(true)
}
