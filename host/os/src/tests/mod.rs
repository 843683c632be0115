mod cycles;
mod launcher;
mod layers;
mod source_file;

use std::fs;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use crate::{file, lock, private};

fn names_a_platform(line: &str) -> bool {
    let has = |wanted: &[&str]| {
        line.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| wanted.contains(&word))
    };
    line.contains("std::os::")
        || has(&["target_os", "target_family", "rustix"])
        || (has(&["cfg", "cfg_attr"]) && has(&["unix", "windows"]))
}

fn sources_outside_tests(path: &Path) -> Vec<PathBuf> {
    if path.ends_with("tests") || path.ends_with("tests.rs") || path.ends_with("host/os") {
        return Vec::new();
    }
    if path.is_dir() {
        let entries = fs::read_dir(path).unwrap();
        return entries.flat_map(|entry| sources_outside_tests(&entry.unwrap().path())).collect();
    }
    path.extension()
        .filter(|end| *end == "rs" || *end == "toml")
        .map(|_| path.to_owned())
        .into_iter()
        .collect()
}

#[test]
fn no_other_crate_names_a_platform() {
    for line in ["#[cfg(not(unix))]", "cfg!(windows)", "target_os = \"macos\"", "use std::os::fd;"] {
        assert!(names_a_platform(line), "{line}");
    }
    let sources = sources_outside_tests(Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap());
    assert!(sources.iter().any(|path| path.ends_with("cli/src/main.rs")));
    for path in sources {
        let text = fs::read_to_string(&path).unwrap();
        assert_eq!(
            text.lines().find(|line| names_a_platform(line)),
            None,
            "move it from {path:?} to host/os"
        );
    }
}

#[test]
fn a_file_is_being_written_until_its_writer_closes_it() {
    let folder = private::temporary_folder("callgate-").unwrap();
    let path = folder.path().join("log");
    let writer = private::options().append(true).create_new(true).open(&path).unwrap();
    lock::mark_being_written(&writer);
    assert!(lock::is_being_written(&path));
    assert!(fs::read(&path).is_ok());
    drop(writer);
    // A process that another test is starting has a copy of the descriptor until it runs its program.
    let deadline = Instant::now() + Duration::from_secs(30);
    while lock::is_being_written(&path) {
        assert!(Instant::now() < deadline, "the file is still marked");
        thread::sleep(Duration::from_millis(1));
    }
}

#[test]
fn a_folder_has_one_lock() {
    let parent = private::temporary_folder("callgate-").unwrap();
    let folder = parent.path().join("audit");
    assert!(lock::for_folder(&folder).is_err());
    private::create_folder(&folder).unwrap();
    let first = lock::for_folder(&folder).unwrap();
    first.try_lock().unwrap();
    assert!(lock::for_folder(&folder).unwrap().try_lock().is_err());
}

#[test]
fn an_edit_changes_the_stamp_and_keeps_the_identity() {
    let folder = private::temporary_folder("callgate-").unwrap();
    let path = folder.path().join("policy");
    assert_eq!(file::identity(&path), None);
    fs::write(&path, "one").unwrap();
    let (identity, stamp) = (file::identity(&path).unwrap(), file::stamp(&path).unwrap());
    fs::write(&path, "longer").unwrap();
    assert_eq!(file::identity(&path), Some(identity));
    assert_ne!(file::stamp(&path), Some(stamp));
}
