//! Each client's own format.

use serde_json::{Value, json};

use super::tests::wrap;
use super::*;
use crate::Launch;

const CODEX: &str = r#"# café
model = "o3"

[mcp_servers.files] # mine
command = 'npx'   # the runner
args = [
  "-y", # quiet
  "files",
]
enabled_tools = ["read"]

[mcp_servers.files.env]
TOKEN = "hunter2-a"

[mcp_servers."my web"]
url = "http://127.0.0.1:1/mcp" # staging

[mcp_servers."my web".http_headers]
# rotated monthly
X-Key = "hunter2-b"

[mcp_servers]
inline = { command = "bare", cwd = "/" }
dotted.command = "bare"
dotted.env.A = "1""#;

const GOOSE: &str = r#"# café ☕
extensions:
  developer: {type: builtin, name: developer, enabled: true}
  files:
    description: |
      Les fichiers, déjà.
    cmd: npx # the runner
    args:
    - -y # quiet
    - 'it''s' # a "quote"
    envs: {TOKEN: hunter2-a}
    type: stdio
  flow: {type: stdio, cmd: "bare", args: [a, 8080]}
  web:
    type: streamable_http
    uri: http://127.0.0.1:1/mcp
    headers:
      # rotated monthly
      X-Key: hunter2-b
    timeout:
GOOSE_MODE: auto
"#;

const OPENCODE: &str = r#"{
  "mcp": {
    // mine
    "files": {"type": "local", "command": ["npx", "-y", "files"], "environment": {"TOKEN": "hunter2-a"}},
    "web": {"type": "remote", "url": "http://127.0.0.1:1/mcp", "headers": {"X-Key": "hunter2-b"}, "oauth": false},
  }
}"#;

const ZED: &str = r#"{"theme": "One", "context_servers": {
  "files": {"command": "npx", "args": []}, // mine
  "nested": {"command": {"path": "npx", "args": ["files"], "env": {"TOKEN": "hunter2-a"}}, "settings": {}},
  "web": {"url": "http://127.0.0.1:1/mcp", "headers": {"X-Key": "hunter2-b"}}
}}"#;

const CLINE: &str = r#"{"mcpServers": {
  "files": {"transport": {"type": "stdio", "command": "npx", "args": ["files"]}, "autoApprove": []},
  "web": {"transport": {"type": "sse", "url": "http://127.0.0.1:1/sse"}},
  "flat": {"transportType": "http", "url": "http://127.0.0.1:1/mcp"}
}}"#;

const GEMINI: &str =
    r#"{"mcp": {"excluded": []}, "mcpServers": {"web": {"httpUrl": "http://127.0.0.1:1/$PART"}}}"#;
const DEVIN: &str = r#"{"mcpServers": {"web": {"url": "http://127.0.0.1:1/sse", "transport": "sse"}}}"#;
const TOP_LEVEL: &str =
    r#"{"files": {"command": "npx"}, "web": {"type": "http", "url": "http://127.0.0.1:1"}}"#;

fn open(path: &str, text: &str) -> Result<ClientConfig, ClientError> {
    ClientConfig::parse(Path::new(path), text.into())
}

fn wrapped(path: &str, text: &str) -> ClientConfig {
    ClientConfig::parse(Path::new(path), wrap(&open(path, text).unwrap()).bytes).unwrap()
}

fn unwrapped(config: &ClientConfig) -> ClientConfig {
    let plan = config.unwrap(&Backups::new(tempfile::tempdir().unwrap().path()));
    ClientConfig::parse(&config.path, plan.bytes).unwrap()
}

fn entry(config: &ClientConfig, name: &str) -> Value {
    config.entries.iter().find(|entry| entry.name == name).unwrap().whole.clone()
}

fn launches(config: &ClientConfig) -> Vec<Launch> {
    config.servers(&[]).into_iter().map(|server| server.unwrap().launch).collect()
}

