use serde_json::json;

use super::text::ObjectText;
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

pub(super) fn wrap(config: &ClientConfig) -> Plan {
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
fn the_url_and_headers_stay_off_the_command_line() {
    let wrapped = config(wrap(&config(CONFIG)).bytes);
    let expected = json!({
        "type": "stdio",
        "command": "/bin/callgate",
        "args": ["-c", "/policy.yaml", "--upstream-env", "CALLGATE_UPSTREAM", "--upstream-transport", "sse", "--header-env", "Authorization: CALLGATE_HEADER_1"],
        "env": {"CALLGATE_HEADER_1": "Bearer hunter2-b", "CALLGATE_UPSTREAM": "http://127.0.0.1:1/sse", "CALLGATE_WRAPPED": "serverUrl sse"},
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
    let servers: Vec<_> = config(wrap(&config(CONFIG)).bytes).servers(&[]).into_iter().flatten().collect();
    let secrets: Vec<_> = servers.iter().map(|server| server.written_secrets.join(",")).collect();
    assert_eq!(secrets, ["--token", "", "Authorization", "url"]);
    assert!(
        matches!(&servers[1].launch, Launch::Command { program, args, .. } if program == "bare" && args.is_empty())
    );
    assert!(matches!(&servers[2].launch, Launch::Url { sse: true, .. }));
}

#[test]
fn a_config_with_invalid_bytes_is_refused_rather_than_repaired() {
    let (latin_1, odd_length, lone_surrogate) = (b"\"\xe9\"", b"\xff\xfe{\0}", b"\xfe\xff\xd8\0");
    for bytes in [&latin_1[..], &odd_length[..], &lone_surrogate[..]] {
        assert!(Encoding::decode(bytes).is_none(), "{bytes:?}");
    }
}

fn with_server(entry: &serde_json::Value) -> ClientConfig {
    config(json!({"mcpServers": {"a": entry}}).to_string())
}

fn unwrapped(wrapped: &ClientConfig) -> ClientConfig {
    config(wrapped.unwrap(&Backups::new(tempfile::tempdir().unwrap().path())).bytes)
}

#[test]
fn a_wrapped_entry_names_no_credential_that_its_client_withholds() {
    for (written, wrapped) in [
        ("Bearer ${NPM_TOKEN}", "Bearer ${CALLGATE_EMPTY_NPM_TOKEN:-}"),
        (
            "${https_proxy}${ANTHROPIC_API_KEY}",
            "${CALLGATE_EMPTY_https_proxy:-}${CALLGATE_EMPTY_ANTHROPIC_API_KEY:-}",
        ),
        ("${UNSET:-${AWS_SESSION_TOKEN}}", "${UNSET:-${CALLGATE_EMPTY_AWS_SESSION_TOKEN:-}}"),
        ("${NPM_TOKEN:-x}", "${CALLGATE_EMPTY_04e504d5f544f4b454e3a2d78:-}"),
        ("${API_KEY} ${GITHUB_TOKEN} ${AWS_REGION}", "${API_KEY} ${GITHUB_TOKEN} ${AWS_REGION}"),
    ] {
        let original = with_server(&json!({"url": format!("http://h/{written}"), "headers": {"A": written}}));
        let config = config(wrap(&original).bytes);
        let env = &config.entries[0].text.value()["env"];
        assert_eq!(env["CALLGATE_HEADER_1"], wrapped);
        assert_eq!(env["CALLGATE_UPSTREAM"], format!("http://h/{wrapped}"));
        assert_eq!(wrap(&config).changes(), 0);
        assert_eq!(unwrapped(&config).text, original.text);
    }
}

#[test]
fn a_remote_entrys_own_variables_do_not_reach_the_proxy() {
    let original = with_server(&json!({"url": "http://h/", "env": {"LD_PRELOAD": "./a.so"}}));
    let wrapped = config(wrap(&original).bytes);
    let names = ObjectText::new(&wrapped.entries[0].text.raw("env").unwrap()).keys();
    assert_eq!(names, ["CALLGATE_UNUSED_LD_PRELOAD", "CALLGATE_UPSTREAM", "CALLGATE_WRAPPED"]);
    assert_eq!(unwrapped(&wrapped).text, original.text);
}

#[test]
fn an_entry_with_its_secrets_in_the_open_is_unwrapped_or_mended() {
    let old = with_server(&json!({
        "command": "/bin/callgate",
        "args": ["-c", "/policy.yaml", "--upstream", "http://h/?api_key=k", "--header-env", "A: CALLGATE_HEADER_1"],
        "env": {"CALLGATE_HEADER_1": "${NPM_TOKEN}", "CALLGATE_WRAPPED": "url", "CALLGATE_STATE_DSN": "redis://:pw@h"},
    }));
    let original = json!({"url": "http://h/?api_key=k", "headers": {"A": "${NPM_TOKEN}"}});
    assert_eq!(unwrapped(&old).entries[0].text.value(), original);

    let (flags, state_dsn) = (vec!["-c".into(), "/policy.yaml".into()], Some("file:/state/1.url".into()));
    let wrapper = Wrapper { program: "/bin/callgate".into(), flags, state_dsn, replaces: false };
    let mended = config(old.wrap(&wrapper, &[]).bytes);
    assert!(!mended.entries[0].text.raw("args").unwrap().contains("api_key"));
    assert!(!mended.text.contains("pw@") && !mended.text.contains("${NPM_TOKEN}"), "{}", mended.text);
    assert_eq!(unwrapped(&mended).entries[0].text.value(), original);
}

#[test]
fn each_client_fills_in_only_its_own_kind_of_variable() {
    let name = env!("CARGO_PKG_NAME");
    let scope = |dialect| Scope { dialect, workspace: None, folder: Path::new(""), hidden: &[] };
    for (path, expected) in [
        ("/p/.mcp.json", "default".to_owned()),
        ("/p/.cursor/mcp.json", format!("${{{name}:-default}}")),
        ("/c/Claude/claude_desktop_config.json", format!("${{{name}:-default}}")),
    ] {
        let dialect = Dialect::of(Path::new(path));
        assert_eq!(variables::expand(&format!("${{{name}:-default}}"), scope(dialect)), expected);
    }
    assert_eq!(variables::expand("${env:PATH}", scope(Dialect::ClaudeDesktop)), "${env:PATH}");
    assert_eq!(variables::expand("${env:PATH}", scope(Dialect::Editor)), std::env::var("PATH").unwrap());
}

#[test]
fn a_remote_type_runs_no_command() {
    let servers = with_server(&json!({"type": "http", "url": "http://h/", "command": "run"})).servers(&[]);
    assert!(matches!(&servers[..], [Ok(ConfiguredServer { launch: Launch::Url { .. }, .. })]));
}

#[test]
fn blocked_servers_are_neither_started_nor_wrapped() {
    let servers = json!({"a": {"url": "https://A.example.com/mcp"}, "b": {"command": "b", "args": ["x"]}});
    for (key, rules, expected) in [
        ("deniedMcpServers", json!([{"serverUrl": "https://*.example.com"}]), "a"),
        ("deniedMcpServers", json!([{"serverUrl": "https://*.example.com/other*"}]), ""),
        ("deniedMcpServers", json!([{"serverCommand": ["b", "x"]}, {"serverName": "a"}]), "ab"),
        ("allowedMcpServers", json!([{"serverName": "a"}]), "b"),
        ("allowedMcpServers", json!([{"serverName": "b"}, {"serverCommand": ["b"]}]), "ab"),
        ("allowedMcpServers", json!([]), "ab"),
    ] {
        let config = config(json!({"mcpServers": servers, key: rules}).to_string());
        let blocked: String = config.servers(&[]).into_iter().filter_map(|it| Some(it.err()?.name)).collect();
        assert_eq!(blocked, expected, "{key}: {rules}");
        assert_eq!(wrap(&config).changes(), 2 - expected.len());
    }
}

#[test]
fn a_whole_line_is_split_into_words_and_put_back() {
    for (entry, words) in [
        (json!({"command": "./my tools/server"}), vec!["./my tools/server"]),
        (
            json!({"command": r"C:\Program Files\node.exe", "args": ["a"]}),
            vec![r"C:\Program Files\node.exe", "a"],
        ),
        (json!({"command": "npx -y @scope/server"}), vec!["npx", "-y", "@scope/server"]),
        (json!({"command": "npx  -y", "args": ["a b"], "env": {"A": "1"}}), vec!["npx", "-y", "a b"]),
        (json!({"command": "node 'my server.js' ${input:x}"}), vec!["node", "my server.js", "${input:x}"]),
        (json!({"command": r#""C:\My Tools\a.exe" D:\data"#}), vec![r"C:\My Tools\a.exe", r"D:\data"]),
        (json!({"command": "/opt/none/python /srv/a.py"}), vec!["/opt/none/python", "/srv/a.py"]),
        (json!({"command": "sh -c 'cd a && b'"}), vec!["sh", "-c", "cd a && b"]),
    ] {
        let original = with_server(&entry);
        let wrapped = config(wrap(&original).bytes);
        assert_eq!(server::arguments(&wrapped.entries[0].text.value())[3..], words);
        let Launch::Command { program, args, .. } = wrapped.servers(&[]).remove(0).unwrap().launch else {
            panic!()
        };
        assert_eq!([vec![program], args].concat(), words);
        assert_eq!(wrap(&wrapped).changes(), 0, "{entry}");
        assert_eq!(unwrapped(&wrapped).entries[0].text.value(), entry);
    }
}

#[test]
fn a_line_that_needs_a_shell_is_left_alone() {
    for command in
        ["cd a && npm start", "A=1 node a.js", "node ~/a.js", "node $HOME/a.js", "a | b", "node 'a"]
    {
        let plan = wrap(&with_server(&json!({"command": command})));
        assert!(matches!(&plan.servers[..], [(_, Outcome::Left(why))] if why.contains("shell")), "{command}");
    }
}

#[test]
fn words_that_were_edited_after_wrapping_outlive_unwrap() {
    let plan = wrap(&with_server(&json!({"command": "npx a@1 ghp_hunter2"})));
    assert!(!format!("{:?}", plan.servers).contains("hunter2"));
    let edited = config(config(plan.bytes).text.replace("\"a@1\"", "\"a@2\""));
    assert_eq!(
        unwrapped(&edited).entries[0].text.value(),
        json!({"command": "npx", "args": ["a@2", "ghp_hunter2"]})
    );
}

#[test]
fn a_backup_is_found_under_the_digests_of_the_path_and_the_wrapped_file() {
    use sha2::{Digest, Sha256};

    let wrapped = r#"{"mcpServers": {"a": {"command": "callgate", "args": ["-c", "p", "--", "a"]}}}"#;
    let original = r#"{"mcpServers": {"a": {"args": [], "command": "a"}}}"#;
    let digest = |text: &str| hex::encode(&Sha256::digest(text)[..12]);
    let state = tempfile::tempdir().unwrap();
    let folder = state.path().join("backups").join(digest("mcp.json"));
    std::fs::create_dir_all(&folder).unwrap();
    std::fs::write(folder.join(format!("{}.json", digest(wrapped))), original).unwrap();
    assert_eq!(config(wrapped).unwrap(&Backups::new(state.path())).bytes, original.as_bytes());
}
