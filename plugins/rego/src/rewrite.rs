//! Rewrites the constructs that regorus reads differently from OPA. Every rule keeps its line.
//!
//! - OPA evaluates operands before it negates, so `not startswith(input.path, "/etc")` does not hold when `path`
//!   is missing. In regorus it holds. The operands are therefore bound to variables first.
//! - `some item in value` has no solution in OPA when the value is null or a scalar. In regorus it is an error.
//! - OPA lets a keyword be imported twice, and regorus does not.

use std::collections::BTreeSet;
use std::ops::Range;

use anyhow::Result;
use regorus::unstable::{BoolOp, Expr, Lexer, Literal, Module, Source, Span, TokenKind};

use crate::Mistake;
use crate::builtins::AS_COLLECTION;
use crate::program::LENGTHS;
use crate::syntax::{self, Node, Path};

/// Returns the source with spaces for each import of `future.keywords`, which v1 has anyway.
pub(crate) fn without_keyword_imports(source: &str) -> Result<String, Mistake> {
    let mut rewritten = source.to_owned();
    // The parser reports whatever stops the lexer here.
    let (bytes, lines) = (LENGTHS.max_file_bytes, LENGTHS.max_lines);
    let Ok(text) = Source::from_contents_with_limits(String::new(), source.into(), bytes, lines) else {
        return Ok(rewritten);
    };
    let mut lexer = Lexer::new(&text);
    lexer.set_max_col(LENGTHS.max_col);
    let tokens = std::iter::from_fn(|| lexer.next_token().ok().filter(|token| token.0 != TokenKind::Eof));
    let spans: Vec<Span> = tokens.map(|token| token.1).collect();
    let words: Vec<&str> = spans.iter().map(Span::text).collect();
    for (first, span) in spans.iter().enumerate() {
        let ["import", "future", ".", "keywords", rest @ ..] = &words[first..] else { continue };
        let last = match rest {
            [".", "contains" | "every" | "if" | "in", ..] => first + 5,
            [".", other, ..] => {
                return Err(Mistake::at(span, format!("`future.keywords.{other}` is not supported")));
            }
            ["[", ..] => continue,
            _ => first + 3,
        };
        for span in &spans[first..=last] {
            let range = span.start as usize..span.end as usize;
            rewritten.replace_range(range.clone(), &" ".repeat(range.len()));
        }
    }
    Ok(rewritten)
}

pub(crate) fn as_in_opa(source: &str, module: &Module) -> Result<String> {
    let finder = Finder::new(module)?;
    let mut edits = Vec::new();
    for node in module.policy.iter().flat_map(|rule| syntax::walk(rule)) {
        let Node::Statement(statement) = node else { continue };
        match &statement.literal {
            Literal::NotExpr { span, expr } => {
                let mut operands = finder.negated(expr);
                operands.sort_by_key(|operand| operand.start);
                if !operands.is_empty() {
                    edits.push(Edit { range: finder.range(span), change: Change::BindFirst(operands) });
                }
            }
            Literal::SomeIn { collection, .. } => {
                edits.push(Edit { range: finder.range(collection.span()), change: Change::AsCollection });
            }
            _ => {}
        }
    }
    edits.sort_by_key(|edit| edit.range.start);
    Ok(render(source, 0..source.len(), &edits))
}

struct Edit {
    range: Range<usize>,
    change: Change,
}

enum Change {
    /// The range is a negation, and these are its operands that may be undefined.
    BindFirst(Vec<Range<usize>>),
    AsCollection,
}

/// Returns a range of the source with the edits in it applied. Edits are in order, and may nest.
fn render(source: &str, range: Range<usize>, edits: &[Edit]) -> String {
    let (mut out, mut copied) = (String::new(), range.start);
    for (index, edit) in edits.iter().enumerate().take_while(|(_, edit)| edit.range.start < range.end) {
        if edit.range.start < copied {
            continue;
        }
        let inner = |range: Range<usize>| render(source, range, &edits[index + 1..]);
        out += &source[copied..edit.range.start];
        out += &match &edit.change {
            Change::AsCollection => format!("{AS_COLLECTION}({})", inner(edit.range.clone())),
            Change::BindFirst(operands) => {
                let (mut bindings, mut negation, mut next) = (String::new(), String::new(), edit.range.start);
                for operand in operands {
                    let variable = format!("__callgate_operand_{}", operand.start);
                    bindings += &format!("{variable} := ({}); ", inner(operand.clone()));
                    negation += &(inner(next..operand.start) + &variable);
                    next = operand.end;
                }
                // As one expression, this stands wherever the negation did, and takes the same `with`.
                format!("true in [true | {bindings}{negation}{}]", inner(next..edit.range.end))
            }
        };
        copied = edit.range.end;
    }
    out + &source[copied..range.end]
}

