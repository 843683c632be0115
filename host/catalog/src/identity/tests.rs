#![cfg(unix)]

use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::*;

#[test]
fn the_file_that_is_hashed_is_the_one_that_the_servers_own_path_runs() {
    let folder = tempfile::tempdir().unwrap();
    for (name, mode) in [("plain", 0o644), ("bin", 0o755)] {
        let file = folder.path().join(name).join("ls");
        fs::create_dir(folder.path().join(name)).unwrap();
        fs::write(&file, name).unwrap();
        fs::set_permissions(&file, fs::Permissions::from_mode(mode)).unwrap();
    }
    let (env, cwd) = (vec![("PATH".into(), "plain:bin".into())], Some(folder.path().into()));
    let found = verified(&Launch::Command { program: "ls".into(), args: Vec::new(), env, cwd });
    assert_eq!(found.file.as_deref(), folder.path().join("bin/ls").to_str());
    assert_eq!(found.sha256, Some(hex::encode(Sha256::digest("bin"))));
}
