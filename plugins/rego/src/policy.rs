//! Loads a Rego file, and judges calls by it.

use std::collections::{BTreeMap, BTreeSet};
use std::num::{NonZeroU32, NonZeroUsize};

use look_alike::Names;
use regorus::unstable::{Module, Ref, Rule};
use regorus::{Engine, PolicyLengthConfig, Value};
use serde::Deserialize;

use crate::syntax::Path;
use crate::verdict::messages;
use crate::{Decision, Mistake, Verdict, builtins, check, constants, json, keys, syntax};

const DENY: &str = "deny";
const ALLOW: &str = "allow";
const REQUIRE_APPROVAL: &str = "require_approval";
const DECIDING_RULES: [&str; 3] = [DENY, ALLOW, REQUIRE_APPROVAL];

/// The plugin's memory budget bounds a file, so a long line or a long list is no reason to refuse it.
const LENGTHS: PolicyLengthConfig = PolicyLengthConfig {
    max_col: NonZeroU32::new(1 << 24).unwrap(),
    max_file_bytes: NonZeroUsize::new(1 << 24).unwrap(),
    max_lines: NonZeroUsize::new(1 << 24).unwrap(),
};

const WARM_UP_CALL: &str = r#"{"kind": "tool", "name": "", "tool": "", "arguments": {}, "time_ms": 0}"#;

/// A checked Rego file with its data.
pub struct Policy {
    file: String,
    program: Program,
    keys: Names,
    warnings: Vec<String>,
}

impl Policy {
    /// Loads the guest's settings: `{"file": NAME, "source": TEXT, "data": OBJECT}`.
    pub fn load(settings: &str) -> Result<Self, Mistake> {
        let settings = json::parse(settings)
            .map_err(|error| Mistake::new(format!("cannot read the settings and data: {error}")))?;
        let (Value::String(file), Value::String(source)) = (&settings["file"], &settings["source"]) else {
            return Err(Mistake::new("the settings need `file` and `source`"));
        };
        let source = source.trim_start_matches('\u{feff}');
        let data = match &settings["data"] {
            Value::Undefined | Value::Null => Value::new_object(),
            data => data.clone(),
        };

        let written = Program::new(source, data.clone())?;
        let module = written.module.clone();
        builtins::prepare(&module);
        let warnings = check::missing_data(&module, &data).into_iter().map(|(name, line)| {
            format!("{file}:{line} reads `data.{name}`, which is not in the entry's `data` or `settings`")
        });
        let mut policy = Self {
            file: file.to_string(),
            program: written.with_constants(source, data.clone())?,
            keys: keys::named_in(&module),
            warnings: warnings.collect(),
        };
        // This builds the interpreter's lazy tables before the snapshot. Every evaluation starts with no rule's
        // value, so nothing else of this call remains.
        policy.judge(WARM_UP_CALL);
        Ok(policy)
    }

    /// Returns what is legal in the file but probably not meant.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Judges the input of an `evaluate` hook. Any error denies.
    pub fn judge(&mut self, call: &str) -> Verdict {
        let mut verdict = self.decide(call).unwrap_or_else(|mistake| {
            let rule = mistake.place.map(|(line, _)| self.place(line));
            let reason = format!("{} failed: {}", rule.as_ref().unwrap_or(&self.file), mistake.why);
            Verdict::new(Decision::Deny, Some(reason), rule)
        });
        verdict.printed = std::mem::take(&mut self.program.printed);
        verdict
    }

