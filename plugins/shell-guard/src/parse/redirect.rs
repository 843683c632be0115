//! Redirections.

use std::cell::OnceCell;
use std::rc::Rc;

use super::{Parser, ends_word};
use crate::Checked;
use crate::syntax::Redirect;
use crate::word::Word;

impl Parser<'_> {
    /// Reads a redirection, if one starts here.
    pub(super) fn redirection(&mut self) -> Checked<Option<Redirect>> {
        let digits = self.rest.bytes().take_while(u8::is_ascii_digit).count();
        let (_, operator) = self.rest.split_at(digits);
        let redirects = operator.starts_with(['<', '>']) && ends_word(operator);
        if !redirects && !self.rest.starts_with("&>") {
            return Ok(None);
        }
        // POSIX sh reads a longer number as a word.
        if digits > 1 {
            return Err("a redirection's descriptor has several digits; use 0 to 9".into());
        }
        self.rest = operator;
        let redirect = if self.eat("<<<") {
            Redirect::Text(Rc::new(OnceCell::from(self.target()?)))
        } else if self.eat("<<") {
            Redirect::Text(self.heredoc_start()?)
        } else if self.eat_any(&[">&", "<&"]) {
            self.skip_blanks();
            if !["0", "1", "2", "-"].iter().any(|descriptor| self.eat_word(descriptor)) {
                return Err("shells disagree about whether >& can write a file; use > and 2>&1".into());
            }
            Redirect::Duplicate
        } else if self.eat_any(&["&>>", "&>", ">>", ">|", ">", "<>"]) {
            Redirect::Write(self.target()?)
        } else {
            self.take_char();
            Redirect::Read(self.target()?)
        };
        Ok(Some(redirect))
    }

    fn target(&mut self) -> Checked<Word> {
        self.skip_blanks();
        if self.rest.starts_with('#') { Err(self.unexpected()) } else { self.word() }
    }
}
