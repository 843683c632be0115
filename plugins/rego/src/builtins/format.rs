//! Writes values as text, the way OPA does: `sprintf`, `format_int` and `json.marshal`.

use anyhow::{Context, Result, anyhow, bail, ensure};
use regorus::Value;

use super::{Supplied, integer, string};

/// Go's bound on a width or a precision.
const MAX_WIDTH: usize = 1_000_000;

pub(super) const FUNCTIONS: &[Supplied] = &[
    ("format_int", 2, format_int),
    ("json.marshal", 1, |args| Ok(to_json(&args[0]).into())),
    ("sprintf", 2, sprintf),
];

/// Returns compact JSON with exact integers. As in Go, it escapes the characters that are special in HTML.
pub(crate) fn to_json(value: &Value) -> String {
    match value {
        Value::String(text) => {
            let escape = |text: String, c: char| text.replace(c, &format!("\\u{:04x}", u32::from(c)));
            let json = serde_json::Value::from(&**text).to_string();
            ['<', '>', '&', '\u{2028}', '\u{2029}'].into_iter().fold(json, escape)
        }
        Value::Array(items) => format!("[{}]", join(items.iter().map(to_json), ",")),
        Value::Set(items) => format!("[{}]", join(items.iter_sorted().map(to_json), ",")),
        Value::Object(members) => {
            let member = |(key, value): (&Value, &Value)| match key {
                Value::String(_) => format!("{}:{}", to_json(key), to_json(value)),
                _ => format!("{}:{}", to_json(&to_json(key).into()), to_json(value)),
            };
            format!("{{{}}}", join(members.iter_sorted().map(member), ","))
        }
        _ => to_rego(value),
    }
}

fn to_rego(value: &Value) -> String {
    match value {
        Value::String(text) => quote(text),
        Value::Number(number) if number.is_integer() => number.format_decimal(),
        Value::Array(items) => format!("[{}]", join(items.iter().map(to_rego), ", ")),
        Value::Set(items) if items.is_empty() => "set()".into(),
        Value::Set(items) => format!("{{{}}}", join(items.iter_sorted().map(to_rego), ", ")),
        Value::Object(members) => {
            let member = |(key, value): (&Value, &Value)| format!("{}: {}", to_rego(key), to_rego(value));
            format!("{{{}}}", join(members.iter_sorted().map(member), ", "))
        }
        _ => value.to_string(),
    }
}

fn join(parts: impl Iterator<Item = String>, separator: &str) -> String {
    parts.collect::<Vec<_>>().join(separator)
}

fn quote(text: &str) -> String {
    let escape = |c: char| match "\"\\\x07\x08\x0c\n\r\t\x0b".find(c) {
        Some(index) => format!("\\{}", &"\"\\abfnrtv"[index..=index]),
        None if c.is_ascii_control() => format!("\\x{:02x}", u32::from(c)),
        None if c.is_control() || (c.is_whitespace() && c != ' ') => format!("\\u{:04x}", u32::from(c)),
        None => c.into(),
    };
    format!("\"{}\"", join(text.chars().map(escape), ""))
}

fn format_int(args: &[Value]) -> Result<Value> {
    let number = args[0].as_number().map_err(|_| anyhow!("expects a number"))?;
    let whole = if number.is_positive() { number.floor() } else { number.ceil() };
    let base = integer(&args[1])?;
    ensure!(matches!(base, 2 | 8 | 10 | 16), "expects a base of 2, 8, 10 or 16");
    Ok(whole.to_big()?.to_str_radix(base as u32).into())
}

fn sprintf(args: &[Value]) -> Result<Value> {
    let mut operands = args[1].as_array().map_err(|_| anyhow!("expects an array of values"))?.iter();
    let (mut out, mut rest) = (String::new(), string(&args[0])?);
    while let Some((literal, after)) = rest.split_once('%') {
        out += literal;
        rest = after;
        let spec = Spec::read(&mut rest)?;
        out += &match spec.verb {
            None => "%!(NOVERB)".into(),
            Some('%') => "%".into(),
            Some(verb) => match operands.next() {
                Some(operand) => spec.write(verb, operand)?,
                None => format!("%!{verb}(MISSING)"),
            },
        };
    }
    out += rest;
    let extra =
        operands.map(|operand| Ok(format!("{}={}", go_type(operand), Spec::default().write('v', operand)?)));
    let extra = extra.collect::<Result<Vec<_>>>()?;
    if !extra.is_empty() {
        out += &format!("%!(EXTRA {})", extra.join(", "));
    }
    Ok(out.into())
}

