//! The sign-in of the person at this machine, whose browser comes back to a port on loopback.

mod callback;
mod links;

pub(crate) use self::callback::BrowserSignIn;
pub(crate) use self::links::LoopbackLinks;
