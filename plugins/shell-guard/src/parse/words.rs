//! Words: quotes, globs, braces, variables and substitutions.

use super::{ARITHMETIC, End, Parser, Place, ends_word, is_name};
use crate::Checked;
use crate::word::{Shape, Word};

const CONTINUATION: &str = "a line is continued inside a word; join the lines, or put a space before the \\";

impl<'a> Parser<'a> {
    pub(super) fn word(&mut self) -> Checked<Word> {
        if ends_word(self.rest) {
            return Err(self.unexpected());
        }
        if self.eat_word("[") {
            return Ok(Word::new("[", Shape::Literal));
        }
        let mut word = Word::default();
        let mut first_brace = None;
        let mut last = "";
        while !ends_word(self.rest) {
            let from_here = self.rest;
            let next = self.take_char();
            match next {
                "'" => word.push(self.until('\'')?),
                "\"" => self.double_quotes(&mut word)?,
                "\\" => word.push(self.escaped()?),
                "$" => self.dollar(&mut word, Shape::Many)?,
                "`" => self.backticks(&mut word, Shape::Many)?,
                "<" | ">" => self.process_substitution(&mut word)?,
                "*" | "?" | "[" => word.blur(Shape::Many),
                "~" if last.is_empty() && (ends_word(self.rest) || self.rest.starts_with('/')) => {
                    word = Word::new("/", Shape::One);
                }
                "~" if matches!(last, "" | "=" | ":") => word.blur(Shape::One),
                "{" => {
                    first_brace.get_or_insert((word.start().len(), from_here));
                    word.push(next);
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
        if let Some((known, text)) = first_brace
            && braces_expand(text.strip_suffix(self.rest).unwrap_or(text))?
        {
            word.blur_from(known, Shape::Many);
        }
        Ok(word)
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
                self.dollar(word, Shape::One)?;
            } else if self.eat("`") {
                self.backticks(word, Shape::One)?;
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

    /// Reads what follows a `$`. Its value has the given shape: one word in quotes, many outside.
    fn dollar(&mut self, word: &mut Word, mut shape: Shape) -> Checked {
        match self.rest.as_bytes() {
            [b'[', ..] => return Err(ARITHMETIC.into()),
            [b'\'' | b'"', ..] if shape == Shape::Many => {
                return Err("shells disagree about $'...' and $\"...\"; use plain quotes".into());
            }
            // Bash pairs these up differently when it parses and when it expands.
            [b'$', b'$' | b'(' | b'{' | b'[' | b'\'', ..] => return Err(self.unexpected()),
            [b'(', ..] => self.substitution()?,
            [b'{', ..] => self.braced_variable()?,
            [b'@' | b'*' | b'!' | b'-', ..] => {
                self.take_char();
                shape = Shape::Many;
            }
            [b'?' | b'#' | b'$', ..] => {
                self.take_char();
                shape = Shape::One;
            }
            _ => {
                if self.take_while(is_name).is_empty() {
                    word.push("$");
                    return Ok(());
                }
            }
        }
        expand(word, shape);
        Ok(())
    }

    /// The other forms of `${ }` can assign, or evaluate a value as code.
    fn braced_variable(&mut self) -> Checked {
        self.eat_any(&["{#", "{"]);
        let name = self.take_while(is_name);
        if self.eat_any(&[":-", "-"]) {
            self.take_while(|c| is_name(c) || "./-:".contains(c));
            if !self.rest.is_empty() && !self.rest.starts_with('}') {
                return Err("the default in ${NAME:-word} must be plain text; \
                    use only letters, digits and _ . / - :"
                    .into());
            }
        }
        if name.is_empty() || !self.eat("}") {
            return Err(
                "of ${...}, only ${NAME}, ${#NAME} and ${NAME:-word} are understood; use those".into()
            );
        }
        Ok(())
    }

    fn process_substitution(&mut self, word: &mut Word) -> Checked {
        self.substitution()?;
        word.push("/dev/fd/");
        word.blur(Shape::One);
        Ok(())
    }

    /// Reads a substitution from its opening parenthesis.
    fn substitution(&mut self) -> Checked {
        self.take_char();
        if self.rest.starts_with('(') {
            return Err(ARITHMETIC.into());
        }
        self.substituted(Place::Substitution, End::Parenthesis)
    }

    fn backticks(&mut self, word: &mut Word, shape: Shape) -> Checked {
        let script = self.until('`')?;
        if script.contains('\\') || (shape == Shape::One && script.contains('"')) {
            return Err("shells disagree about quoting inside backticks; use $(...)".into());
        }
        expand(word, shape);
        self.within(script, |parser| parser.substituted(Place::Buried, End::Text))
    }

    fn substituted(&mut self, place: Place, end: End) -> Checked {
        if self.heredoc.is_some() {
            return Err("a substitution follows << on its line; put it before the <<".into());
        }
        self.nested(place, end)
    }

    fn until(&mut self, end: char) -> Checked<&'a str> {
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

/// A value that is split into fields can start new words, so the word's known start is lost.
fn expand(word: &mut Word, shape: Shape) {
    match shape {
        Shape::Many => word.blur_from(0, shape),
        _ => word.blur(shape),
    }
}

/// Whether a word, given as written from its first brace, may be a brace expansion.
///
/// Bash expands braces first and then reads the result again, so they can put together syntax that was
/// never written: `{$,}[1]` is arithmetic, and `{Z..a}` holds a backtick.
fn braces_expand(text: &str) -> Checked<bool> {
    if !text.contains(',') && !text.contains("..") {
        return Ok(false);
    }
    let letter_range = |part: &[u8]| matches!(part, [b'{', from, b'.', b'.'] if !from.is_ascii_digit());
    if text.contains(['$', '`', '\\', '\'', '"', '(']) || text.as_bytes().windows(4).any(letter_range) {
        return Err(
            "braces may hold only plain words or a range of numbers; quote them or list the words".into()
        );
    }
    Ok(true)
}
