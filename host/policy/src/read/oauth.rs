//! A server's `oauth`, and the values that it has in common with `auth.jwt`.

use super::Reader;
use super::values::Fields;
use super::variables::Expanded;
use crate::environment::Variables;
use crate::keys;
use crate::oauth::{OAuthGrant, OAuthSpec};
use crate::secret::Secret;
use crate::server::is_loopback;
use crate::yaml::Node;

impl Reader {
    pub(super) fn oauth(&mut self, node: &Node, variables: Variables<'_>) -> Option<OAuthSpec> {
        let fields = self.fields(node, &keys::OAUTH)?;
        let grant = match self.word(&fields, "grant") {
            Some("client_credentials") => OAuthGrant::ClientCredentials,
            _ => OAuthGrant::AuthorizationCode,
        };
        if grant == OAuthGrant::ClientCredentials {
            self.require(&fields, &["client_secret"]);
            if fields.has("redirect_uri") {
                self.error(
                    fields.span_of("redirect_uri"),
                    "this grant uses no browser",
                    "remove `redirect_uri`",
                );
            }
        }
        let issuer = fields.get("issuer").and_then(|node| {
            let issuer = self.filled(node, variables)?;
            self.check_issuer_url(node, &issuer)?;
            Some(issuer.text)
        });
        let (client_id, client_secret) = self.oauth_client(&fields, variables);
        Some(OAuthSpec {
            grant,
            issuer,
            client_id,
            client_secret,
            scopes: self.scopes(&fields, variables),
            redirect_uri: fields.get("redirect_uri").and_then(|node| self.redirect_uri(node, variables)),
        })
    }

    /// `client_id` and `client_secret`.
    pub(super) fn oauth_client(
        &mut self,
        fields: &Fields<'_>,
        variables: Variables<'_>,
    ) -> (Option<String>, Option<Secret>) {
        if fields.has("client_secret") {
            self.require(fields, &["client_id"]);
        }
        let [id, secret] = ["client_id", "client_secret"].map(|key| self.filled(fields.get(key)?, variables));
        self.secret_variables.extend(secret.iter().flat_map(|secret| secret.names.clone()));
        (id.map(|id| id.text), secret.map(|secret| secret.text.into()))
    }

    /// `scopes`, each of which is a scope token of RFC 6749, and so can be quoted in a header.
    pub(super) fn scopes(&mut self, fields: &Fields<'_>, variables: Variables<'_>) -> Vec<String> {
        let Some(node) = fields.get("scopes") else { return Vec::new() };
        self.each(node, |reader, item| {
            let scope = reader.filled(item, variables)?;
            let is_allowed = |byte: u8| byte.is_ascii_graphic() && !matches!(byte, b'"' | b'\\');
            if !scope.provisional && !scope.text.bytes().all(is_allowed) {
                let fix = "write each scope as an item of its own, in ASCII with no space, `\"` or `\\`";
                return reader.fail(item.span, "this is not a scope", fix);
            }
            Some(scope.text)
        })
    }

    /// Checks that an issuer's metadata can be fetched safely.
    pub(super) fn check_issuer_url(&mut self, node: &Node, issuer: &Expanded) -> Option<()> {
        if issuer.provisional {
            return Some(());
        }
        let url = self.web_url(node, issuer)?;
        if url.scheme() == "http" && !is_loopback(&url) {
            let message = "an issuer's answers over plain HTTP could be read or replaced on the way";
            return self.fail(node.span, message, "use `https`, or a loopback address");
        }
        if url.query().is_some() || url.fragment().is_some() || url.authority().contains('@') {
            let message = "an issuer's URL has no `?`, `#` or login";
            return self.fail(node.span, message, "copy the `issuer` from the provider's metadata");
        }
        Some(())
    }

    fn redirect_uri(&mut self, node: &Node, variables: Variables<'_>) -> Option<String> {
        let value = self.filled(node, variables)?;
        if !value.provisional {
            let url = self.web_url(node, &value)?;
            let has_port = url.port().is_some_and(|port| port != 0);
            if url.scheme() != "http" || !is_loopback(&url) || !has_port || url.fragment().is_some() {
                let fix = "write it as in `http://127.0.0.1:8765/callback`";
                return self.fail(node.span, "Callgate cannot listen at this URL", fix);
            }
        }
        Some(value.text)
    }
}
