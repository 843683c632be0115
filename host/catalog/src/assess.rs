//! Makes a record of a listing.

use std::collections::HashSet;
use std::path::Path;

use callgate_mcp::{Json, key, shorten};
use callgate_policy::{Category, Risk, classify, concerns, is_loopback};
use sha2::{Digest, Sha256};

use crate::advice::{Advice, Inputs};
use crate::identity;
use crate::launch::Launch;
use crate::listing::Listing;
use crate::mask::Mask;
use crate::record::{Auth, Claimed, Record, ServerRecord, ToolRecord, Verified};

const MAX_TOOLS: usize = 5000;
const MAX_NAME: usize = 256;
const MAX_TEXT: usize = 600;
const MAX_ITEMS: usize = 16;

/// Where a listing came from.
#[derive(Clone, Copy, Debug)]
pub enum ListingSource<'a> {
    /// A server that answered.
    Server {
        /// How it was reached.
        launch: &'a Launch,
        /// Its name in a client's config.
        name: Option<&'a str>,
        /// The names of the secrets that are written out in that config.
        written_secrets: &'a [String],
    },
    /// A package that Callgate installed.
    Package {
        /// What the user gave, with the package in the place of a program.
        launch: &'a Launch,
        /// The name by which it was found.
        name: &'a str,
    },
    /// A saved list.
    File(&'a Path),
}

impl Record {
    /// Classifies each tool, and grades the server.
    pub fn new(listing: &Listing, origin: ListingSource<'_>) -> Self {
        let mask = match origin {
            ListingSource::Server { launch, .. } | ListingSource::Package { launch, .. } => Mask::of(launch),
            ListingSource::File(_) => Mask::default(),
        };
        let mut server = describe(&listing.hello, origin, &mask);
        let tools: Vec<_> =
            listing.tools.iter().filter_map(|tool| assess(tool, &mask)).take(MAX_TOOLS).collect();
        if tools.len() < listing.tools.len() {
            server.concerns.push(format!(
                "{} of its tools are left out, for having no usable name or coming after the first {MAX_TOOLS}.",
                listing.tools.len() - tools.len()
            ));
        }
        if tools.iter().map(|tool| &tool.name).collect::<HashSet<_>>().len() < tools.len() {
            server.concerns.push("It lists two tools under one name.".into());
        }
        let mut record = Self { format: Self::FORMAT, server, tools };
        record.grade();
        record
    }

    pub(crate) fn grade(&mut self) {
        (self.server.risk, self.server.why) = grade(&self.server, &self.tools);
    }
}

fn describe(hello: &Json, origin: ListingSource<'_>, mask: &Mask) -> ServerRecord {
    let info =
        hello.get("serverInfo").or_else(|| hello.at(&["_meta", key::SERVER_INFO])).unwrap_or_else(Json::null);
    let clean = |text: &str| shorten(&mask.name(text), MAX_NAME).into_owned();
    let said = |json: &Json, key: &str| Some(clean(&text(json, key))).filter(|text| !text.trim().is_empty());
    let claimed = Claimed {
        name: said(&info, "name"),
        version: said(&info, "version"),
        revision: said(hello, "protocolVersion"),
        ..Claimed::default()
    };
    let offered = hello.get("capabilities").unwrap_or_else(Json::empty_object);
    let mut server = ServerRecord {
        name: String::new(),
        risk: Risk::Low,
        why: String::new(),
        scanned_at: format!("{:.0}", jiff::Timestamp::now()),
        source: shorten(mask.source(), 4096).into_owned(),
        verified: Verified::default(),
        claimed,
        auth: Auth::default(),
        capabilities: offered
            .members()
            .filter_map(|(name, _)| Some(clean(&name.as_str()?)))
            .take(MAX_ITEMS)
            .collect(),
        folders: Vec::new(),
        concerns: Vec::new(),
        confined: None,
        unchecked_hash: None,
        changes: None,
    };
    let own_name = server.claimed.name.clone();
    match origin {
        ListingSource::File(path) => {
            server.source = std::path::absolute(path).unwrap_or_else(|_| path.into()).display().to_string();
            server.name =
                own_name.unwrap_or_else(|| clean(&path.file_stem().unwrap_or_default().to_string_lossy()));
        }
        ListingSource::Package { launch, name } => {
            server.name = clean(name);
            server.auth = identity::auth(launch);
        }
        ListingSource::Server { launch, name, written_secrets } => {
            server.name = name.map(clean).or(own_name).unwrap_or_else(|| clean(mask.source()));
            server.verified = identity::verified(launch);
            server.folders =
                identity::folders(launch).into_iter().filter(|folder| mask.name(folder) == *folder).collect();
            let written_secrets = written_secrets.iter().take(MAX_ITEMS).map(|name| clean(name)).collect();
            server.auth = Auth { written_secrets, ..identity::auth(launch) };
            if identity::is_fetched(launch) && server.verified.package.is_none() {
                server
                    .concerns
                    .push("No exact version is pinned, so its code can change at any start.".into());
            }
            if server.auth.plain_http && !is_local(launch) {
                server
                    .concerns
                    .push("It is reached over plain HTTP, so others can read and change its traffic.".into());
            }
        }
    }
    server
}

fn is_local(launch: &Launch) -> bool {
    let Launch::Url { url, .. } = launch else { return true };
    url::Url::parse(url).is_ok_and(|url| is_loopback(&url))
}

fn grade(server: &ServerRecord, tools: &[ToolRecord]) -> (Risk, String) {
    let worst = tools.iter().rev().max_by_key(|tool| tool.risk);
    let mut grade = worst.map_or((Risk::Low, "It lists no tools.".to_owned()), |tool| {
        (tool.risk, format!("Its riskiest tool is {} ({}).", tool.name, tool.category.as_str()))
    });
    let floors = [
        (
            tools.iter().any(|tool| !tool.concerns.is_empty()),
            Risk::High,
            "A tool's definition hides text or instructs the agent.",
        ),
        (!server.auth.written_secrets.is_empty(), Risk::Medium, "A secret is written out in the config."),
        (!server.concerns.is_empty(), Risk::Medium, server.concerns.first().map_or("", String::as_str)),
    ];
    for (applies, floor, why) in floors {
        if applies && floor > grade.0 {
            grade = (floor, why.to_owned());
        }
    }
    grade
}

fn assess(tool: &Json, mask: &Mask) -> Option<ToolRecord> {
    let name = Some(text(tool, "name")).filter(|name| !name.trim().is_empty() && name.len() <= MAX_NAME)?;
    let clean = |text: &str| shorten(&mask.text(text), MAX_TEXT).into_owned();
    let class = classify(tool);
    let inputs = Inputs::new(tool);
    Some(ToolRecord {
        category: class.category,
        risk: class.risk,
        why: clean(&class.why),
        concerns: concerns(tool).iter().take(MAX_ITEMS).map(|concern| clean(concern)).collect(),
        description: clean(&text(tool, "description")),
        command_argument: inputs.command().filter(|_| class.category == Category::Execute).map(Into::into),
        path_arguments: inputs.paths(),
        advice: Some(Advice::new(tool, &class, &inputs)),
        name: mask.name(&name),
        // Masked first, since a hash would let someone test guesses at a secret.
        sha256: Some(hex::encode(Sha256::digest(mask.text(tool.with_sorted_keys().text())))),
    })
}

pub(crate) fn text(json: &Json, key: &str) -> String {
    json.get(key).and_then(|value| Some(value.as_str()?.into_owned())).unwrap_or_default()
}
