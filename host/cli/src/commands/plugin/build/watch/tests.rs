use super::*;

fn write(folder: &Path, path: &str, text: &str) {
    let path = folder.join(path);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

/// Counts the builds that follow the first, if each writes the file that `output` gives for its number.
fn restarts(output: impl Fn(u32) -> (String, String)) -> u32 {
    let folder = tempfile::tempdir().unwrap();
    for path in ["src/lib.rs", "errors", "log"] {
        write(folder.path(), path, "one");
    }
    let mut watcher = Watcher::start(folder.path(), "src/lib.rs", Some(folder.path().join("state")));
    let is_last = |number: &u32| {
        let (path, text) = output(*number);
        write(folder.path(), &path, &text);
        let now = watcher.read();
        let is_edited = watcher.was_edited_during_build(&now).unwrap();
        watcher.built = now;
        !is_edited
    };
    (0..100).find(is_last).expect("it builds for ever")
}

#[test]
fn scratch_files_and_known_output_start_no_build() {
    for path in ["src/.lib.rs.swp", "a.wasm", "target/a.d", "proxy.log", "state/cache/a"] {
        assert_eq!(restarts(|number| (path.into(), number.to_string())), 0, "{path}");
    }
    assert_eq!(restarts(|number| ("log".into(), format!("{WAITING}\n{number}"))), 0);
    assert_eq!(restarts(|_| ("src/lib.rs".into(), "one".into())), 0);
}

#[test]
fn an_edit_during_a_build_starts_another() {
    for path in ["src/lib.rs", "words.txt", POLICY, CASES] {
        assert_eq!(restarts(|_| (path.into(), "two".into())), 1, "{path}");
    }
    assert_eq!(restarts(|number| ("src/lib.rs".into(), number.min(3).to_string())), 4);
}

#[test]
fn no_file_that_every_build_writes_builds_for_ever() {
    assert_eq!(restarts(|number| ("errors".into(), number.to_string())), MAX_OTHER_RESTARTS);
    assert_eq!(restarts(|number| (format!("reports/{number}"), String::new())), MAX_OTHER_RESTARTS);
    assert_eq!(restarts(|number| ("src/lib.rs".into(), number.to_string())), MAX_SOURCE_RESTARTS);
}
