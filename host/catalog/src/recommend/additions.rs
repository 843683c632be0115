//! What an existing policy needs for more servers.

use std::collections::HashSet;

use callgate_mcp::ItemKind;
use callgate_policy::{Caller, Code, Item, Outcome, PluginSource, Policy, Trace};

use super::entry::Entry;
use super::{Seen, entries, guards, tool_groups};
use crate::advice::Handling;
use crate::record::Record;

/// Paragraphs for a policy's `tools` and `plugins`, indented by two spaces.
pub(crate) struct Additions {
    pub(crate) tools: Vec<String>,
    pub(crate) plugins: Vec<String>,
}

/// Whether the tool is denied only because no entry lists it.
pub fn is_unlisted(policy: &Policy, tool: &str) -> bool {
    matches!(admit(policy, tool), Outcome::Deny(denial) if denial.code == Code::Unlisted)
}

/// Lists the tools whose names were never seen, and tightens a listed name that now stands for a riskier tool too.
pub(crate) fn additions(records: &[Record], policy: &Policy, seen: &mut Seen) -> Additions {
    let earlier = seen.clone();
    let fresh = see(records, seen);
    let (mut listed, mut guarded) = (Vec::new(), Vec::new());
    for mut entry in entries(records).into_iter().filter(|entry| fresh.contains(entry.name())) {
        let name = entry.name();
        if is_unlisted(policy, name) && !earlier.has_name(name) {
            listed.push(entry);
        } else if matches!(admit(policy, name), Outcome::Allow) {
            entry.takes_command &= !has_guard(policy, "shell-guard", name);
            // An entry that the user wrote before the tool was ever scanned is their decision on it.
            match second_key(&entry).filter(|_| earlier.has_name(name) && entry.can_hold()) {
                Some(key) => {
                    entry.key = key;
                    listed.push(entry);
                }
                None if entry.handling != Handling::Read => guarded.push(entry),
                None => {}
            }
        }
    }
    let tools = tool_groups(&listed);
    guarded.extend(listed);
    let plugins = if guarded.is_empty() { Vec::new() } else { guards::entries(&guarded, policy.plugins()) };
    Additions { tools, plugins }
}

/// Notes the advice for every tool, and returns the names for which any of it is new.
pub(super) fn see<'a>(records: &'a [Record], seen: &mut Seen) -> HashSet<&'a str> {
    let mut fresh = HashSet::new();
    for record in records {
        for entry in record.tools.iter().filter_map(|tool| Entry::new(0, record, tool)) {
            let advice = format!("{} {} {}", entry.takes_command, entry.takes_sql, entry.lines().concat());
            fresh.extend(seen.insert(entry.name(), &advice).then(|| entry.name()));
        }
    }
    fresh
}

/// A glob that matches only this name. Every entry that matches applies, so the first one can stay as it is.
fn second_key(entry: &Entry<'_>) -> Option<String> {
    let (first, rest) = entry.name().split_at_checked(1).filter(|_| entry.key == entry.name())?;
    Some(format!("\"[{first}]{rest}\""))
}

fn has_guard(policy: &Policy, guard: &str, tool: &str) -> bool {
    policy.plugins().iter().any(|plugin| {
        matches!(&plugin.source, PluginSource::Builtin(name) if name == guard)
            && plugin.covers(ItemKind::Tool, tool)
    })
}

fn admit(policy: &Policy, tool: &str) -> Outcome {
    let item = Item { kind: ItemKind::Tool, name: tool, server: None };
    policy.admit(item, &Caller::anonymous(), &mut Trace::off())
}
