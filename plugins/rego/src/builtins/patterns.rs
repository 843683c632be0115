//! `regex.*` and `glob.*`, with the meaning that Go gives a pattern.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use regex::{Regex, RegexBuilder};
use regorus::Value;

use super::{Supplied, array, integer, string};

const CACHED_PATTERNS: usize = 256;

pub(super) const FUNCTIONS: &[Supplied] = &[
    ("glob.match", 3, |args| Ok(glob(string(&args[0])?, &args[1])?.is_match(string(&args[2])?).into())),
    ("glob.quote_meta", 1, quote_glob),
    ("regex.find_all_string_submatch_n", 3, find_groups),
    ("regex.find_n", 3, find),
    ("regex.is_valid", 1, |args| Ok(regex(&args[0]).is_ok().into())),
    ("regex.match", 2, |args| Ok(regex(&args[0])?.is_match(string(&args[1])?).into())),
    ("regex.replace", 3, replace),
    ("regex.split", 2, split),
];

thread_local! {
    static COMPILED: RefCell<BTreeMap<String, Rc<Regex>>> = const { RefCell::new(BTreeMap::new()) };
}

/// Compiles a pattern if it is one. The first search allocates the room that later ones reuse.
pub(super) fn prepare_regex(pattern: &str) {
    let _ = regex(&pattern.into()).map(|regex| regex.is_match(pattern));
}

pub(super) fn prepare_glob(pattern: &str, delimiters: &Value) {
    let _ = glob(pattern, delimiters).map(|regex| regex.is_match(pattern));
}

fn find(args: &[Value]) -> Result<Value> {
    let regex = regex(&args[0])?;
    Ok(array(regex.find_iter(string(&args[1])?).take(limit(&args[2])?).map(|found| found.as_str())))
}

fn find_groups(args: &[Value]) -> Result<Value> {
    let regex = regex(&args[0])?;
    let matches = regex.captures_iter(string(&args[1])?).take(limit(&args[2])?);
    Ok(array(matches.map(|groups| array(groups.iter().map(|group| group.map_or("", |it| it.as_str()))))))
}

/// A negative limit means all.
fn limit(value: &Value) -> Result<usize> {
    Ok(usize::try_from(integer(value)?).unwrap_or(usize::MAX))
}

fn replace(args: &[Value]) -> Result<Value> {
    Ok(regex(&args[1])?.replace_all(string(&args[0])?, string(&args[2])?).as_ref().into())
}

/// An empty match at either end of the text does not split it.
fn split(args: &[Value]) -> Result<Value> {
    let (regex, text) = (regex(&args[0])?, string(&args[1])?);
    if text.is_empty() && regex.as_str().is_empty() {
        return Ok(Value::new_array());
    }
    let (mut parts, mut start) = (Vec::new(), 0);
    for found in regex.find_iter(text).filter(|found| found.end() > 0 && found.start() < text.len()) {
        parts.push(&text[start..found.start()]);
        start = found.end();
    }
    parts.push(&text[start..]);
    Ok(array(parts))
}

fn quote_glob(args: &[Value]) -> Result<Value> {
    let escape = |c: char| r"*?\[]{}".contains(c).then_some('\\').into_iter().chain([c]);
    Ok(string(&args[0])?.chars().flat_map(escape).collect::<String>().into())
}

fn regex(pattern: &Value) -> Result<Rc<Regex>> {
    compile(from_go(string(pattern)?))
}

fn compile(pattern: String) -> Result<Rc<Regex>> {
    COMPILED.with_borrow_mut(|compiled| {
        if let Some(regex) = compiled.get(&pattern) {
            return Ok(regex.clone());
        }
        let regex = RegexBuilder::new(&pattern).octal(true).build();
        let regex = Rc::new(regex.map_err(|_| anyhow!("expects a valid pattern"))?);
        if compiled.len() < CACHED_PATTERNS {
            compiled.insert(pattern, regex.clone());
        }
        Ok(regex)
    })
}

/// Rewrites what Go reads differently: `\d`, `\s`, `\w` and `\b` are ASCII, `\Q...\E` quotes, classes do not
/// nest, and a brace that starts no repetition is literal.
fn from_go(pattern: &str) -> String {
    let (mut out, mut rest) = (String::new(), pattern);
    while let Some(c) = take(&mut rest) {
        match c {
            '\\' if let Some(quoted) = rest.strip_prefix('Q') => {
                let (literal, after) = quoted.split_once(r"\E").unwrap_or((quoted, ""));
                out += &regex::escape(literal);
                rest = after;
            }
            '\\' => out += &escape_from_go(&mut rest),
            '[' => out += &class_from_go(&mut rest),
            '{' if !starts_repetition(rest) => out += r"\{",
            _ => out.push(c),
        }
    }
    out
}

