//! A row of a comparison. A peer's failure stays in its row, and any other ends the run.

use std::io;

pub(crate) struct Row<R> {
    pub(crate) label: &'static str,
    /// What is being measured, or in one line why it no longer is.
    pub(crate) runner: Result<R, String>,
    is_peer: bool,
}

impl<R> Row<R> {
    pub(crate) fn own(label: &'static str, runner: R) -> Self {
        Self { label, runner: Ok(runner), is_peer: false }
    }

    pub(crate) fn peer(label: &'static str, runner: io::Result<R>) -> Self {
        Self { label, runner: runner.map_err(|error| reported(&error)), is_peer: true }
    }

    pub(crate) fn find<'a>(rows: &'a [Self], label: &str) -> Option<&'a R> {
        rows.iter().find(|row| row.label == label)?.runner.as_ref().ok()
    }

    /// Takes the outcome of a round.
    pub(crate) fn settle(&mut self, outcome: io::Result<()>) -> io::Result<()> {
        match outcome {
            Err(error) if self.is_peer => {
                self.runner = Err(reported(&error));
                Ok(())
            }
            outcome => outcome,
        }
    }
}

/// Prints the error with the log that it carries, and gives its first line.
fn reported(error: &io::Error) -> String {
    eprintln!("warning: {error}");
    error.to_string().lines().next().unwrap_or_default().to_owned()
}
