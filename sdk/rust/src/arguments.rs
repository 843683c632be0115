//! A call's arguments, kept as JSON text until the plugin asks for one.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use serde::de::value::MapDeserializer;
use serde::de::{DeserializeOwned, Deserializer, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

/// A type error quotes the value, which may be megabytes long.
const MAX_CAUSE_CHARS: usize = 200;

#[derive(Clone, Debug, Default)]
pub(crate) struct Arguments(Vec<(String, Cow<'static, RawValue>)>);

impl Arguments {
    pub(crate) fn borrowed(members: BTreeMap<String, &'static RawValue>) -> Self {
        Self(members.into_iter().map(|(key, value)| (key, Cow::Borrowed(value))).collect())
    }

    pub(crate) fn owned(members: BTreeMap<String, Box<RawValue>>) -> Self {
        Self(members.into_iter().map(|(key, value)| (key, Cow::Owned(value))).collect())
    }

    pub(crate) fn one<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, ReadError> {
        serde_json::from_str(self.text(name)?)
            .map_err(|error| ReadError(format!("argument `{name}`: {}", short_cause(&error))))
    }

    pub(crate) fn strings(&self, name: &str) -> Result<Vec<String>, ReadError> {
        let text = self.text(name)?;
        let strings = if text.starts_with('[') {
            serde_json::from_str::<Vec<String>>(text)
        } else {
            serde_json::from_str::<Option<String>>(text).map(|string| string.into_iter().collect())
        };
        strings.map_err(|_| ReadError(format!("argument `{name}` must be a string or a list of strings")))
    }

    pub(crate) fn all<T: DeserializeOwned>(&self) -> Result<T, ReadError> {
        T::deserialize(Object(self)).map_err(|error| ReadError(format!("arguments: {}", short_cause(&error))))
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.members().any(|(key, _)| same_key(key, name))
    }

    pub(crate) fn json(&self) -> String {
        let members: Vec<_> =
            self.members().map(|(key, value)| format!("{}:{value}", Value::from(key))).collect();
        format!("{{{}}}", members.join(","))
    }

    /// The JSON text of an argument, which is `null` when it is absent.
    fn text(&self, name: &str) -> Result<&str, ReadError> {
        let mut found = self.members().filter(|(key, _)| same_key(key, name));
        match (found.next(), found.next()) {
            (None, _) => Ok("null"),
            (Some((_, value)), None) => Ok(value.get()),
            _ => Err(ReadError(format!("argument `{name}` is given under more than one spelling"))),
        }
    }

    fn members(&self) -> impl Iterator<Item = (&str, &RawValue)> {
        self.0.iter().map(|(key, value)| (key.as_str(), &**value))
    }
}

fn same_key(left: &str, right: &str) -> bool {
    if left.is_ascii() && right.is_ascii() {
        return left.trim_end_matches('\0').eq_ignore_ascii_case(right.trim_end_matches('\0'));
    }
    folded(left).eq(folded(right))
}

/// Going through upper case turns U+017F into `s`; lower case turns U+212A into `k`.
fn folded(key: &str) -> impl Iterator<Item = char> {
    key.trim_end_matches('\0').chars().flat_map(char::to_uppercase).flat_map(char::to_lowercase)
}

/// Presents the arguments to serde as one object.
struct Object<'a>(&'a Arguments);

impl<'de> Deserializer<'de> for Object<'de> {
    type Error = serde_json::Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Self::Error> {
        self.deserialize_struct("", &[], visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Self::Error> {
        let members = self.0.members().map(|(key, value)| (field_for(key, fields), value));
        visitor.visit_map(MapDeserializer::<_, serde_json::Error>::new(members))
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option unit
        unit_struct newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

/// The field that a lenient server would fill from `key`, or else `key` itself.
fn field_for<'a>(key: &'a str, fields: &[&'a str]) -> &'a str {
    if fields.contains(&key) {
        return key;
    }
    fields.iter().copied().find(|field| same_key(key, field)).unwrap_or(key)
}

pub(crate) fn short_cause(error: &serde_json::Error) -> String {
    crate::cause(error).chars().take(MAX_CAUSE_CHARS).collect()
}

/// An argument, state or result that cannot be read as asked. Its text names the cause, and suits a verdict's reason.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReadError(pub(crate) String);

impl fmt::Display for ReadError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for ReadError {}

impl From<ReadError> for String {
    fn from(error: ReadError) -> Self {
        error.0
    }
}