#[test]
fn every_format_is_wrapped_and_restored_exactly_with_no_backup() {
    for (path, text, servers) in [
        ("/p/.codex/config.toml", CODEX, 4),
        ("/c/goose/config.yaml", GOOSE, 3),
        ("/p/opencode.jsonc", OPENCODE, 2),
        ("/p/.zed/settings.json", ZED, 3),
        ("/c/cline_mcp_settings.json", CLINE, 3),
        ("/p/.gemini/settings.json", GEMINI, 1),
        ("/c/devin/mcp_config.json", DEVIN, 1),
        ("/p/servers.json", TOP_LEVEL, 2),
    ] {
        for text in [text.to_owned(), text.replace('\n', "\r\n")] {
            let (original, wrapped) = (open(path, &text).unwrap(), wrapped(path, &text));
            let plan = wrap(&original);
            assert_eq!(plan.changes(), servers, "{path}: {:?}", plan.servers);
            assert!(!format!("{:?}", plan.servers).contains("hunter2"), "{:?}", plan.servers);
            for comment in ["# mine", "// mine", "# the runner", "# quiet", "# rotated monthly", "# staging"]
            {
                assert_eq!(wrapped.text.contains(comment), text.contains(comment), "{}", wrapped.text);
            }
            assert!(
                !text.contains('\r') || !wrapped.text.replace("\r\n", "").contains('\n'),
                "{}",
                wrapped.text
            );
            assert_eq!(launches(&wrapped), launches(&original), "{path}");
            assert_eq!(wrap(&wrapped).changes(), 0, "{path}");
            assert_eq!(unwrapped(&wrapped).text, text);
        }
    }
}

#[test]
fn a_wrapped_entry_has_its_clients_own_keys() {
    let args = [
        "-c",
        "/policy.yaml",
        "--upstream-env",
        "CALLGATE_UPSTREAM",
        "--header-env",
        "X-Key: CALLGATE_HEADER_1",
    ];
    let env = |was| json!({"CALLGATE_HEADER_1": "hunter2-b", "CALLGATE_UPSTREAM": "http://127.0.0.1:1/mcp", "CALLGATE_WRAPPED": was});
    let codex = json!({"command": "/bin/callgate", "args": args, "env": env("url")});
    assert_eq!(entry(&wrapped("a.toml", CODEX), "my web"), codex);
    let envs = env("url streamable_http");
    let goose = json!({"type": "stdio", "cmd": "/bin/callgate", "args": args, "envs": envs, "timeout": null});
    assert_eq!(entry(&wrapped("a.yaml", GOOSE), "web"), goose);
    let command = [&["/bin/callgate"][..], &args].concat();
    let opencode = json!({"type": "local", "command": command, "environment": env("url remote oauth=false")});
    assert_eq!(entry(&wrapped("a.json", OPENCODE), "web"), opencode);
    assert_eq!(entry(&wrapped("a.json", ZED), "nested")["command"]["path"], "/bin/callgate");
    assert_eq!(entry(&wrapped("a.json", CLINE), "web")["transport"]["type"], "stdio");
    let devin = entry(&wrapped("a.json", DEVIN), "web");
    assert_eq!((&devin["transport"], &devin["args"][5]), (&json!("stdio"), &json!("sse")));
}

#[test]
fn the_proxy_fills_in_the_variables_that_codex_and_goose_would() {
    let codex = "[mcp_servers.a]\nurl = 'http://h/'\nbearer_token_env_var = 'T' # mine\nhttp_headers.B = 'b'\n\
        [mcp_servers.a.env_http_headers]\nC = 'PATH'\n";
    let goose = "extensions:\n  a:\n    type: sse\n    uri: http://h/$PART\n    envs:\n      PART: x\n      OTHER: y\n    \
        env_keys: [T, U]\n    headers:\n      A: Bearer ${T} ${HOME}\n";
    for (path, text, names) in [("a.toml", codex, ["PATH", "T"]), ("a.yaml", goose, ["T", "PART"])] {
        let (original, wrapped) = (open(path, text).unwrap(), wrapped(path, text));
        let args = server::arguments(&entry(&wrapped, "a"));
        let filled: Vec<_> = args.windows(2).filter(|it| it[0] == "--fill-env").map(|it| &it[1]).collect();
        assert_eq!(filled, names, "{}", wrapped.text);
        assert_eq!(wrap(&wrapped).changes(), 0, "{}", wrapped.text);
        assert_eq!(entry(&unwrapped(&wrapped), "a"), entry(&original, "a"));
        assert_eq!(wrapped.text.contains("# mine"), text.contains("# mine"));
    }
    assert_eq!(entry(&wrapped("a.toml", codex), "a")["env_vars"], json!(["PATH", "T"]));
    let server = open("a.yaml", goose).unwrap().servers(&["T".into()]).remove(0).unwrap();
    let headers = vec![("A".into(), "Bearer ${T} ${HOME}".into())];
    assert_eq!(server.launch, Launch::Url { url: "http://h/x".into(), headers, sse: true });
    assert_eq!(server.unfilled, ["T"]);
}