    fn decide(&mut self, call: &str) -> Result<Verdict, Mistake> {
        let unreadable = |error: serde_json::Error| Mistake::new(format!("cannot read the call: {error}"));
        let Call { arguments, definition, time_ms } = serde_json::from_str(call).map_err(unreadable)?;
        if let Some(found) = self.keys.find(&arguments, definition.as_ref()) {
            return Ok(Verdict::new(Decision::Deny, Some(found.to_string()), None));
        }
        builtins::set_time(time_ms);
        self.program.engine.set_input(json::parse(call).map_err(unreadable)?);

        if let Some(denial) = self.objection(DENY, Decision::Deny)? {
            return Ok(denial);
        }
        let allow = self.program.evaluate(ALLOW)?;
        if allow.as_ref().is_some_and(|allow| *allow != Value::Bool(true)) {
            let rule = self.program.fallback_line(ALLOW).map(|line| self.place(line));
            let reason = format!("`allow` in {} is not true for this call", self.file);
            return Ok(Verdict::new(Decision::Deny, Some(reason), rule));
        }
        if let Some(hold) = self.objection(REQUIRE_APPROVAL, Decision::RequireApproval)? {
            return Ok(hold);
        }
        let line = self.program.deciding_line(ALLOW, |value| *value == Value::Bool(true));
        Ok(Verdict::new(Decision::Allow, None, line.map(|line| self.place(line))))
    }

    fn objection(&mut self, name: &str, decision: Decision) -> Result<Option<Verdict>, Mistake> {
        let mut texts = self.program.evaluate(name)?.as_ref().map(messages).unwrap_or_default();
        if texts.is_empty() {
            return Ok(None);
        }
        let line = self.program.deciding_line(name, |value| !messages(value).is_empty());
        let rule = line.map(|line| self.place(line));
        texts.retain(|text| !text.is_empty());
        if texts.is_empty() {
            texts.push(format!("`{name}` at {} applies to this call", rule.as_ref().unwrap_or(&self.file)));
        }
        Ok(Some(Verdict::new(decision, Some(texts.join("; ")), rule)))
    }

    fn place(&self, line: u32) -> String {
        format!("{}:{line}", self.file)
    }
}

/// The parts of a call that are needed outside Rego.
#[derive(Deserialize)]
struct Call {
    arguments: serde_json::Value,
    definition: Option<serde_json::Value>,
    time_ms: i64,
}

/// An interpreter that holds one file.
struct Program {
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
    fn new(source: &str, data: Value) -> Result<Self, Mistake> {
        let mut engine = Engine::new();
        engine.set_policy_length_config(LENGTHS);
        engine.set_strict_builtin_errors(true);
        engine.set_gather_prints(true);
        builtins::register(&mut engine)?;
        (engine.add_policy("rego".into(), source.into()))
            .map_err(|error| Mistake::from(error).with_syntax_hint(source))?;
        let module = engine.get_modules()[0].clone();
        let package = syntax::reference_to(&syntax::package(&module));
        check::calls(&module)?;
        check::variables(&module)?;
        check::recursion(&module)?;
        check::overlap(&module, &data)?;
        let definitions = deciding_rules(&module)?;
        engine.add_data(data)?;
        // regorus analyses a file, and so finds its unsafe variables, before its first query.
        engine.eval_query("true".into(), false)?;
        let heads = module.policy.iter().map(|rule| Path::of(syntax::head(rule)).names());
        let prefixes = heads.filter(|names| names.len() > 1).map(|names| names[0].to_owned()).collect();
        Ok(Self { engine, module, package, definitions, prefixes, printed: Vec::new() })
    }

    /// Returns an equal program in which the rules that are the same for every call are already computed.
    fn with_constants(mut self, source: &str, mut data: Value) -> Result<Self, Mistake> {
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
        Self::new(&constants::substitute(source, &module, &names), data)
    }

    /// Returns the value of a deciding rule, or `None` if the file has no such rule.
    fn evaluate(&mut self, name: &str) -> Result<Option<Value>, Mistake> {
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
    fn deciding_line(&mut self, name: &str, decides: fn(&Value) -> bool) -> Option<u32> {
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
    fn fallback_line(&self, name: &str) -> Option<u32> {
        let definitions = self.definitions.get(name)?;
        Some(definitions.iter().find(|rule| is_default(rule)).or(definitions.first())?.span().line)
    }
}

fn deciding_rules(module: &Module) -> Result<BTreeMap<&'static str, Vec<Ref<Rule>>>, Mistake> {
    let mut definitions: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for rule in &module.policy {
        let Some(name) = DECIDING_RULES.into_iter().find(|&name| name == syntax::name(rule)) else { continue };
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
