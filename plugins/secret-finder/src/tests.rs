//! Secrets are drawn or put together when the tests run, so that secret scanners find none in these files.

mod harmless;
mod labelled;
mod secrets;
mod settings;

use crate::mask;

const LETTERS: &str = "abcdefghijklmnopqrstuvwxyz";
const BASE62: &str = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";

/// A seeded generator (xorshift).
struct Random(u64);

impl Random {
    fn below(&mut self, end: usize) -> usize {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 7;
        self.0 ^= self.0 << 17;
        (self.0 >> 11) as usize % end
    }

    fn text(&mut self, alphabet: &str, len: usize) -> String {
        (0..len).map(|_| char::from(alphabet.as_bytes()[self.below(alphabet.len())])).collect()
    }
}

fn masked(text: &str) -> String {
    mask::in_text(text, &crate::secrets(text, "", &[]))
}

fn masked_json(json: &str) -> String {
    mask::in_json(json, &|text, name| crate::secrets(text, name, &[]))
        .map_or(json.into(), |masked| masked.text)
}

/// The text as it stands inside a JSON string.
fn escaped(text: &str) -> String {
    let quoted = serde_json::to_string(text).unwrap();
    quoted[1..quoted.len() - 1].into()
}

#[test]
fn any_text_is_masked_to_valid_json_without_a_panic() {
    let fragments = [
        "password",
        "DB_PASS",
        "--token",
        "api_key",
        "Cookie",
        "Authorization",
        "identified",
        "by",
        "value",
        "login",
        "ENV",
        "curl",
        " -u",
        "mysql",
        "sshpass",
        " -p",
        "Bearer",
        "Basic",
        "://",
        "eyJ",
        "ghp_",
        "=",
        "=",
        ":",
        ":",
        "\"",
        "\"",
        "'",
        "\\",
        "\\n",
        "\\u0022",
        "\\u",
        " ",
        " ",
        "\n",
        "é",
        "😀",
        "…",
        "@",
        "/",
        ",",
        ";",
        "&",
        "?",
        "(",
        ")",
        "[",
        "]",
        "<",
        ">",
        "</",
        "|",
        "$",
        "{",
        "}",
        "%",
        "b",
        ".",
        "-",
        "xxxx",
        "1234",
        "Zq8!",
        "k7Qw3Er9Ty2Ui5Op",
    ];
    let mut random = Random(1);
    for _ in 0..60_000 {
        let text: String = (0..=random.below(14)).map(|_| fragments[random.below(fragments.len())]).collect();
        let key = fragments[random.below(6)];
        let json = masked_json(&serde_json::json!({key: text}).to_string());
        assert!(serde_json::from_str::<serde_json::Value>(&json).is_ok(), "{text:?} became {json}");
        crate::secrets_of_setting(key, &text);
    }
}

#[test]
fn only_whole_masks_of_known_kinds_are_masks() {
    let kinds = |text: &str| mask::masks(text).map(|mask| mask.kind).collect::<Vec<_>>();
    let text =
        format!("a{}b{}{}", mask::of("jwt"), mask::of("named-secret:12"), mask::of(mask::SERVER_SECRET));
    assert_eq!(kinds(&text), ["jwt", "named-secret", "server-secret"]);
    assert!(kinds("[REDACTED] [REDACTED:name] [REDACTED:jwt [REDACTED:{kind}] [REDACTED:").is_empty());
}

#[test]
fn a_word_starts_like_a_key_unless_it_is_a_name() {
    for word in ["ghp_hunter2", "sk-1234", "sk_a1", "hf_aBc", "xoxc-1-a", "eyJhbGci.a.b"] {
        assert!(crate::starts_like_key(word), "{word}");
    }
    for word in ["xai-mcp", "xai-mcp@1.2", "npm_config_cache", "mysql8", "ASIA", "task-1"] {
        assert!(!crate::starts_like_key(word), "{word}");
    }
}

#[test]
fn a_secret_is_found_at_every_distance_from_the_ends_of_a_text() {
    let token = format!("ghp_{}", Random(1).text(BASE62, 36));
    for (before, after) in (0..20).flat_map(|before| (0..12).map(move |after| (before, after))) {
        let (before, after) = (" ".repeat(before), " ".repeat(after));
        assert_eq!(
            masked(&format!("{before}{token}{after}")),
            format!("{before}[REDACTED:github-token]{after}")
        );
    }
}
