//! Tells which tools of newly wrapped servers an existing policy does not let through.

use anstyle::Style;
use anyhow::Result;
use callgate_catalog::clients::{ClientConfig, Outcome, Plan};
use callgate_mcp::{ItemKind, shorten};
use callgate_policy::{Caller, Code, Item, Policy, Trace};

use super::{scan, warn};
use crate::commands::consent::Selection;
use crate::state::StateArgs;
use crate::terminal::{paint, say};

const MAX_NAMES_BYTES: usize = 1000;

/// Starts no server unless the policy denies what it does not list.
pub(super) async fn report(
    policy: &Policy,
    configs: &[ClientConfig],
    plans: &[Plan],
    has_consent: bool,
    state: &StateArgs,
) -> Result<()> {
    // A name that no policy lists.
    if !is_unlisted(policy, "\0") {
        return Ok(());
    }
    let mut selection = Selection::hiding(policy.secret_variables());
    for (config, plan) in configs.iter().zip(plans) {
        selection.add(config, has_consent, |name| is_changed(name, plan));
    }
    let mut records = scan(&selection, state).await;
    for record in &mut records {
        record.tools.retain(|tool| is_unlisted(policy, &tool.name));
    }
    records.retain(|record| !record.tools.is_empty());
    for record in &records {
        let names: Vec<_> = record.tools.iter().map(|tool| tool.name.as_str()).collect();
        warn(&format!(
            "the policy does not list these tools of {}, so they are DENIED: {}",
            record.server.name,
            shorten(&names.join(", "), MAX_NAMES_BYTES)
        ));
    }
    if !records.is_empty() {
        say!("\nTo let them through, merge these entries into the policy:\n")?;
        for line in
            callgate_catalog::recommend(&records).lines().skip_while(|line| !line.starts_with("tools:"))
        {
            say!("{}", paint(Style::new(), line))?;
        }
    }
    Ok(())
}

fn is_changed(server: &str, plan: &Plan) -> bool {
    let in_project = format!("{server} (in ");
    plan.servers.iter().any(|(name, outcome)| {
        matches!(outcome, Outcome::Changed { .. }) && (name == server || name.starts_with(&in_project))
    })
}

fn is_unlisted(policy: &Policy, tool: &str) -> bool {
    let item = Item { kind: ItemKind::Tool, name: tool, server: None };
    let admission = policy.admit(item, &Caller::anonymous(), &mut Trace::off());
    matches!(admission, callgate_policy::Outcome::Deny(denial) if denial.code == Code::Unlisted)
}
