//! Finds the secrets with which a server is reached, and keeps them out of what is shown and stored.

use base64::Engine;
use url::Url;

use crate::launch::Launch;

const MASK: &str = "***";
/// A shorter secret is masked only where it was given: elsewhere it would match ordinary words.
const SHORTEST_IN_TEXT: usize = 6;
/// A masked name no longer names its tool, so a password such as `postgres` must not match in one.
const SHORTEST_IN_NAME: usize = 16;
const WORDS: [&str; 10] =
    ["token", "secret", "pass", "pwd", "key", "auth", "credential", "cookie", "bearer", "dsn"];

/// One server's secrets.
#[derive(Clone, Default)]
pub struct Mask {
    /// Longest first, since one may hold another.
    values: Vec<String>,
    source: String,
}

impl Mask {
    /// Finds them in the launch, and in the variables that a child may inherit.
    pub fn of(launch: &Launch) -> Self {
        let mut mask = Self::default();
        let source = match launch {
            Launch::Command { program, args, env, .. } => {
                for (name, value) in env {
                    if names_secret(name) || !std::path::Path::new(value).is_absolute() {
                        mask.word(value);
                        mask.hide(value);
                    }
                }
                for (name, value) in std::env::vars_os() {
                    let value = value.to_string_lossy();
                    if names_secret(&name.to_string_lossy()) && !value.starts_with('/') {
                        mask.hide(&value);
                    } else if value.contains("://") && value.contains('@') {
                        mask.word(&value);
                    }
                }
                format!("{program} {}", mask.words(args.iter().map(String::as_str)))
            }
            Launch::Url { url, headers, .. } => {
                for (_, value) in headers {
                    mask.hide(value);
                }
                mask.url(url)
            }
        };
        mask.values.sort_by_key(|value| std::cmp::Reverse(value.len()));
        mask.source = mask.name(source.trim_end());
        mask
    }

    /// The command line or URL, fit to be shown.
    pub fn source(&self) -> &str {
        &self.source
    }

    /// `text` without the secrets.
    pub fn text(&self, text: &str) -> String {
        self.replace(text, SHORTEST_IN_TEXT)
    }

    pub(crate) fn name(&self, name: &str) -> String {
        self.replace(name, SHORTEST_IN_NAME)
    }

    fn replace(&self, text: &str, shortest: usize) -> String {
        let values = self.values.iter().filter(|value| value.len() >= shortest);
        values.fold(text.to_owned(), |text, value| text.replace(value.as_str(), MASK))
    }

    fn words<'a>(&mut self, words: impl Iterator<Item = &'a str>) -> String {
        let (mut shown, mut announced) = (Vec::new(), false);
        for word in words {
            let is_value = announced && !word.starts_with("--");
            shown.push(if is_value { self.hide(word) } else { self.word(word) });
            let is_label =
                word.starts_with('-') || word.ends_with(':') || word.eq_ignore_ascii_case("bearer");
            announced = matches!(word, "-H" | "--header" | "--headers" | "-p")
                || (is_label && !word.contains('=') && names_secret(word));
        }
        shown.join(" ")
    }

    fn word(&mut self, word: &str) -> String {
        let is_plain = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        match word.split_once(['=', ':']).filter(|(name, value)| is_plain(name) && !value.is_empty()) {
            Some((name, value))
                if !value.starts_with("//")
                    && (names_secret(name) || is_variable(name) || name.starts_with("--header")) =>
            {
                self.url(value);
                format!("{name}={}", self.hide(value))
            }
            // Settings in JSON, or a connection string, can hold a secret anywhere.
            _ if word.contains(['{', ';']) && names_secret(word) => {
                for part in word.split(['"', ';', '=']).filter(|part| is_token(part)) {
                    self.hide(part);
                }
                self.hide(word)
            }
            _ if word.contains(char::is_whitespace) => self.words(word.split_whitespace()),
            _ if word.contains("://") => match word.split_once('=').filter(|(name, _)| is_plain(name)) {
                Some((name, url)) => format!("{name}={}", self.url(url)),
                None => self.url(word),
            },
            _ if word.split('=').any(is_token) => {
                self.hide(word.split_once('=').map_or(word, |(_, value)| value))
            }
            _ => word.to_owned(),
        }
    }

    fn url(&mut self, text: &str) -> String {
        let Some(url) = Url::parse(text).ok().filter(|url| !url.cannot_be_a_base()) else {
            return self.hide(text);
        };
        self.hide(url.password().unwrap_or(url.username()));
        for pair in url.query().unwrap_or_default().split('&') {
            self.hide(pair.split_once('=').map_or(pair, |(_, value)| value));
        }
        for (_, value) in url.query_pairs() {
            self.hide(&value);
        }
        let path: Vec<_> = url
            .path()
            .split('/')
            .map(|part| if is_token(part) { self.hide(part) } else { part.to_owned() })
            .collect();
        let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
        let query = if url.query().is_some() { "?***" } else { "" };
        format!("{}://{}{port}{}{query}", url.scheme(), url.host_str().unwrap_or_default(), path.join("/"))
    }

    /// Keeps a secret, and the parts of it that a server may repeat alone. Gives what stands for it.
    fn hide(&mut self, value: &str) -> String {
        let last = value.rsplit(' ').next().unwrap_or(value);
        let basic =
            value.strip_prefix("Basic ").and_then(|pair| base64::prelude::BASE64_STANDARD.decode(pair).ok());
        let pair = basic.and_then(|pair| String::from_utf8(pair).ok()).unwrap_or_default();
        let password = pair.split_once(':').map_or("", |(_, password)| password);
        let parts = [value, last, password].into_iter().chain(value.lines());
        self.values.extend(parts.filter(|part| part.len() >= SHORTEST_IN_TEXT).map(str::to_owned));
        MASK.to_owned()
    }
}

pub(crate) fn names_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    WORDS.iter().any(|word| name.contains(word)) || name.ends_with("_pat") || name.ends_with("-pat")
}

/// As in `docker run -e NAME=value`. One letter would be a Windows drive.
fn is_variable(name: &str) -> bool {
    name.len() > 1 && name.starts_with(|c: char| c.is_ascii_uppercase()) && !name.contains(char::is_lowercase)
}

pub(crate) fn is_token(word: &str) -> bool {
    let is_random =
        |run: &str| run.len() >= 20 && run.contains(char::is_numeric) && run.contains(char::is_alphabetic);
    let is_uuid = word.len() == 36 && word.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
    let has_prefix = word.len() >= 12 && secret_finder::starts_like_key(word);
    let is_path = word.starts_with(['/', '.', '~', '@']) || word.contains('\\');
    has_prefix || is_uuid || (!is_path && word.split(['.', '/', '@', ':']).any(is_random))
}
