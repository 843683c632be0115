//! Respells the two things that JSON allows and YAML parsers trip over: tabs and surrogate pairs.

use std::borrow::Cow;

use serde_json::value::RawValue;

const PAIR_LENGTH: usize = r"\ud83d\ude00".len();

/// Every value stays at its line and column. Text that is not JSON is returned as it is.
pub(super) fn as_yaml(text: &str) -> Cow<'_, str> {
    if serde_json::from_str::<&RawValue>(text).is_err() {
        return text.into();
    }
    let mut yaml = String::with_capacity(text.len());
    // A pair's YAML escape is two characters shorter; spaces after the string make up for it.
    let mut owed = 0;
    let mut letters = text.chars();
    while let Some(letter) = letters.next() {
        yaml.push(if letter == '\t' { ' ' } else { letter });
        match letter {
            '"' => yaml.push_str(&" ".repeat(std::mem::take(&mut owed))),
            '\\' => match surrogate_pair(letters.as_str()) {
                Some((joined, rest)) => {
                    yaml.push_str(&format!("U{:08X}", u32::from(joined)));
                    owed += 2;
                    letters = rest.chars();
                }
                None => yaml.extend(letters.next()),
            },
            _ => {}
        }
    }
    yaml.into()
}

/// Reads a pair whose first backslash is already taken.
fn surrogate_pair(text: &str) -> Option<(char, &str)> {
    let (pair, rest) = text.split_at_checked(PAIR_LENGTH - 1)?;
    let (high, low) = pair.strip_prefix('u')?.split_once(r"\u")?;
    let units = [u16::from_str_radix(high, 16).ok()?, u16::from_str_radix(low, 16).ok()?];
    let joined = char::decode_utf16(units).next()?.ok()?;
    (joined.len_utf16() == 2).then_some((joined, rest))
}
