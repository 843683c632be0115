//! File names that some file system takes for another name.

use unicode_normalization::UnicodeNormalization;

use crate::refusal::Refusal;

pub(crate) const TEMPLATE_WORDS: &[&str] =
    &["example", "examples", "sample", "template", "tmpl", "tpl", "j2", "dist", "schema", "skeleton"];

const SOURCE_EXTENSIONS: &[&str] = &[
    "c", "h", "cc", "cpp", "hpp", "cs", "go", "rs", "java", "kt", "scala", "swift", "py", "pyi", "rb", "php",
    "js", "jsx", "mjs", "cjs", "ts", "tsx", "vue", "svelte", "dart", "ex", "exs", "hs", "lua", "zig",
    "proto", "css", "scss", "html", "md", "mdx", "rst", "tf",
];

/// Whether a folded name is that of source code or documentation.
pub(crate) fn is_source(name: &str) -> bool {
    name.rsplit_once('.').is_some_and(|(_, extension)| SOURCE_EXTENSIONS.contains(&extension))
}

/// A path's names as patterns see them. Where one has a `:`, also the names without their stream suffix.
pub(crate) fn for_matching(names: &[String]) -> Vec<Vec<String>> {
    let mut forms: Vec<Vec<String>> = vec![names.iter().map(|name| fold(name)).collect()];
    if names.iter().any(|name| name.contains(':')) {
        forms.push(names.iter().map(|name| fold(name.split(':').next().unwrap_or_default())).collect());
    }
    forms
}

/// One spelling for all that macOS or Windows may treat as the same name.
pub(crate) fn fold(name: &str) -> String {
    let mut folded: String = if name.is_ascii() {
        name.to_ascii_lowercase()
    } else {
        let visible = name.nfkd().filter(|c| !is_ignored_by_hfs(*c));
        // Lower case first, so that U+1E9E ends as `ss`, as `ß` does.
        visible
            .flat_map(char::to_lowercase)
            .flat_map(char::to_uppercase)
            .flat_map(char::to_lowercase)
            .collect()
    };
    folded.truncate(folded.trim_end_matches(['.', ' ']).len());
    folded
}

fn is_ignored_by_hfs(c: char) -> bool {
    matches!(c, '\u{200c}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{206a}'..='\u{206f}' | '\u{feff}')
}

pub(crate) fn is_only_dots(name: &str) -> bool {
    !name.starts_with(|c: char| c.is_ascii_alphanumeric()) && fold(name).is_empty()
}

/// Whether the name has the shape of an 8.3 alias, such as `SSH~1`, which can stand for any long name.
pub(crate) fn is_short(name: &str) -> bool {
    if !name.contains('~') {
        return false;
    }
    let name = name.split(':').next().unwrap_or_default().trim_end_matches(['.', ' ']);
    let (stem, extension) = name.split_once('.').unwrap_or((name, ""));
    let numbered = stem
        .rsplit_once('~')
        .is_some_and(|(_, number)| !number.is_empty() && number.bytes().all(|byte| byte.is_ascii_digit()));
    numbered && stem.chars().count() <= 8 && extension.chars().count() <= 3
}

/// Refuses a name that is no plain file name on Windows.
pub(crate) fn check_on_windows(name: &str) -> Result<(), Refusal> {
    if name.contains(':') {
        Err(Refusal::Stream)
    } else if name.ends_with(['.', ' ']) {
        Err(Refusal::TrailingDot)
    } else if name.contains(['?', '<', '>', '"']) {
        Err(Refusal::Expansion)
    } else if is_device(name) {
        Err(Refusal::Device)
    } else {
        Ok(())
    }
}

fn is_device(name: &str) -> bool {
    let stem = fold(name.split('.').next().unwrap_or_default());
    matches!(stem.as_str(), "con" | "prn" | "aux" | "nul" | "conin$" | "conout$")
        || matches!(stem.as_bytes(), [b'c', b'o', b'm', b'0'..=b'9'] | [b'l', b'p', b't', b'0'..=b'9'])
}
