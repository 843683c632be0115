//! Finds the keys that a file may look for in a call's arguments, so that look-alikes of them can be denied.

use look_alike::{Name, Names};
use regorus::unstable::{Expr, Module};

use crate::syntax::{self, Node, Path};

pub(crate) fn named_in(module: &Module) -> Names {
    let mut names = Vec::new();
    for import in &module.imports {
        names.extend(in_reference(&Path::of(&import.refr)));
    }
    for rule in &module.policy {
        let mut values: Vec<&Expr> = Vec::new();
        for node in syntax::walk(rule) {
            match node {
                Node::Reference(expr) => names.extend(in_reference(&Path::resolved(expr, module))),
                Node::Term(expr) if values.iter().any(|&value| std::ptr::eq(value, expr)) => {}
                Node::Term(expr) => {
                    values.extend(compared_with_input(expr, module));
                    // Any other string may reach `object.get` or an index through a variable.
                    names.extend(syntax::string(expr).map(|key| Name { parent: None, key: key.into() }));
                }
                Node::Statement(_) => {}
            }
        }
    }
    names.into_iter().collect()
}

fn in_reference(path: &Path) -> Vec<Name> {
    let (mut parent, keys) = match (path.root, path.keys.as_slice()) {
        (Some("input"), [Some("arguments"), keys @ ..]) => (Some("arguments"), keys),
        (Some("input"), [Some(_), ..]) | (Some("data"), _) => return Vec::new(),
        // A variable may hold any part of the arguments.
        (_, keys) => (None, keys),
    };
    let mut names = Vec::new();
    for &key in keys {
        names.extend(key.map(|key| Name { parent: parent.map(Into::into), key: key.into() }));
        parent = key;
    }
    names
}

/// Returns the operands that `expr` compares with a part of the input. Those are values, and not keys.
fn compared_with_input<'a>(expr: &'a Expr, module: &Module) -> Vec<&'a Expr> {
    let is_input = |expr: &Expr| Path::resolved(expr, module).root == Some("input");
    match expr {
        Expr::BoolExpr { lhs, rhs, .. } if is_input(lhs) || is_input(rhs) => vec![lhs, rhs],
        Expr::Membership { key: None, value, collection, .. } => match &**collection {
            Expr::Set { items, .. } | Expr::Array { items, .. } if is_input(value) => {
                items.iter().map(|item| &**item).collect()
            }
            collection if is_input(collection) => vec![value],
            _ => Vec::new(),
        },
        _ => Vec::new(),
    }
}
