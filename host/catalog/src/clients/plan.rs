//! Writes edited entries into a config's text, and describes the change.

use serde_json::Value;

use super::document::{self, Replacement, Syntax};
use super::entry::{self, Edit, UNKNOWN_FORM};
use super::sections::{self, Entry};
use super::text::ObjectText;
use super::{ClientConfig, oauth, remote, secrets, server};

const NOT_EDITABLE: &str =
    "its entry cannot be edited safely; write it out without anchors, tags or dotted keys";

/// A new version of a config, not yet written.
pub struct Plan {
    /// What happens to each server, in the file's order.
    pub servers: Vec<(String, Outcome)>,
    pub(super) bytes: Vec<u8>,
}

/// What a [`Plan`] does to one server.
#[derive(Debug, PartialEq)]
pub enum Outcome {
    /// It is as it should be already.
    Same,
    /// Its entry changes.
    Changed {
        /// The entry's lines, each led by `+`, `-` or a space, with secrets masked.
        diff: Vec<String>,
        /// It signs in as an OAuth client that the user registered, and whose secret, if any, the client keeps.
        may_lack_secret: bool,
        /// The variables that the wrapped entry reads as empty, as its client did.
        emptied: Vec<String>,
    },
    /// It cannot be wrapped, for this reason.
    Left(&'static str),
}

impl Plan {
    /// How many entries it changes.
    pub fn changes(&self) -> usize {
        self.servers.iter().filter(|(_, outcome)| matches!(outcome, Outcome::Changed { .. })).count()
    }
}

impl ClientConfig {
    pub(super) fn plan(&self, edit: impl Fn(&Entry) -> Edit) -> Plan {
        let (mut servers, mut replacements, mut expected) = (Vec::new(), Vec::new(), Vec::new());
        for entry in &self.entries {
            let mut value = entry.node.value();
            let outcome = match edit(entry) {
                Edit::Same => Outcome::Same,
                Edit::Left(why) => Outcome::Left(why),
                Edit::To(new) => {
                    self.rewrite(entry, &new).map_or_else(Outcome::Left, |(written, changes)| {
                        replacements.extend(changes);
                        value = written;
                        describe(entry, &new, &value)
                    })
                }
            };
            let project = entry.project.as_ref().map(|folder| format!(" (in {})", folder.display()));
            servers.push((format!("{}{}", entry.name, project.unwrap_or_default()), outcome));
            expected.push(value);
        }
        // A mistake in an edit must not cost the user their config.
        let text = document::apply(&self.text, replacements).filter(|text| {
            let entries = sections::entries(&self.path, text);
            entries.is_ok_and(|entries| entries.iter().map(|entry| entry.node.value()).eq(expected))
        });
        if text.is_none() {
            let changed =
                servers.iter_mut().filter(|(_, outcome)| matches!(outcome, Outcome::Changed { .. }));
            changed.for_each(|(_, outcome)| *outcome = Outcome::Left(NOT_EDITABLE));
        }
        Plan { servers, bytes: self.encoding.encode(text.as_ref().unwrap_or(&self.text)) }
    }

    /// Returns the new entry in its client's shape, and the replacements that put it in the text.
    fn rewrite(&self, entry: &Entry, new: &ObjectText) -> Result<(Value, Vec<Replacement>), &'static str> {
        let written = entry.shape.to_written(new).ok_or(UNKNOWN_FORM)?;
        let value = written.value();
        let replacements = match Syntax::of(&self.path) {
            Syntax::Json => vec![(entry.node.span.clone(), written.as_str().into())],
            syntax => document::patch(&self.text, syntax, &entry.node, &value).ok_or(NOT_EDITABLE)?,
        };
        Ok((value, replacements))
    }
}

fn describe(entry: &Entry, new: &ObjectText, written: &Value) -> Outcome {
    let old = entry.text.value();
    let may_lack_secret = remote::url_key(&old).is_some()
        && oauth::read(&old, entry.dialect).is_ok_and(|it| it.client_id.is_some() && it.secret.is_none());
    let emptied =
        entry::unwrap(new).map(|it| server::emptied(&it.value(), entry.dialect)).unwrap_or_default();
    Outcome::Changed { diff: secrets::diff(entry.node.value(), written.clone()), may_lack_secret, emptied }
}
