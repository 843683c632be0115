//! A Callgate plugin. Edit `evaluate`, then run `callgate plugin build`.

use callgate_sdk::{Call, Description, NoSettings, Verdict};

callgate_sdk::plugin!(evaluate, describe = describe);

/// Judges one call. To take settings, replace `NoSettings` with a type that derives `Deserialize`.
fn evaluate(call: &Call, _settings: &NoSettings) -> Verdict {
    match call.strings("command") {
        Ok(commands) if commands.iter().any(|command| command.contains("rm -rf")) => {
            Verdict::deny("`rm -rf` is not allowed")
        }
        Ok(_) => Verdict::allow(),
        Err(error) => Verdict::deny(error),
    }
}

fn describe() -> Description {
    Description::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"))
}

#[cfg(test)]
mod tests {
    use callgate_sdk::json;

    use super::*;

    #[test]
    fn denies_only_a_recursive_delete() {
        let run = |command: &str| evaluate(&Call::new("run", json!({"command": command})), &NoSettings {});
        assert!(run("ls").is_allowed());
        assert!(!run("rm -rf build").is_allowed());
    }
}
