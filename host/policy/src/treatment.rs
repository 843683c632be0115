//! What a policy does to a tool, in a few words.

use callgate_mcp::{ItemKind, merged_name};

use crate::call::Item;
use crate::caller::Caller;
use crate::category::Category;
use crate::judge::{Code, Outcome};
use crate::policy::{Action, Mode, Policy};
use crate::trace::Trace;

impl Policy {
    /// Sums up how an anonymous call of `tool` is treated. `server` counts only in a file with `servers`.
    pub fn treatment(&self, server: &str, tool: &str, category: Category) -> String {
        let name = match self.servers().iter().find(|spec| spec.alias == server) {
            Some(spec) => merged_name::join(spec.alias.as_str(), tool),
            None if self.has_servers() => return "not among the policy's servers".into(),
            None => tool.to_owned(),
        };
        let item = Item { kind: ItemKind::Tool, name: &name, server: self.has_servers().then_some(server) };
        let caller = Caller::anonymous();
        let mut held = match self.admit(item, &caller, &mut Trace::default()) {
            Outcome::Allow => false,
            Outcome::Deny(denial) if denial.code == Code::NeedsApproval => true,
            Outcome::Deny(denial) if denial.code == Code::Hidden => return "hidden".into(),
            Outcome::Deny(_) => return "denied (not listed)".into(),
        };
        let (mut notes, mut conditional, mut personal) = (Vec::new(), false, false);
        for (_, entry) in self.entries_for(item, None, Some(category)) {
            for rule in entry.rules.iter().filter(|rule| rule.mode == Mode::Enforce) {
                personal |= !entry.audience.is_everyone() || !rule.audience.is_everyone();
                if !entry.audience.includes(&caller) || !rule.audience.includes(&caller) {
                    continue;
                }
                notes.extend(rule.limits.iter().map(|limit| limit.summary.clone()));
                match rule.action {
                    _ if rule.when.is_some() || rule.conditions.is_some() => conditional = true,
                    Action::Deny if personal => return "denied; depends on the caller".into(),
                    Action::Deny => return "denied".into(),
                    Action::RequireApproval => held = true,
                    Action::Allow => {}
                }
            }
        }
        notes.extend(conditional.then(|| "has conditions".to_owned()));
        notes.extend(personal.then(|| "depends on the caller".to_owned()));
        let plugins = self.plugins.iter().filter(|spec| {
            spec.mode == Mode::Enforce && spec.is_for(&caller) && spec.covers(item.kind, &name)
        });
        notes.extend(plugins.map(|spec| format!("judged by {}", spec.name)));
        notes.insert(0, if held { "needs approval" } else { "allowed" }.to_owned());
        notes.join("; ")
    }
}
