//! Parses the subset of the shell language on which bash and POSIX sh agree.
//!
//! This parser is written by hand because it must refuse what a shell-parsing library accepts. A library tries
//! to give every script a meaning, and wherever that differs from the real shell's, a command could run
//! unchecked. Here, any syntax outside the subset is an error.

mod commands;
mod dollar;
mod heredoc;
mod redirect;
mod words;

use crate::Checked;
use crate::syntax::List;
use crate::word::{Shape, quoted};
use heredoc::Heredoc;

const MAX_BYTES: usize = 256 * 1024;
/// Keeps the tree well inside a plugin's memory.
const MAX_PIECES: usize = 20_000;
/// Keeps the recursion well inside a plugin's stack.
const MAX_DEPTH: usize = 16;
const BLANKS: [char; 2] = [' ', '\t'];
const ARITHMETIC: &str = "arithmetic can assign variables and run programs; write the number out";

pub(crate) fn script(script: &str) -> Checked<List> {
    check_text(script)?;
    Parser::new(script).list(End::Text)
}

/// Refuses text that is too long, or that shells treat differently whatever its quoting.
pub(crate) fn check_text(script: &str) -> Checked {
    if script.len() > MAX_BYTES {
        return Err(format!("the command is longer than {MAX_BYTES} bytes; split it up"));
    }
    // Shells drop NUL, keep CR in words, and use other control characters as internal marks.
    if let Some(byte) = script.bytes().find(|byte| byte.is_ascii_control() && !b"\n\t".contains(byte)) {
        return Err(format!("the command holds the control character {byte:#04x}; remove it"));
    }
    Ok(())
}

/// The words of `text`, if it is nothing but literal words.
pub(crate) fn literal_words(text: &str) -> Option<Vec<String>> {
    let mut parser = Parser::new(text.trim());
    let mut words = Vec::new();
    while !parser.rest.is_empty() {
        words.push(parser.word().ok()?.literal()?.to_owned());
        parser.skip_blanks();
    }
    Some(words)
}

struct Parser<'a> {
    rest: &'a str,
    /// A here-document whose text starts after the next newline.
    heredoc: Option<Heredoc<'a>>,
    place: Place,
    depth: usize,
    /// How many here-documents have needed a scan of the rest of the script.
    scans: usize,
    /// How many commands and words have been read.
    pieces: usize,
}

/// Shells disagree about comments and here-documents in substitutions, so less is accepted there.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Script,
    /// Directly inside `$( )` or `<( )`, whose value has this shape.
    Substitution(Shape),
    /// In backticks, or in a group inside a substitution.
    Buried,
}

/// What closes a list of commands.
#[derive(Clone, Copy)]
enum End {
    Text,
    Parenthesis,
    /// One of these reserved words, which is left for the caller to read.
    Keyword(&'static [&'static str]),
}

impl<'a> Parser<'a> {
    fn new(text: &'a str) -> Self {
        Self { rest: text, heredoc: None, place: Place::Script, depth: 0, scans: 0, pieces: 0 }
    }

    fn count_piece(&mut self) -> Checked {
        self.pieces += 1;
        if self.pieces > MAX_PIECES {
            return Err(format!("the command has more than {MAX_PIECES} words and commands; split it up"));
        }
        Ok(())
    }

    fn nested(&mut self, place: Place, end: End) -> Checked<List> {
        if self.depth == MAX_DEPTH {
            return Err(format!("the command nests more than {MAX_DEPTH} levels deep; flatten it"));
        }
        let outer = std::mem::replace(&mut self.place, place);
        self.depth += 1;
        let list = self.list(end)?;
        self.depth -= 1;
        self.place = outer;
        Ok(list)
    }

    /// Reads text that the shell cuts out before it parses it.
    fn within<T>(&mut self, text: &'a str, read: impl FnOnce(&mut Self) -> Checked<T>) -> Checked<T> {
        let after = std::mem::replace(&mut self.rest, text);
        let value = read(self)?;
        self.rest = after;
        Ok(value)
    }

    fn skip_lines(&mut self) -> Checked {
        loop {
            self.skip_blanks();
            self.skip_comment()?;
            if !self.eat("\n") {
                return Ok(());
            }
            self.heredoc_text()?;
        }
    }

    /// A line continuation counts only after a blank, where it cannot join two tokens into a third.
    fn skip_blanks(&mut self) {
        while !self.take_while(|c| BLANKS.contains(&c)).is_empty() {
            while self.eat("\\\n") {}
        }
    }

    fn skip_comment(&mut self) -> Checked {
        if self.eat("#") {
            if self.place != Place::Script {
                return Err("shells disagree about a comment inside a substitution; remove it".into());
            }
            self.take_while(|c| c != '\n');
        }
        Ok(())
    }

    fn eat(&mut self, token: &str) -> bool {
        let after = self.rest.strip_prefix(token);
        self.rest = after.unwrap_or(self.rest);
        after.is_some()
    }

    fn eat_any(&mut self, tokens: &[&str]) -> bool {
        tokens.iter().any(|token| self.eat(token))
    }

    fn is_at_word(&self, word: &str) -> bool {
        self.rest.strip_prefix(word).is_some_and(ends_word)
    }

    fn eat_word(&mut self, word: &str) -> bool {
        self.is_at_word(word) && self.eat(word)
    }

    fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        self.take(self.rest.find(|c: char| !wanted(c)).unwrap_or(self.rest.len()))
    }

    /// Takes the next character; the result is empty at the end of the text.
    fn take_char(&mut self) -> &'a str {
        self.take(self.rest.chars().next().map_or(0, char::len_utf8))
    }

    fn take(&mut self, bytes: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(bytes);
        self.rest = rest;
        taken
    }

    fn unexpected(&self) -> String {
        if self.rest.is_empty() {
            return "the command ends too early; close each quote and bracket, and finish each operator"
                .into();
        }
        let symbol = self.rest.get(..1).filter(|symbol| !symbol.starts_with(is_name));
        format!(
            "the syntax at {} is not understood; use simple commands joined by |, &&, || or ;, \
             and quote special characters",
            symbol.map_or_else(|| "a word".to_owned(), quoted)
        )
    }
}

/// Whether a word stops where `rest` starts. A process substitution continues it.
fn ends_word(rest: &str) -> bool {
    match rest.as_bytes() {
        [b'<' | b'>', b'(', ..] => false,
        [byte, ..] => b" \t\n;&|()<>".contains(byte),
        [] => true,
    }
}

fn is_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}
