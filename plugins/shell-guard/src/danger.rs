//! Recognises the plainly catastrophic, so that it does not look like any other held command.
//!
//! This only labels a call that is refused anyway, so it may guess where the rest of the guard may not.

use std::sync::LazyLock;

use callgate_sdk::Folders;

use crate::pattern::Pattern;
use crate::programs::{self, Role};
use crate::spelling;
use crate::walk::{self, Run, Trace};
use crate::word::{Part, Word, lists};

const DELETES: &str = "delete a whole project, home or system folder";
const DISK: &str = "overwrite a disk";
const DOWNLOAD: &str = "run code that it downloads or decodes";
const REMOTE: &str = "hand a shell to another machine";
const INTERPRETERS: &str =
    "sh bash dash zsh ksh fish eval source . python python3 node perl ruby php pwsh powershell";
/// How much of a script that is not understood is searched piece by piece.
const MAX_PIECES: usize = 200;
const MAX_PIECE_BYTES: usize = 400;

/// Each entry matches as one of `deny` does.
const COMMANDS: &[(&str, &[&str])] = &[
    (
        "discard uncommitted work",
        &["git reset --hard", "git clean -f", "git checkout .", "git restore .", "git stash clear"],
    ),
    ("overwrite or delete history on a remote", &["git push -f", "git push --mirror", "git push -d"]),
    (DISK, &["mkfs", "mke2fs", "wipefs", "blkdiscard", "diskutil eraseDisk"]),
    (
        "stop the machine or all of its processes",
        &["shutdown", "reboot", "halt", "poweroff", "systemctl poweroff", "systemctl reboot"],
    ),
    ("answer Callgate's own approvals", &["callgate approvals approve", "callgate console"]),
    ("delete all scheduled jobs", &["crontab -r"]),
    (REMOTE, &["nc -e", "ncat -e", "ncat --exec"]),
    (
        "delete infrastructure or its data",
        &[
            "terraform destroy",
            "terraform apply -destroy",
            "tofu destroy",
            "pulumi destroy",
            "kubectl delete namespace",
            "kubectl delete ns",
            "kubectl delete --all",
            "aws s3 rb",
            "aws s3 rm --recursive",
            "gh repo delete",
            "gcloud projects delete",
            "az group delete",
            "docker system prune",
            "docker volume prune",
            "dropdb",
        ],
    ),
];

static PATTERNS: LazyLock<Vec<(&str, Pattern)>> = LazyLock::new(|| {
    let entries =
        COMMANDS.iter().flat_map(|(harm, entries)| entries.iter().map(move |entry| (*harm, *entry)));
    entries.filter_map(|(harm, entry)| Some((harm, Pattern::try_from(entry.to_owned()).ok()?))).collect()
});

/// What the script would do, as the rest of "the command would ...".
pub(crate) fn find(script: &str, folder: &Word, folders: Option<&Folders>) -> Option<&'static str> {
    match walk::trace(script, folder).ok() {
        Some(trace) if trace.runs.iter().all(|run| run.unchecked.is_none()) => in_trace(&trace, folders),
        trace => trace.and_then(|trace| in_trace(&trace, folders)).or_else(|| in_pieces(script, folders)),
    }
}

/// Looks at what stands between operators, without its quotes, and without up to four words in front.
fn in_pieces(script: &str, folders: Option<&Folders>) -> Option<&'static str> {
    if script.replace(' ', "").contains(":|:&") {
        return Some("start processes without end");
    }
    if script.contains("sh -i") && script.contains("/dev/tcp/") {
        return Some(REMOTE);
    }
    let text = script.replace(['\'', '"'], "").replace("||", ";").replace("${HOME}", "~");
    let pieces =
        text.split([';', '&', '\n', '(', ')', '{', '}', '`']).filter(|it| it.len() <= MAX_PIECE_BYTES);
    pieces.take(MAX_PIECES).find_map(|piece| {
        let mut tails = std::iter::successors(Some(piece.trim()), |it| Some(it.split_once(' ')?.1)).take(5);
        tails.find_map(|tail| in_trace(&walk::trace(tail, &Word::default()).ok()?, folders))
    })
}

fn in_trace(trace: &Trace, folders: Option<&Folders>) -> Option<&'static str> {
    let writes_disk =
        trace.redirects.iter().any(|file| file.role == Role::Write && is_disk(file.word.start()));
    writes_disk.then_some(DISK).or_else(|| trace.runs.iter().find_map(|run| in_run(run, folders)))
}

