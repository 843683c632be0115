//! Drives the interpreter: prepares a file for it, and asks it for rules' values and lines.

use std::collections::{BTreeMap, BTreeSet};
use std::num::{NonZeroU32, NonZeroUsize};

use regorus::unstable::{Module, Ref, Rule};
use regorus::{Engine, PolicyLengthConfig, Value};

use crate::syntax::{self, Path};
use crate::{Mistake, builtins, constants, rewrite};

pub(crate) const DENY: &str = "deny";
pub(crate) const ALLOW: &str = "allow";
pub(crate) const REQUIRE_APPROVAL: &str = "require_approval";
const DECIDING_RULES: [&str; 3] = [DENY, ALLOW, REQUIRE_APPROVAL];

/// The plugin's memory budget bounds a file, so a long line or a long list is no reason to refuse it.
pub(crate) const LENGTHS: PolicyLengthConfig = PolicyLengthConfig {
    max_col: NonZeroU32::new(1 << 24).unwrap(),
    max_file_bytes: NonZeroUsize::new(1 << 24).unwrap(),
    max_lines: NonZeroUsize::new(1 << 24).unwrap(),
};

pub(crate) fn parse(file: &str, source: &str) -> Result<Ref<Module>, Mistake> {
    Ok(engine_with(file, source)?.get_modules()[0].clone())
}

/// An interpreter that holds one file.
pub(crate) struct Program {
    engine: Engine,
    module: Ref<Module>,
    /// The package's path, written as a reference.
    package: String,
    /// The definitions of each deciding rule that the file has, in the file's order.
    definitions: BTreeMap<&'static str, Vec<Ref<Rule>>>,
    /// The names that start a longer one, as in `deny.size`. regorus evaluates those only as a query, which is slower.
    prefixes: BTreeSet<String>,
    printed: Vec<String>,
}

impl Program {
    /// `module` is what [`parse`] gave for `source`.
    pub(crate) fn build(file: &str, source: &str, module: &Module, data: &Value) -> Result<Self, Mistake> {
        let rewritten = rewrite::as_in_opa(source, module)?;
        match Self::new(file, &rewritten, data.clone()) {
            Ok(program) => program.with_constants(file, &rewritten, data.clone()),
            // The mistake is found again in the text as written, where its column is right.
            Err(mistake) => Err(Self::new(file, source, data.clone()).err().unwrap_or(mistake)),
        }
    }

    fn new(file: &str, source: &str, data: Value) -> Result<Self, Mistake> {
        let mut engine = engine_with(file, source)?;
        engine.set_strict_builtin_errors(true);
        engine.set_gather_prints(true);
        builtins::register(&mut engine)?;
        let module = engine.get_modules()[0].clone();
        let package = syntax::reference_to(&syntax::package(&module));
        let definitions = deciding_rules(&module)?;
        engine.add_data(data)?;
        // regorus analyses a file, and so finds its unsafe variables, before its first query.
        engine.eval_query("true".into(), false)?;
        let heads = module.policy.iter().map(|rule| Path::of(syntax::head(rule)).names());
        let prefixes = heads.filter(|names| names.len() > 1).map(|names| names[0].to_owned()).collect();
        Ok(Self { engine, module, package, definitions, prefixes, printed: Vec::new() })
    }

    /// Returns an equal program in which the rules that are the same for every call are already computed.
    fn with_constants(mut self, file: &str, source: &str, mut data: Value) -> Result<Self, Mistake> {
        let module = self.module.clone();
        let (mut names, mut values) = (BTreeSet::new(), BTreeMap::new());
        for name in constants::find(&module).into_iter().filter(|name| !DECIDING_RULES.contains(name)) {
            // A rule that fails stays as it is, and denies only the calls that need it.
            if let Ok(value) = self.value_of(name)
                && value != Value::Undefined
            {
                names.insert(name);
                values.insert(Value::from(name), value);
            }
        }
        if names.is_empty() {
            return Ok(self);
        }
        data.as_object_mut()?.insert(constants::DATA_KEY.into(), values.into());
        Self::new(file, &constants::substitute(source, &module, &names), data)
    }

    pub(crate) fn set_input(&mut self, input: Value) {
        self.engine.set_input(input);
    }

    pub(crate) fn take_printed(&mut self) -> Vec<String> {
        std::mem::take(&mut self.printed)
    }

    /// Returns the value of a deciding rule, or `None` if the file has no such rule.
    pub(crate) fn evaluate(&mut self, name: &str) -> Result<Option<Value>, Mistake> {
        if !self.definitions.contains_key(name) {
            return Ok(None);
        }
        let value = self.value_of(name);
        self.printed.extend(self.engine.take_prints()?);
        Ok(Some(value?))
    }

    fn value_of(&mut self, name: &str) -> anyhow::Result<Value> {
        let path = format!("{}.{name}", self.package);
        if !self.prefixes.contains(name) {
            return self.engine.eval_rule(path);
        }
        let answers = self.engine.eval_query(path, false)?.result;
        let value = answers.first().and_then(|answer| answer.expressions.first());
        Ok(value.map_or(Value::Undefined, |expression| expression.value.clone()))
    }

    /// Returns the line of the first definition whose own value `decides`, given that the rule's whole value does.
    pub(crate) fn deciding_line(&mut self, name: &str, decides: fn(&Value) -> bool) -> Option<u32> {
        let definitions = self.definitions.get(name)?;
        let package = syntax::package(&self.module);
        // These evaluations repeat one that has already printed.
        self.engine.set_gather_prints(false);
        let found = definitions.iter().filter(|rule| !is_default(rule)).find(|rule| {
            definitions.len() == 1
                || self.engine.eval_rule_in_module(&self.module, rule, false).is_ok_and(|data| {
                    decides(&package[1..].iter().fold(&data, |parent, &key| &parent[key])[name])
                })
        });
        self.engine.set_gather_prints(true);
        found.map(|rule| rule.span().line).or_else(|| self.fallback_line(name))
    }

    /// Returns the line of a rule's `default`, or else of its first definition.
    pub(crate) fn fallback_line(&self, name: &str) -> Option<u32> {
        let definitions = self.definitions.get(name)?;
        Some(definitions.iter().find(|rule| is_default(rule)).or(definitions.first())?.span().line)
    }
}

fn engine_with(file: &str, source: &str) -> Result<Engine, Mistake> {
    let mut engine = Engine::new();
    engine.set_policy_length_config(LENGTHS);
    let added = engine.add_policy(file.into(), source.into());
    added.map_err(|error| Mistake::from(error).with_syntax_hint(source))?;
    Ok(engine)
}

fn deciding_rules(module: &Module) -> Result<BTreeMap<&'static str, Vec<Ref<Rule>>>, Mistake> {
    let mut definitions: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for rule in &module.policy {
        let Some(name) = DECIDING_RULES.into_iter().find(|&name| name == syntax::name(rule)) else {
            continue;
        };
        if syntax::parameters(rule).is_some() {
            return Err(Mistake::at(rule.span(), format!("`{name}` must be a rule, and not a function")));
        }
        definitions.entry(name).or_default().push(rule.clone());
    }
    if definitions.is_empty() {
        let why = "the package has no `deny`, `allow` or `require_approval` rule, so it would decide nothing";
        return Err(Mistake::at(&module.package.span, why));
    }
    Ok(definitions)
}

fn is_default(rule: &Rule) -> bool {
    matches!(rule, Rule::Default { .. })
}
