//! Servers that are scanned by name, the MCP Registry, and what the catalog then shows.

use serde_json::{Value, json};

use crate::harness::{McpRegistry, Mock, Site, assert_mentions};

const NAME: &str = "com.example/notes";

fn remote(url: &str) -> Value {
    json!({"name": NAME, "version": "1.0.0", "remotes": [{"type": "streamable-http", "url": url}]})
}

#[test]
fn a_search_reads_every_page_and_needs_every_word() {
    let (site, registry) = (Site::new(""), McpRegistry::start());
    for (name, description, status) in [
        ("a.b/notes-1", "Shared \u{1b}[2J notes", "active"),
        ("a.b/notes-2", "Private notes", "active"),
        ("a.b/notes-3", "Shared notes", "deleted"),
        ("a.b/notes-4", "Shared notes", "deprecated"),
        ("a.b/shared", "For notes", "active"),
    ] {
        registry.publish(
            json!({"name": name, "version": "1", "description": description, "packages": null}),
            status,
        );
    }
    registry.publish(json!({"name": "a.b/notes-malformed", "version": 1}), "active");
    let search = ["catalog", "--registry", &registry.url(), "--search", "Shared", "notes"];
    let found = site.run(&[&search[..], &["--json"]].concat()).json(0);
    let names: Vec<_> = found.as_array().unwrap().iter().map(|server| &server["name"]).collect();
    assert_eq!(names, ["a.b/notes-1", "a.b/notes-4", "a.b/shared"]);
    assert_mentions(&site.run(&search).exited(0), &["Shared \\u{1b}[2J notes", "deprecated"]);
}

#[test]
fn a_remote_is_scanned_with_placeholders_and_its_name_stays_a_claim() {
    let (site, registry) = (Site::new(""), McpRegistry::start());
    let mut entry = remote(&registry.mock.url("/mcp"));
    entry["remotes"][0]["headers"] = json!([{"name": "X-Key", "isSecret": true, "isRequired": true}]);
    registry.publish(entry, "deprecated");
    let server = &site.run(&["scan", NAME, "--registry", &registry.url(), "--json"]).json(0)["server"];
    assert_eq!(server["claimed"]["registry_name"], NAME);
    assert_eq!(server["claimed"]["secrets"], json!(["X-Key"]));
    assert_eq!(server["verified"].get("registry_name"), None);
    assert_eq!(server["concerns"], json!(["The registry lists it as deprecated."]));
    assert_eq!(registry.mock.first("tools/list").head.get("X-Key"), Some("callgate-placeholder"));
    assert_eq!(site.run(&["catalog", NAME, "--json"]).json(0)["server"], *server);
}

#[test]
fn an_entry_that_cannot_be_scanned_is_refused_with_the_cause() {
    let (site, registry, private) = (Site::new(""), McpRegistry::start(), Mock::server());
    let scan = || site.run(&["scan", NAME, "--registry", &registry.url()]).exited(1);
    assert_mentions(&scan(), &["does not list com.example/notes", "--search"]);
    let image = json!({"name": NAME, "version": "1", "packages": [{"registryType": "oci"}]});
    for (entry, status, cause) in [
        (remote(&private.url("/mcp")), "active", "is private"),
        (remote(&private.url("/mcp").replace("127.0.0.1", "localhost")), "active", "is private"),
        (remote(&registry.mock.url("/{tenant}")), "active", "to fill in"),
        (remote(&registry.mock.url("/mcp")), "deleted", "was deleted"),
        (image, "active", "it offers: oci"),
    ] {
        registry.publish(entry, status);
        assert_mentions(&scan(), &[cause]);
    }
    assert!(private.requests().is_empty());
    assert!(registry.mock.got("initialize").is_empty());
}

#[test]
fn a_name_goes_with_no_other_source() {
    let site = Site::new("");
    assert_mentions(&site.run(&["scan", "dist/server.js"]).exited(2), &["npm:PACKAGE", "after `--`"]);
    assert_mentions(&site.run(&["scan", "npm:a", "--tools", "a.json"]).exited(2), &["cannot be used with"]);
    // Otherwise these would suggest that the flag does something.
    for flag in ["--unconfined", "--env=A", "--registry=A"] {
        site.run(&["scan", "--tools", "a.json", flag]).exited(2);
    }
}

#[test]
fn a_tools_rule_can_be_pasted_into_a_policy() {
    let schema = json!({"properties": {"command": {"type": "string"}}});
    let tools = json!([{"name": "run_command", "inputSchema": schema}, {"name": "get_time"}]);
    let site = Site::new("").with("shell.json", tools.to_string());
    site.run(&["scan", "--tools", "shell.json"]).exited(0);
    let shown = site.run(&["catalog", "shell", "run_command"]).exited(0);
    assert_mentions(&shown, &["run_command: execute", "Evidence"]);
    let rule = shown.split_once("policy:\n").unwrap().1;
    site.write("policy.yaml", format!("version: \"1\"\ndefault: deny\n{rule}"));
    for (tool, command, code) in [("run_command", "ls", 0), ("run_command", "make", 3), ("get_time", "", 1)] {
        site.run(&["check", "-c", "policy.yaml", tool, &json!({"command": command}).to_string()])
            .exited(code);
    }
    assert_mentions(&site.run(&["catalog", "shell", "other"]).exited(1), &["no tool named \"other\""]);
}

