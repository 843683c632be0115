//! Reads what a plugin answers. Anything unclear is a failure, never an allow.

use callgate_mcp::{Json, Kind, shorten};

const MAX_REASON_BYTES: usize = 2048;
const MAX_META_BYTES: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Decision {
    Allow,
    Deny,
    RequireApproval,
}

#[derive(Debug)]
pub(crate) struct Verdict {
    pub(crate) decision: Decision,
    pub(crate) reason: Option<String>,
    pub(crate) meta: Option<Json>,
}

impl Verdict {
    /// The error completes "the plugin failed: ".
    pub(crate) fn parse(output: Vec<u8>) -> Result<Self, String> {
        let (mut decision, mut reason, mut meta) = (None, None, None);
        for (key, value) in object(output, "its verdict")?.members() {
            let needs = |grant| Err(format!("its verdict has {key}, which needs the grant `{grant}`"));
            match key.as_str().unwrap_or_default().as_ref() {
                "decision" => decision = Decision::parse(&value),
                "reason" | "meta" if value.is_null() => {}
                "reason" => {
                    let text = value.as_str().ok_or("its verdict's reason is not a string")?;
                    reason = (!text.trim().is_empty()).then(|| shorten(&text, MAX_REASON_BYTES).into_owned());
                }
                "meta" if value.kind() == Kind::Object && value.text().len() <= MAX_META_BYTES => {
                    meta = Some(value)
                }
                "meta" => {
                    return Err(format!(
                        "its verdict's meta is not an object of at most {MAX_META_BYTES} bytes"
                    ));
                }
                "arguments" => return needs("rewrite_arguments"),
                "result" => return needs("rewrite_result"),
                "state" => return needs("state"),
                "limits" => return needs("limits"),
                other => return Err(format!("its verdict has the unknown key {:?}", shorten(other, 80))),
            }
        }
        let decision = decision.ok_or("its verdict's decision is not allow, deny or require_approval")?;
        Ok(Self { decision, reason, meta })
    }
}

impl Decision {
    fn parse(value: &Json) -> Option<Self> {
        match value.as_str()?.as_ref() {
            "allow" => Some(Self::Allow),
            "deny" => Some(Self::Deny),
            "require_approval" => Some(Self::RequireApproval),
            _ => None,
        }
    }
}

/// Reads the answer of `configure`. The error says why the settings are refused.
pub(crate) fn accepts_settings(output: Vec<u8>) -> Result<(), String> {
    let answer = object(output, "the answer of `configure`")?;
    match answer.get("error").as_ref().and_then(Json::as_str) {
        Some(why) => Err(shorten(&why, MAX_REASON_BYTES).into_owned()),
        None if answer.text() == "{}" => Ok(()),
        None => Err(r#"the answer of `configure` is neither {} nor {"error": "why"}"#.into()),
    }
}

fn object(output: Vec<u8>, what: &str) -> Result<Json, String> {
    let json = Json::parse(output).map_err(|error| format!("{what} is not JSON: {error}"))?;
    if json.kind() == Kind::Object { Ok(json) } else { Err(format!("{what} is not an object")) }
}
