//! Finds at load the mistakes that regorus would report only on the call that reaches them, or never.

use std::collections::{BTreeMap, BTreeSet};

use regorus::Value;
use regorus::unstable::{AssignOp, Expr, Literal, LiteralStmt, Module, Ref, Rule, Span};

use crate::Mistake;
use crate::builtins;
use crate::program::{DENY, REQUIRE_APPROVAL};
use crate::syntax::{self, Node, Path};

/// Refuses a call of a function that does not exist here, or with the wrong number of arguments.
pub(crate) fn calls(module: &Module) -> Result<(), Mistake> {
    let package = syntax::package(module);
    let functions: BTreeMap<Vec<&str>, usize> = (module.policy.iter())
        .filter_map(|rule| Some((Path::of(syntax::head(rule)).names(), syntax::parameters(rule)?.len())))
        .collect();
    for node in module.policy.iter().flat_map(|rule| syntax::walk(rule)) {
        let Node::Term(Expr::Call { fcn, params, .. }) = node else { continue };
        let path = Path::resolved(fcn, module).names();
        let name = path.join(".");
        let own = functions.get(path.strip_prefix(package.as_slice()).unwrap_or(&path));
        let (arity, takes_output) = match (own, builtins::find(&name)) {
            (Some(&arity), _) => (arity, true),
            (None, Some(builtin)) => (builtin.arity, builtin.takes_output),
            // regorus parses the empty set as a call.
            (None, None) if name == "print" || name == "set" => continue,
            (None, None) => return Err(Mistake::at(syntax::start(fcn), unknown_function(&name))),
        };
        if params.len() != arity && !(takes_output && params.len() == arity + 1) {
            let why = format!("`{name}` takes {arity} argument(s), but is given {}", params.len());
            return Err(Mistake::at(syntax::start(fcn), why));
        }
    }
    Ok(())
}

fn unknown_function(name: &str) -> String {
    match name {
        "http.send" => "the built-in `http.send` is not supported, since Rego has no network here. \
                        Give the entry `data`, or write a plugin that uses a lookup"
            .into(),
        _ if name.starts_with("data.") => {
            format!("the function `{name}` is not in this file, and an entry loads only one file")
        }
        _ => format!("`{name}` is neither a function in this file nor a supported built-in"),
    }
}

/// Refuses a variable that nothing binds, where regorus does not look: in a rule's head, and as an index under `not`.
pub(crate) fn variables(module: &Module) -> Result<(), Mistake> {
    let rules: BTreeSet<&str> = module.policy.iter().map(|rule| syntax::name(rule)).collect();
    for rule in &module.policy {
        let locals = locals(rule);
        let mut needed = syntax::results(rule);
        for node in syntax::walk(rule) {
            if let Node::Statement(LiteralStmt { literal: Literal::NotExpr { expr, .. }, .. }) = node {
                needed.push(expr);
            }
        }
        // Any other use may bind a variable, and a comprehension binds its own.
        let mut unbound: Vec<&Expr> = Vec::new();
        for nodes in needed.into_iter().map(syntax::walk_expr) {
            if !nodes.iter().any(|node| matches!(node, Node::Statement(_))) {
                unbound.extend(nodes.into_iter().filter_map(Node::reference));
            }
        }
        let references = syntax::walk(rule).into_iter().filter_map(Node::reference);
        let others = references.filter(|&it| !unbound.iter().any(|&expr| std::ptr::eq(expr, it)));
        let bound: BTreeSet<&str> = others.filter_map(|expr| Path::of(expr).root).chain(locals).collect();
        for expr in unbound {
            if let Some(name) = Path::resolved(expr, module).root
                && !(matches!(name, "input" | "data" | "_") || rules.contains(name) || bound.contains(name))
            {
                return Err(Mistake::at(
                    syntax::start(expr),
                    format!("variable `{name}` is unsafe: nothing binds it"),
                ));
            }
        }
    }
    Ok(())
}

/// Refuses a rule or function that depends on itself.
pub(crate) fn recursion(module: &Module) -> Result<(), Mistake> {
    let mut uses: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    // Rules such as `limits.a` and `limits.b` share a name but may use each other, so they are left out.
    let plain = || module.policy.iter().filter(|rule| Path::of(syntax::head(rule)).names().len() == 1);
    for rule in plain() {
        let locals = locals(rule);
        let names = syntax::walk(rule).into_iter().filter_map(|node| match node {
            Node::Reference(expr) => Path::of(expr).root,
            Node::Term(Expr::Call { fcn, .. }) => Some(Path::of(fcn)).filter(|it| it.keys.is_empty())?.root,
            _ => None,
        });
        uses.entry(syntax::name(rule)).or_default().extend(names.filter(|name| !locals.contains(name)));
    }
    for rule in plain() {
        let name = syntax::name(rule);
        let (mut reached, mut pending) = (BTreeSet::new(), vec![name]);
        while let Some(next) = pending.pop() {
            pending.extend(uses.get(next).into_iter().flatten().filter(|&&used| reached.insert(used)));
        }
        if reached.contains(name) {
            return Err(Mistake::at(rule.span(), format!("`{name}` depends on itself, which Rego forbids")));
        }
    }
    Ok(())
}

