//! What the lines of a command's output are, for the commands whose output agents use as arguments.
//!
//! Many options can make a program print any text, so each case lists the few that it accepts.

use super::Scope;
use crate::spelling;
use crate::word::{Part, Word, lists};

pub(super) fn lines(program: &str, arguments: &[Word], input: Option<&Word>, scope: &Scope) -> Option<Word> {
    match (program, arguments) {
        ("find", _) if !arguments.iter().any(prints_other_text) => found_by_find(arguments),
        ("ls", [glob]) if glob.has_extension() && glob.is_glob() => match spelling::spell(glob)?.as_slice() {
            [only] if is_plain_pattern(&only.text) && !only.text.starts_with(['/', '~']) => {
                Some(Part::Found(vec![only.text.clone()]).into())
            }
            _ => None,
        },
        _ => {
            let words: Vec<_> = arguments.iter().map(Word::literal).collect::<Option<_>>()?;
            match (program, words.as_slice()) {
                ("pwd", []) => Some(scope.working()),
                ("git", ["rev-parse", "--show-toplevel"]) => Some(Part::Start.into()),
                ("ls", [] | ["-1" | "-t"]) => Some(Part::Found(vec!["*".into()]).into()),
                ("git", _) if prints_revision(&words) => Some(Part::Revision.into()),
                _ if prints_token(program, &words) => Some(Part::Token.into()),
                _ if keeps_lines(program, &words) => input.cloned(),
                _ => listed_names(program, &words).map(|names| Part::Found(names).into()),
            }
        }
    }
}

/// The paths that `find` would print or put in place of `{}`.
pub(crate) fn found_by_find(arguments: &[Word]) -> Option<Word> {
    let is_folder = |word: &&Word| !word.could_start_with("-") && !word.is("(") && !word.is("!");
    let (folders, tests) = arguments.split_at(arguments.iter().take_while(is_folder).count());
    // After one of these options, the folders come later or from a file.
    let is_leading = |word: &Word| word.start().len() == 2 || word.start().starts_with("-O");
    if (folders.is_empty()
        && tests.first().is_some_and(|word| is_leading(word) && word.start().starts_with('-')))
        || tests.iter().any(|word| word.literal().is_none_or(|text| text == "-files0-from"))
    {
        return None;
    }
    let mut found = match folders {
        [] => Word::new("."),
        [folder] => folder.parts().iter().cloned().collect(),
        _ => Part::Choice(folders.iter().map(|it| it.literal().map(String::from)).collect::<Option<_>>()?)
            .into(),
    };
    found.push("/");
    let tests: Vec<_> = tests.iter().filter_map(Word::literal).collect();
    found.add(Part::Found(name_patterns(&tests)?));
    Some(found)
}

/// The patterns of `-name`, and `*` too unless every file that is found must match one of them.
fn name_patterns(tests: &[&str]) -> Option<Vec<String>> {
    let at = |index: Option<usize>| index.and_then(|index| tests.get(index)).copied().unwrap_or_default();
    let first_action = tests.iter().position(|it| it.starts_with("-exec") || it.starts_with("-print"));
    let is_name = |index: usize| {
        matches!(at(Some(index)), "-name" | "-iname")
            && !matches!(at(index.checked_sub(1)), "!" | "-not")
            && !at(Some(index + 1)).starts_with(['-', '(', ')', '!', ','])
            && first_action.is_none_or(|action| index < action)
    };
    let is_loose = |index: usize| match at(Some(index)) {
        "-o" | "-or" => !(index.checked_sub(2).is_some_and(is_name) && is_name(index + 1)),
        "(" => matches!(at(index.checked_sub(1)), "!" | "-not"),
        other => other == ",",
    };
    let names = (0..tests.len()).filter(|index| is_name(*index));
    let mut patterns: Vec<_> = names.map(|index| at(Some(index + 1)).to_owned()).collect();
    if patterns.is_empty() || (0..tests.len()).any(is_loose) {
        patterns.push("*".into());
    }
    patterns.iter().all(|pattern| is_plain_pattern(pattern)).then_some(patterns)
}