/// Finds expressions' places in the source.
struct Finder<'a> {
    module: &'a Module,
    rules: BTreeSet<&'a str>,
    /// Where the text of each string starts and ends. regorus's spans leave out the quotes.
    string_starts: BTreeSet<u32>,
    string_ends: BTreeSet<u32>,
}

impl<'a> Finder<'a> {
    fn new(module: &'a Module) -> Result<Self> {
        let (mut string_starts, mut string_ends) = (BTreeSet::new(), BTreeSet::new());
        let mut lexer = Lexer::new(&module.package.span.source);
        lexer.set_max_col(std::num::NonZeroU32::MAX);
        loop {
            let token = lexer.next_token()?;
            match token.0 {
                TokenKind::Eof => break,
                TokenKind::String | TokenKind::RawString => {
                    string_starts.insert(token.1.start);
                    string_ends.insert(token.1.end);
                }
                _ => {}
            }
        }
        let rules = module.policy.iter().map(|rule| syntax::name(rule)).collect();
        Ok(Self { module, rules, string_starts, string_ends })
    }

    /// Returns what OPA evaluates outside the negation of `expr`. A reference that is negated, or is a side of
    /// an equality, stays inside.
    fn negated(&self, expr: &Expr) -> Vec<Range<usize>> {
        let side = |side: &Expr| match side {
            Expr::Var { .. } | Expr::RefDot { .. } | Expr::RefBrack { .. } => self.in_reference(side),
            _ => self.operand(side),
        };
        match expr {
            Expr::BoolExpr { op: BoolOp::Eq, lhs, rhs, .. } | Expr::AssignExpr { lhs, rhs, .. } => {
                [side(lhs), side(rhs)].concat()
            }
            Expr::BoolExpr { lhs, rhs, .. }
            | Expr::ArithExpr { lhs, rhs, .. }
            | Expr::BinExpr { lhs, rhs, .. } => [self.operand(lhs), self.operand(rhs)].concat(),
            Expr::Membership { key, value, collection, .. } => {
                key.iter().chain([value, collection]).flat_map(|it| self.operand(it)).collect()
            }
            Expr::Call { params, .. } => params.iter().flat_map(|param| self.operand(param)).collect(),
            _ => side(expr),
        }
    }

    fn in_reference(&self, reference: &Expr) -> Vec<Range<usize>> {
        match reference {
            Expr::Var { .. } => Vec::new(),
            Expr::RefDot { refr, .. } => self.in_reference(refr),
            Expr::RefBrack { refr, index, .. } => [self.in_reference(refr), self.operand(index)].concat(),
            _ => self.operand(reference),
        }
    }

    /// Returns the largest parts of an operand that may be undefined.
    fn operand(&self, expr: &Expr) -> Vec<Range<usize>> {
        let may_be_undefined = match expr {
            Expr::Array { items, .. } | Expr::Set { items, .. } => {
                return items.iter().flat_map(|item| self.operand(item)).collect();
            }
            Expr::Object { fields, .. } => {
                let parts = fields.iter().flat_map(|(_, key, value)| [key, value]);
                return parts.flat_map(|part| self.operand(part)).collect();
            }
            Expr::Var { span, .. } => {
                self.rules.contains(span.text()) || !Path::resolved(expr, self.module).keys.is_empty()
            }
            Expr::Call { params, .. } => !params.is_empty(),
            Expr::String { .. } | Expr::RawString { .. } | Expr::Number { .. } => false,
            Expr::Bool { .. } | Expr::Null { .. } => false,
            Expr::ArrayCompr { .. } | Expr::SetCompr { .. } | Expr::ObjectCompr { .. } => false,
            _ => true,
        };
        may_be_undefined.then(|| self.range(expr.span())).into_iter().collect()
    }

    fn range(&self, span: &Span) -> Range<usize> {
        let start = span.start as usize - usize::from(self.string_starts.contains(&span.start));
        start..span.end as usize + usize::from(self.string_ends.contains(&span.end))
    }
}
