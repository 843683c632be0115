//! Keys that differ for one parser and are the same for another.
//!
//! Go's `encoding/json` matches keys whatever their case, and some parsers stop reading at a NUL.

use super::Json;

/// A member of an object, as a rule must see it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Lookup {
    /// The key is there, and nothing that looks like it.
    Found(Json),
    /// Neither the key nor anything like it is there.
    Missing,
    /// A look-alike of the key is there, so what the server reads cannot be known.
    Ambiguous,
}

/// What is left of a key for the most forgiving parser.
pub fn fold_key(key: &str) -> String {
    folded(key).collect()
}

pub(crate) fn folded(key: &str) -> impl Iterator<Item = char> {
    key.chars().take_while(|c| *c != '\0').map(|c| {
        if c.is_ascii() {
            return c.to_ascii_lowercase();
        }
        // Through upper case, so that U+017F (long s) and final sigma meet their plain forms.
        let mut upper = c.to_uppercase();
        let upper = if upper.len() == 1 { upper.next().unwrap_or(c) } else { c };
        upper.to_lowercase().next().unwrap_or(upper)
    })
}

impl Json {
    /// Finds a member, unless a look-alike of its key makes the answer doubtful.
    pub fn lookup(&self, key: &str) -> Lookup {
        let mut found = Lookup::Missing;
        for (name, value) in self.members() {
            let name = name.as_str().unwrap_or_default();
            if name == key {
                found = Lookup::Found(value);
            } else if folded(&name).eq(folded(key)) {
                return Lookup::Ambiguous;
            }
        }
        found
    }

    /// A key of this object that looks like one of `reserved` and is not it, with the one that it resembles.
    pub(crate) fn look_alike(&self, reserved: &[&'static str]) -> Option<(String, &'static str)> {
        self.members().find_map(|(name, _)| {
            let name = name.as_str()?;
            if reserved.contains(&&*name) {
                return None;
            }
            let real = reserved.iter().find(|key| folded(&name).eq(folded(key)))?;
            Some((name.into_owned(), *real))
        })
    }

    /// The folded form of two keys of this object that look alike.
    pub(crate) fn twin_keys(&self) -> Option<String> {
        let mut keys: Vec<_> =
            self.members().filter_map(|(name, _)| Some(fold_key(&name.as_str()?))).collect();
        keys.sort_unstable();
        keys.array_windows().find(|[a, b]| a == b).map(|[key, _]| key.clone())
    }
}
