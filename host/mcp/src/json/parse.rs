//! Validates JSON and makes it compact. Text that is compact already is not copied.
//!
//! The parser is written by hand because the policy must read a message exactly as the server will. In strict mode
//! it refuses an object with a repeated key, at any depth and however the key is escaped. A library such as
//! `serde_json` accepts that and keeps the last value, while a server may keep the first. It also refuses lone
//! surrogates, which `serde_json` lets through in raw values. Numbers are never converted to floats, so their
//! digits reach the server unchanged.

use std::borrow::Cow;

use super::strings::{self, Escape};
use crate::shorten;

/// Which departures from unambiguous JSON the parser accepts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strictness {
    /// Refuses all that two parsers could read differently.
    Strict,
    /// Also takes repeated keys, lone surrogates, bad UTF-8, raw control characters, `NaN` and `Infinity`.
    Lenient,
}

/// Why some bytes are not acceptable JSON.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message says it")]
pub enum JsonError {
    #[error("invalid UTF-8 at byte {0}")]
    Utf8(usize),
    #[error("expected {expected} at byte {at}")]
    Syntax { expected: &'static str, at: usize },
    #[error("a lone surrogate at byte {0}")]
    LoneSurrogate(usize),
    #[error("duplicate key {0:?}")]
    DuplicateKey(String),
    #[error("nested deeper than the limit of {0} levels")]
    TooDeep(usize),
}

impl JsonError {
    /// The message without any text from the input, for input that must stay out of the logs.
    pub fn without_content(&self) -> String {
        if matches!(self, Self::DuplicateKey(_)) { "duplicate key".into() } else { self.to_string() }
    }
}

pub(super) fn compact(
    bytes: Vec<u8>,
    strictness: Strictness,
    max_depth: usize,
) -> Result<String, (JsonError, Vec<u8>)> {
    let strict = strictness == Strictness::Strict;
    let input = match String::from_utf8(bytes) {
        Ok(input) => input,
        Err(bad) if strict => {
            return Err((JsonError::Utf8(bad.utf8_error().valid_up_to()), bad.into_bytes()));
        }
        Err(bad) => String::from_utf8_lossy(bad.as_bytes()).into_owned(),
    };
    let parser =
        Parser { input: &input, at: 0, out: String::new(), copied: 0, keys: Vec::new(), strict, max_depth };
    match parser.document() {
        Ok(rewritten) => Ok(rewritten.unwrap_or(input)),
        Err(error) => Err((error, input.into_bytes())),
    }
}

struct Parser<'a> {
    input: &'a str,
    at: usize,
    /// The compact form of `input[..copied]`. Both stay empty until something has to change.
    out: String,
    copied: usize,
    /// The keys of every object that is still open.
    keys: Vec<Cow<'a, str>>,
    strict: bool,
    max_depth: usize,
}

impl<'a> Parser<'a> {
    fn document(mut self) -> Result<Option<String>, JsonError> {
        if self.input.starts_with('\u{feff}') {
            self.skip('\u{feff}'.len_utf8());
        }
        self.value(0)?;
        if self.peek().is_some() {
            return self.expected("nothing more after the value");
        }
        Ok((self.copied > 0).then(|| {
            self.skip(0);
            self.out
        }))
    }

    fn value(&mut self, depth: usize) -> Result<(), JsonError> {
        match self.peek() {
            Some(b'{' | b'[') if depth == self.max_depth => Err(JsonError::TooDeep(depth)),
            Some(b'{') => self.object(depth + 1),
            Some(b'[') => self.sequence(b']', "',' or ']'", |parser| parser.value(depth + 1)),
            Some(b'"') => self.string(),
            _ if self.word(&["true", "false", "null"]) => Ok(()),
            _ if !self.strict && self.word(&["NaN", "Infinity", "-Infinity"]) => Ok(()),
            _ => self.number(),
        }
    }

    fn object(&mut self, depth: usize) -> Result<(), JsonError> {
        let first_key = self.keys.len();
        self.sequence(b'}', "',' or '}'", |parser| {
            parser.key()?;
            if !parser.token(b':') {
                return parser.expected("':'");
            }
            parser.value(depth)
        })?;
        let keys = self.keys.get_mut(first_key..).unwrap_or_default();
        keys.sort_unstable();
        if let Some([key, _]) = keys.array_windows().find(|[a, b]| a == b) {
            return Err(JsonError::DuplicateKey(shorten(key, 80).into_owned()));
        }
        self.keys.truncate(first_key);
        Ok(())
    }

