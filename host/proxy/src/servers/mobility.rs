//! Which sessions another replica can continue.

use callgate_policy::{Address, Share};
use callgate_upstream::Target;

use crate::endpoint::Endpoint;
use crate::proxy::Proxy;

/// Whether a session at this endpoint may move to another replica.
///
/// A merged session always may, and starts again the servers whose own sessions cannot follow it. A session with one
/// server stands for that server's own, so if that would be lost, the client gets a 404 and knows to start again.
pub(crate) fn can_move(proxy: &Proxy, endpoint: &Endpoint) -> bool {
    let alias = match endpoint {
        Endpoint::Merged => return true,
        Endpoint::One(target) => return matches!(target, Target::Url(remote) if !remote.sse),
        Endpoint::Alias(alias) => alias,
    };
    let snapshot = proxy.gate.snapshot();
    snapshot.policy().servers().iter().filter(|spec| spec.alias == **alias).all(|spec| match spec.address {
        Address::Url { sse, .. } => !sse,
        Address::Command { .. } => spec.share != Share::Session,
    })
}
