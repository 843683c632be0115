//! Loads a Rego file, and judges calls by it.

use look_alike::Names;
use regorus::Value;
use serde::Deserialize;

use crate::program::{self, ALLOW, DENY, Program, REQUIRE_APPROVAL};
use crate::verdict::messages;
use crate::{Decision, Mistake, Verdict, builtins, check, json, keys, reads, rewrite};

const WARM_UP_CALL: &str = r#"{"kind": "tool", "name": "", "tool": "", "arguments": {}, "time_ms": 0}"#;

/// A checked Rego file with its data.
pub struct Policy {
    file: String,
    program: Program,
    keys: Names,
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
        let source = &rewrite::without_keyword_imports(source)?;
        let data = match &settings["data"] {
            Value::Undefined | Value::Null => Value::new_object(),
            data => data.clone(),
        };

        let module = program::parse(file, source)?;
        check::calls(&module)?;
        check::variables(&module)?;
        check::recursion(&module)?;
        check::overlap(&module, &data)?;
        check::ignored_rules(&module)?;
        check::empty_fallbacks(&module)?;
        reads::check(&module, &data)?;
        builtins::prepare(&module);
        let mut policy = Self {
            file: file.to_string(),
            program: Program::build(file, source, &module, &data)?,
            keys: keys::named_in(&module),
        };
        // This builds the interpreter's lazy tables before the snapshot. Every evaluation starts with no rule's
        // value, so nothing else of this call remains.
        policy.judge(WARM_UP_CALL);
        Ok(policy)
    }

    /// Judges the input of an `evaluate` hook. Any error denies.
    pub fn judge(&mut self, call: &str) -> Verdict {
        let mut verdict = self.decide(call).unwrap_or_else(|mistake| {
            let rule = mistake.place.map(|(line, _)| self.place(line));
            let reason = format!("{} failed: {}", rule.as_ref().unwrap_or(&self.file), mistake.why);
            Verdict::new(Decision::Deny, Some(reason), rule)
        });
        verdict.printed = self.program.take_printed();
        verdict
    }

    fn decide(&mut self, call: &str) -> Result<Verdict, Mistake> {
        let unreadable = |error: serde_json::Error| Mistake::new(format!("cannot read the call: {error}"));
        let Call { arguments, definition, time_ms } = serde_json::from_str(call).map_err(unreadable)?;
        if let Some(found) = self.keys.find(&arguments, definition.as_ref()) {
            return Ok(Verdict::new(Decision::Deny, Some(found.to_string()), None));
        }
        builtins::set_time(time_ms);
        self.program.set_input(json::parse(call).map_err(unreadable)?);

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