    fn sequence(
        &mut self,
        close: u8,
        expected: &'static str,
        mut item: impl FnMut(&mut Self) -> Result<(), JsonError>,
    ) -> Result<(), JsonError> {
        self.at += 1;
        if self.token(close) {
            return Ok(());
        }
        loop {
            item(self)?;
            if !self.token(b',') {
                return if self.token(close) { Ok(()) } else { self.expected(expected) };
            }
        }
    }

    fn key(&mut self) -> Result<(), JsonError> {
        if self.peek() != Some(b'"') {
            return self.expected("a key in double quotes");
        }
        let start = self.at;
        self.string()?;
        if self.strict {
            self.keys.push(strings::unescape(self.input.get(start + 1..self.at - 1).unwrap_or_default()));
        }
        Ok(())
    }

    fn string(&mut self) -> Result<(), JsonError> {
        self.at += 1;
        loop {
            self.at += plain_length(self.rest().as_bytes());
            let rest = self.rest();
            match rest.chars().next() {
                None => return self.expected("the end of the string"),
                Some('"') => break,
                Some('\\') => self.escape()?,
                Some('\0'..='\u{1f}') if self.strict => return self.expected("an escaped control character"),
                Some(c @ ('\0'..='\u{1f}' | '\u{85}' | '\u{2028}' | '\u{2029}')) => {
                    self.respell(c, c.len_utf8());
                }
                Some(c) => self.at += c.len_utf8(),
            }
        }
        self.at += 1;
        Ok(())
    }

    fn escape(&mut self) -> Result<(), JsonError> {
        match strings::read_escape(self.rest()) {
            None => return self.expected("a valid escape"),
            Some((Escape::LoneSurrogate, _)) if self.strict => return Err(JsonError::LoneSurrogate(self.at)),
            Some((Escape::Char(c), length)) if c == '/' || length > 2 => self.respell(c, length),
            Some((_, length)) => self.at += length,
        }
        Ok(())
    }

    fn number(&mut self) -> Result<(), JsonError> {
        self.byte(b"-");
        if !self.byte(b"0") {
            self.digits("a value")?;
        }
        if self.byte(b".") {
            self.digits("a digit")?;
        }
        if self.byte(b"eE") {
            self.byte(b"+-");
            self.digits("a digit")?;
        }
        Ok(())
    }

    fn digits(&mut self, expected: &'static str) -> Result<(), JsonError> {
        let count = self.rest().bytes().take_while(u8::is_ascii_digit).count();
        self.at += count;
        if count == 0 { self.expected(expected) } else { Ok(()) }
    }

    fn word(&mut self, words: &[&str]) -> bool {
        let found = words.iter().find(|word| self.rest().starts_with(**word));
        found.inspect(|word| self.at += word.len()).is_some()
    }

    fn byte(&mut self, any_of: &[u8]) -> bool {
        let found = self.input.as_bytes().get(self.at).is_some_and(|byte| any_of.contains(byte));
        self.at += usize::from(found);
        found
    }

    fn token(&mut self, token: u8) -> bool {
        self.peek();
        self.byte(&[token])
    }

    /// The next byte that is not white space.
    fn peek(&mut self) -> Option<u8> {
        let space = self.rest().bytes().take_while(|b| matches!(b, b' ' | b'\t' | b'\n' | b'\r')).count();
        if space > 0 {
            self.skip(space);
        }
        self.input.as_bytes().get(self.at).copied()
    }

    /// Leaves the next `length` bytes out of the compact text.
    fn skip(&mut self, length: usize) {
        if self.copied == 0 {
            self.out.reserve(self.input.len());
        }
        self.out.push_str(self.input.get(self.copied..self.at).unwrap_or_default());
        self.at += length;
        self.copied = self.at;
    }

    fn respell(&mut self, c: char, length: usize) {
        self.skip(length);
        strings::push_escaped(&mut self.out, c);
    }

    fn rest(&self) -> &'a str {
        self.input.get(self.at..).unwrap_or_default()
    }

    fn expected<T>(&self, expected: &'static str) -> Result<T, JsonError> {
        Err(JsonError::Syntax { expected, at: self.at })
    }
}

/// Counts the leading bytes of a string that can be kept as they are. 0xC2 and 0xE2 can start a Unicode line break.
fn plain_length(text: &[u8]) -> usize {
    let special = |b: &u8| (*b < 0x20) | (*b == b'"') | (*b == b'\\') | (*b == 0xC2) | (*b == 0xE2);
    let (blocks, tail) = text.as_chunks::<16>();
    for (index, block) in blocks.iter().enumerate() {
        // With no early exit, the compiler checks a whole block at once.
        let marks = u128::from_le_bytes(block.each_ref().map(|b| u8::from(special(b))));
        if marks != 0 {
            return 16 * index + marks.trailing_zeros() as usize / 8;
        }
    }
    16 * blocks.len() + tail.iter().take_while(|b| !special(b)).count()
}
