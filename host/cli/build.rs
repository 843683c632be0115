//! Embeds each SDK's recipe, and the files that it names, for `plugin new` and `plugin build`.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::{env, fs};

use serde_json::Value;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    let sdks = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?).join("../../sdk");
    println!("cargo::rerun-if-changed={}", sdks.display());

    let mut entries = Vec::new();
    for folder in fs::read_dir(&sdks)? {
        let folder = folder?;
        let recipe = folder.path().join("recipe.json");
        if recipe.is_file() {
            let entry = embed(&sdks, &folder.file_name().to_string_lossy(), &recipe);
            entries.push(entry.map_err(|error| format!("{}: {error}", recipe.display()))?);
        }
    }
    entries.sort();
    fs::write(PathBuf::from(env::var("OUT_DIR")?).join("sdks.rs"), format!("&[{}]", entries.join(",\n")))?;
    Ok(())
}

/// The source text of one `Sdk`.
fn embed(sdks: &Path, language: &str, recipe: &Path) -> Result<String> {
    let json: Value = serde_json::from_slice(&fs::read(recipe)?)?;
    let mut files = String::new();
    for (path, source) in json.get("files").and_then(Value::as_object).ok_or("`files` is not an object")? {
        let source = sdks.join(source.as_str().ok_or("a value in `files` is not a path")?);
        if !source.is_file() {
            return Err(format!("{} is not a file", source.display()).into());
        }
        files += &format!("({path:?}, include_str!({source:?})),\n");
    }
    Ok(format!("Sdk {{ language: {language:?}, recipe: include_str!({recipe:?}), files: &[{files}] }}"))
}
