//! Reads regorus's syntax tree.

use std::collections::BTreeSet;

use regorus::Value;
use regorus::unstable::{Expr, Literal, LiteralStmt, Module, Query, Ref, Rule, RuleHead, Span};

/// What [`walk`] visits.
#[derive(Clone, Copy)]
pub(crate) enum Node<'a> {
    Statement(&'a LiteralStmt),
    /// A whole reference, such as `input.arguments[name].id`, or a lone variable. Its prefixes are not visited.
    Reference(&'a Expr),
    /// Any other expression. The name of a called function is not visited.
    Term(&'a Expr),
}

impl<'a> Node<'a> {
    pub(crate) fn reference(self) -> Option<&'a Expr> {
        if let Self::Reference(expr) = self { Some(expr) } else { None }
    }
}

/// A reference taken apart.
pub(crate) struct Path<'a> {
    /// The variable that it starts with, or `None` for something like the result of a call.
    pub(crate) root: Option<&'a str>,
    /// Each key, or `None` for one that is not a literal string.
    pub(crate) keys: Vec<Option<&'a str>>,
}

impl<'a> Path<'a> {
    pub(crate) fn of(expr: &'a Expr) -> Self {
        let (parent, key) = match expr {
            Expr::Var { span, .. } => return Self { root: Some(span.text()), keys: Vec::new() },
            Expr::RefDot { refr, field, .. } => (refr, Some(field.0.text())),
            Expr::RefBrack { refr, index, .. } => (refr, string(index)),
            _ => return Self { root: None, keys: Vec::new() },
        };
        let mut path = Self::of(parent);
        path.keys.push(key);
        path
    }

    /// As [`of`](Self::of), with an imported name replaced by what it stands for.
    pub(crate) fn resolved(expr: &'a Expr, module: &'a Module) -> Self {
        let path = Self::of(expr);
        for import in &module.imports {
            let mut target = Self::of(&import.refr);
            let alias = import.r#as.as_ref().map(|alias| alias.text()).or(target.names().last().copied());
            if matches!(target.root, Some("input" | "data")) && alias == path.root {
                target.keys.extend(path.keys);
                return target;
            }
        }
        path
    }

    /// Returns the root and the keys, up to the first that is not literal.
    pub(crate) fn names(&self) -> Vec<&'a str> {
        std::iter::once(self.root).chain(self.keys.iter().copied()).map_while(|name| name).collect()
    }
}

/// Returns the package's place, starting with `data`.
pub(crate) fn package(module: &Module) -> Vec<&str> {
    [vec!["data"], Path::of(&module.package.refr).names()].concat()
}

/// Writes a place as a reference, such as `data.checks["tool-calls"]`.
pub(crate) fn reference_to(place: &[&str]) -> String {
    let step = |&name: &&str| {
        let is_word = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if is_word && name.starts_with(|c: char| !c.is_ascii_digit()) {
            format!(".{name}")
        } else {
            format!("[{}]", Value::from(name))
        }
    };
    place.iter().map(step).collect::<String>().trim_start_matches('.').to_owned()
}

/// Returns the rules apart from the file's own tests, which no call evaluates.
pub(crate) fn live_rules(module: &Module) -> Vec<&Rule> {
    let all = module.policy.iter().map(|rule| &**rule);
    let (mut tests, mut live): (Vec<_>, Vec<_>) = all.partition(|rule| name(rule).starts_with("test_"));
    while !tests.is_empty() {
        let (used, known) = (names_used(&live, module), live.len());
        live.extend(tests.extract_if(.., |rule| used.contains(name(rule))));
        if live.len() == known {
            break;
        }
    }
    live
}

/// Returns the names of the variables, rules and functions that `rules` refer to.
pub(crate) fn names_used<'a>(rules: &[&'a Rule], module: &'a Module) -> BTreeSet<&'a str> {
    let package = package(module);
    let used = |node| {
        let path = match node {
            Node::Reference(expr) => Path::resolved(expr, module).names(),
            Node::Term(Expr::Call { fcn, .. }) => Path::resolved(fcn, module).names(),
            _ => return None,
        };
        path.strip_prefix(package.as_slice()).unwrap_or(&path).first().copied()
    };
    rules.iter().flat_map(|rule| walk(rule)).filter_map(used).collect()
}

/// Returns the reference that a rule defines.
pub(crate) fn head(rule: &Rule) -> &Expr {
    match rule {
        Rule::Default { refr, .. } => refr,
        Rule::Spec { head, .. } => match head {
            RuleHead::Compr { refr, .. } | RuleHead::Set { refr, .. } | RuleHead::Func { refr, .. } => refr,
        },
    }
}

/// Returns the name by which other rules of the package refer to a rule.
pub(crate) fn name(rule: &Rule) -> &str {
    Path::of(head(rule)).root.unwrap_or_default()
}

/// Returns a function's parameters, or `None` for a rule that is not a function.
pub(crate) fn parameters(rule: &Rule) -> Option<&[Ref<Expr>]> {
    match rule {
        Rule::Spec { head: RuleHead::Func { args, .. }, .. } => Some(args),
        Rule::Default { args, .. } if !args.is_empty() => Some(args),
        _ => None,
    }
}

