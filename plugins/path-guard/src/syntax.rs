//! How surely an argument is a path.

use arguments::{Argument, Evidence};
use path_rules::Syntax;

use crate::key::Name;
use crate::tool::Tool;

/// Values under these keys are never opened as files by their own text. A command is shell-guard's to judge.
const NO_PATHS: &str = "command cmd commandline script shell program executable interpreter query q selector \
    expression filter exclude ignore extension ext suffix";

/// How to read an argument, or `None` if it is no path after all.
pub(crate) fn syntax(
    argument: &Argument<'_>,
    key: &Name,
    tool: &Tool,
    names_its_file: bool,
) -> Option<Syntax> {
    let text = argument.text;
    let is_file_url = text.get(..5).is_some_and(|start| start.eq_ignore_ascii_case("file:"));
    let is_other_url = !is_file_url && text.contains("://") && !text.contains("..");
    let is_rooted = text.starts_with(['/', '\\', '~', '$', '%']) || text.get(1..2) == Some(":");
    let strict_if = |is_strict: bool| Some(if is_strict { Syntax::Argument } else { Syntax::Guess });
    // `PATH` and `TMPDIR` in a command's environment are shell-guard's to judge.
    let is_variable =
        argument.place.split_once('.').is_some_and(|(top, _)| matches!(top, "env" | "environment"));
    match argument.evidence {
        _ if is_variable && !argument.key.contains(char::is_lowercase) => None,
        _ if is_file_url && !text.starts_with("file: ") && !key.ends_with(NO_PATHS) => Some(Syntax::Argument),
        Evidence::Declared if tool.is_remote(argument.key) => Some(Syntax::Remote),
        Evidence::Declared if key.is("path filepath") => Some(Syntax::Argument),
        Evidence::Declared if key.is("file") && is_content(text) => None,
        Evidence::Declared => strict_if(!is_other_url),
        Evidence::Hinted if is_content(text) => None,
        Evidence::Hinted if is_other_url => Some(Syntax::Guess),
        Evidence::Hinted => strict_if(tool.handles_files() || is_rooted && !key.ends_with("target location")),
        Evidence::Shaped => {
            let is_label = key.ends_with("name from to id tag") && !tool.handles_files();
            let is_data = key.ends_with("data value code line") && names_its_file;
            (!key.has(NO_PATHS) && !is_label && !is_data).then_some(Syntax::Guess)
        }
    }
}

/// Several lines or a long run of Base64, which an argument such as `file` or `source` may hold in place of a path.
fn is_content(text: &str) -> bool {
    let is_base64 = || text.len() > 4096 && !text.contains('.') && text.matches('/').count() < text.len() / 8;
    // As a path, `a\n/../.env` is `.env`.
    let after_climbing = text.trim().rsplit("..").next().unwrap_or_default();
    after_climbing.contains('\n') && !text.starts_with(['.', '~']) || is_base64()
}
