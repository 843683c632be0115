//! Reads JSON into Rego values, keeping integers exact beyond 64 bits.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use regorus::{Rc, Value};
use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};

/// How many different keys are shared between objects. The rows of a table all have the same few.
const SHARED_KEYS: usize = 64;

pub(crate) fn parse(text: &str) -> serde_json::Result<Value> {
    let mut reader = Reader { unscanned: text, numbers_passed: 0, keys: BTreeSet::new() };
    let mut deserializer = serde_json::Deserializer::from_str(text);
    let value = reader.deserialize(&mut deserializer)?;
    deserializer.end().map(|()| value)
}

/// serde_json rounds a large integer to a float before a visitor sees it, so this finds its digits in the text.
struct Reader<'a> {
    unscanned: &'a str,
    /// How many numbers in `unscanned` have been visited.
    numbers_passed: usize,
    keys: BTreeSet<Rc<str>>,
}

impl<'a> Reader<'a> {
    /// Returns the text of the number that is being visited.
    fn current_number(&mut self) -> &'a str {
        for _ in 0..std::mem::take(&mut self.numbers_passed) {
            self.scan_number();
        }
        self.scan_number()
    }

    fn scan_number(&mut self) -> &'a str {
        let (mut in_string, mut escaped) = (false, false);
        let start = self.unscanned.bytes().position(|byte| {
            in_string ^= byte == b'"' && !escaped;
            escaped = byte == b'\\' && !escaped;
            !in_string && matches!(byte, b'-' | b'0'..=b'9')
        });
        let rest = &self.unscanned[start.unwrap_or(self.unscanned.len())..];
        let end = rest.find(|c| !matches!(c, '0'..='9' | '-' | '+' | '.' | 'e' | 'E'));
        let (number, rest) = rest.split_at(end.unwrap_or(rest.len()));
        self.unscanned = rest;
        number
    }

    fn shared(&mut self, key: Value) -> Value {
        let Value::String(text) = &key else { return key };
        if let Some(known) = self.keys.get(text) {
            return Value::String(known.clone());
        }
        if self.keys.len() < SHARED_KEYS {
            self.keys.insert(text.clone());
        }
        key
    }
}

impl<'de> DeserializeSeed<'de> for &mut Reader<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut Reader<'_> {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        self.numbers_passed += 1;
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        self.numbers_passed += 1;
        Ok(value.into())
    }

    fn visit_f64<E: Error>(self, _rounded: f64) -> Result<Value, E> {
        Value::from_numeric_string(self.current_number()).map_err(E::custom)
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut sequence: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = sequence.next_element_seed(&mut *self)? {
            items.push(item);
        }
        Ok(items.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        let mut members = BTreeMap::new();
        while let Some(key) = map.next_key_seed(&mut *self)? {
            members.insert(self.shared(key), map.next_value_seed(&mut *self)?);
        }
        Ok(members.into())
    }
}
