use serde_json::json;

use super::*;
use crate::Launch;

const CONFIG: &str = r#"{
	// mine
	"servers": {
		"files": {
			"command": "files", // the program
			"args": [
				"--token",
				"hunter2-a", // keep
				"${input:root}",
			],
			"unknown": 1.50
		},
		"bare": {"command": "bare"},
		"web": {
			"type": "sse",
			"serverUrl": "http://127.0.0.1:1/sse",
			"headers": {
				// rotated monthly
				"Authorization": "Bearer hunter2-b"
			}
		}
	},
	"projects": {"/p": {"mcpServers": {"open": {"url": "http://127.0.0.1:1/?key=hunter2-c"}}}}
}"#;

fn config(bytes: impl Into<Vec<u8>>) -> ClientConfig {
    ClientConfig::parse(Path::new("mcp.json"), bytes.into()).unwrap()
}

fn wrap(config: &ClientConfig) -> Plan {
    let flags = vec!["-c".into(), "/policy.yaml".into()];
    config.wrap(&Wrapper { program: "/bin/callgate".into(), flags, state_dsn: None, replaces: true }, &[])
}

#[test]
fn a_wrap_is_undone_exactly_even_with_no_backup() {
    let empty = tempfile::tempdir().unwrap();
    for encoding in [Encoding::Utf8, Encoding::Utf8WithMark, Encoding::Utf16Little, Encoding::Utf16Big] {
        let original = encoding.encode(&CONFIG.replace('\n', "\r\n"));
        let plan = wrap(&config(original.clone()));
        assert_eq!(plan.changes(), 4);
        let wrapped = config(plan.bytes);
        assert_eq!(wrapped.text.matches('\n').count(), wrapped.text.matches("\r\n").count());
        assert_eq!(wrap(&wrapped).changes(), 0);
        let undone = config(wrapped.unwrap(&Backups::new(empty.path())).bytes);
        assert_eq!(undone.text, CONFIG.replace('\n', "\r\n"));
        assert_eq!(undone.bytes, original);
    }
}

#[test]
fn headers_stay_off_the_command_line() {
    let wrapped = config(wrap(&config(CONFIG)).bytes);
    let expected = json!({
        "type": "stdio",
        "command": "/bin/callgate",
        "args": ["-c", "/policy.yaml", "--upstream", "http://127.0.0.1:1/sse", "--header-env", "Authorization: CALLGATE_HEADER_1"],
        "env": {"CALLGATE_HEADER_1": "Bearer hunter2-b", "CALLGATE_WRAPPED": "serverUrl sse"},
    });
    assert_eq!(wrapped.entries[2].text.value(), expected);
}

#[test]
fn the_diff_shows_no_secret() {
    let shown = format!("{:?}", wrap(&config(CONFIG)).servers);
    assert!(shown.contains("${input:root}") && !shown.contains("hunter2"), "{shown}");
}

#[test]
fn a_wrapped_entry_is_reported_as_its_server() {
    let servers = config(wrap(&config(CONFIG)).bytes).servers();
    let secrets: Vec<_> = servers.iter().map(|server| server.written_secrets.join(",")).collect();
    assert_eq!(secrets, ["--token", "", "Authorization", "url"]);
    assert!(
        matches!(&servers[1].launch, Launch::Command { program, args, .. } if program == "bare" && args.is_empty())
    );
    assert!(matches!(&servers[2].launch, Launch::Url { sse: true, .. }));
}

#[test]
fn a_server_with_oauth_is_left_alone() {
    let plan = wrap(&config(r#"{"mcp": {"servers": {"a": {"url": "http://127.0.0.1:1", "oauth": {}}}}}"#));
    assert!(matches!(&plan.servers[..], [(_, Outcome::Left(why))] if why.contains("OAuth")));
}

#[test]
fn a_config_with_invalid_bytes_is_refused_rather_than_repaired() {
    let (latin_1, odd_length, lone_surrogate) = (b"\"\xe9\"", b"\xff\xfe{\0}", b"\xfe\xff\xd8\0");
    for bytes in [&latin_1[..], &odd_length[..], &lone_surrogate[..]] {
        assert!(Encoding::decode(bytes).is_none(), "{bytes:?}");
    }
}
