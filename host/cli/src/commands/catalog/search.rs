//! `catalog --search`: finds servers in an MCP Registry.

use anyhow::{Result, ensure};
use callgate_catalog::lookup::{Match, Registry};
use callgate_mcp::printable;

use crate::terminal::{BOLD, DIM, WARY, paint, print_json, say};

pub(super) async fn run(registry: &Registry, words: &str, json: bool) -> Result<()> {
    ensure!(!words.trim().is_empty(), "give --search at least one word");
    let found = registry.search(words).await?;
    if !found.is_complete {
        tracing::warn!("the registry has more matches than were read, so try a longer word");
    }
    if json {
        return print_json(&found.servers);
    }
    if found.servers.is_empty() {
        let text = format!("No server in {registry} matches. One of the words must be part of its name.");
        return Ok(say!("{}", printable(&text))?);
    }
    for Match { name, version, description, kinds, deprecated, .. } in &found.servers {
        let about = paint(DIM, format!("{version} ({})", kinds.join(", ")));
        let status = if *deprecated { paint(WARY, " deprecated") } else { String::new() };
        say!("{} {about}{status}\n  {}", paint(BOLD, name), printable(description))?;
    }
    let flags = if registry.is_official() { "" } else { " --registry URL" };
    Ok(say!("\n{}", paint(DIM, format!("Get one's record with: callgate scan NAME{flags}")))?)
}