#[cfg(target_os = "linux")]
mod packages {
    use super::*;
    use crate::harness::Packages;

    fn entry(kind: &str, more: Value) -> Value {
        let mut package = more;
        package["registryType"] = kind.into();
        package["identifier"] = "notes".into();
        package["version"] = "1.0.0".into();
        json!({"name": NAME, "version": "1.0.0", "packages": [{"registryType": "oci"}, package]})
    }

    #[test]
    fn a_registry_name_leads_to_the_listed_version_with_what_it_asks_for() {
        let (site, registry, packages) = (Site::new(""), McpRegistry::start(), Packages::start());
        let script = r#"
            if (!process.env.TEAM_TOKEN) { console.error("Set TEAM_TOKEN"); process.exit(1) }
            const tools = [{name: process.argv[2], description: process.env.NOTES_KEY}]"#;
        let repository = json!({"url": "https://example.com/notes"});
        packages.npm(
            json!({"name": "notes", "version": "1.0.0", "mcpName": NAME, "repository": repository}),
            script,
        );
        packages.npm(json!({"name": "notes", "version": "2.0.0"}), "");
        let inputs = json!({
            "packageArguments": [{"type": "positional", "value": "get_note"}],
            "environmentVariables": [{"name": "NOTES_KEY", "isSecret": true}],
        });
        registry.publish(entry("npm", inputs), "active");
        let output = site.path("recommended.yaml").display().to_string();
        let run = packages
            .scan(&site, &[NAME, "--registry", &registry.url(), "--program", "server", "-o", &output]);
        assert_mentions(&run.exited(0), &["npx -y --package notes@1.0.0 server"]);

        let record = site.run(&["catalog", "npm:notes", "--json"]).json(0);
        let (verified, claimed) = (&record["server"]["verified"], &record["server"]["claimed"]);
        assert_eq!([&verified["package"], &verified["registry_name"]], ["npm:notes@1.0.0", NAME]);
        assert_mentions(claimed["publisher"].as_str().unwrap(), &["publisher@example.com"]);
        assert_eq!(claimed["repository"], repository["url"]);
        assert_eq!(claimed["secrets"], json!(["NOTES_KEY", "TEAM_TOKEN"]));
        assert_eq!(record["tools"][0]["name"], "get_note");
        assert_ne!(record["tools"][0]["description"], "");
    }

    #[test]
    fn a_package_that_does_not_match_its_entry_is_not_run() {
        let (site, registry) = (Site::new(""), McpRegistry::start());
        let script = format!("open({:?}, 'w')", site.path("ran"));
        for (claim, listed, cause) in [
            ("com.example/notes-pro", json!({}), "it claims com.example/notes-pro"),
            (NAME, json!({"fileSha256": "0".repeat(64)}), "does not have the SHA-256"),
        ] {
            let packages = Packages::start();
            packages.wheel("notes", "1.0.0", &format!("\n<!-- mcp-name: {claim} -->"), &script);
            registry.publish(entry("pypi", listed), "active");
            let run = packages.scan(&site, &[NAME, "--registry", &registry.url(), "--unconfined"]);
            assert_mentions(&run.exited(1), &[cause]);
        }
        assert!(!site.path("ran").exists());
    }

    #[test]
    fn scanning_again_shows_what_changed_since_the_last_version() {
        let (site, packages) = (Site::new(""), Packages::start());
        packages.wheel("notes", "1.0", "Author: Acme\n", "tools = [{'name': 'get_a'}, {'name': 'get_b'}]");
        assert!(!packages.scan(&site, &["pypi:notes"]).exited(0).contains("since the scan"));
        let tools = "tools = [{'name': 'get_a', 'inputSchema': {}}, {'name': 'delete_all'}]";
        packages.wheel("notes", "2.0", "Author: Other\n\nSet AWS_SECRET_ACCESS_KEY.", tools);
        let changes = [
            "Changed since the scan of pypi:notes==1.0",
            "! The publisher was Acme, and is Other.",
            "! It now asks for AWS_SECRET_ACCESS_KEY.",
            "! The tool delete_all is new: destructive",
            "- The tool get_a has another definition.",
            "- The tool get_b is gone.",
        ];
        // The second scan of the new version must not erase them.
        for name in ["pypi:Notes", "pypi:notes==2.0"] {
            assert_mentions(&packages.scan(&site, &[name]).exited(0), &changes);
        }
    }
}