/// Returns the span of a reference's first name.
pub(crate) fn start(reference: &Expr) -> &Span {
    match reference {
        Expr::RefDot { refr, .. } | Expr::RefBrack { refr, .. } => start(refr),
        other => other.span(),
    }
}

pub(crate) fn string(expr: &Expr) -> Option<&str> {
    match expr {
        Expr::String { value: Value::String(text), .. }
        | Expr::RawString { value: Value::String(text), .. } => Some(text),
        _ => None,
    }
}

/// Returns the expressions that give a rule's keys and values.
pub(crate) fn results(rule: &Rule) -> Vec<&Expr> {
    let mut results: Vec<&Ref<Expr>> = Vec::new();
    let mut reference = head(rule);
    while let Expr::RefDot { refr, .. } | Expr::RefBrack { refr, .. } = reference {
        if let Expr::RefBrack { index, .. } = reference {
            results.push(index);
        }
        reference = refr;
    }
    match rule {
        Rule::Default { value, .. } => results.push(value),
        Rule::Spec { head, bodies, .. } => {
            results.extend(match head {
                RuleHead::Set { key, .. } => key.as_ref(),
                RuleHead::Compr { assign, .. } | RuleHead::Func { assign, .. } => {
                    assign.as_ref().map(|assign| &assign.value)
                }
            });
            results.extend(bodies.iter().flat_map(|body| &body.assign).map(|assign| &assign.value));
        }
    }
    results.into_iter().map(|expr| &**expr).collect()
}

/// Returns every node of a rule, parents first, apart from the rule's own name.
pub(crate) fn walk(rule: &Rule) -> Vec<Node<'_>> {
    let mut nodes = Nodes(Vec::new());
    nodes.all(parameters(rule).unwrap_or_default());
    results(rule).into_iter().for_each(|expr| nodes.expr(expr));
    if let Rule::Spec { bodies, .. } = rule {
        bodies.iter().for_each(|body| nodes.query(&body.query));
    }
    nodes.0
}

pub(crate) fn walk_expr(expr: &Expr) -> Vec<Node<'_>> {
    let mut nodes = Nodes(Vec::new());
    nodes.expr(expr);
    nodes.0
}

struct Nodes<'a>(Vec<Node<'a>>);

impl<'a> Nodes<'a> {
    fn query(&mut self, query: &'a Query) {
        for statement in &query.stmts {
            self.0.push(Node::Statement(statement));
            match &statement.literal {
                Literal::SomeVars { .. } => {}
                Literal::SomeIn { key, value, collection, .. } => {
                    self.all(key.iter().chain([value, collection]));
                }
                Literal::Expr { expr, .. } | Literal::NotExpr { expr, .. } => self.expr(expr),
                Literal::Every { domain, query, .. } => {
                    self.expr(domain);
                    self.query(query);
                }
            }
            self.all(statement.with_mods.iter().map(|with| &with.r#as));
        }
    }

    fn expr(&mut self, expr: &'a Expr) {
        if let Expr::Var { .. } | Expr::RefDot { .. } | Expr::RefBrack { .. } = expr {
            self.0.push(Node::Reference(expr));
            return self.indexes(expr);
        }
        self.0.push(Node::Term(expr));
        match expr {
            Expr::Array { items, .. } | Expr::Set { items, .. } | Expr::Call { params: items, .. } => {
                self.all(items);
            }
            Expr::Object { fields, .. } => self.all(fields.iter().flat_map(|(_, key, value)| [key, value])),
            Expr::ArrayCompr { term, query, .. } | Expr::SetCompr { term, query, .. } => {
                self.expr(term);
                self.query(query);
            }
            Expr::ObjectCompr { key, value, query, .. } => {
                self.all([key, value]);
                self.query(query);
            }
            Expr::UnaryExpr { expr, .. } => self.expr(expr),
            Expr::BinExpr { lhs, rhs, .. }
            | Expr::BoolExpr { lhs, rhs, .. }
            | Expr::ArithExpr { lhs, rhs, .. }
            | Expr::AssignExpr { lhs, rhs, .. } => self.all([lhs, rhs]),
            Expr::Membership { key, value, collection, .. } => {
                self.all(key.iter().chain([value, collection]))
            }
            _ => {}
        }
    }

    /// Visits the parts of a reference that are computed.
    fn indexes(&mut self, reference: &'a Expr) {
        match reference {
            Expr::Var { .. } => {}
            Expr::RefDot { refr, .. } => self.indexes(refr),
            Expr::RefBrack { refr, index, .. } => {
                self.indexes(refr);
                if string(index).is_none() {
                    self.expr(index);
                }
            }
            other => self.expr(other),
        }
    }

    fn all(&mut self, exprs: impl IntoIterator<Item = &'a Ref<Expr>>) {
        exprs.into_iter().for_each(|expr| self.expr(expr));
    }
}
