//! Makes new values, and edited copies of old ones.

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;

use super::{Json, Kind, Strictness, strings};

impl Json {
    /// `null`.
    pub fn null() -> Self {
        Self::from_compact("null".into())
    }

    /// `{}`.
    pub fn empty_object() -> Self {
        Self::from_compact("{}".into())
    }

    /// A string.
    pub fn string(text: &str) -> Self {
        let mut out = String::with_capacity(text.len() + 2);
        strings::push_quoted(&mut out, text);
        Self::from_compact(out)
    }

    /// An array.
    pub fn array(elements: impl IntoIterator<Item = Self>) -> Self {
        Self::join('[', ']', elements, |out, element| out.push_str(element.text()))
    }

    /// An object. The keys must differ.
    pub fn object<K: AsRef<str>>(members: impl IntoIterator<Item = (K, Self)>) -> Self {
        let out = ObjectWriter::with_capacity(128);
        members.into_iter().fold(out, |out, (key, value)| out.json(key.as_ref(), &value)).finish()
    }

    /// A copy of this object in which `key` has `value`, in its old place or else last. A value of any other
    /// type counts as `{}`.
    pub fn with(&self, key: &str, value: impl Into<Self>) -> Self {
        self.edit(key, Some(value.into()))
    }

    /// [`Json::with`] at the end of a chain of keys. Missing objects are made on the way.
    pub fn with_at(&self, path: &[&str], value: impl Into<Self>) -> Self {
        match path {
            [] => value.into(),
            [key, rest @ ..] => self.with(key, self.get(key).unwrap_or_else(Self::null).with_at(rest, value)),
        }
    }

    /// A copy of this object that lacks `key`.
    pub fn without(&self, key: &str) -> Self {
        self.edit(key, None)
    }

    /// A copy in which the keys of every object are sorted.
    pub fn with_sorted_keys(&self) -> Self {
        match self.kind() {
            Kind::Array => Self::array(self.elements().map(|element| element.with_sorted_keys())),
            Kind::Object => {
                let members = self.sorted_members().into_iter();
                Self::from_members(members.map(|(key, value)| (key, value.with_sorted_keys())))
            }
            _ => self.clone(),
        }
    }

    fn edit(&self, key: &str, mut value: Option<Self>) -> Self {
        let added = key.len() + value.as_ref().map_or(0, |value| value.text().len()) + 4;
        let mut out = ObjectWriter::with_capacity(self.text().len() + added);
        for (name, old) in self.members() {
            if !name.is_str(key) {
                out.separate().extend([name.text(), ":", old.text()]);
            } else if let Some(new) = value.take() {
                out = out.json(key, &new);
            }
        }
        value.iter().fold(out, |out, new| out.json(key, new)).finish()
    }

    fn from_members(members: impl Iterator<Item = (Self, Self)>) -> Self {
        Self::join('{', '}', members, |out, (key, value)| out.extend([key.text(), ":", value.text()]))
    }

    fn join<T>(
        open: char,
        close: char,
        items: impl IntoIterator<Item = T>,
        write: impl Fn(&mut String, T),
    ) -> Self {
        let mut out = String::with_capacity(128);
        out.push(open);
        for item in items {
            if out.len() > 1 {
                out.push(',');
            }
            write(&mut out, item);
        }
        out.push(close);
        Self::from_compact(out)
    }
}

/// Writes an object in one piece, with no value made for each member. The keys must differ.
pub struct ObjectWriter(String);

impl ObjectWriter {
    /// An empty object, with room for this many bytes.
    pub fn with_capacity(bytes: usize) -> Self {
        Self(String::with_capacity(bytes))
    }

    /// Adds a member.
    #[must_use]
    pub fn json(mut self, key: &str, value: &Json) -> Self {
        self.key(key).push_str(value.text());
        self
    }

    /// Adds a string, or else `null`.
    #[must_use]
    pub fn string<'a>(mut self, key: &str, text: impl Into<Option<&'a str>>) -> Self {
        match text.into() {
            Some(text) => strings::push_quoted(self.key(key), text),
            None => self.key(key).push_str("null"),
        }
        self
    }

    /// The object.
    pub fn finish(mut self) -> Json {
        self.0.push_str(if self.0.is_empty() { "{}" } else { "}" });
        Json::from_compact(self.0)
    }

    fn key(&mut self, key: &str) -> &mut String {
        strings::push_quoted(self.separate(), key);
        self.0.push(':');
        &mut self.0
    }

    fn separate(&mut self) -> &mut String {
        self.0.push(if self.0.is_empty() { '{' } else { ',' });
        &mut self.0
    }
}

impl From<&str> for Json {
    fn from(text: &str) -> Self {
        Self::string(text)
    }
}

impl From<bool> for Json {
    fn from(value: bool) -> Self {
        Self::from_compact(value.to_string())
    }
}

impl From<u64> for Json {
    fn from(value: u64) -> Self {
        Self::from_compact(value.to_string())
    }
}

impl From<i64> for Json {
    fn from(value: i64) -> Self {
        Self::from_compact(value.to_string())
    }
}

impl From<serde_json::Value> for Json {
    fn from(value: serde_json::Value) -> Self {
        Self::parse(value.to_string()).unwrap_or_else(|_| Self::null())
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::from_str::<&RawValue>(self.text())
            .map_err(serde::ser::Error::custom)?
            .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw: Box<str> = Box::<RawValue>::deserialize(deserializer)?.into();
        Self::parse_with(raw.into_string().into(), Strictness::Lenient, Self::MAX_DEPTH)
            .map_err(|(error, _)| serde::de::Error::custom(error))
    }
}
