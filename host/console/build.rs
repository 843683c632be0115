//! Lists the files of `web/`, for the binary to carry.

use std::error::Error;
use std::path::PathBuf;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=web");
    let mut rows = Vec::new();
    for entry in fs::read_dir(PathBuf::from(env::var("CARGO_MANIFEST_DIR")?).join("web"))? {
        let entry = entry?;
        let (name, path) = (entry.file_name().to_string_lossy().into_owned(), entry.path());
        let kind = match name.rsplit('.').next() {
            Some("html") => "text/html; charset=utf-8",
            Some("js") => "text/javascript; charset=utf-8",
            Some("css") => "text/css; charset=utf-8",
            Some("svg") => "image/svg+xml",
            _ => continue,
        };
        let path = path.to_str().ok_or("the path of web/ is not UTF-8")?;
        rows.push(format!("({name:?}, {kind:?}, include_str!({path:?})),\n"));
    }
    rows.sort();
    Ok(fs::write(PathBuf::from(env::var("OUT_DIR")?).join("files.rs"), format!("&[\n{}]", rows.concat()))?)
}