/// What follows a `%`.
#[derive(Default)]
struct Spec<'a> {
    flags: &'a str,
    width: usize,
    precision: Option<usize>,
    verb: Option<char>,
}

impl<'a> Spec<'a> {
    fn read(rest: &mut &'a str) -> Result<Self> {
        let flags = take(rest, "+-0 ");
        let width = size(rest)?;
        let precision = if take(rest, ".").is_empty() { None } else { Some(size(rest)?) };
        let verb = rest.chars().next();
        *rest = &rest[verb.map_or(0, char::len_utf8)..];
        Ok(Self { flags, width, precision, verb })
    }

    /// As in Go, a verb that does not fit its operand shows in the text, and is no error.
    fn write(&self, verb: char, operand: &Value) -> Result<String> {
        if !"vsqdfxXobt".contains(verb) {
            bail!("does not support `%{verb}`");
        }
        let written = match operand {
            Value::Number(_) => self.number(verb, operand),
            Value::String(text) => self.text(verb, text),
            _ => self.text(verb, &to_rego(operand)),
        };
        written
            .map_or_else(|| Ok(format!("%!{verb}({}={})", go_type(operand), self.write('v', operand)?)), Ok)
    }

    fn text(&self, verb: char, text: &str) -> Option<String> {
        let text: String = text.chars().take(self.precision.unwrap_or(usize::MAX)).collect();
        let text = match verb {
            'v' | 's' => text,
            'q' => quote(&text),
            'x' => text.bytes().map(|byte| format!("{byte:02x}")).collect(),
            'X' => text.bytes().map(|byte| format!("{byte:02X}")).collect(),
            _ => return None,
        };
        Some(self.pad("", &text))
    }

    fn number(&self, verb: char, operand: &Value) -> Option<String> {
        let number = operand.as_number().ok()?;
        let radix = |radix: u32| Some(number.as_big()?.to_str_radix(radix));
        let digits = match verb {
            // OPA refuses `%f` for `100` but not for `100.0`, which are the same value here.
            'f' => format!("{:.*}", self.precision.unwrap_or(6).min(u16::MAX.into()), number.as_f64()?),
            'v' => to_rego(operand),
            'd' => radix(10)?,
            'x' => radix(16)?,
            'X' => radix(16)?.to_uppercase(),
            'o' => radix(8)?,
            'b' => radix(2)?,
            _ => return None,
        };
        Some(match digits.strip_prefix('-') {
            Some(digits) => self.pad("-", digits),
            None => self
                .pad(["+", " "].into_iter().find(|&sign| self.flags.contains(sign)).unwrap_or(""), &digits),
        })
    }

    fn pad(&self, sign: &str, text: &str) -> String {
        let missing = self.width.saturating_sub(sign.len() + text.chars().count());
        if self.flags.contains('-') {
            [sign, text, &" ".repeat(missing)].concat()
        } else if self.flags.contains('0') {
            [sign, &"0".repeat(missing), text].concat()
        } else {
            [&" ".repeat(missing), sign, text].concat()
        }
    }
}

fn go_type(operand: &Value) -> &'static str {
    match operand {
        Value::Number(number) if number.as_i64().is_some() => "int",
        Value::Number(number) if number.is_integer() => "*big.Int",
        Value::Number(_) => "float64",
        _ => "string",
    }
}

fn size(rest: &mut &str) -> Result<usize> {
    match take(rest, "0123456789") {
        "" => Ok(0),
        digits => digits.parse().ok().filter(|&size| size <= MAX_WIDTH).context("is given too large a width"),
    }
}

fn take<'a>(rest: &mut &'a str, allowed: &str) -> &'a str {
    let (taken, after) = rest.split_at(rest.find(|c| !allowed.contains(c)).unwrap_or(rest.len()));
    *rest = after;
    taken
}
