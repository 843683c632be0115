//! Redirections and here-documents. None may write a file or open a connection.

use super::{Parser, Place, ends_word, is_name};
use crate::Checked;
use crate::word::Word;

pub(super) const UNENDED: &str = "a here-document never ends; put its delimiter alone on a line";
const WRITE: &str = "a redirection may not write a file; send output only to /dev/null, &1 or &2";
const IN_SUBSTITUTION: &str = "shells disagree about this here-document inside a substitution; make it the \
    last thing there, with quotes and brackets paired on each line, or pass the text on standard input, \
    as in `git commit -F - <<'EOF'`";

pub(super) struct Heredoc<'a> {
    delimiter: &'a str,
    strips_tabs: bool,
    expands: bool,
}

impl Parser<'_> {
    /// Reads a redirection, if one starts here.
    pub(super) fn redirection(&mut self) -> Checked<bool> {
        let digits = self.rest.bytes().take_while(u8::is_ascii_digit).count();
        let (_, operator) = self.rest.split_at(digits);
        let redirects = operator.starts_with(['<', '>']) && ends_word(operator);
        if !redirects && !self.rest.starts_with("&>") {
            return Ok(false);
        }
        // POSIX sh reads a longer number as a word.
        if digits > 1 {
            return Err("a redirection's descriptor has several digits; use 0 to 9".into());
        }
        self.rest = operator;
        if self.eat("<<<") {
            self.target()?;
        } else if self.eat("<<") {
            self.heredoc_start()?;
        } else if self.eat_any(&[">&", "<&"]) {
            self.skip_blanks();
            if !["0", "1", "2", "-"].iter().any(|descriptor| self.eat_word(descriptor)) {
                return Err(WRITE.into());
            }
        } else if self.eat_any(&["&>>", "&>", ">>", ">|", ">", "<>"]) {
            if !self.target()?.is("/dev/null") {
                return Err(WRITE.into());
            }
        } else {
            self.take_char();
            let source = self.target()?;
            if source.could_start_with("/dev/tcp/") || source.could_start_with("/dev/udp/") {
                return Err("< could open a network connection here; write out a file's path".into());
            }
        }
        Ok(true)
    }

    fn target(&mut self) -> Checked<Word> {
        self.skip_blanks();
        if self.rest.starts_with('#') { Err(self.unexpected()) } else { self.word() }
    }

    fn heredoc_start(&mut self) -> Checked {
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
            Place::Substitution if self.rest.starts_with('\n') => {}
            _ => return Err(IN_SUBSTITUTION.into()),
        }
        self.heredoc = Some(Heredoc { delimiter, strips_tabs, expands: quote.is_none() });
        Ok(())
    }

    /// Reads the text of the here-document that the previous line started, if it started one.
    pub(super) fn heredoc_text(&mut self) -> Checked {
        let Some(heredoc) = self.heredoc.take() else { return Ok(()) };
        let substituted = self.place != Place::Script;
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
            // In a substitution, bash also ends the text at a line that merely starts with the delimiter.
            if substituted && (line.starts_with(heredoc.delimiter) || !is_paired(line)) {
                return Err(IN_SUBSTITUTION.into());
            }
            if heredoc.expands {
                self.within(line, |parser| parser.quoted_text(&mut Word::default(), None))?;
            }
        }
        if substituted && !self.rest.trim_start().starts_with(')') {
            return Err(IN_SUBSTITUTION.into());
        }
        Ok(())
    }
}

/// Older versions of bash find a substitution's end by pairing quotes and parentheses, even in a
/// here-document's text. A line that leaves none open cannot move that end.
fn is_paired(line: &str) -> bool {
    let mut quote = None;
    let mut depth = 0_usize;
    let mut last = ' ';
    for c in line.chars() {
        match (quote, c) {
            (_, '\\') | (Some('"'), '$' | '`') => return false,
            (_, '#') if last.is_whitespace() && (depth > 0 || quote == Some('`')) => return false,
            (Some(open), _) if open == c => quote = None,
            (None, '\'' | '"' | '`') => quote = Some(c),
            (None, '(') => depth += 1,
            (None, ')') if depth == 0 => return false,
            (None, ')') => depth -= 1,
            _ => {}
        }
        last = c;
    }
    quote.is_none() && depth == 0
}