fn is_plain_pattern(pattern: &str) -> bool {
    !pattern.contains(|c: char| c.is_whitespace() || "\\:".contains(c))
}

fn prints_other_text(word: &Word) -> bool {
    word.literal().is_some_and(|text| lists("-printf -fprintf -ls -fls -exec -execdir -ok -okdir", text))
}

fn prints_token(program: &str, words: &[&str]) -> bool {
    let is_time = |format: &str| {
        let is_fill = |text: &str| text.chars().all(|c| c.is_ascii_digit() || "-_:TZ".contains(c));
        format.split('%').all(|field| field.strip_prefix(|c| "YymdHMSFTs".contains(c)).is_some_and(is_fill))
    };
    match (program, words) {
        ("whoami" | "nproc" | "uname", []) | ("id", ["-u" | "-g"]) | ("uname", ["-s" | "-m" | "-r"]) => true,
        ("date", [format] | ["-u", format]) => format.strip_prefix("+%").is_some_and(is_time),
        _ => false,
    }
}

fn prints_revision(words: &[&str]) -> bool {
    match words {
        // It repeats any word that it does not know.
        ["rev-parse", rest @ ..] => {
            rest.iter().all(|word| lists("--short --abbrev-ref --verify HEAD HEAD~1 HEAD^ main master", word))
        }
        ["merge-base", rest @ ..] => rest.iter().all(|word| !word.starts_with('-')),
        ["branch", "--show-current"] | ["describe", "--tags"] | ["describe", "--tags", "--abbrev=0"] => true,
        _ => false,
    }
}

/// Whether the output is some of the input's lines, unchanged.
fn keeps_lines(program: &str, words: &[&str]) -> bool {
    let is_count = |word: &str| word.parse::<i32>().is_ok();
    match (program, words) {
        ("head" | "tail" | "sort" | "uniq", []) => true,
        ("head" | "tail", ["-n", count]) => is_count(count),
        ("head" | "tail", [count]) => count.starts_with('-') && is_count(count),
        ("sort", [options]) => is_cluster(options, "runV"),
        ("grep", [pattern]) => !pattern.starts_with('-'),
        ("grep", [options, pattern]) => is_cluster(options, "viEF") && !pattern.starts_with('-'),
        _ => false,
    }
}

/// The name patterns of the files that a search or git lists.
fn listed_names(program: &str, words: &[&str]) -> Option<Vec<String>> {
    let (options, operands): (Vec<&str>, Vec<&str>) = words.iter().partition(|word| word.starts_with('-'));
    let only = |accepted: &dyn Fn(&str) -> bool| options.iter().all(|option| accepted(option));
    let names: Vec<&str> = match (program, words) {
        ("git", ["ls-files", ..]) if only(&|it| lists("-z -m -- --modified --cached", it)) => {
            operands.iter().skip(1).map(|it| if it.starts_with("*.") { it } else { "*" }).collect()
        }
        ("git", ["diff", "--name-only", ..]) if only(&|it| lists("--name-only --cached --staged", it)) => {
            Vec::new()
        }
        ("grep" | "rg", _)
            if only(&|it| {
                it == "--files"
                    || it.starts_with("--include=")
                    || it.starts_with("--exclude-dir=")
                    || is_cluster(it, if program == "rg" { "liFw0" } else { "lrRiEFwIZ" })
            }) && options
                .iter()
                .any(|it| *it == "--files" || (!it.starts_with("--") && it.contains('l'))) =>
        {
            options.iter().filter_map(|it| it.strip_prefix("--include=")).collect()
        }
        _ => return None,
    };
    let names = if names.is_empty() { vec!["*"] } else { names };
    names.iter().all(|name| is_plain_pattern(name)).then(|| names.into_iter().map(String::from).collect())
}

fn is_cluster(word: &str, letters: &str) -> bool {
    word.strip_prefix('-').is_some_and(|rest| !rest.is_empty() && rest.chars().all(|c| letters.contains(c)))
}
