//! Opens a link in the person's browser.

use std::path::Path;
use std::process::Stdio;
use std::{env, io};

use tokio::process::Command;

use crate::child;

const SYSTEM_OPENER: &[&str] = if cfg!(windows) {
    &["rundll32", "url.dll,FileProtocolHandler"]
} else if cfg!(target_os = "macos") {
    &["open"]
} else {
    &["xdg-open"]
};

/// Starts `$BROWSER`, or else the system's opener, and does not wait for it. No shell reads the link.
pub fn open(link: &str) -> io::Result<()> {
    let words = command_line(&env::var("BROWSER").unwrap_or_default(), link);
    let (program, args) = words.split_first().ok_or(io::ErrorKind::NotFound)?;
    let mut command = Command::new(child::program(program.as_ref()));
    command.args(args).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    command.spawn().map(drop).map_err(|error| io::Error::new(error.kind(), format!("{program}: {error}")))
}

/// By convention `$BROWSER` may have arguments, in which `%s` stands for the link.
fn command_line(browser: &str, link: &str) -> Vec<String> {
    let words = if Path::new(browser).is_file() { Some(vec![browser.into()]) } else { shlex::split(browser) };
    let mut words = words.unwrap_or_default();
    if words.is_empty() {
        words.extend(SYSTEM_OPENER.iter().copied().map(String::from));
    }
    if !words.iter().any(|word| word.contains("%s")) {
        words.push("%s".into());
    }
    words.iter().map(|word| word.replace("%s", link)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_link_stays_one_argument() {
        let link = "https://a.example/?a='b'&c=%s d";
        assert_eq!(command_line("firefox -P 'my work'", link), ["firefox", "-P", "my work", link]);
        assert_eq!(command_line("lynx %s -dump", link), ["lynx", link, "-dump"]);
        assert_eq!(command_line("", link), [SYSTEM_OPENER, &[link]].concat());
    }
}
