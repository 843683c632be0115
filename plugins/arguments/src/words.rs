//! Splits keys and descriptions into words.

/// Bounds the work for each key and description. No real name is longer.
const MAX_CHARS: usize = 200;

/// The lower-case words at the start of a name or a sentence: `baseURLs2` and `base_urls` give `base`, `urls`.
///
/// Letters are folded as a lenient server folds them, so `ſ` is `s` and the Kelvin sign is `k`.
pub fn words(text: &str) -> Vec<String> {
    if (1..=MAX_CHARS).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_lowercase()) {
        return vec![text.to_owned()];
    }
    let chars: Vec<char> = text.chars().take(MAX_CHARS).collect();
    let mut words = vec![String::new()];
    for (index, &c) in chars.iter().enumerate() {
        if !c.is_alphabetic() || starts_word(&chars, index) {
            words.push(String::new());
        }
        if let Some(word) = words.last_mut().filter(|_| c.is_alphabetic()) {
            match c.is_ascii() {
                true => word.push(c.to_ascii_lowercase()),
                false => word.extend(c.to_uppercase().flat_map(char::to_lowercase)),
            }
        }
    }
    words.retain(|word| !word.is_empty());
    words
}

fn starts_word(chars: &[char], index: usize) -> bool {
    let is_lower = |index: usize| chars.get(index).is_some_and(|c| c.is_lowercase());
    let is_plural = chars.get(index + 1) == Some(&'s') && !is_lower(index + 2);
    index > 0 && chars[index].is_uppercase() && (is_lower(index - 1) || is_lower(index + 1) && !is_plural)
}

/// Whether the last word, the last two or all of them, run together, are one of `names` or its plural.
pub(crate) fn ends_with(words: &[String], names: &[&str]) -> bool {
    let joined = |count: usize| is_one_of(&words[words.len() - count..].concat(), names);
    words.last().is_some_and(|last| is_one_of(last, names))
        || (words.len() > 1 && joined(2))
        || (words.len() > 2 && joined(words.len()))
}

/// Whether `word` is one of `names` or its plural.
pub(crate) fn is_one_of(word: &str, names: &[&str]) -> bool {
    let mut same_start = names.iter().filter(|name| name.as_bytes().first() == word.as_bytes().first());
    same_start.any(|name| match word.strip_prefix(name) {
        Some(rest) => matches!(rest, "" | "s" | "es"),
        None => word.strip_suffix("ies").is_some_and(|stem| name.strip_suffix('y') == Some(stem)),
    })
}

/// The words of the phrase that says what a name or description stands for.
///
/// That is `the absolute path` in "The absolute path of the file", and `the content` in "The content of the file".
pub(crate) fn subject(words: &[String]) -> &[String] {
    #[rustfmt::skip]
    const LINKS: &[&str] = &[
        "of", "to", "for", "in", "into", "from", "on", "at", "with", "within", "that", "which", "where",
        "whose", "when", "if", "by", "as", "is", "must", "should", "used", "using", "under", "containing",
        "relative",
    ];
    const CONTAINERS: &[&str] = &["list", "array", "set", "name", "one"];
    const SUFFIXES: &[&str] = &["list", "array", "str", "string", "value", "arg", "param"];
    let mut rest = words;
    loop {
        let is_link = |at: &usize| {
            let is_adjective = rest[*at] == "relative" && rest.get(at + 1).is_none_or(|next| next != "to");
            *at + 1 < rest.len() && is_one_of(&rest[*at], LINKS) && !is_adjective
        };
        let end = (1..rest.len()).find(is_link).unwrap_or(rest.len());
        match &rest[..end] {
            [.., last] if rest.get(end).is_some_and(|link| link == "of") && is_one_of(last, CONTAINERS) => {
                rest = &rest[end + 1..];
            }
            [before @ .., last] if !before.is_empty() && is_one_of(last, SUFFIXES) => return before,
            phrase => return phrase,
        }
    }
}
