//! Which environment variables a child gets.

use std::env;
use std::ffi::{OsStr, OsString};
use std::sync::LazyLock;

use callgate_os::child::is_same_variable;

/// What any program needs to find its user, its folders and its locale.
const BASICS: &str = "PATH HOME USER LOGNAME SHELL TERM LANG LC_ALL LC_CTYPE TZ TMPDIR \
    XDG_CACHE_HOME XDG_CONFIG_DIRS XDG_CONFIG_HOME XDG_DATA_DIRS XDG_DATA_HOME XDG_RUNTIME_DIR XDG_STATE_HOME \
    APPDATA COMSPEC HOMEDRIVE HOMEPATH LOCALAPPDATA PATHEXT PROCESSOR_ARCHITECTURE PROGRAMDATA PROGRAMFILES \
    SYSTEMDRIVE SYSTEMROOT TEMP TMP USERNAME USERPROFILE";

/// Which certificates to trust. Java takes its trust store, and its proxy, only as options.
const CERTIFICATES: &str = "SSL_CERT_FILE SSL_CERT_DIR NIX_SSL_CERT_FILE CURL_CA_BUNDLE AWS_CA_BUNDLE \
    GIT_SSL_CAINFO GIT_SSL_CAPATH GRPC_DEFAULT_SSL_ROOTS_FILE_PATH CARGO_HTTP_CAINFO \
    NODE_EXTRA_CA_CERTS NODE_USE_SYSTEM_CA DENO_CERT DENO_TLS_CA_STORE \
    REQUESTS_CA_BUNDLE HTTPLIB2_CA_CERTS PIP_CERT UV_NATIVE_TLS UV_SYSTEM_CERTS \
    JAVA_HOME JAVA_TOOL_OPTIONS JDK_JAVA_OPTIONS";

/// What Docker and Podman read. They are listed, since `DOCKER_*` would take in secrets such as `DOCKER_PASSWORD`.
const CONTAINERS: &str = "DOCKER_HOST DOCKER_CONTEXT DOCKER_CONFIG DOCKER_CERT_PATH DOCKER_TLS DOCKER_TLS_VERIFY \
    DOCKER_API_VERSION DOCKER_DEFAULT_PLATFORM DOCKER_BUILDKIT DOCKER_CONTENT_TRUST DOCKER_CONTENT_TRUST_SERVER \
    CONTAINER_HOST CONTAINER_CONNECTION CONTAINERS_CONF CONTAINERS_REGISTRIES_CONF CONTAINERS_STORAGE_CONF";

/// Proxies, and npm's network settings. Programs read these in either case, and disagree on which case wins.
const ANY_CASE: &str = "HTTP_PROXY HTTPS_PROXY ALL_PROXY FTP_PROXY GRPC_PROXY NO_PROXY NODE_USE_ENV_PROXY \
    NPM_CONFIG_PROXY NPM_CONFIG_HTTPS_PROXY NPM_CONFIG_NOPROXY NPM_CONFIG_CA NPM_CONFIG_CAFILE";

/// Which variables a child gets.
#[derive(Clone)]
pub enum Environment {
    /// Callgate's own variables, except these.
    Without(Vec<String>),
    /// These, the basics that any program needs, and the machine's proxy, certificate and Docker settings.
    Only(Vec<(String, String)>),
}

impl Default for Environment {
    fn default() -> Self {
        Self::Without(Vec::new())
    }
}

impl Environment {
    /// Returns every variable that the child gets, sorted by name.
    pub fn variables(&self) -> Vec<(OsString, OsString)> {
        // Every session asks this for each of its servers, and Callgate never changes its own environment.
        static INHERITED: LazyLock<Vec<(OsString, OsString)>> =
            LazyLock::new(|| env::vars_os().filter(|(name, _)| is_inherited(name)).collect());
        self.given(if matches!(self, Self::Only(_)) { INHERITED.clone() } else { env::vars_os().collect() })
    }

    fn given(&self, mut variables: Vec<(OsString, OsString)>) -> Vec<(OsString, OsString)> {
        match self {
            Self::Without(names) => {
                variables.retain(|(name, _)| !names.iter().any(|it| is_same_variable(name, it)))
            }
            Self::Only(own) => {
                variables.retain(|(name, _)| is_inherited(name));
                variables.retain(|(name, _)| {
                    !own.iter().any(|(it, _)| is_any_case(name) && name.eq_ignore_ascii_case(it))
                });
                for (name, value) in own {
                    variables.retain(|(earlier, _)| !is_same_variable(earlier, name));
                    variables.push((name.into(), value.into()));
                }
            }
        }
        variables.sort();
        variables
    }
}

fn is_inherited(name: &OsStr) -> bool {
    static EXACT: LazyLock<Vec<&str>> = LazyLock::new(|| {
        [BASICS, CERTIFICATES, CONTAINERS].into_iter().flat_map(str::split_whitespace).collect()
    });
    EXACT.iter().any(|it| is_same_variable(name, it)) || is_any_case(name)
}

fn is_any_case(name: &OsStr) -> bool {
    ANY_CASE.split_whitespace().any(|it| name.eq_ignore_ascii_case(it))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn given(environment: &Environment, machine: &[&str]) -> Vec<String> {
        let variables =
            environment.given(machine.iter().map(|name| (name.into(), "machine".into())).collect());
        variables.iter().map(|(name, value)| format!("{}={}", name.display(), value.display())).collect()
    }

    #[test]
    fn the_machines_settings_are_inherited_but_not_its_secrets() {
        let machine = ["no_proxy", "SSL_CERT_FILE", "DOCKER_PASSWORD", "DOCKER_HOST", "NPM_TOKEN"];
        assert_eq!(
            given(&Environment::Only(Vec::new()), &machine),
            ["DOCKER_HOST=machine", "SSL_CERT_FILE=machine", "no_proxy=machine"]
        );
    }

    #[test]
    fn an_entrys_proxy_replaces_the_machines_in_both_cases() {
        let own = Environment::Only(["HTTPS_PROXY", "PATH"].map(|name| (name.into(), "own".into())).into());
        assert_eq!(given(&own, &["https_proxy", "HTTPS_PROXY", "PATH"]), ["HTTPS_PROXY=own", "PATH=own"]);
    }

    #[test]
    fn only_the_named_variables_are_withheld() {
        assert_eq!(
            given(&Environment::Without(vec!["B".into()]), &["C", "B", "A"]),
            ["A=machine", "C=machine"]
        );
    }
}
