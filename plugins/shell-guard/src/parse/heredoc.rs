//! Here-documents.

use std::cell::OnceCell;
use std::rc::Rc;

use super::{Parser, Place, ends_word, is_name};
use crate::Checked;
use crate::word::{Shape, Word};

pub(super) const UNENDED: &str = "a here-document never ends; put its delimiter alone on a line";
const IN_SUBSTITUTION: &str = "shells disagree about where this here-document inside a substitution ends; \
    pass the text on standard input, as in `git commit -F - <<'EOF'`";
/// Each scan may read the rest of the script.
const MAX_SCANS: usize = 64;

pub(super) struct Heredoc<'a> {
    delimiter: &'a str,
    strips_tabs: bool,
    expands: bool,
    text: Rc<OnceCell<Word>>,
}

impl Parser<'_> {
    /// Reads what follows `<<`. The result is filled when the text has been read.
    pub(super) fn heredoc_start(&mut self) -> Checked<Rc<OnceCell<Word>>> {
        let strips_tabs = self.eat("-");
        self.skip_blanks();
        let quote = ["'", "\"", "\\"].into_iter().find(|quote| self.eat(quote));
        let delimiter = self.take_while(is_name);
        let closed = quote.is_none_or(|quote| quote == "\\" || self.eat(quote));
        if delimiter.is_empty() || !closed || !ends_word(self.rest) {
            return Err("a here-document's delimiter must be a plain name, such as EOF or 'EOF'".into());
        }
        if self.heredoc.is_some() {
            return Err("a line starts two here-documents; give each a line of its own".into());
        }
        match self.place {
            Place::Script => {}
            Place::Substitution(_) if self.rest.starts_with('\n') => {}
            _ => return Err(IN_SUBSTITUTION.into()),
        }
        let text = Rc::default();
        self.heredoc =
            Some(Heredoc { delimiter, strips_tabs, expands: quote.is_none(), text: Rc::clone(&text) });
        Ok(text)
    }

    /// Reads the text of the here-document that the previous line started, if it started one.
    pub(super) fn heredoc_text(&mut self) -> Checked {
        let Some(heredoc) = self.heredoc.take() else { return Ok(()) };
        let (from_text, mut expansions) = (self.rest, Word::default());
        loop {
            if self.rest.is_empty() {
                return Err(UNENDED.into());
            }
            let line = self.take_while(|c| c != '\n');
            let line = if heredoc.strips_tabs { line.trim_start_matches('\t') } else { line };
            self.eat("\n");
            if line == heredoc.delimiter {
                break;
            }
            // In a substitution, bash also ends the text at a line that merely starts with the delimiter, and
            // some versions join continued lines.
            if self.place != Place::Script && (line.starts_with(heredoc.delimiter) || line.ends_with('\\')) {
                return Err(IN_SUBSTITUTION.into());
            }
            if heredoc.expands {
                self.within(line, |parser| parser.quoted_text(&mut expansions, None))?;
            }
        }
        heredoc.text.get_or_init(|| expansions);
        match self.place {
            Place::Script => Ok(()),
            _ => self.check_substitution_end(from_text),
        }
    }

    /// Bash 3, which macOS has, ends a substitution by pairing quotes and parentheses, even in a here-document.
    /// That is harmless if it finds the same end, or none, or an earlier one that leaves only plain quoted text.
    fn check_substitution_end(&mut self, from_text: &str) -> Checked {
        let closing = self.rest.trim_start();
        self.scans += 1;
        if !closing.starts_with(')') || self.scans > MAX_SCANS {
            return Err(IN_SUBSTITUTION.into());
        }
        let end = from_text.len() - closing.len();
        let is_plain = |text: &str| !text.contains(['"', '$', '`', '\\']);
        let is_harmless = match paired_end(from_text.as_bytes())? {
            Some(early) if early != end => {
                self.place == Place::Substitution(Shape::One)
                    && self.depth == 1
                    && from_text.get(early..end).is_some_and(is_plain)
            }
            _ => true,
        };
        if is_harmless { Ok(()) } else { Err(IN_SUBSTITUTION.into()) }
    }
}

/// Where an open parenthesis closes, if nothing counts but quotes, brackets and backslashes.
fn paired_end(text: &[u8]) -> Checked<Option<usize>> {
    let mut closers = vec![b')'];
    let (mut last, mut may_be_comment) = (b'\n', false);
    let mut bytes = text.iter().copied().enumerate();
    while let (Some(&closer), Some((at, byte))) = (closers.last(), bytes.next()) {
        // Versions differ on whether these count after a `#`, and on what `$'` escapes.
        let is_code = matches!(closer, b')' | b'}');
        if (may_be_comment && b"'\"`()\\".contains(&byte)) || (is_code && last == b'$' && byte == b'\'') {
            return Err(IN_SUBSTITUTION.into());
        }
        match (closer, byte) {
            _ if byte == closer => _ = closers.pop(),
            (b'\'', _) => {}
            (_, b'\\') => _ = bytes.next(),
            (_, b'\n') => may_be_comment = false,
            (b')' | b'`', b'#') if last.is_ascii_whitespace() => may_be_comment = true,
            (b'`', _) => {}
            (_, b'`') | (b')' | b'}', b'\'' | b'"') => closers.push(byte),
            (_, b'(') if closer == b')' || last == b'$' => closers.push(b')'),
            (b'"' | b'}', b'{') if last == b'$' => closers.push(b'}'),
            _ => {}
        }
        if closers.is_empty() {
            return Ok(Some(at));
        }
        last = byte;
    }
    Ok(None)
}
