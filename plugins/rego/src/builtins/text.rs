//! Functions on text and its encodings.

use anyhow::{Context, Result, anyhow, ensure};
use data_encoding::BASE64_MIME_PERMISSIVE;
use regorus::Value;
use sha2::{Digest, Sha256};

use super::{Supplied, array, string};
use crate::json;

pub(super) const FUNCTIONS: &[Supplied] = &[
    ("base64.decode", 1, |args| utf8(base64(&args[0])?)),
    ("base64.is_valid", 1, |args| Ok(base64(&args[0]).is_ok().into())),
    ("crypto.sha256", 1, sha256),
    ("indexof", 2, |args| Ok(indexes(args)?.next().map_or(Value::from(-1_i64), Value::from))),
    ("indexof_n", 2, |args| Ok(array(indexes(args)?))),
    ("json.is_valid", 1, |args| Ok(unmarshal(args).is_ok().into())),
    ("json.unmarshal", 1, unmarshal),
    ("lower", 1, |args| map_chars(&args[0], lower)),
    ("strings.replace_n", 2, replace_each),
    ("trace", 1, |args| string(&args[0]).map(|_| true.into())),
    ("upper", 1, |args| map_chars(&args[0], upper)),
    ("urlquery.decode", 1, url_decode),
    ("urlquery.encode", 1, url_encode),
];

/// Go skips line breaks, and ignores spare bits in the last character.
fn base64(text: &Value) -> Result<Vec<u8>> {
    BASE64_MIME_PERMISSIVE.decode(string(text)?.as_bytes()).map_err(|_| anyhow!("expects Base64"))
}

/// Returns where the second operand occurs in the first, counted in characters.
fn indexes(args: &[Value]) -> Result<impl Iterator<Item = usize>> {
    let (text, part) = (string(&args[0])?, string(&args[1])?);
    ensure!(!part.is_empty(), "expects a string to search for");
    let starts = text.char_indices().enumerate();
    Ok(starts.filter(move |(_, (offset, _))| text[*offset..].starts_with(part)).map(|(index, _)| index))
}

/// Replaces in one pass, so that no replacement is itself replaced.
fn replace_each(args: &[Value]) -> Result<Value> {
    let pairs = args[0].as_object().map_err(|_| anyhow!("expects an object"))?.iter_sorted();
    let pairs = pairs.map(|(old, new)| Ok((string(old)?, string(new)?))).collect::<Result<Vec<_>>>()?;
    ensure!(pairs.iter().all(|(old, _)| !old.is_empty()), "expects strings to search for");
    let (mut out, mut rest) = (String::new(), string(&args[1])?);
    while let Some(c) = rest.chars().next() {
        let (unchanged, _) = rest.split_at(c.len_utf8());
        let found = pairs.iter().copied().find(|(old, _)| rest.starts_with(old));
        let (old, new) = found.unwrap_or((unchanged, unchanged));
        out += new;
        rest = &rest[old.len()..];
    }
    Ok(out.into())
}

fn sha256(args: &[Value]) -> Result<Value> {
    Ok(Sha256::digest(string(&args[0])?).iter().map(|byte| format!("{byte:02x}")).collect::<String>().into())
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
            b'%' => {
                digit().zip(digit()).map(|(high, low)| (high * 16 + low) as u8).context("expects `%XX`")?
            }
            _ => byte,
        });
    }
    utf8(decoded)
}

fn utf8(bytes: Vec<u8>) -> Result<Value> {
    Ok(String::from_utf8(bytes).map_err(|_| anyhow!("expects encoded UTF-8"))?.into())
}
