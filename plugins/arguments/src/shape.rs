//! Tells from a value alone whether it looks like a path, a command, SQL or a URL.

use crate::words::is_one_of;

/// One line that starts as only a path does, or one word that climbs out of a folder or enters a hidden one.
pub(crate) fn is_path(text: &str) -> bool {
    if text.contains('\n') {
        return false;
    }
    let is_file_url = text.get(..5).is_some_and(|start| start.eq_ignore_ascii_case("file:"));
    let starts_as_path = match text.as_bytes() {
        [b'/', b'/' | b'*', b' ' | b'*' | b'/' | b'!', ..] | [b'/', b' ', ..] => false,
        [b'/', ..] | [b'~'] | [b'~' | b'.' | b'\\', b'/' | b'\\', ..] | [b'.', b'.', b'/' | b'\\', ..] => {
            true
        }
        [drive, b':', b'/' | b'\\', ..] => drive.is_ascii_alphabetic(),
        _ => false,
    };
    let is_word = !text.contains(char::is_whitespace) && !text.contains("://");
    let is_hidden = |name: &str| name.len() > 1 && name.starts_with('.') && name != "...";
    is_file_url || starts_as_path || is_word && text.split(['/', '\\']).any(is_hidden)
}

/// A well-known program, followed by an option, a path or an operator.
pub(crate) fn is_command(text: &str) -> bool {
    #[rustfmt::skip]
    const PROGRAMS: &[&str] = &[
        "sh", "bash", "zsh", "sudo", "env", "rm", "mv", "cp", "dd", "cat", "echo", "curl", "wget", "chmod",
        "chown", "ssh", "scp", "nc", "git", "npm", "npx", "node", "python", "python3", "perl", "docker",
        "kubectl", "find", "tar", "ls", "grep", "sed", "kill", "mkfs", "eval", "powershell",
    ];
    let mut words = text.split_whitespace();
    let program = words.next().and_then(|word| word.rsplit('/').next());
    program.is_some_and(|program| PROGRAMS.contains(&program))
        && words.take(4).any(|word| word.starts_with(['-', '/', '~', '$', '|', '>', '&', '.']))
}

/// A comment, or a word that starts a statement, followed by more. Prose can start so too.
pub(crate) fn is_sql(text: &str) -> bool {
    #[rustfmt::skip]
    const VERBS: &[&str] = &[
        "select", "with", "insert", "update", "delete", "merge", "replace", "upsert", "create", "alter",
        "drop", "truncate", "grant", "revoke", "copy", "call", "exec", "execute", "do", "declare", "set",
        "begin", "commit", "rollback", "start", "pragma", "attach", "detach", "vacuum", "explain", "show",
        "table", "values", "load", "lock", "rename", "use", "prepare", "reindex", "refresh",
    ];
    let text = text.trim_start_matches(|c: char| c.is_whitespace() || matches!(c, '(' | ';' | '\u{feff}'));
    let end = text.find(|c: char| !c.is_ascii_alphabetic()).unwrap_or(text.len());
    let (verb, rest) = text.split_at(end);
    text.starts_with("--")
        || text.starts_with("/*")
        || is_one_of(&verb.to_ascii_lowercase(), VERBS)
            && !rest.is_empty()
            && !rest.starts_with(['_', '-', '.'])
}

/// Starts with a scheme and two slashes, or with a scheme that clients follow without them.
pub(crate) fn is_url(text: &str) -> bool {
    // URL parsers drop these, so they must not hide the scheme.
    let visible =
        text.trim_start_matches(|c: char| c <= ' ').chars().filter(|c| !matches!(c, '\t' | '\n' | '\r'));
    let start = visible.take(40).collect::<String>().to_ascii_lowercase();
    start.split_once(':').is_some_and(|(scheme, rest)| {
        let is_scheme =
            scheme.len() > 1 && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c));
        let needs_no_slashes =
            matches!(scheme, "http" | "https" | "ws" | "wss" | "ftp" | "file" | "view-source");
        is_scheme && (rest.starts_with("//") || needs_no_slashes && !rest.starts_with(' '))
    })
}
