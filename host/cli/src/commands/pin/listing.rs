//! Asks the servers for their tools.

use std::collections::BTreeSet;

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use callgate_catalog::clients::ConfiguredServer;
use callgate_catalog::{Launch, Mask, list_tools};
use callgate_gate::LoadError;
use callgate_mcp::{Bounds, Json, merged_name, printable};
use callgate_oauth::OAuth;
use callgate_policy::{Caller, Definition, Pins, ServerSpec};
use callgate_upstream::{Connector, Target};
use callgate_web::Trust;
use futures_util::{StreamExt, stream};
use sha2::{Digest, Sha256};

use super::{PinArgs, Tools};
use crate::commands::{connect, consent};

const AT_ONCE: usize = 8;

/// A server to pin.
pub(super) struct Server {
    /// The name that the user knows it by.
    name: String,
    /// Whether that is an alias in the policy.
    is_aliased: bool,
    /// Follows any error.
    hint: String,
    target: Target,
}

/// What one server, or all of the policy's, offers.
pub(super) struct Listed {
    /// Its key in the lock file.
    pub(super) id: String,
    pub(super) name: String,
    pub(super) tools: Tools,
}

/// The servers that proxies would reach with the same arguments.
pub(super) fn targets(args: &PinArgs) -> Result<Vec<Server>> {
    let path = args.config.as_path();
    let policy = connect::read_policy(path)?;
    let unfit = |cause: &str| Err(LoadError::Unfit(path.into(), cause.into()).into());
    match (args.server.target(false)?, &args.client, policy.has_servers()) {
        (None, None, true) => {
            let absolute = std::path::absolute(path)?;
            let folder = absolute.parent().unwrap_or(Path::new(""));
            let caller = args.caller.clone().unwrap_or_else(Caller::anonymous);
            let target_of = |spec: &ServerSpec| {
                let bound =
                    spec.bound_to(&caller).map_err(|cause| format!("{cause}; name one with --caller"))?;
                callgate_proxy::target_of(&bound, folder)
            };
            let server = |spec: &ServerSpec| match target_of(spec) {
                Ok(target) => {
                    Ok(Server { name: spec.alias.clone(), is_aliased: true, hint: String::new(), target })
                }
                Err(cause) => Err(anyhow!("the server {} cannot be used: {cause}", spec.alias)),
            };
            policy.servers().iter().map(server).collect()
        }
        (_, _, true) => {
            unfit("it has `servers`, so it cannot be used with `-- SERVER`, --upstream or --client")
        }
        (None, None, false) => {
            unfit("it has no `servers`, so name a server with `-- SERVER`, --upstream or --client")
        }
        (None, Some(client), false) => of_client(client, args, policy.secret_variables()),
        (Some(mut target), _, false) => {
            if let Target::Command(command) = &mut target {
                command.environment = crate::commands::target::without_secrets(policy.secret_variables());
            }
            let name = Mask::of(&Launch::from(&target)).source().to_owned();
            Ok(vec![Server { name, is_aliased: false, hint: String::new(), target }])
        }
    }
}

fn of_client(client: &str, args: &PinArgs, secrets: &[String]) -> Result<Vec<Server>> {
    let consent::Selection { servers, missed, .. } =
        consent::servers_of(client, args.yes, &args.skip, secrets)?;
    ensure!(
        missed.is_empty(),
        "nothing was pinned, since servers that were not started would lose their tools: {}; --skip leaves one out",
        missed.join(", ")
    );
    ensure!(!servers.is_empty(), "found no servers of {client} to pin");
    let server = |server: ConfiguredServer| {
        let (target, hint, name) = (connect::target_of(&server), connect::hint(&server), server.name);
        match target {
            Ok(target) => Ok(Server { name, is_aliased: false, hint, target }),
            Err(cause) => Err(anyhow!("the server {name} cannot be used: {cause}{hint}")),
        }
    };
    servers.into_iter().map(server).collect()
}

/// Every tool of every server, or an error: a server that is left out would lose its tools.
pub(super) async fn list(
    servers: Vec<Server>,
    args: &PinArgs,
    trust: Trust,
    oauth: &OAuth,
) -> Result<Vec<Listed>> {
    let time_limit = Duration::from_secs(args.timeout);
    let listings = servers.into_iter().map(|server| {
        // A child that was asked in one era may still be stopping when the next is started.
        let (connector, target) = (
            Connector::new(trust.clone(), Bounds::default(), 2),
            connect::signed_in(server.target.clone(), oauth),
        );
        let login_args = if server.is_aliased {
            vec!["-c".into(), args.config.display().to_string(), server.name.clone()]
        } else {
            connect::login_args(&server.target)
        };
        let listing = async move {
            Ok(list_tools(&connector, target, time_limit)
                .await
                .map_err(|error| connect::explain(&error, &login_args))?
                .tools)
        };
        async move { (connect::with_own_log(Launch::from(&server.target), listing).await, server) }
    });
    let listings: Vec<_> = stream::iter(listings).buffered(AT_ONCE).collect().await;
    let (mut all, mut aliased) = (Vec::new(), Vec::new());
    for (tools, Server { name, is_aliased, hint, target }) in listings {
        let tools = tools.map_err(|cause| {
            anyhow!("nothing was pinned, since the server {name} cannot be listed: {cause}{hint}")
        })?;
        let named = |tool: Json| {
            let name = merged_name::join(is_aliased.then_some(name.as_str()), &tool.get("name")?.as_str()?);
            Some((name, Definition::new(tool)))
        };
        let tools: Vec<_> = tools.into_iter().filter_map(named).collect();
        if is_aliased {
            aliased.extend(tools);
        } else {
            let id = id_of(&target, &all);
            all.push(Listed { id, name, tools: unambiguous(tools) });
        }
    }
    if all.is_empty() {
        all.push(Listed { id: Pins::ALIASED.into(), name: String::new(), tools: unambiguous(aliased) });
    }
    Ok(all)
}

/// Secrets are masked first, so that a new token is no new server and the hash gives none away.
fn id_of(target: &Target, earlier: &[Listed]) -> String {
    let mut id = hex::encode(Sha256::digest(Mask::of(&Launch::from(target)).source()));
    id.truncate(16);
    // A config may run one command twice, in other folders or with other variables.
    match earlier.iter().filter(|listed| listed.id.starts_with(&id)).count() {
        0 => id,
        twins => format!("{id}-{}", twins + 1),
    }
}

/// Leaves out a name that has two definitions, since nothing tells which one a call would reach.
fn unambiguous(tools: Vec<(String, Definition)>) -> Tools {
    let (mut pins, mut doubled) = (Tools::new(), BTreeSet::new());
    for (name, definition) in tools {
        if pins.get(&name).is_some_and(|first| !first.is_same_as(&definition)) {
            doubled.insert(name.clone());
        }
        pins.insert(name, definition);
    }
    for name in doubled {
        tracing::warn!("{} is listed twice with different definitions, and is not pinned", printable(&name));
        pins.remove(&name);
    }
    pins
}
