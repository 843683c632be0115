//! Lists, pipelines, simple commands, groups, `if`, `for` and `while`.

use super::{ARITHMETIC, End, Parser, Place, heredoc, is_name};
use crate::Checked;
use crate::syntax::{Assignment, Body, Chain, Command, Joint, List, Pipeline};
use crate::word::is_variable_name;

impl Parser<'_> {
    pub(super) fn list(&mut self, end: End) -> Checked<List> {
        let mut list = List::new();
        loop {
            self.skip_lines()?;
            if self.close(end)? {
                return Ok(list);
            }
            list.push(self.chain()?);
        }
    }

    fn close(&mut self, end: End) -> Checked<bool> {
        match end {
            End::Text if self.rest.is_empty() && self.heredoc.is_some() => Err(heredoc::UNENDED.into()),
            End::Text => Ok(self.rest.is_empty()),
            End::Parenthesis => Ok(self.eat(")")),
            End::Keyword(keywords) => Ok(keywords.iter().any(|keyword| self.is_at_word(keyword))),
        }
    }

    fn chain(&mut self) -> Checked<Chain> {
        let (first, mut rest) = (self.pipeline()?, Vec::new());
        while let Some((_, joint)) =
            [("&&", Joint::And), ("||", Joint::Or)].into_iter().find(|(it, _)| self.eat(it))
        {
            self.skip_lines()?;
            rest.push((joint, self.pipeline()?));
        }
        let in_background = !self.eat(";") && self.eat("&");
        Ok(Chain { first, rest, in_background })
    }

    fn pipeline(&mut self) -> Checked<Pipeline> {
        let is_negated = self.eat("! ");
        self.skip_blanks();
        let mut commands = vec![self.command()?];
        while !self.rest.starts_with("||") && self.eat_any(&["|&", "|"]) {
            self.skip_lines()?;
            commands.push(self.command()?);
        }
        Ok(Pipeline { is_negated, commands })
    }

    /// Reads one command, up to the operator or newline that ends it.
    fn command(&mut self) -> Checked<Command> {
        self.count_piece()?;
        let before = self.rest.len();
        let compound = self.compound()?;
        let mut takes_words = compound.is_none();
        let (mut assignments, mut words, mut redirects) = (Vec::new(), Vec::new(), Vec::new());
        loop {
            self.skip_blanks();
            self.skip_comment()?;
            // POSIX sh reads `a &>/dev/null b` as two commands, so no word may follow.
            takes_words &= !self.rest.starts_with("&>");
            if let Some(redirect) = self.redirection()? {
                redirects.push(redirect);
            } else if self.rest.is_empty() || self.rest.starts_with(['\n', ';', '&', '|', ')']) {
                break;
            } else if !takes_words {
                return Err(self.unexpected());
            } else if let Some(name) = self.assigned_name().filter(|_| words.is_empty()) {
                self.take(name.len() + 1);
                assignments.push(Assignment { name, value: self.value()? });
            } else {
                words.push(self.word()?);
            }
        }
        if self.rest.len() == before {
            return Err(self.unexpected());
        }
        Ok(Command { body: compound.unwrap_or(Body::Simple { assignments, words }), redirects })
    }

    fn assigned_name(&self) -> Option<String> {
        let (name, rest) = self.rest.split_at(self.rest.find(|c| !is_name(c))?);
        (rest.starts_with('=') && is_variable_name(name)).then(|| name.to_owned())
    }

    /// Reads a group, condition or loop, if one starts here.
    fn compound(&mut self) -> Checked<Option<Body>> {
        let body = if self.rest.starts_with("((") {
            return Err(ARITHMETIC.into());
        } else if self.eat("(") {
            Body::Subshell(self.block(End::Parenthesis)?)
        } else if self.eat_word("{") {
            Body::Group(self.block_until(&["}"])?)
        } else if self.eat_word("if") {
            self.conditional()?
        } else if self.eat_word("for") {
            self.for_loop()?
        } else if self.eat_word("while") {
            Body::While { condition: self.block_until(&["do"])?, body: self.block_until(&["done"])? }
        } else {
            return Ok(None);
        };
        Ok(Some(body))
    }

    fn conditional(&mut self) -> Checked<Body> {
        let mut branches = Vec::new();
        loop {
            branches.push((self.block_until(&["then"])?, self.block(End::Keyword(&["elif", "else", "fi"]))?));
            if self.eat_word("fi") {
                return Ok(Body::If { branches, otherwise: List::new() });
            }
            if self.eat_word("else") {
                return Ok(Body::If { branches, otherwise: self.block_until(&["fi"])? });
            }
            self.eat_word("elif");
        }
    }

    fn for_loop(&mut self) -> Checked<Body> {
        const FORM: &str = "this loop is not understood; write it as `for name in words; do commands; done`";
        self.skip_blanks();
        let name = self.take_while(is_name).to_owned();
        self.skip_blanks();
        if !is_variable_name(&name) || !self.eat_word("in") {
            return Err(FORM.into());
        }
        let mut words = Vec::new();
        loop {
            self.skip_blanks();
            self.skip_comment()?;
            if self.eat(";") || self.rest.starts_with('\n') {
                break;
            }
            words.push(self.word()?);
        }
        self.skip_lines()?;
        if !self.eat_word("do") {
            return Err(FORM.into());
        }
        Ok(Body::For { name, words, body: self.block_until(&["done"])? })
    }

    fn block_until(&mut self, keyword: &'static [&'static str; 1]) -> Checked<List> {
        let list = self.block(End::Keyword(keyword))?;
        self.eat_any(keyword);
        Ok(list)
    }

    fn block(&mut self, end: End) -> Checked<List> {
        let place = if self.place == Place::Script { Place::Script } else { Place::Buried };
        self.nested(place, end)
    }
}
