//! What the policies read from a request, found once in their syntax trees.

use std::collections::{BTreeSet, HashSet};

use cedar_policy_core::ast::{BinaryOp, Expr, ExprKind, Var};
use look_alike::{Name, Names};

const DECIMAL_METHODS: [&str; 4] = ["lessThan", "lessThanOrEqual", "greaterThan", "greaterThanOrEqual"];

/// The keys that lead from `context` to a value.
pub(crate) type Path = Vec<String>;

pub(crate) struct Usage {
    /// The keys of arguments that the policies name.
    pub(crate) names: Names,
    /// The values that the policies compare with decimals and with nothing else.
    pub(crate) decimals: Vec<Path>,
    /// Each expression that may give an entity whose attributes, tags or ancestors are read, inner ones first.
    pub(crate) dereferenced: Vec<Expr>,
}

impl Usage {
    pub(crate) fn of(conditions: impl Iterator<Item = Expr>) -> Self {
        let conditions: Vec<Expr> = conditions.collect();
        let mut expressions: Vec<&Expr> = conditions.iter().flat_map(Expr::subexpressions).collect();
        // Cedar lists an expression before its parts.
        expressions.reverse();

        let mut seen = HashSet::new();
        let dereferenced = expressions.iter().copied().flat_map(dereferenced_by);
        Self {
            names: expressions.iter().copied().flat_map(names_in).collect(),
            decimals: decimals(&expressions),
            dereferenced: dereferenced.filter(|expression| seen.insert(expression.clone())).collect(),
        }
    }
}

/// Returns each attribute that this expression itself reads or tests, with the expression that holds it.
pub(crate) fn accesses(expression: &Expr) -> Vec<(Expr, &str)> {
    match expression.expr_kind() {
        ExprKind::GetAttr { expr, attr } | ExprKind::HasAttr { expr, attr } => {
            vec![(Expr::clone(expr), attr)]
        }
        ExprKind::ExtHasAttr { expr, attrs } => {
            let mut holder = Expr::clone(expr);
            let mut steps = Vec::new();
            for attr in attrs {
                steps.push((holder.clone(), attr.as_str()));
                holder = Expr::get_attr(holder, attr.clone());
            }
            steps
        }
        _ => Vec::new(),
    }
}

fn dereferenced_by(expression: &Expr) -> Vec<Expr> {
    match expression.expr_kind() {
        ExprKind::BinaryApp { op: BinaryOp::In | BinaryOp::GetTag | BinaryOp::HasTag, arg1, .. } => {
            vec![Expr::clone(arg1)]
        }
        _ => accesses(expression).into_iter().map(|(holder, _)| holder).collect(),
    }
}

fn names_in(expression: &Expr) -> Vec<Name> {
    if let ExprKind::Record(members) = expression.expr_kind() {
        return members.keys().map(|key| key.as_str().into()).collect();
    }
    let names = accesses(expression).into_iter().filter_map(|(holder, key)| {
        let (root, path) = split(&holder);
        let parent = match root.expr_kind() {
            ExprKind::Var(Var::Context) if path.first().is_some_and(|first| first == "arguments") => {
                path.last().cloned()
            }
            // Either of these may hand on any part of the arguments.
            ExprKind::If { .. } | ExprKind::Record(_) => None,
            _ => return None,
        };
        Some(Name { parent, key: key.to_owned() })
    });
    names.collect()
}

fn decimals(expressions: &[&Expr]) -> Vec<Path> {
    let (mut as_decimal, mut otherwise) = (BTreeSet::new(), BTreeSet::new());
    for expression in expressions {
        match expression.expr_kind() {
            ExprKind::ExtensionFunctionApp { fn_name, args }
                if DECIMAL_METHODS.contains(&fn_name.basename_as_ref().as_ref()) =>
            {
                as_decimal.extend(args.iter().filter_map(path_in_context));
            }
            ExprKind::BinaryApp { arg1, arg2, .. } => {
                let uses =
                    if is_decimal(arg1) || is_decimal(arg2) { &mut as_decimal } else { &mut otherwise };
                uses.extend(path_in_context(arg1).into_iter().chain(path_in_context(arg2)));
            }
            _ => {}
        }
    }
    as_decimal.difference(&otherwise).cloned().collect()
}

/// Whether this is `decimal(...)`, or a set that holds one.
fn is_decimal(expression: &Expr) -> bool {
    match expression.expr_kind() {
        ExprKind::ExtensionFunctionApp { fn_name, .. } => fn_name.basename_as_ref().as_ref() == "decimal",
        ExprKind::Set(elements) => elements.iter().any(is_decimal),
        _ => false,
    }
}

fn path_in_context(expression: &Expr) -> Option<Path> {
    let (root, path) = split(expression);
    matches!(root.expr_kind(), ExprKind::Var(Var::Context)).then_some(path)
}

/// Splits `root.a.b` into `root` and its keys.
fn split(mut expression: &Expr) -> (&Expr, Vec<String>) {
    let mut keys = Vec::new();
    while let ExprKind::GetAttr { expr, attr } = expression.expr_kind() {
        keys.push(attr.to_string());
        expression = expr;
    }
    keys.reverse();
    (expression, keys)
}
