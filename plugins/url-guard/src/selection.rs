//! Picks the URLs in a call that a server may connect to.

use arguments::{Argument, Arguments, Evidence, URL, words};
use callgate_sdk::{Call, Kind};

use crate::url::{self, Host};
use crate::{Settings, private};

/// Schemes that some client library or browser follows. Any other is a server's own name for something.
const FOLLOWED_SCHEMES: &str = "http https ws wss file ftp ftps sftp tftp scp ssh git svn rsync gopher gophers dict \
    telnet ldap ldaps smb smbs nfs smtp smtps imap imaps pop3 pop3s rtsp rtmp mqtt tcp udp unix socks socks4 \
    socks5 socks5h jar netdoc php phar expect glob zip data blob javascript vbscript view-source about chrome \
    chrome-extension devtools edge filesystem redis rediss postgres postgresql mysql mongodb";
/// Keys whose value is a host even when it has no scheme.
const HOST_KEYS: &str = "host hosts hostname domain domains site website webpage link links proxy webhook";

/// A URL, and how a reason refers to it.
pub(crate) struct Target {
    pub(crate) place: String,
    pub(crate) text: String,
}

pub(crate) fn targets(call: &Call, settings: &Settings) -> Result<Vec<Target>, String> {
    if call.kind == Kind::Resource {
        let resource =
            is_web_url(&call.name).then(|| Target { place: "the resource".into(), text: call.name.clone() });
        return Ok(resource.into_iter().collect());
    }
    if let Some(names) = &settings.arguments {
        return named(call, names);
    }
    // A server may turn a value of another type into text that the guard has not seen.
    call.strings("url")?;
    let arguments = Arguments::of(call)?;
    let target = |found: Argument| {
        Some(Target { text: url_in(&found, settings)?, place: format!("`{}`", found.place) })
    };
    Ok(arguments.find(&URL)?.into_iter().filter_map(target).collect())
}

fn named(call: &Call, names: &[String]) -> Result<Vec<Target>, String> {
    let mut targets = Vec::new();
    for name in names {
        let texts = call.strings(name)?;
        let is_list = texts.len() > 1;
        let place = |index| if is_list { format!("`{name}[{index}]`") } else { format!("`{name}`") };
        let all = texts.into_iter().enumerate().filter(|(_, text)| !leads_nowhere(text));
        targets.extend(all.map(|(index, text)| Target { place: place(index), text }));
    }
    Ok(targets)
}

fn url_in(found: &Argument, settings: &Settings) -> Option<String> {
    let (text, key) = (found.text, words(found.key).pop().unwrap_or_default());
    if leads_nowhere(text) {
        return None;
    }
    if found.evidence == Evidence::Declared {
        let is_link = key == "href" && is_link_within_page(text);
        let is_name =
            matches!(key.as_str(), "uri" | "uris") && settings.allows_any_host() && is_own_name(text);
        return (!is_link && !is_name).then(|| text.into());
    }
    // URL parsers drop these.
    let text = text.trim().replace(['\t', '\r', '\n'], "");
    if !text.contains("://") && !is_followed(&scheme_of(&text).unwrap_or_default()) {
        return (found.evidence == Evidence::Hinted && names_host(&text, &key)).then_some(text);
    }
    // Where the key says nothing, a URL may be followed by prose, and "about: ..." is no URL at all.
    let is_search = matches!(key.as_str(), "query" | "q") && text.contains(' ');
    let start = text.split(' ').next().filter(|_| !text.contains('@')).unwrap_or(&text);
    (!is_search && !start.ends_with(':') && scheme_of(start).is_some() && !is_own_name(start))
        .then(|| start.into())
}

pub(crate) fn is_web_url(text: &str) -> bool {
    matches!(scheme_of(text).as_deref(), Some("http" | "https"))
}

fn leads_nowhere(text: &str) -> bool {
    const INERT: [&str; 6] =
        ["image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf", "text/plain"];
    let media = text.strip_prefix("data:").and_then(|rest| rest.split([';', ',']).next());
    matches!(text, "" | "about:blank") || media.is_some_and(|media| INERT.contains(&media))
}

/// A link that stays on the site that it is on, or that opens no connection.
fn is_link_within_page(text: &str) -> bool {
    let is_relative = text.starts_with(['/', '#', '?', '.']) && !text.starts_with("//");
    (is_relative || text.starts_with("mailto:") || text.starts_with("tel:"))
        && !text.contains(|c: char| c == '\\' || c.is_control())
}

/// A URI such as `note://7`, which only its own server understands.
fn is_own_name(text: &str) -> bool {
    let Some(scheme) = scheme_of(text) else { return false };
    let rest = text.split_once(':').map_or("", |(_, rest)| rest);
    let is_port = rest.starts_with(|c: char| c.is_ascii_digit());
    let wraps_another = scheme_of(rest).is_some_and(|inner| is_followed(&inner));
    !is_followed(&scheme) && !is_port && !wraps_another && !names_host(rest.trim_start_matches('/'), "")
}

/// Whether text with no scheme starts with a host. Under a key that may mean something else, it must be an address.
fn names_host(text: &str, key: &str) -> bool {
    let authority = text.split(['/', '?', '#']).next().unwrap_or_default();
    let is_host_key = HOST_KEYS.split(' ').any(|listed| listed == key);
    match url::split_port(authority).and_then(|(host, _)| Host::parse(host)) {
        Ok(Host::Name(name)) => {
            let is_local = || {
                name.ends_with(".internal")
                    || authority != text && private::is_private(&Host::Name(name.clone()))
            };
            name == "localhost" || name.contains('.') && (is_host_key || is_local())
        }
        Ok(_) => true,
        Err(_) => {
            is_host_key && text.starts_with(|c: char| c == ':' || c.is_ascii_digit()) && !text.contains(' ')
        }
    }
}

fn is_followed(scheme: &str) -> bool {
    scheme.split('+').any(|part| FOLLOWED_SCHEMES.split_ascii_whitespace().any(|listed| listed == part))
}

/// In lower case. URL parsers drop some whitespace and control characters, so those must not hide it.
fn scheme_of(text: &str) -> Option<String> {
    let start: String = text.chars().filter(|c| !c.is_whitespace() && !c.is_control()).take(32).collect();
    let (scheme, _) = start.split_once(':')?;
    let is_scheme = scheme.starts_with(|c: char| c.is_ascii_alphabetic())
        && scheme.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '+' | '-'));
    is_scheme.then(|| scheme.to_ascii_lowercase())
}
