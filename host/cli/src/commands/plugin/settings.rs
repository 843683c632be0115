//! The settings that `plugin run` gives a plugin, from its flags and files.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use callgate_gate::LoadError;
use callgate_mcp::{Json, Kind};
use callgate_policy::{MAX_DATA_BYTES, data_value};
use clap::Args;

use crate::commands::request::json_value;
use crate::files::read_capped;

#[derive(Args)]
pub(super) struct SettingsArgs {
    /// The plugin's settings
    #[arg(long, value_name = "JSON", default_value = "{}", value_parser = json_value)]
    settings: Json,

    /// Read the settings from this YAML or JSON file instead
    #[arg(long, value_name = "FILE", conflicts_with = "settings")]
    settings_file: Option<PathBuf>,

    /// Add a data file to the settings under KEY, as a policy's `data` does; may be repeated
    #[arg(long, value_name = "KEY=FILE", value_parser = key_and_file)]
    data: Vec<(String, PathBuf)>,
}

impl SettingsArgs {
    pub(super) fn read(&self) -> Result<Json> {
        let mut settings =
            self.settings_file.as_deref().map_or_else(|| Ok(self.settings.clone()), read_data)?;
        for (key, file) in &self.data {
            ensure!(
                settings.kind() == Kind::Object,
                "--data adds keys to the settings, which are not an object"
            );
            ensure!(
                settings.get(key).is_none(),
                "the settings already have the key {key:?} that --data gives"
            );
            settings = settings.with(key, read_data(file)?);
        }
        Ok(settings)
    }
}

fn read_data(path: &Path) -> Result<Json> {
    let bytes =
        read_capped(path, MAX_DATA_BYTES).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(data_value(&path.to_string_lossy(), &bytes).map_err(LoadError::Invalid)?)
}

fn key_and_file(text: &str) -> Result<(String, PathBuf), &'static str> {
    let parts = text.split_once('=').filter(|(key, file)| !key.is_empty() && !file.is_empty());
    parts.map(|(key, file)| (key.into(), file.into())).ok_or("write it as customers=customers.csv")
}