/// Returns the variables that a rule declares anywhere in it. They hide rules of the same name.
fn locals(rule: &Rule) -> BTreeSet<&str> {
    declarations(rule).into_iter().collect()
}

/// Returns a variable once for each time that a rule declares it.
pub(crate) fn declarations(rule: &Rule) -> Vec<&str> {
    let mut patterns: Vec<&Ref<Expr>> = syntax::parameters(rule).unwrap_or_default().iter().collect();
    let mut names = Vec::new();
    for node in syntax::walk(rule) {
        match node {
            Node::Term(Expr::AssignExpr { op: AssignOp::ColEq, lhs, .. }) => patterns.push(lhs),
            Node::Statement(statement) => match &statement.literal {
                Literal::SomeVars { vars, .. } => names.extend(vars.iter().map(Span::text)),
                Literal::SomeIn { key, value, .. } => patterns.extend(key.iter().chain([value])),
                Literal::Every { key, value, .. } => names.extend(key.iter().chain([value]).map(Span::text)),
                Literal::Expr { .. } | Literal::NotExpr { .. } => {}
            },
            _ => {}
        }
    }
    while let Some(pattern) = patterns.pop() {
        match &**pattern {
            Expr::Var { span, .. } => names.extend([span.text()]),
            Expr::Array { items, .. } => patterns.extend(items),
            Expr::Object { fields, .. } => patterns.extend(fields.iter().map(|(_, _, value)| value)),
            _ => {}
        }
    }
    names
}

/// Refuses data that would take the place of a rule.
pub(crate) fn overlap(module: &Module, data: &Value) -> Result<(), Mistake> {
    let package = syntax::package(module);
    for rule in &module.policy {
        let place = [package.clone(), Path::of(syntax::head(rule)).names()].concat();
        let found = place[1..].iter().try_fold(data, |parent, &key| match parent {
            Value::Object(_) | Value::Undefined => Some(&parent[key]),
            _ => None,
        });
        if found != Some(&Value::Undefined) {
            let why = format!("the entry's settings or data overlap the rule `{}`", place.join("."));
            return Err(Mistake::at(rule.span(), why + "; rename the key or the package"));
        }
    }
    Ok(())
}

/// Refuses a rule that Conftest or Gatekeeper would enforce by its name, and that has no effect here.
pub(crate) fn ignored_rules(module: &Module) -> Result<(), Mistake> {
    let rules = syntax::live_rules(module);
    let used = syntax::names_used(&rules, module);
    for rule in rules.into_iter().filter(|rule| syntax::parameters(rule).is_none()) {
        let name = syntax::name(rule);
        let objects = matches!(name.split('_').next(), Some("deny" | "violation" | "violations"));
        if objects && name != DENY && !used.contains(name) {
            let why = format!(
                "nothing uses `{name}`, and only `deny`, `allow` and `require_approval` decide. \
                 Rename it to `deny`, or add `deny contains message if some message in {name}`"
            );
            return Err(Mistake::at(rule.span(), why));
        }
    }
    Ok(())
}

/// Refuses a `default` or `else` that reads as "no objection", and would object to every other call.
pub(crate) fn empty_fallbacks(module: &Module) -> Result<(), Mistake> {
    for rule in &module.policy {
        let [name @ (DENY | REQUIRE_APPROVAL), ..] = Path::of(syntax::head(rule)).names()[..] else {
            continue;
        };
        let fallbacks: Vec<&Ref<Expr>> = match &**rule {
            Rule::Default { value, .. } => vec![value],
            Rule::Spec { bodies, .. } => {
                bodies.iter().skip(1).flat_map(|body| &body.assign).map(|assign| &assign.value).collect()
            }
        };
        for value in fallbacks {
            if matches!(**value, Expr::Null { .. } | Expr::Number { .. }) || syntax::string(value) == Some("")
            {
                let why = format!(
                    "this value would make `{name}` apply, with no message; write `false` for no objection"
                );
                return Err(Mistake::at(value.span(), why));
            }
        }
    }
    Ok(())
}
