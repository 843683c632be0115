//! Which callers reach a server at all: its `for` and `except`, and the claims that its headers need.

use crate::caller::Caller;
use crate::file::FileId;
use crate::header_template::HeaderError;
use crate::judge::{Code, Denial};
use crate::policy::Policy;
use crate::server::{Address, ServerSpec};
use crate::words::quote;

const RULE: &str = "servers";

impl Policy {
    /// Whether the caller may reach the server with this alias.
    pub(crate) fn offers_server(&self, alias: &str, caller: &Caller) -> bool {
        self.server_denial(alias, caller).is_none()
    }

    /// Why the caller may not reach the server with this alias, if it may not.
    pub fn server_denial(&self, alias: &str, caller: &Caller) -> Option<Denial> {
        if !self.is_server_for(alias, caller) {
            let reason = format!("the server {} is not for the caller {}", quote(alias), quote(&caller.id));
            return Some(Denial {
                code: Code::Hidden,
                rule: RULE.to_owned(),
                file: Some(FileId::default()),
                reviewers: None,
                reason,
            });
        }
        self.server(alias)?.header_denial(caller)
    }

    /// Whether the server's `for` and `except` include the caller.
    pub fn is_server_for(&self, alias: &str, caller: &Caller) -> bool {
        self.server_audiences.get(alias).is_none_or(|audience| audience.includes(caller))
    }

    /// Whether only some callers reach the server, or it is told who calls.
    pub fn server_depends_on_caller(&self, alias: &str) -> bool {
        self.server_audiences.contains_key(alias)
            || self.server(alias).is_some_and(|spec| !spec.caller_headers().is_empty())
    }

    /// Whether the same files apply to both servers.
    pub fn has_same_files(&self, one: &str, other: &str) -> bool {
        self.files.iter().all(|file| file.servers.includes(Some(one)) == file.servers.includes(Some(other)))
    }

    /// The entry of `servers` with this alias.
    pub fn server(&self, alias: &str) -> Option<&ServerSpec> {
        self.servers().iter().find(|spec| spec.alias == alias)
    }
}

impl ServerSpec {
    /// The same server with one caller's values written into its headers, for a command that has no token.
    pub fn bound_to(&self, caller: &Caller) -> Result<Self, HeaderError> {
        let mut bound = self.clone();
        if let Address::Url { headers, caller_headers, .. } = &mut bound.address {
            for (name, template) in caller_headers.drain(..) {
                headers.push((name, template.render(caller)?.into()));
            }
        }
        Ok(bound)
    }

    /// Why one of the server's headers cannot be made for the caller, if one cannot.
    pub fn header_denial(&self, caller: &Caller) -> Option<Denial> {
        self.caller_headers().iter().find_map(|(name, template)| {
            let cause = template.render(caller).err()?;
            let reason =
                format!("the server {} needs the header {}, but {cause}", quote(&self.alias), quote(name));
            Some(Denial {
                code: Code::Denied,
                rule: RULE.to_owned(),
                file: Some(FileId::default()),
                reviewers: None,
                reason,
            })
        })
    }
}
