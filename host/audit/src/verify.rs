//! Follows each writer's chain of hashes.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use callgate_os::lock;
use serde::Serialize;

use crate::files::{self, LogFile, unreadable};
use crate::filter::quoted;
use crate::raw::RawRecord;
use crate::retention::{ChainPosition, last_record};
use crate::{FOLDER, ReadError, Record, encode};

const MAX_BREAKS: usize = 100;

/// What [`verify`] found.
#[derive(Debug, Default, Serialize)]
pub struct Verified {
    /// One for each writer.
    pub chains: Vec<Chain>,
    /// The first 100 points at which the log is not as it was written.
    pub breaks: Vec<Break>,
}

/// One writer's records.
#[derive(Debug, Serialize)]
pub struct Chain {
    /// The writer's id.
    pub writer: String,
    /// How many files it has.
    pub files: usize,
    /// How many records are in them.
    pub records: u64,
    /// How many earlier records retention deleted.
    pub pruned: u64,
    /// The last record's `seq`.
    pub seq: u64,
    /// The SHA-256 of the last record, which no later one vouches for yet.
    pub head: String,
}

/// A point at which the log is not as it was written.
#[derive(Debug, Serialize, thiserror::Error)]
#[error("{}, line {line}: {problem}", path.display())]
pub struct Break {
    /// The file.
    pub path: PathBuf,
    /// The line's number, from 1.
    pub line: u64,
    /// What is wrong.
    pub problem: String,
}

/// Checks the log under `state_dir`: all of it, or the writers that may be of one prefix.
pub fn verify(state_dir: &Path, prefix: Option<&str>) -> Result<Verified, ReadError> {
    let folder = state_dir.join(FOLDER);
    // The shared lock keeps retention from deleting files while they are checked.
    let _lock = lock::for_folder(&folder).inspect(|folder| _ = folder.lock_shared());
    let files = files::list(&folder).map_err(unreadable(&folder))?;
    let mut verified = Verified::default();
    let mut writers: BTreeMap<&str, Vec<(u64, &LogFile)>> = BTreeMap::new();
    for file in &files {
        match file.named() {
            Some(name) => writers.entry(name.writer).or_default().push((name.number, file)),
            None => verified.report(&file.path, 1, "no writer gives a file this name".into()),
        }
    }
    for (writer, mut series) in writers {
        series.sort_by_key(|(number, _)| *number);
        if prefix.is_none_or(|prefix| series.iter().any(|(_, file)| may_hold(file, prefix))) {
            verified.check_chain(&folder, writer, &series)?;
        }
    }
    Ok(verified)
}

/// Whether the file may hold records of this prefix. It reads the first and the last record, so that editing one
/// of them cannot move a writer to another prefix.
fn may_hold(file: &LogFile, prefix: &str) -> bool {
    let fits =
        |line: &[u8]| RawRecord::of(line).is_none_or(|record| record.prefix == quoted(prefix).as_bytes());
    let mut first = false;
    let read = file.forwards(0, |_, line| {
        first = fits(line);
        false
    });
    first || read.is_err() || last_record(file).map_or(true, |line| line.is_some_and(|line| fits(&line)))
}

impl Verified {
    fn check_chain(
        &mut self,
        folder: &Path,
        writer: &str,
        series: &[(u64, &LogFile)],
    ) -> Result<(), ReadError> {
        let mut at =
            ChainPosition::read(folder, writer).map_err(unreadable(&ChainPosition::path(folder, writer)))?;
        let (pruned, mut records) = (at.seq, 0);
        // Retention marks a file before it deletes it, and may have been stopped in between.
        let unfinished = series.first().is_some_and(|(number, _)| *number == at.file);
        // `linked` is false right after a break, so that each break is reported once. `before` is the last line read.
        let (mut linked, mut before) = (!unfinished, None::<(&Path, u64)>);
        for (number, file) in series {
            if *number > at.file.saturating_add(1) {
                let missing = at.file + 1;
                self.report(
                    &file.path,
                    1,
                    format!("this writer's file {missing} is missing, and retention did not delete it"),
                );
                linked = false;
            }
            at.file = *number;
            let mut line = 0;
            file.forwards(0, |_, bytes| {
                line += 1;
                let text = str::from_utf8(bytes).map_err(|_| "it is not UTF-8".to_owned());
                match text.and_then(|text| Record::parse(text, None)) {
                    Ok(Some(record)) => {
                        let (seq, due) = (record.seq, at.seq.saturating_add(1));
                        if record.writer != writer {
                            self.report(&file.path, line, "the record is another writer's".into());
                        } else if linked && seq != due {
                            self.report(&file.path, line, format!("record {seq} is where record {due} belongs: records were removed, added or reordered"));
                        } else if linked && record.prev != at.hash {
                            let (path, number) = before.unwrap_or((&file.path, line));
                            self.report(path, number, format!("a record was edited: the `prev` of record {seq} (line {line} of {}) is not the hash of the one before", file.name));
                        }
                        (at.seq, linked) = (seq, true);
                        records += 1;
                    }
                    Ok(None) => {}
                    Err(problem) => {
                        self.report(&file.path, line, format!("the record is damaged: {problem}"));
                        linked = false;
                    }
                }
                (at.hash, before) = (encode::sha256_text(bytes), Some((file.path.as_path(), line)));
                true
            })
            .map_err(unreadable(&file.path))?;
        }
        self.chains.push(Chain {
            writer: writer.into(),
            files: series.len(),
            records,
            pruned,
            seq: at.seq,
            head: at.hash,
        });
        Ok(())
    }

    fn report(&mut self, path: &Path, line: u64, problem: String) {
        if self.breaks.len() < MAX_BREAKS {
            self.breaks.push(Break { path: path.to_owned(), line, problem });
        }
    }
}
