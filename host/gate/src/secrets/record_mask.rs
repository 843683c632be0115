//! Keeps secrets out of audit records, and gives a replay something to judge in their place.

use std::borrow::Cow;
use std::sync::Arc;

use callgate_mcp::Json;

use secret_finder::{Pattern, Secret, disguise, mask};

use super::server_secrets::{ServerSecrets, parsed};

/// What a replay puts in place of a masked secret. It has the form of a token, so that guards take it for one.
const MADE_UP_SECRET: &str = concat!("ghp", "_Q7w2E5r4T6y8U1i3O9p0A2s4D6f8G1h3J5k7");

/// Masks all that redact-secrets would find in the records of one request, and its server's own secrets.
#[derive(Clone)]
pub(crate) struct RecordMask {
    pub(crate) patterns: Arc<[Pattern]>,
    pub(crate) server: ServerSecrets,
}

impl RecordMask {
    pub(crate) fn json(&self, json: &Json) -> Json {
        mask::in_json(json.text(), &|text, name| self.find(text, name)).map_or_else(|| json.clone(), parsed)
    }

    pub(crate) fn text(&self, text: &str) -> String {
        mask::in_text(text, &self.find(text, ""))
    }

    /// Whether the client itself sent a mask, which a replay must then see as one.
    pub(crate) fn is_in(arguments: &Json) -> bool {
        mask::masks(arguments.text()).next().is_some()
    }

    /// An encoded secret takes its whole word with it, or the whole text if it is spread over lines.
    fn find(&self, text: &str, name: &str) -> Vec<Secret> {
        let mut found = secret_finder::secrets(text, name, &self.patterns);
        found.extend(self.server.find(text.as_bytes()));
        found = secret_finder::merged(found);
        if self.encoded_in(&mask::in_text(text, &found)).is_none() {
            return found;
        }
        let mut start = 0;
        for word in text.split([' ', '\t', '\n']) {
            let is_encoded = secret_finder::secrets(word, "", &self.patterns).is_empty();
            let kind = is_encoded.then(|| self.encoded_in(word)).flatten();
            found.extend(kind.map(|kind| Secret { span: start..start + word.len(), kind }));
            start += word.len() + 1;
        }
        found = secret_finder::merged(found);
        match self.encoded_in(&mask::in_text(text, &found)) {
            Some(kind) => vec![Secret { span: 0..text.len(), kind }],
            None => found,
        }
    }

    fn encoded_in(&self, text: &str) -> Option<&'static str> {
        disguise::search(text, &|layer| Some(secret_finder::secrets(layer, "", &self.patterns).first()?.kind))
    }
}

/// Puts a made-up secret in place of each mask in recorded JSON, so that a policy can judge it as it judged the
/// real one. A server's secret that guards could not have recognised becomes a plain word.
pub fn with_made_up_secrets(recorded: &Json) -> Json {
    let (text, mut copied) = (recorded.text(), 0);
    let mut parts: Vec<Cow<'_, str>> = Vec::new();
    for Secret { span, kind } in mask::masks(text) {
        let made_up = if kind == mask::SERVER_SECRET { "secret" } else { MADE_UP_SECRET };
        // The keys of an object must stay distinct, so a mask's number is kept.
        let number = text[span.clone()].trim_end_matches(']').split(':').nth(2).unwrap_or_default();
        parts.extend([text[copied..span.start].into(), format!("{made_up}{number}").into()]);
        copied = span.end;
    }
    Json::parse(parts.concat() + &text[copied..]).unwrap_or_else(|_| recorded.clone())
}
