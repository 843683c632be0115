//! A verdict that is accepted says what the plugin wrote, and uses only what was granted.
#![no_main]

use callgate_fuzz::{Tree, assert_one_line_of_json};
use callgate_mcp::{ItemKind, Json};
use callgate_policy::{
    Call, Caller, Decision, Grant, Item, Stage, Verdict, accepts_settings, plugin_charges,
};

const GRANTS: [Grant; 4] = [Grant::RewriteArguments, Grant::RewriteResult, Grant::Limits, Grant::State];

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if accepts_settings(bytes.to_vec()).is_ok() {
        assert_eq!(Tree::sent(bytes), Tree::Object([].into()));
    }
    for stage in [Stage::Evaluate, Stage::Inspect] {
        for grants in GRANTS.chunks(1).chain([&[][..], &GRANTS]) {
            if let Ok(verdict) = Verdict::parse(bytes.to_vec(), stage, grants) {
                check(&verdict, bytes, stage, grants);
            }
        }
    }
});

fn check(verdict: &Verdict, bytes: &[u8], stage: Stage, grants: &[Grant]) {
    let Verdict { arguments, result, limits, state, .. } = verdict;
    for (part, grant) in [arguments, result, limits, state].into_iter().zip(GRANTS) {
        assert!(part.is_none() || grants.contains(&grant), "{grant:?} was not granted");
        part.iter().for_each(assert_one_line_of_json);
    }
    match stage {
        Stage::Evaluate => {
            assert!(result.is_none());
            let word = match verdict.decision {
                Decision::Allow => "allow",
                Decision::Deny => "deny",
                Decision::RequireApproval => "require_approval",
            };
            let written = Tree::sent(bytes);
            assert_eq!(written.at(&["decision"]), Some(&Tree::String(word.into())));
        }
        Stage::Inspect => {
            assert!(arguments.is_none() && limits.is_none());
            assert_ne!(verdict.decision, Decision::RequireApproval);
        }
    }
    if let Some(limits) = limits {
        let (arguments, caller) = (&Json::empty_object(), &Caller::anonymous());
        let item = Item { kind: ItemKind::Tool, name: "pay", server: None };
        let call = Call { item, arguments, caller, session: "s1", category: None, time_ms: 0 };
        if let Ok(charges) = plugin_charges("plugin", limits, &call, false) {
            assert_eq!(charges.len(), limits.elements().count());
            assert!(charges.iter().all(|charge| charge.max > 0));
        }
    }
}
