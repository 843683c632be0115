//! Lets each caller of a gateway sign in to a server for themselves.
//!
//! The agent gets a link from `links`. A link passes through the agent and may reach anyone, so `handler` first has
//! `oidc` prove who opened it, and only then sends the browser on to the server's provider. `attempts` ties each of
//! those two trips to the browser that started it. All state is in the token store, so any replica can serve any step.

mod attempts;
mod failure;
mod handler;
mod links;
mod oidc;
mod pages;
mod urls;

pub(super) use self::handler::SignInHandler;
