//! Which variables may hold a secret, and which can change what a program does.

use crate::syntax::Assignment;
use crate::word::lists;

/// Found anywhere in a name.
const SECRET_PARTS: &str =
    "SECRET TOKEN PASSW PASSPHRASE CREDENTIAL APIKEY PRIVATE COOKIE WEBHOOK CONNECTION BEARER MNEMONIC";
/// Found as a word of a name, or at the end of one.
const SECRET_WORDS: &str = "KEY KEYS PASS PWD PW PAT AUTH AUTHORIZATION CREDS DSN URL URI JWT SALT PROXY HEADER HEADERS SESSION CERT SK";
const PUBLIC: &str = "HOME PWD OLDPWD PATH USER LOGNAME USERNAME HOSTNAME SHELL SHLVL TERM COLORTERM LANG LANGUAGE TZ TMPDIR \
    TMP TEMP EDITOR VISUAL PAGER DISPLAY COLUMNS LINES OSTYPE MACHTYPE HOSTTYPE UID EUID PPID RANDOM SECONDS LINENO \
    PIPESTATUS CI DEBUG PORT HOST GOPATH GOROOT GOOS GOARCH GOBIN PYTHONPATH CLASSPATH MANPATH CC CXX CFLAGS CXXFLAGS \
    LDFLAGS RUSTFLAGS RUST_LOG RUST_BACKTRACE NO_COLOR SSH_AUTH_SOCK GITHUB_SHA GITHUB_REF";
const PUBLIC_ENDINGS: &str = "HOME DIR PATH ROOT PREFIX ENV VERSION PORT LEVEL REGION PROFILE TOOLCHAIN";
/// They select a mode or a format, and name no program, file or host.
const HARMLESS: &str = "CI DEBUG VERBOSE NO_COLOR FORCE_COLOR CLICOLOR CLICOLOR_FORCE COLUMNS LINES TERM TZ PORT LOG_LEVEL \
    NODE_ENV NODE_NO_WARNINGS RAILS_ENV RACK_ENV APP_ENV FLASK_ENV FLASK_DEBUG MIX_ENV RUST_LOG RUST_BACKTRACE \
    RUST_TEST_THREADS RUST_MIN_STACK CARGO_TERM_COLOR CARGO_INCREMENTAL CARGO_BUILD_JOBS PYTHONUNBUFFERED \
    PYTHONDONTWRITEBYTECODE PYTHONHASHSEED PYTHONUTF8 CGO_ENABLED GOOS GOARCH GOMAXPROCS GO111MODULE \
    GIT_TERMINAL_PROMPT GIT_OPTIONAL_LOCKS DEBIAN_FRONTEND";
/// The shell reads these itself, or they are usually exported already. So even a plain assignment counts.
const SPECIAL: &str = "IFS ENV PS0 PS1 PS2 PS3 PS4 PWD OLDPWD RANDOM SRANDOM SECONDS LINENO OPTIND OPTERR UID EUID PPID GROUPS \
    SHELL SHLVL TMOUT TMPDIR TMP TEMP LANG LANGUAGE VISUAL BROWSER CC CXX LD AR FUNCNAME FUNCNEST DIRSTACK PIPESTATUS \
    MAILCHECK POSIXLY_CORRECT ZDOTDIR NULLCMD READNULLCMD path cdpath fpath";
const SPECIAL_STARTS: &str = "BASH HIST EPOCH COMP_ PROMPT LC_ LD_ DYLD_ GIT_ GH_ SSH_ XDG_ NODE_ NPM_ PYTHON PIP_ PERL RUBY JAVA \
    CARGO RUST GO LESS GREP_ RIPGREP_ AWK TAR_ DOCKER_ KUBE AWS_ TEXTDOMAIN VIRTUAL_ENV";
const SPECIAL_ENDINGS: &str = "PATH HOME OPTS OPTIONS FLAGS CONFIG PAGER EDITOR PROXY IGNORE COMMAND ASKPASS";

pub(crate) fn has_secret_name(name: &str) -> bool {
    let upper = name.to_ascii_uppercase();
    let is_secret_word =
        |word: &str| SECRET_WORDS.split(' ').any(|it| word == it || (it.len() > 2 && word.ends_with(it)));
    !lists(PUBLIC, name)
        && (SECRET_PARTS.split(' ').any(|part| upper.contains(part))
            || upper.split(['_', '.']).any(is_secret_word))
}

/// Whether a variable of the environment is known to hold no secret. Those in lower case are a script's own.
pub(crate) fn is_public(name: &str) -> bool {
    let has_public_ending = name.rsplit_once('_').is_some_and(|(_, end)| lists(PUBLIC_ENDINGS, end));
    let is_own = !name.contains(|c: char| c.is_ascii_uppercase());
    !has_secret_name(name) && (lists(PUBLIC, name) || name.starts_with("LC_") || has_public_ending || is_own)
}

/// Whether any program may be given this variable.
pub(crate) fn is_harmless(Assignment { name, value }: &Assignment) -> bool {
    let text = value.literal();
    match name.as_str() {
        "PAGER" | "GIT_PAGER" | "GH_PAGER" => matches!(text, Some("" | "cat")),
        // In some other encodings a backslash can be half of a character, so the shell would read quotes differently.
        "LANG" | "LC_ALL" | "LC_CTYPE" | "LC_COLLATE" => text
            .is_some_and(|it| matches!(it, "C" | "POSIX") || (it.ends_with(".UTF-8") && !it.contains('/'))),
        name => lists(HARMLESS, name),
    }
}

/// Whether a script may use the name for a value of its own, with no `export`.
pub(crate) fn is_free(name: &str) -> bool {
    let upper = name.to_ascii_uppercase();
    let is_special = lists(SPECIAL, name)
        || SPECIAL_STARTS.split_whitespace().any(|start| name.starts_with(start))
        || SPECIAL_ENDINGS.split(' ').any(|end| name.ends_with(end))
        || upper.ends_with("_PROXY")
        || upper.starts_with("NPM_");
    !is_special
}
