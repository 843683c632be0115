//! The bundled guards that fit the tools.

use std::collections::BTreeSet;

use callgate_mcp::ItemKind;
use callgate_policy::{Mode, PluginSource, PluginSpec, Vocabulary, split_words};

use super::entry::Entry;
use super::yaml::comment;

const DIALECTS: [(&str, Vocabulary); 4] = [
    ("postgres", Vocabulary("postgres postgresql supabase neon")),
    ("mysql", Vocabulary("mysql mariadb")),
    ("sqlite", Vocabulary("sqlite libsql")),
    ("mssql", Vocabulary("mssql sqlserver")),
];
const MAX_TEXT: usize = 600;

/// One entry of `plugins`. What a guard objects to waits for a person.
struct Guard<'a> {
    builtin: &'static str,
    about: &'static [&'static str],
    /// Empty for a guard that finds its own arguments in every call.
    tools: Vec<&'a str>,
    settings: String,
}

/// The entries of `plugins`, apart from those that `existing` makes needless.
pub(super) fn entries(tools: &[Entry<'_>], existing: &[PluginSpec]) -> Vec<String> {
    let guard = |builtin, about, settings: &str| Guard {
        builtin,
        about,
        tools: Vec::new(),
        settings: settings.into(),
    };
    let mut guards = vec![
        guard("redact-secrets", &["Masks keys and tokens in results. A call that sends one waits."], ""),
        guard(
            "path-guard",
            &[
                "A path waits if it leaves the project, holds secrets, or is written and would run as code.",
                "The project is the folders on the server's command line, and the client's roots.",
            ],
            "roots: auto, ",
        ),
        guard(
            "url-guard",
            &["A private address waits. To let one through, add `allow: [\"*\", \"localhost:3000\"]`."],
            "",
        ),
    ];
    if tools.iter().any(|tool| tool.takes_sql) {
        let dialect = dialect(tools);
        let settings = dialect.map(|dialect| format!("dialect: {dialect}, ")).unwrap_or_default();
        let mut sql = guard("sql-guard", &["SQL that only reads runs at once. Any other waits."], &settings);
        // A guard for another database could read a statement of this one as a comment or a string.
        if existing.iter().any(|plugin| has_other_dialect(plugin, dialect)) {
            sql.tools = tools.iter().filter(|tool| tool.takes_sql).map(|tool| tool.key.as_str()).collect();
        }
        guards.push(sql);
    }
    let shells: Vec<_> =
        tools.iter().filter(|tool| tool.takes_command).map(|tool| tool.key.as_str()).collect();
    if !shells.is_empty() {
        let about = &[
            "Commands that only read, or edit inside the project, run at once. Any other waits.",
            "To let one through for good, answer \"always\", or add `allow: [\"npm test\"]`.",
        ];
        guards.push(Guard {
            tools: shells,
            ..guard("shell-guard", about, "read_only: true, edits: true, roots: auto, ")
        });
    }
    guards.iter().filter(|guard| !guard.is_among(existing)).map(|guard| guard.text(existing)).collect()
}

fn has_other_dialect(plugin: &PluginSpec, dialect: Option<&str>) -> bool {
    let written = plugin.settings.get("dialect").map(|written| written.to_string());
    matches!(&plugin.source, PluginSource::Builtin(name) if name == "sql-guard")
        && written.is_some_and(|written| Some(written.trim_matches('"')) != dialect)
}

/// The dialect that every server with SQL names, if they agree.
fn dialect(tools: &[Entry<'_>]) -> Option<&'static str> {
    let servers: BTreeSet<_> = tools.iter().filter(|tool| tool.takes_sql).map(|tool| tool.position).collect();
    let mut named = BTreeSet::new();
    for position in servers {
        let record = tools.iter().find(|tool| tool.position == position)?.record;
        let texts = [&record.server.name].into_iter().chain(&record.server.claimed.name);
        let texts = texts.chain(record.tools.iter().flat_map(|tool| [&tool.name, &tool.description]));
        let words: Vec<_> = texts.flat_map(|text| split_words(&text.to_lowercase(), MAX_TEXT)).collect();
        let mut dialects = DIALECTS.iter().filter(|(_, names)| names.find(&words).is_some()).peekable();
        dialects.peek()?;
        named.extend(dialects.map(|(dialect, _)| *dialect));
    }
    named.pop_first().filter(|_| named.is_empty())
}

impl Guard<'_> {
    /// Whether one of these entries already runs the guard on every tool, and in a way that fits.
    fn is_among(&self, plugins: &[PluginSpec]) -> bool {
        let kinds = [ItemKind::Tool, ItemKind::Resource, ItemKind::Prompt];
        let needs_own_dialect = self.builtin == "sql-guard" && !self.tools.is_empty();
        plugins.iter().any(|plugin| {
            matches!(&plugin.source, PluginSource::Builtin(name) if name == self.builtin)
                && !needs_own_dialect
                && plugin.mode == Mode::Enforce
                && !kinds.into_iter().any(|kind| plugin.names_kind(kind))
        })
    }

    fn text(&self, existing: &[PluginSpec]) -> String {
        let mut lines: Vec<_> = self.about.iter().map(|line| comment(2, line)).collect();
        lines.push(format!("  - builtin: {}", self.builtin));
        let is_free = |name: &str| existing.iter().all(|plugin| plugin.name != name);
        if !is_free(self.builtin) {
            let mut numbered = (2..=existing.len() + 1).map(|number| format!("{}-{number}", self.builtin));
            lines.extend(numbered.find(|name| is_free(name)).map(|name| format!("    name: {name}")));
        }
        if !self.tools.is_empty() {
            lines.push(format!("    tools: [{}]", self.tools.join(", ")));
        }
        lines.push(format!("    settings: {{{}otherwise: require_approval}}", self.settings));
        lines.join("\n")
    }
}