/// Reads what follows a backslash.
fn escape_from_go(rest: &mut &str) -> String {
    match take(rest) {
        Some('d') => "[0-9]".into(),
        Some('D') => "[^0-9]".into(),
        Some('s') => r"[\t\n\f\r ]".into(),
        Some('S') => r"[^\t\n\f\r ]".into(),
        Some('w') => "[0-9A-Za-z_]".into(),
        Some('W') => "[^0-9A-Za-z_]".into(),
        Some(c @ ('b' | 'B')) => format!(r"(?-u:\{c})"),
        Some(c @ ('p' | 'P' | 'x'))
            if let Some((name, after)) = rest.strip_prefix('{').and_then(|rest| rest.split_once('}')) =>
        {
            *rest = after;
            format!(r"\{c}{{{name}}}")
        }
        // Go has no back references, and `\1` alone is not an octal code there. `\8` is an error in both.
        Some('1'..='7') if !rest.starts_with(|c: char| c.is_digit(8)) => r"\8".into(),
        Some(c @ ('<' | '>')) => c.into(),
        Some(c) => format!(r"\{c}"),
        None => r"\".into(),
    }
}

/// Reads what follows an opening bracket.
fn class_from_go(rest: &mut &str) -> String {
    let mut out = String::from(if skip(rest, '^') { "[^" } else { "[" });
    let mut is_first = true;
    while let Some(c) = take(rest) {
        match c {
            ']' if !is_first => return out + "]",
            '[' if let Some((name, after)) =
                rest.strip_prefix(':').and_then(|rest| rest.split_once(":]")) =>
            {
                out += &format!("[:{name}:]");
                *rest = after;
                continue_after_set(&mut out, rest);
            }
            '\\' if rest.starts_with(['d', 'D', 's', 'S', 'w', 'W']) => {
                out += &escape_from_go(rest);
                continue_after_set(&mut out, rest);
            }
            '\\' => out += &escape_from_go(rest),
            '-' if !is_first && !out.ends_with('-') && !rest.starts_with(']') => out.push('-'),
            _ => out += &literal(c),
        }
        is_first = false;
    }
    out
}

/// A hyphen after a set such as `\w` cannot make a range, and so is literal.
fn continue_after_set(out: &mut String, rest: &mut &str) {
    if skip(rest, '-') {
        *out += r"\x2D";
    }
}

fn starts_repetition(rest: &str) -> bool {
    rest.starts_with(|c: char| c.is_ascii_digit())
        && rest.trim_start_matches(|c: char| c.is_ascii_digit() || c == ',').starts_with('}')
}

/// Compiles a glob. `*` and `?` stop at a delimiter; an empty list of them means `.`, and null means none.
fn glob(pattern: &str, delimiters: &Value) -> Result<Rc<Regex>> {
    let any = match delimiters {
        Value::Null => ".".into(),
        Value::Array(items) if items.is_empty() => "[^.]".into(),
        Value::Array(items) => {
            let mut class = String::new();
            for item in items.iter() {
                ensure!(string(item)?.chars().count() == 1, "expects delimiters of one character");
                class += &regex::escape(string(item)?);
            }
            format!("[^{class}]")
        }
        _ => bail!("expects an array of delimiters, or null"),
    };
    let (mut out, mut rest, mut depth) = (String::from("(?s)^"), pattern, 0_usize);
    while let Some(c) = take(&mut rest) {
        match c {
            '*' if skip(&mut rest, '*') => out += ".*",
            '*' => out += &format!("{any}*"),
            '?' => out += &any,
            '[' => out += &glob_class(&mut rest).context("expects a valid pattern")?,
            '{' => {
                depth += 1;
                out += "(?:";
            }
            ',' if depth > 0 => out.push('|'),
            '}' if depth > 0 => {
                depth -= 1;
                out.push(')');
            }
            '\\' => out.extend(take(&mut rest).map(literal)),
            _ => out += &literal(c),
        }
    }
    compile(out + "$")
}

/// Reads what follows an opening bracket in a glob: one range, or a list of characters.
fn glob_class(rest: &mut &str) -> Option<String> {
    let mut out = String::from(if skip(rest, '!') { "[^" } else { "[" });
    if rest.chars().nth(1) == Some('-') {
        let (low, _, high) = (take(rest)?, take(rest)?, take(rest)?);
        return skip(rest, ']').then(|| format!("{out}{}-{}]", literal(low), literal(high)));
    }
    loop {
        match take(rest)? {
            ']' => return Some(out + "]"),
            '\\' => out += &literal(take(rest)?),
            c => out += &literal(c),
        }
    }
}

fn literal(c: char) -> String {
    regex::escape(c.encode_utf8(&mut [0; 4]))
}

fn take(rest: &mut &str) -> Option<char> {
    let c = rest.chars().next()?;
    *rest = &rest[c.len_utf8()..];
    Some(c)
}

fn skip(rest: &mut &str, c: char) -> bool {
    rest.starts_with(c) && take(rest).is_some()
}
