//! What differs when a launcher, such as `npx` or `uvx`, has started this program from its cache.

use std::ffi::OsString;
use std::path::Path;
use std::{env, fs};

/// Whether the program is in a folder that a launcher or a package manager may delete at any time.
pub fn is_cached(program: &Path) -> bool {
    let program = fs::canonicalize(program).unwrap_or_else(|_| program.to_owned());
    is_in_node_modules(&program) || is_in_python_cache(&program)
}

/// Every launcher for npm packages uses a `node_modules` folder. Only the one for global installs is lasting.
fn is_in_node_modules(program: &Path) -> bool {
    let outermost = program.ancestors().filter(|folder| folder.ends_with("node_modules")).last();
    outermost
        .and_then(Path::parent)
        .is_some_and(|prefix| !prefix.ends_with("lib") && !prefix.ends_with("npm"))
}

/// uv and pipx tag their caches. The tag alone is not enough, because Cargo's target folder has one too, and so
/// does each lasting environment that uv makes.
fn is_in_python_cache(program: &Path) -> bool {
    let Some(environment) = program.ancestors().nth(2) else { return false };
    // An environment may only link to the program, which is then in the data folder of the unpacked wheel.
    let is_python =
        environment.join("pyvenv.cfg").exists() || environment.extension().is_some_and(|end| end == "data");
    is_python && environment.ancestors().skip(1).any(|folder| folder.join("CACHEDIR.TAG").exists())
}

/// The command with which the system's usual shell adds a folder to `PATH`, if the folder's name can be written in one.
pub fn path_command(folder: &Path) -> Option<String> {
    let folder = folder.to_str()?;
    if cfg!(windows) {
        // PowerShell ends a string at a typographic quote too.
        (!folder.contains(['‘', '’', '‚', '‛']))
            .then(|| format!("$env:Path += ';{}'", folder.replace('\'', "''")))
    } else {
        Some(format!("export PATH=\"$PATH\":{}", shlex::try_quote(folder).ok()?))
    }
}

/// Undoes the changes to the environment with which a launcher would break the servers that this program starts.
/// Call it before any thread is started.
#[expect(unsafe_code, reason = "every child process must inherit the change")]
pub fn restore_environment() {
    // With these, a server's own `npx` would look for its command in Callgate's package.
    if env::var_os("npm_command").is_some_and(|command| command == "exec") {
        for name in ["npm_config_package", "npm_config_call"] {
            // SAFETY: there is no other thread yet.
            unsafe { env::remove_var(name) };
        }
    }
    if let Some(path) = path_with_launcher_last() {
        // SAFETY: there is no other thread yet.
        unsafe { env::set_var("PATH", path) };
    }
}

/// `uvx` puts its environment first on `PATH`, where a server would get a `python` without its packages.
fn path_with_launcher_last() -> Option<OsString> {
    let program = fs::canonicalize(env::current_exe().ok()?).ok().filter(|it| is_in_python_cache(it))?;
    let mut folders: Vec<_> = env::split_paths(&env::var_os("PATH")?).collect();
    if fs::canonicalize(folders.first()?.join(program.file_name()?)).ok()? != program {
        return None;
    }
    folders.rotate_left(1);
    env::join_paths(folders).ok()
}
