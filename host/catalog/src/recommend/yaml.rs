//! Puts a server's words into YAML, where they must stay words.

/// YAML allows 1024 characters in a key.
const MAX_KEY: usize = 1000;
const MAX_COMMENT: usize = 200;

pub(super) fn comment(indent: usize, text: &str) -> String {
    let safe = |c: char| if c.is_ascii_graphic() || c.is_alphanumeric() { c } else { ' ' };
    let text: String = text.chars().take(MAX_COMMENT).map(safe).collect();
    format!("{:indent$}# {}", "", text.trim_end())
}

/// A quoted pattern that matches only this name, unless it is too long to be a key.
pub(super) fn pattern(name: &str) -> Option<String> {
    let is_glob = name.contains(['*', '?', '[', '{']);
    let literal = |c: char| if is_glob && "*?[{}".contains(c) { format!("[{c}]") } else { c.to_string() };
    Some(quoted(&name.chars().map(literal).collect::<String>())).filter(|key| key.len() <= MAX_KEY)
}

pub(super) fn quoted(text: &str) -> String {
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        ' '..='~' => c.to_string(),
        _ if c <= '\u{ffff}' => format!("\\u{:04x}", u32::from(c)),
        _ => format!("\\U{:08x}", u32::from(c)),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

pub(super) fn list<'a>(items: impl IntoIterator<Item = &'a str>) -> String {
    format!("[{}]", items.into_iter().map(quoted).collect::<Vec<_>>().join(", "))
}
