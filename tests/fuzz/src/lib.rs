//! What the targets share. A panic is how a target reports a finding.

use std::collections::BTreeMap;

use callgate_mcp::{Json, Kind};
use serde_json::value::RawValue;

/// A JSON value in which numbers keep their digits, which `serde_json::Value` would round.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Tree {
    /// An object.
    Object(BTreeMap<String, Tree>),
    /// An array.
    Array(Vec<Tree>),
    /// A string, unescaped.
    String(String),
    /// A number, `true`, `false` or `null`, as written.
    Literal(String),
}

impl Tree {
    /// The value as serde_json reads it, with none of Callgate's code.
    pub fn independent(bytes: &[u8]) -> serde_json::Result<Self> {
        let text = serde_json::from_slice::<&RawValue>(bytes)?.get();
        let child = |raw: &RawValue| Self::independent(raw.get().as_bytes());
        Ok(match text.bytes().next() {
            Some(b'{') => {
                let members: BTreeMap<String, &RawValue> = serde_json::from_str(text)?;
                let members = members.into_iter().map(|(key, raw)| Ok((key, child(raw)?)));
                Self::Object(members.collect::<serde_json::Result<_>>()?)
            }
            Some(b'[') => {
                let elements: Vec<&RawValue> = serde_json::from_str(text)?;
                Self::Array(elements.into_iter().map(child).collect::<Result<_, _>>()?)
            }
            Some(b'"') => Self::String(serde_json::from_str(text)?),
            _ => Self::Literal(text.to_owned()),
        })
    }

    /// [`Tree::independent`] for an input, where Callgate drops a byte order mark and serde_json refuses one.
    pub fn sent(bytes: &[u8]) -> Self {
        Self::independent(bytes.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(bytes)).expect("JSON")
    }

    /// The value as a policy reads it. No key may repeat.
    pub fn judged(json: &Json) -> Self {
        let string = |json: &Json| json.as_str().expect("a string").into_owned();
        match json.kind() {
            Kind::Object => {
                let mut members = BTreeMap::new();
                for (key, value) in json.members() {
                    assert!(members.insert(string(&key), Self::judged(&value)).is_none(), "{key} repeats");
                }
                Self::Object(members)
            }
            Kind::Array => Self::Array(json.elements().map(|element| Self::judged(&element)).collect()),
            Kind::String => Self::String(string(json)),
            _ => Self::Literal(json.text().to_owned()),
        }
    }

    /// The value at the end of a chain of keys.
    pub fn at(&self, path: &[&str]) -> Option<&Self> {
        path.iter().try_fold(self, |tree, key| match tree {
            Self::Object(members) => members.get(*key),
            _ => None,
        })
    }
}

/// Checks that a value is JSON to serde_json too, `NaN` and `Infinity` aside, and that it fits on one line.
pub fn assert_one_line_of_json(json: &Json) {
    assert!(!json.text().contains(['\n', '\r']), "a line break in {:?}", json.text());
    // Python servers write these, and lenient parsing passes them on.
    let text = json.text().replace("-Infinity", " 0 ").replace("Infinity", " 0 ").replace("NaN", " 0 ");
    serde_json::from_str::<&RawValue>(&text).expect("JSON");
}
