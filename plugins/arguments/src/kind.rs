//! The kinds of argument, and the words that name each. Plurals match too.

use crate::words::{ends_with, is_one_of, subject};
use crate::{Evidence, shape};

/// What marks a string as a path, a command, SQL or a URL.
#[derive(Debug)]
pub struct Kind {
    /// Names that mean this kind.
    names: &'static [&'static str],
    /// Names that may mean it.
    hints: &'static [&'static str],
    /// Names that end like one of the above, but mean something else.
    exceptions: &'static [&'static str],
    /// Keys that stand for the object around them, as in `{"url": {"value": "..."}}`.
    pub(crate) wrappers: &'static [&'static str],
    /// Values of `format` or `contentMediaType` in a schema.
    pub(crate) formats: &'static [&'static str],
    pub(crate) has_shape: fn(&str) -> bool,
}

/// Paths of files and folders, and `file:` URLs.
#[rustfmt::skip]
pub static PATH: Kind = Kind {
    names: &[
        "path", "file", "filepath", "filename", "pathname", "fullpath", "dir", "dirname", "dirpath",
        "directory", "folder", "foldername", "cwd", "workdir", "workingdir", "outfile", "infile", "outdir",
        "logfile", "keyfile", "pathspec",
    ],
    hints: &[
        "source", "src", "destination", "dest", "dst", "target", "root", "location", "output", "attachment",
        "workspace",
    ],
    exceptions: &[
        "jsonpath", "xpath", "jmespath", "urlpath", "apipath", "fieldpath", "propertypath", "querypath",
        "requestpath", "endpointpath", "routepath", "importpath", "cookiepath",
    ],
    wrappers: &["value", "name"],
    formats: &["path", "file-path", "filepath", "directory-path", "new-path"],
    has_shape: shape::is_path,
};

/// Git revisions, which can name a file, as `HEAD:.env` does.
#[rustfmt::skip]
pub static REVISION: Kind = Kind {
    names: &["revision", "rev", "ref", "refspec", "revspec", "treeish", "commitish"],
    hints: &[
        "commit", "sha", "hash", "object", "blob", "target", "source", "base", "head", "spec", "range",
        "branch",
    ],
    exceptions: &[],
    wrappers: &["value"],
    formats: &[],
    has_shape: |text| text.starts_with("HEAD") && !text.contains(char::is_whitespace),
};

/// Command lines for a shell, and programs.
#[rustfmt::skip]
pub static COMMAND: Kind = Kind {
    names: &[
        "command", "cmd", "commandline", "cmdline", "commandtext", "shellscript", "bashscript", "argv",
    ],
    hints: &["script", "program", "executable", "exec", "run", "shell", "bash", "sh"],
    exceptions: &["slashcommand", "sqlcommand", "rediscommand"],
    wrappers: &["value", "line", "text"],
    formats: &["shell", "bash", "command", "application/x-sh", "text/x-shellscript"],
    has_shape: shape::is_command,
};

/// SQL statements.
#[rustfmt::skip]
pub static SQL: Kind = Kind {
    names: &[
        "sql", "sqlquery", "sqlstatement", "sqlstmt", "sqltext", "sqlscript", "sqlcommand", "sqlcode",
        "sqlcontent", "sqlbody", "sqlinput", "rawsql", "tsql", "mysqlquery", "postgresquery",
        "postgresqlquery", "sqlitequery", "selectquery", "selectstatement", "ddl", "dml",
    ],
    hints: &[
        "query", "querytext", "statement", "stmt", "q", "command", "script", "migration", "batch",
    ],
    exceptions: &["searchquery", "graphqlquery", "problemstatement", "nosqlquery", "nosql"],
    wrappers: &["value", "text", "raw"],
    formats: &["sql", "application/sql", "text/x-sql"],
    has_shape: shape::is_sql,
};

/// URLs.
#[rustfmt::skip]
pub static URL: Kind = Kind {
    names: &["url", "uri", "href", "baseurl", "weburl", "webaddress"],
    hints: &[
        "link", "endpoint", "website", "site", "webpage", "webhook", "callback", "proxy", "proxyserver",
        "host", "hostname", "domain", "address", "origin", "server", "src", "source", "target", "location",
        "page", "remote", "feed",
    ],
    exceptions: &["emailaddress"],
    wrappers: &["value", "raw"],
    formats: &["uri", "url", "iri"],
    has_shape: shape::is_url,
};

impl Kind {
    /// What a key, a title or a description says about the value. It is given as its words.
    pub(crate) fn named_by(&self, words: &[String]) -> Option<Evidence> {
        let subject = subject(words);
        if ends_with(subject, self.exceptions) {
            None
        } else if ends_with(subject, self.names) || is_one_of(&words.concat(), self.names) {
            // A server that ignores case reads `pAtH` as `path`.
            Some(Evidence::Declared)
        } else {
            ends_with(subject, self.hints).then_some(Evidence::Hinted)
        }
    }
}

/// Whether a key names text that a tool stores, shows or searches for, and does not act on.
pub(crate) fn is_free_text(key: &[String]) -> bool {
    #[rustfmt::skip]
    const NAMES: &[&str] = &[
        "content", "text", "body", "message", "msg", "description", "title", "comment", "note", "summary",
        "thought", "prompt", "question", "answer", "reason", "explanation", "observation", "label", "subject",
        "caption", "markdown", "html", "pattern", "regex", "replacement", "replace", "search", "find", "old",
        "new", "diff", "patch", "snippet", "keyword", "term",
    ];
    ends_with(subject(key), NAMES)
}
