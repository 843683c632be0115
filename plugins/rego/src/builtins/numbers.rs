//! Reads numbers, quantities and versions from text.

use anyhow::{Context, Result, bail};
use regorus::Value;
use semver::Version;

use super::{Supplied, string};
use crate::json;

pub(super) const FUNCTIONS: &[Supplied] = &[
    ("semver.compare", 2, |args| Ok((version(&args[0])?.cmp_precedence(&version(&args[1])?) as i64).into())),
    ("semver.is_valid", 1, |args| Ok(version(&args[0]).is_ok().into())),
    ("to_number", 1, to_number),
    ("units.parse", 1, |args| quantity(string(&args[0])?).context("expects a number and a unit")),
    ("units.parse_bytes", 1, |args| bytes(string(&args[0])?).context("expects a number and a unit")),
];

fn to_number(args: &[Value]) -> Result<Value> {
    match &args[0] {
        Value::Null => Ok(0_u64.into()),
        Value::Bool(value) => Ok(u64::from(*value).into()),
        Value::Number(_) => Ok(args[0].clone()),
        Value::String(text) if text.parse().is_ok_and(f64::is_finite) => {
            json::parse(&as_json(text)).ok().context("expects a decimal number")
        }
        _ => bail!("expects a number, or a string that holds one"),
    }
}

/// OPA allows a plus sign, leading zeros, and a point with digits on only one side.
fn as_json(number: &str) -> String {
    let sign = if number.starts_with('-') { "-" } else { "" };
    let number = number.trim_start_matches(['+', '-']).trim_start_matches('0');
    let (mantissa, exponent) = number.split_at(number.find(['e', 'E']).unwrap_or(number.len()));
    let zero = if mantissa.is_empty() || mantissa.starts_with('.') { "0" } else { "" };
    format!("{sign}{zero}{}{exponent}", mantissa.trim_end_matches('.'))
}

/// OPA allows a leading `v`, and zeros before the three numbers.
fn version(text: &Value) -> Result<Version> {
    let parse = |text: &str| {
        let (numbers, labels) = text.split_at(text.find(['-', '+']).unwrap_or(text.len()));
        let numbers = numbers.split('.').map(|number| Some(number.parse::<u64>().ok()?.to_string()));
        Version::parse(&(numbers.collect::<Option<Vec<_>>>()?.join(".") + labels)).ok()
    };
    let text = string(text)?;
    parse(text.strip_prefix('v').unwrap_or(text)).context("expects a semantic version")
}

/// Only `m` and `M` differ by case: they are a thousandth and a million.
fn quantity(text: &str) -> Option<Value> {
    let (amount, unit) = split_unit(text);
    scale(amount, if unit == "m" { (1, -3) } else { (factor(&unit.to_ascii_lowercase())?, 0) })
}

fn bytes(text: &str) -> Option<Value> {
    let (amount, unit) = split_unit(text);
    let unit = unit.to_ascii_lowercase();
    let unit = unit.strip_suffix('b').filter(|unit| !unit.is_empty()).unwrap_or(&unit);
    let exact = scale(amount, (factor(unit)?, 0))?;
    let exact = exact.as_number().ok()?;
    Some(Value::Number(if exact.is_positive() { exact.floor() } else { exact.ceil() }))
}

fn split_unit(text: &str) -> (&str, &str) {
    text.split_at(text.trim_end_matches(|c: char| c.is_ascii_alphabetic()).len())
}

fn factor(unit: &str) -> Option<u64> {
    let (base, prefix) = unit.strip_suffix('i').map_or((1000_u64, unit), |prefix| (1024, prefix));
    let power = ["", "k", "m", "g", "t", "p", "e"].iter().position(|&known| known == prefix)?;
    (unit != "i").then(|| base.pow(power as u32))
}

/// Multiplies in decimal, so that a decimal amount such as `1.1K` comes out whole.
fn scale(amount: &str, (times, power_of_ten): (u64, i64)) -> Option<Value> {
    amount.parse().ok().filter(|&amount: &f64| amount.is_finite())?;
    let (mantissa, exponent) = amount.split_once(['e', 'E']).unwrap_or((amount, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = format!("{whole}{fraction}").parse::<i128>().ok()?.checked_mul(times.into())?;
    let exponent = i64::from(exponent.parse::<i16>().ok()?) - fraction.len() as i64 + power_of_ten;
    json::parse(&format!("{digits}e{exponent}")).ok()
}
