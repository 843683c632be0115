//! What can be told of a server without taking its word.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use callgate_mcp::Json;
use callgate_upstream::{CommandLine, Environment, INTERPRETERS, is_one_of};
use callgate_web::Client;
use sha2::{Digest, Sha256};
use url::Url;

use crate::launch::Launch;
use crate::mask::{is_token, names_secret};
use crate::record::{Auth, AuthKind, Verified};

const RUNNERS: [&str; 6] = ["npx", "bunx", "pnpx", "uvx", "pipx", "docker"];

/// Call it only once the server has answered, which is what proves a TLS name.
pub(crate) fn verified(launch: &Launch) -> Verified {
    match launch {
        Launch::Url { url, .. } => {
            let url = Url::parse(url).ok().filter(|url| url.scheme() == "https");
            Verified {
                tls_name: url.and_then(|url| url.host_str().map(str::to_owned)),
                ..Verified::default()
            }
        }
        // A runner's own hash says nothing of what it fetches.
        Launch::Command { args, .. } if is_fetched(launch) => {
            Verified { package: args.iter().find(|arg| is_pinned(arg)).cloned(), ..Verified::default() }
        }
        Launch::Command { program, args, cwd, .. } => {
            let here = cwd.clone().unwrap_or_default();
            let file = if is_one_of(program, &INTERPRETERS) {
                args.iter().map(|arg| here.join(arg)).find(|path| path.is_file())
            } else {
                command_line(launch).and_then(|command| command.program_file())
            };
            let file = file.and_then(|file| std::path::absolute(file).ok());
            let sha256 = file.as_deref().and_then(hash);
            Verified { file: file.map(|file| file.display().to_string()), sha256, ..Verified::default() }
        }
    }
}

/// Whether its code comes from a registry when it starts.
pub(crate) fn is_fetched(launch: &Launch) -> bool {
    matches!(launch, Launch::Command { program, .. } if is_one_of(program, &RUNNERS))
}

fn is_pinned(arg: &str) -> bool {
    let Some((name, version)) = arg.split_once("==").or_else(|| arg.rsplit_once('@')) else { return false };
    let is_number = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let numbers = version.split(['.', '-']).take_while(|part| is_number(part)).count();
    let is_exact = numbers >= if arg.contains("==") { 2 } else { 3 };
    !name.is_empty() && !name.contains([':', '=']) && (is_exact || version.starts_with("sha256:"))
}

fn command_line(launch: &Launch) -> Option<CommandLine> {
    let Launch::Command { program, args, env, cwd } = launch else { return None };
    Some(CommandLine {
        program: program.into(),
        args: args.iter().map(Into::into).collect(),
        environment: Environment::Only(env.clone()),
        folder: cwd.clone(),
        ..CommandLine::default()
    })
}

fn hash(path: &Path) -> Option<String> {
    let (mut file, mut hasher, mut buffer) = (File::open(path).ok()?, Sha256::new(), vec![0; 1 << 16]);
    loop {
        match file.read(&mut buffer).ok()? {
            0 => return Some(hex::encode(hasher.finalize())),
            length => hasher.update(buffer.get(..length)?),
        }
    }
}

/// The folders on the command line, as written and with links resolved, since a server may report either.
pub(crate) fn folders(launch: &Launch) -> Vec<String> {
    command_line(launch).map(|command| command.folders().roots).unwrap_or_default()
}

pub(crate) fn auth(launch: &Launch) -> Auth {
    let Launch::Url { url, headers, .. } = launch else {
        return Auth { kind: AuthKind::None, ..Auth::default() };
    };
    let Ok(url) = Url::parse(url) else { return Auth::default() };
    let authorization = headers.iter().find(|(name, _)| name.eq_ignore_ascii_case("authorization"));
    let scheme = authorization.map(|(_, value)| value.to_ascii_lowercase()).unwrap_or_default();
    let has_key = headers.iter().any(|(name, _)| names_secret(name))
        || url.query_pairs().any(|(name, _)| names_secret(&name))
        || url.path().split('/').any(is_token);
    let kind = if scheme.starts_with("bearer ") {
        AuthKind::Bearer
    } else if scheme.starts_with("basic ") || !url.username().is_empty() {
        AuthKind::Basic
    } else if has_key {
        AuthKind::Key
    } else {
        AuthKind::None
    };
    Auth { kind, plain_http: url.scheme() == "http", written_secrets: Vec::new() }
}

/// Whether the server names an OAuth server in its metadata (RFC 9728). Only its own origin is asked.
pub async fn offers_oauth(client: &Client, url: &Url) -> bool {
    let metadata = format!("{}/.well-known/oauth-protected-resource", url.origin().ascii_serialization());
    for address in [format!("{metadata}{}", url.path().trim_end_matches('/')), metadata] {
        let document = client.get(&address, 1 << 16).await.ok().and_then(|body| Json::parse(body).ok());
        if document.is_some_and(|document| document.get("authorization_servers").is_some()) {
            return true;
        }
    }
    false
}

#[cfg(test)]
mod tests;
