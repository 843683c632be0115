//! Variables and substitutions.

use std::rc::Rc;

use super::{ARITHMETIC, End, Parser, Place, is_name};
use crate::Checked;
use crate::syntax::List;
use crate::word::{Form, Part, Shape, is_variable_name};

impl Parser<'_> {
    /// Reads what follows a `$`. Its value has the given shape: one word in quotes, many outside.
    pub(super) fn dollar(&mut self, shape: Shape) -> Checked<Part> {
        match self.rest.as_bytes() {
            [b'[', ..] => Err(ARITHMETIC.into()),
            // POSIX sh leaves these as they are written, which is as harmless.
            [b'\'', b'\\', letter @ (b't' | b'n' | b'r'), b'\'', ..] if shape == Shape::Many => {
                self.take("'\\t'".len());
                Ok(Part::Text(
                    match letter {
                        b't' => "\t",
                        b'n' => "\n",
                        _ => "\r",
                    }
                    .into(),
                ))
            }
            [b'\'' | b'"', ..] if shape == Shape::Many => {
                Err("shells disagree about $'...' and $\"...\"; use plain quotes".into())
            }
            // Bash pairs these up differently when it parses and when it expands.
            [b'$', b'$' | b'(' | b'{' | b'[' | b'\'', ..] => Err(self.unexpected()),
            [b'(', ..] => Ok(Part::Output { script: self.substitution(shape)?, shape }),
            [b'{', ..] => self.braced_variable(shape),
            [b'@' | b'*' | b'!' | b'-', ..] => {
                self.take_char();
                Ok(Part::Unknown(Shape::Many))
            }
            [b'?' | b'#' | b'$', ..] => {
                self.take_char();
                Ok(Part::Token)
            }
            _ => Ok(match self.take_while(is_name) {
                "" => Part::Text("$".into()),
                name => variable(name, Form::Value, shape),
            }),
        }
    }

    /// The other forms of `${ }` can assign, or evaluate a value as code.
    fn braced_variable(&mut self, shape: Shape) -> Checked<Part> {
        let is_length = self.rest.starts_with("{#");
        self.eat_any(&["{#", "{"]);
        let name = self.take_while(is_name);
        let is_plain = !is_length && self.rest.starts_with('}');
        if self.eat_any(&[":-", "-", ":+", "+", "%%", "%", "##", "#"]) {
            self.take_while(|c| is_name(c) || "./-:*".contains(c));
            if !self.rest.is_empty() && !self.rest.starts_with('}') {
                return Err("the word in ${NAME:-word} or ${NAME%word} must be plain text; \
                    use only letters, digits and _ . / - : *"
                    .into());
            }
        } else if name == "PIPESTATUS" {
            self.eat_any(&["[0]", "[1]", "[@]"]);
        }
        if name.is_empty() || !self.eat("}") {
            return Err("of ${...}, only ${NAME}, ${#NAME}, ${NAME:-word}, ${NAME:+word}, ${NAME%word} and \
                ${NAME#word} are understood; use those"
                .into());
        }
        Ok(variable(name, if is_plain { Form::Value } else { Form::Derived }, shape))
    }

    /// Reads a substitution from its opening parenthesis.
    pub(super) fn substitution(&mut self, shape: Shape) -> Checked<Rc<List>> {
        self.take_char();
        if self.rest.starts_with('(') {
            return Err(ARITHMETIC.into());
        }
        self.substituted(Place::Substitution(shape), End::Parenthesis)
    }

    pub(super) fn backticks(&mut self, shape: Shape) -> Checked<Part> {
        let text = self.until('`')?;
        if text.contains('\\') || (shape == Shape::One && text.contains('"')) {
            return Err("shells disagree about quoting inside backticks; use $(...)".into());
        }
        let script = self.within(text, |parser| parser.substituted(Place::Buried, End::Text))?;
        Ok(Part::Output { script, shape })
    }

    fn substituted(&mut self, place: Place, end: End) -> Checked<Rc<List>> {
        if self.heredoc.is_some() {
            return Err("a substitution follows << on its line; put it before the <<".into());
        }
        self.nested(place, end).map(Rc::new)
    }
}

/// A name that starts with a digit is one of the script's own arguments.
fn variable(name: &str, form: Form, shape: Shape) -> Part {
    if is_variable_name(name) {
        Part::Variable { name: name.to_owned(), form, shape }
    } else {
        Part::Unknown(shape)
    }
}
