//! The name under which a counter is stored, which never holds a value from a call's arguments.
//!
//! A policy names a counter with two JSON arrays: `[OWNER, PER, KIND, WINDOW]`, and the value of each `PER` path.
//! Format 1 stored that name as it was, so the upgrade of each store needs this module too.

use std::borrow::Cow;

use serde_json::{Deserializer, Value};
use sha2::{Digest, Sha256};

const MAX_CLEAR_BYTES: usize = 256;

/// Returns a counter's name as it is, or else its hash, followed by those of its values that are no secret.
pub fn stored_name(name: &str) -> Cow<'_, str> {
    let hash = || hex::encode(Sha256::digest(name));
    if name.len() > MAX_CLEAR_BYTES {
        return hash().into();
    }
    let mut parts = Deserializer::from_str(name).into_iter::<(Vec<String>, Vec<String>, String, u64)>();
    let Some(Ok((owner, per, ..))) = parts.next() else { return hash().into() };
    let owner = owner.first().map(String::as_str);
    let is_public = |path: &String| match path.as_str() {
        "session" | "caller" | "global" | "caller.id" => true,
        // A resource's name is its URI, which may hold a secret.
        "name" => matches!(owner, Some("rule" | "prompt")),
        _ => false,
    };
    // A plugin may make its key from the arguments.
    if owner != Some("plugin") && per.iter().all(is_public) {
        return name.into();
    }
    let values = name.get(parts.byte_offset()..).unwrap_or_default();
    let values: Vec<Value> = serde_json::from_str(values).unwrap_or_default();
    let shown: Value =
        per.iter().zip(values).filter_map(|(path, it)| is_public(path).then_some(it)).collect();
    format!("{}{shown}", hash()).into()
}

/// Returns the name that replaces one of format 1, if it changes. What comes before the policy's part stays.
pub(crate) fn upgraded(name: &str) -> Option<String> {
    let (scope, old) = name.split_at(name.find('[')?);
    let new = scope.ends_with('/').then(|| stored_name(old))?;
    (new != old).then(|| format!("{scope}{new}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_values_that_are_no_secret_are_kept() {
        for (owner, per, values, shown) in [
            ("rule", r#""caller""#, r#""ann""#, None),
            ("rule", r#""caller.id","name""#, r#""ann","push""#, None),
            ("rule", r#""args.card""#, r#""secret""#, Some("[]")),
            ("key", r#""args.card","caller.id""#, r#""secret","/[[ann""#, Some(r#"["/[[ann"]"#)),
            ("rule", r#""caller.claims.email""#, r#""secret""#, Some("[]")),
            ("resource", r#""name""#, r#""db://secret""#, Some("[]")),
            ("plugin", r#""caller""#, r#""ann""#, Some(r#"["ann"]"#)),
        ] {
            let name = format!(r#"[["{owner}","t"],[{per}],"sliding",1000][{values}]"#);
            let expected = shown.map(|shown| hex::encode(Sha256::digest(&name)) + shown);
            assert_eq!(stored_name(&name), *expected.as_ref().unwrap_or(&name));
            assert_eq!(upgraded(&format!("shared/{name}")), expected.map(|new| format!("shared/{new}")));
            assert_eq!(upgraded(&format!("shared/{}", stored_name(&name))), None);
        }
    }
}
