//! Desktop notifications, through the program that the system has for them.

use std::io;
use std::process::Stdio;
use std::time::Duration;

use tokio::process::Command;

use crate::child;

const TIMEOUT: Duration = Duration::from_secs(10);

/// Shows a notification. Both texts are only ever data, never part of a script or of markup.
pub async fn notify(title: &str, body: &str) -> io::Result<()> {
    let mut command = command(title, body);
    // A stdio proxy's own input and output belong to its client.
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).kill_on_drop(true);
    let status = tokio::time::timeout(TIMEOUT, command.status()).await.map_err(io::Error::from).flatten();
    let program = command.as_std().get_program().display();
    match status {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => Err(io::Error::other(format!("{program} failed with {status}"))),
        Err(error) => Err(io::Error::new(error.kind(), format!("{program}: {error}"))),
    }
}

#[cfg(all(unix, not(target_os = "macos")))]
fn command(title: &str, body: &str) -> Command {
    // `notify-send` reads backslash escapes in a body, and desktops then read markup in it.
    let body = body.replace('\\', r"\\").replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    let mut command = Command::new(child::program("notify-send".as_ref()));
    command.args(["--app-name=Callgate", "--", title, &body]);
    // Many MCP clients pass on only a few variables, and without this one the session's bus is not found.
    if std::env::var_os("XDG_RUNTIME_DIR").is_none() {
        command.env("XDG_RUNTIME_DIR", format!("/run/user/{}", rustix::process::getuid().as_raw()));
    }
    command
}

#[cfg(target_os = "macos")]
fn command(title: &str, body: &str) -> Command {
    let mut command = Command::new(child::program("osascript".as_ref()));
    for line in
        ["on run argv", "display notification (item 2 of argv) with title (item 1 of argv)", "end run"]
    {
        command.args(["-e", line]);
    }
    command.args(["--", title, body]);
    command
}

#[cfg(windows)]
fn command(title: &str, body: &str) -> Command {
    const CREATE_NO_WINDOW: u32 = 0x0800_0000;
    // Windows shows a toast only for a registered application, so this one is shown as PowerShell's.
    const SCRIPT: &str = r"$ErrorActionPreference = 'Stop';
        $manager = [Windows.UI.Notifications.ToastNotificationManager, Windows.UI.Notifications, ContentType = WindowsRuntime];
        $toast = $manager::GetTemplateContent('ToastText02');
        $lines = $toast.GetElementsByTagName('text');
        $lines.Item(0).InnerText = $env:CALLGATE_TITLE;
        $lines.Item(1).InnerText = $env:CALLGATE_BODY;
        $application = '{1AC14E77-02E7-4E5D-B744-2EB1AE5198B7}\WindowsPowerShell\v1.0\powershell.exe';
        $manager::CreateToastNotifier($application).Show([Windows.UI.Notifications.ToastNotification]::new($toast))";
    let mut command = Command::new(child::program("powershell".as_ref()));
    command.args(["-NoProfile", "-NonInteractive", "-Command", SCRIPT]).creation_flags(CREATE_NO_WINDOW);
    command.env("CALLGATE_TITLE", title).env("CALLGATE_BODY", body);
    command
}
