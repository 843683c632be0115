//! Asks the servers for their tools.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, anyhow};
use callgate_gate::{LoadError, policy_name};
use callgate_mcp::{Bounds, Json, printable};
use callgate_policy::{Definition, MAX_FILE_BYTES, Pins, Policy, ServerSpec};
use callgate_upstream::{Connector, Environment, Target};
use futures_util::future::join_all;

use crate::commands::serve::ServerArgs;

/// A server, with its alias if it is one of the policy's.
pub(super) type Server = (Option<String>, Target);

/// The servers that a proxy would reach with the same arguments, started as it would start them.
pub(super) fn targets(path: &Path, args: &ServerArgs) -> Result<Vec<Server>> {
    let policy = read_policy(path)?;
    let unfit = |cause: &str| Err(LoadError::Unfit(path.into(), cause.into()).into());
    match (args.target(false)?, policy.has_servers()) {
        (Some(_), true) => unfit("it has `servers`, so it cannot be used with `-- SERVER` or --upstream"),
        (None, false) => unfit("it has no `servers`, so name a server with `-- SERVER` or --upstream"),
        (Some(mut target), false) => {
            if let Target::Command(command) = &mut target {
                command.environment = Environment::Without(policy.token_variables().into());
            }
            Ok(vec![(None, target)])
        }
        (None, true) => {
            let absolute = std::path::absolute(path)?;
            let folder = absolute.parent().unwrap_or(Path::new(""));
            let server = |spec: &ServerSpec| match callgate_proxy::target_of(spec, folder) {
                Ok(target) => Ok((Some(spec.alias.clone()), target)),
                Err(cause) => Err(anyhow!("the server {} cannot be used: {cause}", spec.alias)),
            };
            policy.servers().iter().map(server).collect()
        }
    }
}

/// Not through a `Loader`, which refuses a policy whose lock file is damaged.
fn read_policy(path: &Path) -> Result<Policy, LoadError> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| LoadError::Unreadable(path.into(), error))?;
    Ok(Policy::parse_with(&path.to_string_lossy(), &bytes, &|name: &str| std::env::var(name).ok())?)
}

/// Every tool of every server, or an error: a partial list would unpin the rest.
pub(super) async fn list(servers: Vec<Server>, args: &ServerArgs, patience: Duration) -> Result<Pins> {
    // A child that was asked in one era may still be stopping when the next is started.
    let connector = &Connector::new(args.web()?, Bounds::default(), 2 * servers.len().max(1));
    let listings = join_all(servers.into_iter().map(|(alias, target)| async move {
        (alias, callgate_catalog::list_tools(connector, target, patience).await)
    }));
    let mut tools = Vec::new();
    for (alias, listing) in listings.await {
        let listing = listing.map_err(|error| {
            let name = alias.as_ref().map(|alias| format!(" {alias}")).unwrap_or_default();
            anyhow!("nothing was pinned, since the server{name} cannot be listed: {error}")
        })?;
        let named = |tool: Json| {
            let name = policy_name(alias.as_deref(), &tool.get("name")?.as_str()?);
            Some((name, Definition::new(tool)))
        };
        tools.extend(listing.tools.into_iter().filter_map(named));
    }
    Ok(unambiguous(tools))
}

/// Leaves out a name that has two definitions, since nothing tells which one a call would reach.
fn unambiguous(tools: Vec<(String, Definition)>) -> Pins {
    let (mut pins, mut doubled) = (Pins::default(), BTreeSet::new());
    for (name, definition) in tools {
        if pins.0.get(&name).is_some_and(|first| !first.is_same_as(&definition)) {
            doubled.insert(name.clone());
        }
        pins.0.insert(name, definition);
    }
    for name in doubled {
        tracing::warn!("{} is listed twice with different definitions, and is not pinned", printable(&name));
        pins.0.remove(&name);
    }
    pins
}
