//! Functions on text and its encodings.

use anyhow::{Context, Result, anyhow, bail, ensure};
use regorus::Value;
use sha2::{Digest, Sha256};

use super::{Supplied, array, string};
use crate::json;

pub(super) const FUNCTIONS: &[Supplied] = &[
    ("array.flatten", 1, flatten),
    ("crypto.sha256", 1, sha256),
    ("json.is_valid", 1, |args| Ok(unmarshal(args).is_ok().into())),
    ("json.marshal", 1, marshal),
    ("json.unmarshal", 1, unmarshal),
    ("lower", 1, |args| map_chars(&args[0], lower)),
    ("to_number", 1, to_number),
    ("upper", 1, |args| map_chars(&args[0], upper)),
    ("urlquery.decode", 1, url_decode),
    ("urlquery.encode", 1, url_encode),
];

fn flatten(args: &[Value]) -> Result<Value> {
    let items = args[0].as_array().map_err(|_| anyhow!("expects an array"))?;
    Ok(array(items.iter().flat_map(|item| match item {
        Value::Array(inner) => inner.to_vec(),
        _ => vec![item.clone()],
    })))
}

fn sha256(args: &[Value]) -> Result<Value> {
    Ok(Sha256::digest(string(&args[0])?).iter().map(|byte| format!("{byte:02x}")).collect::<String>().into())
}

/// Go escapes these characters so that JSON can stand in HTML.
fn marshal(args: &[Value]) -> Result<Value> {
    let escape = |text: String, c: char| text.replace(c, &format!("\\u{:04x}", u32::from(c)));
    let text = args[0].to_json_str_compact()?;
    Ok(['<', '>', '&', '\u{2028}', '\u{2029}'].into_iter().fold(text, escape).into())
}

fn unmarshal(args: &[Value]) -> Result<Value> {
    json::parse(string(&args[0])?).map_err(|_| anyhow!("expects valid JSON"))
}

/// Go changes case one character at a time, so `ß` stays and a final `Σ` is not special.
fn map_chars(text: &Value, change: fn(char) -> char) -> Result<Value> {
    Ok(string(text)?.chars().map(change).collect::<String>().into())
}

fn lower(c: char) -> char {
    c.to_lowercase().next().unwrap_or(c)
}

fn upper(c: char) -> char {
    let mut upper = c.to_uppercase();
    if upper.len() == 1 { upper.next().unwrap_or(c) } else { c }
}

fn to_number(args: &[Value]) -> Result<Value> {
    match &args[0] {
        Value::Null => Ok(0_u64.into()),
        Value::Bool(value) => Ok(u64::from(*value).into()),
        Value::Number(_) => Ok(args[0].clone()),
        Value::String(text) if text.parse().is_ok_and(f64::is_finite) => Value::from_numeric_string(text),
        _ => bail!("expects a number, or a string that holds one"),
    }
}

fn url_encode(args: &[Value]) -> Result<Value> {
    let encode = |byte: u8| match byte {
        b' ' => "+".into(),
        _ if byte.is_ascii_alphanumeric() || b"-_.~".contains(&byte) => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    Ok(string(&args[0])?.bytes().map(encode).collect::<String>().into())
}

fn url_decode(args: &[Value]) -> Result<Value> {
    let (mut bytes, mut decoded) = (string(&args[0])?.bytes(), Vec::new());
    while let Some(byte) = bytes.next() {
        let mut digit = || char::from(bytes.next()?).to_digit(16);
        decoded.push(match byte {
            b'+' => b' ',
            b'%' => digit().zip(digit()).map(|(high, low)| (high * 16 + low) as u8).context("expects `%XX`")?,
            _ => byte,
        });
    }
    let text = String::from_utf8(decoded);
    ensure!(text.is_ok(), "expects encoded UTF-8");
    Ok(text?.into())
}