#[test]
fn gemini_and_opencode_have_their_own_references() {
    let (folder, path) = (tempfile::tempdir().unwrap(), std::env::var("PATH").unwrap());
    std::fs::write(folder.path().join("key"), "k\n").unwrap();
    let expand = |text, dialect| {
        variables::expand(text, Scope { dialect, workspace: None, folder: folder.path(), hidden: &[] })
    };
    assert_eq!(expand("$PATH ${PATH} a$no_such$", Dialect::Gemini), format!("{path} {path} a$no_such$"));
    assert_eq!(expand("{env:PATH} {file:key} ${PATH}", Dialect::Opencode), format!("{path} k ${{PATH}}"));
}

#[test]
fn a_file_that_is_not_understood_is_an_error() {
    for (path, text, cause) in [
        (
            "a.json",
            r#"{"name": "a", "repository": {"type": "git", "url": "https://h/"}}"#,
            "does not know its format",
        ),
        ("/p/.mcp.json", r#"{"tools": {"a": {"command": "a"}}}"#, "does not know its format"),
        ("a.json", r#"{"mcpServers": [{"command": "a"}]}"#, "not an object"),
        ("a.json", r#"{"mcpServers": {"a": "npx a"}}"#, "not an object"),
        ("a.json", r#"{"mcp": [{"command": "a"}]}"#, "not an object"),
        ("claude_desktop_config.json", r#"{"mcpservers": {"a": {"command": "a"}}}"#, "mcpservers"),
        ("/p/.codex/config.toml", "[mcp-servers.a]\ncommand = 'a'", "mcp-servers"),
        ("a.toml", "[package]\nname = 'a'", "does not know its format"),
        ("a.toml", "\ntoken = hunter2", "line 2"),
        ("a.yaml", "mcpServers:\n- command: a", "not an object"),
        ("a.yaml", "extensions: {}\n---\nextensions: {}", "more than one"),
        ("a.yaml", "extensions: {}\nextensions: {}", "twice"),
        ("a.yaml", &format!("a: &a [{}]\nb: [{}]", "x,".repeat(999), "*a,".repeat(999)), "1 MiB"),
        ("a.yaml", &"- ".repeat(100), "deep"),
    ] {
        let error = open(path, text).err().unwrap().to_string();
        assert!(error.contains(cause) && !error.contains("hunter2"), "{text}: {error}");
    }
}

#[test]
fn a_clients_settings_may_have_no_servers() {
    for (path, text) in [
        ("/p/.vscode/settings.json", r#"{"editor.tabSize": 2}"#),
        ("/p/.codex/config.toml", "model = 'o3'"),
        ("/c/goose/config.yaml", "GOOSE_MODE: auto\nextensions:\n"),
        ("a.json", r#"{"mcpServers": {"//": "none yet"}}"#),
        ("a.json", "{}"),
        ("a.yaml", "# nothing"),
    ] {
        assert!(open(path, text).unwrap().entries.is_empty(), "{text}");
    }
}

#[test]
fn each_clients_oauth_settings_become_flags_and_come_back() {
    let json = |members: &str| format!(r#"{{"mcpServers": {{"a": {{"url": "http://h", {members}}}}}}}"#);
    for (path, text, flags) in [
        (".mcp.json", json(r#""oauth": {}"#), ""),
        (
            ".mcp.json",
            json(r#""oauth": {"clientId": "b", "callbackPort": 8080, "scopes": "c d"}"#),
            "--oauth-client-id b --oauth-redirect-uri http://localhost:8080/callback --oauth-scope c --oauth-scope d",
        ),
        (
            ".mcp.json",
            json(r#""oauth": {"authServerMetadataUrl": "https://i/t/.well-known/openid-configuration"}"#),
            "--oauth-issuer https://i/t",
        ),
        (
            ".mcp.json",
            json(r#""oauth": {"scopes": "${ANTHROPIC_API_KEY}"}"#),
            "--oauth-scope ${CALLGATE_EMPTY_ANTHROPIC_API_KEY:-}",
        ),
        (
            ".cursor/mcp.json",
            json(r#""auth": {"CLIENT_ID": "b", "CLIENT_SECRET": "hunter2", "issuer": "https://i"}"#),
            "--oauth-client-id b --oauth-client-secret-env CALLGATE_OAUTH_CLIENT_SECRET --oauth-issuer https://i \
             --oauth-redirect-uri http://localhost:8787/callback",
        ),
        (
            ".codex/config.toml",
            "[mcp_servers.a]\nurl = 'http://h'\nscopes = ['c']\n\n[mcp_servers.a.oauth]\nclient_id = 'b'\n"
                .into(),
            "--oauth-client-id b --oauth-scope c",
        ),
    ] {
        let (original, config) = (open(path, &text).unwrap(), wrapped(path, &text));
        let entry = config.entries[0].text.value();
        let args: Vec<_> =
            entry["args"].as_array().unwrap().iter().map(|arg| arg.as_str().unwrap()).collect();
        assert_eq!(args[4..].join(" "), flags);
        assert!(!super::oauth::is_in(&entry), "{entry}");
        assert!(!format!("{:?}", wrap(&original).servers).contains("hunter2"));
        assert_eq!(wrap(&config).changes(), 0);

        let no_backups = tempfile::tempdir().unwrap();
        let restored = String::from_utf8(config.unwrap(&Backups::new(no_backups.path())).bytes).unwrap();
        assert_eq!(open(path, &restored).unwrap().entries[0].text.value(), original.entries[0].text.value());
    }
}

#[test]
fn an_entry_that_the_proxy_would_break_is_left_alone() {
    for (path, text, cause) in [
        ("a.yaml", "extensions:\n  a: {cmd: a, args: &shared [x]}\nother: *shared", "anchors"),
        ("a.yaml", "extensions:\n  a: {uri: 'http://h', socket: /s}", "socket"),
        ("a.toml", "[mcp_servers.a]\nurl = 'http://h'\nauth = 'chatgpt'", "OAuth"),
        ("a.json", r#"{"mcpServers": {"a": {"url": "http://h", "oauth": {"audiences": ["b"]}}}}"#, "OAuth"),
        (
            "a.json",
            r#"{"mcpServers": {"a": {"url": "http://h", "oauth": {"redirectUri": "app://b"}}}}"#,
            "redirect",
        ),
        (
            "a.json",
            r#"{"mcpServers": {"a": {"url": "http://h", "auth": {"CLIENT_ID": "b", "CLIENT_SECRET": "c"}}}}"#,
            "add `issuer`",
        ),
        ("a.json", r#"{"context_servers": {"a": {"settings": {}}}}"#, "extension"),
        (
            "a.json",
            r#"{"context_servers": {"a": {"command": "a", "args": [], "remote": true}}}"#,
            "another machine",
        ),
        ("a.json", r#"{"mcpServers": {"a": {"transport": {"url": "http://h"}, "oauth": {}}}}"#, "OAuth"),
    ] {
        let plan = wrap(&open(path, text).unwrap());
        assert!(
            matches!(&plan.servers[..], [(_, Outcome::Left(why))] if why.contains(cause)),
            "{:?}",
            plan.servers
        );
        assert_eq!(plan.bytes, text.as_bytes());
    }
}

#[test]
fn a_server_that_is_turned_off_is_not_started() {
    for (path, text) in [
        ("a.toml", "[mcp_servers.a]\ncommand = 'a'\nenabled = false"),
        ("a.yaml", "extensions:\n  a: {cmd: a, args: [], enabled: false}"),
        ("a.json", r#"{"mcpServers": {"a": {"transport": {"command": "a"}, "disabled": true}}}"#),
        (
            "/p/.gemini/settings.json",
            r#"{"mcp": {"excluded": ["A"]}, "mcpServers": {"a": {"command": "a"}}}"#,
        ),
    ] {
        let wrapped = wrapped(path, text);
        assert!(wrapped.text.contains("/bin/callgate"), "{text}");
        assert!(
            matches!(&wrapped.servers(&[])[..], [Err(Withheld { reason: Reason::Disabled(_), .. })]),
            "{text}"
        );
    }
}

#[test]
fn a_url_with_a_query_is_quoted_between_braces() {
    let wrapped = wrapped("a.yaml", "extensions:\n  a:\n    uri: http://h/?a=b\n    envs: {}\n");
    assert!(wrapped.text.contains(r#"{ CALLGATE_UPSTREAM: "http://h/?a=b","#), "{}", wrapped.text);
}
