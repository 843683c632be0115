//! Refuses a file that reads a key of `input` or `data` that no call can have. Such a rule would never apply.

use regorus::Value;
use regorus::unstable::{AssignOp, Expr, Module, Rule, RuleHead};

use crate::syntax::{self, Node, Path};
use crate::{Mistake, check};

/// The keys of an `evaluate` hook's input, as in `docs/abi.md`.
const INPUT_KEYS: &str = "arguments, call_id, caller, category, definition, kind, name, server, server_tool, session, state, time_ms, tool";
const CALLER_KEYS: &str = "claims, groups, id";

pub(crate) fn check(module: &Module, data: &Value) -> Result<(), Mistake> {
    let rules = syntax::live_rules(module);
    let package = syntax::package(module);
    let heads = module.policy.iter().map(|rule| Path::of(syntax::head(rule)).names());
    let mut provided: Vec<_> = heads.map(|head| [package.clone(), head].concat()).collect();
    for node in rules.iter().flat_map(|rule| syntax::walk(rule)) {
        if let Node::Statement(statement) = node {
            provided
                .extend(statement.with_mods.iter().map(|with| Path::resolved(&with.refr, module).names()));
        }
    }
    for rule in rules {
        let scope = Scope::new(rule, module);
        for node in syntax::walk(rule) {
            let Some((reference, keys)) = read_by(node, &scope) else { continue };
            let path = [scope.path(reference).names(), keys].concat();
            if let Some(why) = missing(&path, data)
                && !provided.iter().any(|place| place.starts_with(&path) || path.starts_with(place))
            {
                return Err(Mistake::at(syntax::start(reference), why));
            }
        }
    }
    Ok(())
}

/// What the names in one rule stand for.
struct Scope<'a> {
    module: &'a Module,
    declared: Vec<&'a str>,
    assigned: Vec<(&'a str, &'a Expr)>,
}

impl<'a> Scope<'a> {
    fn new(rule: &'a Rule, module: &'a Module) -> Self {
        let assignment = |node| match node {
            Node::Term(Expr::AssignExpr { op: AssignOp::ColEq, lhs, rhs, .. }) => {
                Some((Path::of(lhs).root?, &**rhs))
            }
            _ => None,
        };
        let assigned = syntax::walk(rule).into_iter().filter_map(assignment).collect();
        Self { module, declared: check::declarations(rule), assigned }
    }

    /// Takes a reference apart, through an import or a name with one definition, such as `who := input.caller`.
    fn path(&self, reference: &'a Expr) -> Path<'a> {
        let written = Path::of(reference);
        let Some(name) = written.root else { return written };
        let target = match self.declared.iter().filter(|&&declared| declared == name).count() {
            0 => {
                let mut rules = self.module.policy.iter().filter(|rule| syntax::name(rule) == name);
                match (rules.next(), rules.next()) {
                    (None, _) => return Path::resolved(reference, self.module),
                    (Some(rule), None) => only_value(rule),
                    _ => None,
                }
            }
            1 => self.assigned.iter().find(|(variable, _)| *variable == name).map(|(_, value)| *value),
            _ => None,
        };
        match target.map(Path::of) {
            Some(Path { root: root @ Some("input" | "data"), keys }) => {
                Path { root, keys: [keys, written.keys].concat() }
            }
            _ => Path { root: None, ..written },
        }
    }
}

/// Returns the value of a rule of the form `name := value`.
fn only_value(rule: &Rule) -> Option<&Expr> {
    match (rule, &syntax::results(rule)[..]) {
        (Rule::Spec { head: RuleHead::Compr { refr, .. }, .. }, [value])
            if Path::of(refr).keys.is_empty() =>
        {
            Some(value)
        }
        _ => None,
    }
}

/// Returns the reference that a node reads, and the further keys that `object.get` takes from the input.
fn read_by<'a>(node: Node<'a>, scope: &Scope<'a>) -> Option<(&'a Expr, Vec<&'a str>)> {
    let Node::Term(Expr::Call { fcn, params, .. }) = node else {
        return Some((node.reference()?, Vec::new()));
    };
    let (["object", "get"], [object, key, ..]) = (&Path::of(fcn).names()[..], &params[..]) else {
        return None;
    };
    let keys = match &**key {
        Expr::Array { items, .. } => items.iter().map_while(|item| syntax::string(item)).collect(),
        key => Vec::from_iter(syntax::string(key)),
    };
    let path = scope.path(object);
    (path.root == Some("input") && path.keys.iter().all(Option::is_some)).then_some((object, keys))
}

fn missing(path: &[&str], data: &Value) -> Option<String> {
    let unknown = |length: usize, keys: &str| {
        let (read, parent) = (syntax::reference_to(&path[..length]), path[..length - 1].join("."));
        let is_known = keys.split(", ").any(|key| key == path[length - 1]);
        (!is_known).then(|| format!("no call has `{read}`; the keys of `{parent}` are {keys}"))
    };
    match path {
        ["input", "caller", _, ..] => unknown(3, CALLER_KEYS),
        ["input", _, ..] => unknown(2, INPUT_KEYS),
        ["data", keys @ ..] => {
            let mut value = data;
            let absent = keys.iter().position(|&key| {
                value = &value[key];
                *value == Value::Undefined
            })?;
            let (read, parent) = (&path[..absent + 2], &path[..absent + 1]);
            Some(format!(
                "`{}` is not in the entry's `settings` or `data`, nor a rule of this file, and an entry loads only \
                 one file. Correct the name, add the value, or write `object.get({}, {}, DEFAULT)` if it is optional",
                syntax::reference_to(read),
                syntax::reference_to(parent),
                Value::from(keys[absent]),
            ))
        }
        _ => None,
    }
}