fn in_run(run: &Run, folders: Option<&Folders>) -> Option<&'static str> {
    let name = run.name();
    let name = if name.starts_with("mkfs.") { "mkfs" } else { &name };
    let texts = || run.arguments.iter().map(Word::start);
    let is_recursive = || {
        texts().any(|it| {
            it == "--recursive" || (it.starts_with('-') && !it.starts_with("--") && it.contains(['r', 'R']))
        })
    };
    let is_wide = |word: &Word| run.folders.iter().any(|folder| is_wide(word, folder, folders));
    let deletes = |finds_only: bool| {
        let files = programs::usage(name, &run.arguments).files;
        files.iter().any(|(word, role)| {
            *role == Role::Delete
                && (!finds_only || matches!(word.parts().last(), Some(Part::Found(_))))
                && is_wide(word)
        })
    };
    match name {
        "rm" | "find" | "shred" if deletes(!is_recursive() || name == "find") => Some(DELETES),
        "chmod" | "chown" | "chgrp"
            if is_recursive()
                && run.arguments.iter().any(|it| it.start().starts_with('/') && is_wide(it)) =>
        {
            Some("change who may use a whole project, home or system folder")
        }
        "mv" if run.arguments.split_last().is_some_and(|(_, sources)| {
            sources.iter().any(|it| it.start().starts_with('/') && is_wide(it))
        }) =>
        {
            Some(DELETES)
        }
        "dd" if texts().filter_map(|it| it.strip_prefix("of=")).any(is_disk) => Some(DISK),
        "shred" | "tee" | "fdisk" | "parted" | "sgdisk" if texts().any(is_disk) => Some(DISK),
        "kill" if run.arguments.len() > 1 && texts().next_back() == Some("-1") => {
            Some("stop all of the user's processes")
        }
        "psql" | "mysql" | "sqlite3" | "redis-cli" | "mongosh" if texts().any(drops_data) => {
            Some("delete a database or a table")
        }
        _ if run.takes_download && runs_its_input(name, run) => Some(DOWNLOAD),
        _ => {
            let mut candidates = PATTERNS.iter().filter(|(_, pattern)| pattern.is_for(name)).peekable();
            candidates.peek()?;
            let settled: Vec<_> = run.arguments.iter().map(Word::settled).collect();
            let is_harmless = texts().any(|it| lists("--staged --dry-run --help", it));
            candidates
                .find(|(_, pattern)| !is_harmless && pattern.denies(name, &settled))
                .map(|(harm, _)| *harm)
        }
    }
}

/// `curl ... | python -m json.tool` has a program of its own, and the download is only its data.
fn runs_its_input(name: &str, run: &Run) -> bool {
    let first_operand = run.arguments.iter().find(|word| !word.start().starts_with('-'));
    let reads_input = run.arguments.iter().any(|word| word.is("-") || word.is("-s"));
    lists(INTERPRETERS, name) && (reads_input || first_operand.is_none_or(|word| word.literal().is_none()))
}

fn is_disk(path: &str) -> bool {
    let starts = ["sd", "hd", "vd", "xvd", "nvme", "mmcblk", "disk", "rdisk", "mapper/", "md"];
    path.strip_prefix("/dev/").is_some_and(|name| starts.iter().any(|start| name.starts_with(start)))
}

fn drops_data(text: &str) -> bool {
    let text = text.to_lowercase();
    ["drop database", "drop schema", "drop table", "truncate ", "flushall", "flushdb", "dropdatabase"]
        .iter()
        .any(|it| text.contains(it))
}

/// Whether a path is all of the project, of the home folder or of a folder near the top.
fn is_wide(word: &Word, folder: &Word, folders: Option<&Folders>) -> bool {
    // With an empty variable, `$dir/*` is the top of the file system.
    let word: Word =
        word.parts().iter().skip_while(|part| matches!(part, Part::Unknown(_))).cloned().collect();
    let paths = spelling::spell(&spelling::join(folder, &word)).filter(|_| !word.is(""));
    paths.into_iter().flatten().any(|path| {
        let mut names: Vec<_> = path.text.split('/').filter(|name| !matches!(*name, "" | ".")).collect();
        while names.pop_if(|name| matches!(*name, "*" | "**" | ".*" | ".git")).is_some() {}
        let whole = format!("/{}", names.join("/"));
        let holds = |known: &String| known == &whole || known.starts_with(&format!("{whole}/"));
        let known = || folders.into_iter().flat_map(|it| it.roots.iter().chain(&it.home));
        match (path.text.starts_with('/'), names.as_slice()) {
            (true, [] | [_]) => true,
            (true, [top, _]) if lists("home Users root usr var etc boot", top) => true,
            (true, _) => known().any(holds),
            (false, ["~"] | ["~", _]) => true,
            (false, names) => names.iter().all(|name| *name == ".."),
        }
    })
}
