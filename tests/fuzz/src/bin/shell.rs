//! shell-guard answers any text, and no text hides a forbidden command on the next line. Nothing is run.
#![no_main]

use std::sync::LazyLock;

use callgate_sdk::{Call, json};
use shell_guard::{Settings, evaluate};

static SETTINGS: LazyLock<[Settings; 2]> = LazyLock::new(|| {
    [
        json!({"allow": ["ls", "cat", "echo", "git status", "env", "xargs", "find", "sh", "timeout"]}),
        json!({"deny": ["rm", "git push", "git reset --hard"], "protect": ["/srv/policy.yaml"]}),
    ]
    .map(|written| serde_json::from_value(written).expect("settings"))
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(command) = str::from_utf8(bytes) else { return };
    for settings in SETTINGS.iter() {
        let judge = |command: &str| evaluate(&Call::new("run", json!({"command": command})), settings);
        let verdict = judge(command);
        if verdict.is_allowed() {
            // Two line breaks, because a backslash at the end would swallow one.
            assert!(!judge(&format!("{command}\n\nrm x")).is_allowed(), "{command:?} hides what follows");
        } else {
            assert!(verdict.reason().is_some_and(|reason| !reason.is_empty()));
        }
    }
});
