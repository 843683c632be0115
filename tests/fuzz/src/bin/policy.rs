//! A file gives a policy that judges calls, or problems that are safe to print.
//!
//! The input is the file, and optionally a line `#call` with the call's arguments after it. Their `uri` is
//! also judged as a resource.
#![no_main]

use callgate_mcp::{ItemKind, Json, Operation};
use callgate_policy::{Access, Call, Caller, Category, Item, Outcome, Policy, Problems, Trace};

const MARK: &[u8] = b"\n#call\n";

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (file, arguments) = match bytes.windows(MARK.len()).position(|window| window == MARK) {
        Some(at) => (&bytes[..at], &bytes[at + MARK.len()..]),
        None => (bytes, &b"{}"[..]),
    };
    match Policy::parse("policy.yaml", file) {
        Ok(policy) => judge(&policy, arguments),
        Err(problems) => render(&problems),
    }
});

fn render(problems: &Problems) {
    assert!(!problems.is_empty());
    let report = problems.render(false);
    assert!(!report.contains(|c: char| c.is_control() && c != '\n'), "{report:?}");
    for problem in problems.iter() {
        assert!(!problem.to_string().contains(char::is_control), "{problem:?}");
    }
}

fn judge(policy: &Policy, arguments: &[u8]) {
    let Ok(arguments) = Json::parse(arguments) else { return };
    let uri = arguments.get("uri").and_then(|uri| Some(uri.as_str()?.into_owned())).unwrap_or_default();
    let claims = Json::object([("team", "red".into())]);
    let ann = Caller { id: "ann".into(), groups: vec!["finance".into()], claims };
    for (kind, name, caller, category) in [
        (ItemKind::Tool, "pay", &ann, None),
        (ItemKind::Tool, "shop__pay", &Caller::anonymous(), Some(Category::Financial)),
        (ItemKind::Prompt, "pay", &ann, None),
        (ItemKind::Resource, uri.as_str(), &ann, None),
        (ItemKind::Method, "shop/pay", &ann, None),
    ] {
        let arguments = if kind == ItemKind::Resource { Json::empty_object() } else { arguments.clone() };
        let Ok(sent) = Operation::new(kind, name, arguments) else { continue };
        let item = Item { kind, name, server: None };
        let call = Call { item, arguments: sent.arguments(), caller, session: "s1", category, time_ms: 0 };
        let decide = |mut trace| (policy.admit(item, caller, &mut trace), policy.judge(&call, &mut trace));
        let decided = decide(Trace::off());
        // `callgate check` traces and the proxy does not, yet they must agree.
        assert_eq!(decide(Trace::on()), decided);
        if decided.0 == Outcome::Allow && decided.1.outcome == Outcome::Allow {
            assert_ne!(policy.access(item, caller), Access::Denied, "a list would hide what is allowed");
        }
    }
}
