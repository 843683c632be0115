//! Finds the rules whose value is the same for every call, so that they are computed once, at load.
//!
//! Without this, a rule such as `ids := {row.id | some row in data.customers}` would read all data on each call.

use std::collections::{BTreeMap, BTreeSet};

use regorus::unstable::{Expr, Module};

use crate::syntax::{self, Node, Path};

/// The key of `data` under which the computed values are kept.
pub(crate) const DATA_KEY: &str = "__callgate_constants";

/// Returns the names of the rules that depend on neither the input nor the time.
///
/// A variable that shares a rule's name counts as that rule, which can only make the answer smaller.
pub(crate) fn find(module: &Module) -> BTreeSet<&str> {
    let package = syntax::package(module);
    let mut uses: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    let mut varying = BTreeSet::from(["input"]);
    for rule in &module.policy {
        let used = uses.entry(syntax::name(rule)).or_default();
        for node in syntax::walk(rule) {
            let expr: &Expr = match node {
                Node::Reference(expr) => expr,
                Node::Term(Expr::Call { fcn, .. }) => fcn,
                // Replacing data or a function can change any rule's value.
                Node::Statement(statement)
                    if statement.with_mods.iter().any(|with| Path::of(&with.refr).root != Some("input")) =>
                {
                    return BTreeSet::new();
                }
                _ => continue,
            };
            used.extend(Path::of(expr).root);
            let path = Path::resolved(expr, module).names();
            match path.strip_prefix(package.as_slice()) {
                Some([name, ..]) => used.extend([name]),
                _ if matches!(path[..], ["input", ..] | ["time", "now_ns"] | ["print"])
                    || (!path.is_empty() && package.starts_with(&path)) =>
                {
                    used.extend(["input"]);
                }
                _ => {}
            }
        }
    }
    while let Some(name) = (uses.iter())
        .find_map(|(&name, used)| (!varying.contains(name) && !used.is_disjoint(&varying)).then_some(name))
    {
        varying.insert(name);
    }
    let functions = module.policy.iter().filter(|rule| syntax::parameters(rule).is_some());
    varying.extend(functions.map(|rule| syntax::name(rule)));
    uses.into_keys().filter(|name| !varying.contains(name)).collect()
}

/// Returns the source with the named rules reading their computed values. Their own definitions are renamed and
/// never used, so every line keeps its number.
pub(crate) fn substitute(source: &str, module: &Module, names: &BTreeSet<&str>) -> String {
    let mut rewritten = source.to_owned();
    for rule in module.policy.iter().rev().filter(|rule| names.contains(syntax::name(rule))) {
        rewritten.insert_str(syntax::start(syntax::head(rule)).start as usize, "__callgate_computed_");
    }
    rewritten.extend(names.iter().map(|name| format!("\n{name} := data.{DATA_KEY}.{name}")));
    rewritten
}
