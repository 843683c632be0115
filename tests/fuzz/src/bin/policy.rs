//! A file gives a policy that judges calls, or problems that are safe to print.
//!
//! The input is the file, and optionally a line `#call` with the call's arguments after it.
#![no_main]

use callgate_mcp::{Json, ToolCall};
use callgate_policy::{Call, Caller, Category, Policy, Problems, Trace};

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
    let Some(sent) = Json::parse(arguments).ok().and_then(|json| ToolCall::new("pay", json).ok()) else {
        return;
    };
    let claims = Json::object([("team", "red".into())]);
    let ann = Caller { id: "ann".into(), groups: vec!["finance".into()], claims };
    for (tool, caller, category) in
        [("pay", &ann, None), ("shop__pay", &Caller::anonymous(), Some(Category::Financial))]
    {
        let call = Call { tool, arguments: sent.arguments(), caller, session: "s1", category };
        let decide = |mut trace| (policy.admit(tool, caller, &mut trace), policy.judge(&call, &mut trace));
        // `callgate check` traces and the proxy does not, yet they must agree.
        assert_eq!(decide(Trace::on()), decide(Trace::off()));
    }
}
