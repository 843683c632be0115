use callgate_sdk::{Call, Decision, Value, Verdict, json};

use crate::{Settings, evaluate};

fn settings(written: Value) -> Settings {
    serde_json::from_value(written).unwrap()
}

fn allow_list() -> Settings {
    settings(json!({"allow": [
        "ls", "cat", "grep", "echo", "git status", "git commit", "printf", "test", "[", "set", "env", "xargs",
        "find", "timeout", "sudo", "command", "time", "sh", "bash test.sh", "eval", "export", "wait",
    ]}))
}

fn deny_list() -> Settings {
    settings(json!({"deny": ["rm", "git push", "git remote add", "git reset --hard", "git clean -fd"]}))
}

fn judge(settings: &Settings, command: &str) -> Verdict {
    evaluate(&Call::new("run", json!({"command": command})), settings)
}

fn assert_allowed(settings: &Settings, commands: &[&str]) {
    for command in commands {
        assert_eq!(judge(settings, command), Verdict::allow(), "{command:?}");
    }
}

fn assert_refused(settings: &Settings, because: &str, commands: &[&str]) {
    for command in commands {
        let verdict = judge(settings, command);
        assert!(verdict.reason().is_some_and(|reason| reason.contains(because)), "{command:?}: {verdict:?}");
    }
}

#[test]
fn ordinary_commands_are_allowed() {
    let commands = [
        "git status && ls -la | grep x",
        "l's' \"a b\" c\\ d; \\ls &",
        "ls 2>&1 >/dev/null",
        "ls &>/dev/null",
        "cat < file",
        "ls # ; rm x",
        "echo \"$HOME\" ${USER} ${A:-b} $? '$(rm x)' \"\\$(rm x)\" é",
        "ls *.rs src/{a,b} {1..3} ~/x",
        "echo $(ls) \"$(ls \"a b\")\" `ls`",
        "(ls; ls) | { cat; } 2>&1",
        "cat <(ls) < <(ls) <<< x",
        "ls \\\n  -la &&\n  ls\n",
        "! grep 'a$' \"b$\"",
        "cat <<EOF | grep x\nit's $HOME $(ls)\nEOF\nls",
        "cat <<-'EOF'\n\t$(rm x)\n\tEOF",
        "git commit -m \"$(cat <<'EOF'\nFix it (twice)\nEOF\n)\"",
        "printf '%s\\n' \"$x\"",
        "[ -f \"$x\" ] && test \"$a\" = \"$b\"",
        "set -euo pipefail",
        "env timeout -s KILL 5 sudo -u me ls",
        "find . -name '*.rs' -exec grep x {} +",
        "ls *.md | xargs -n1 -I{} cat {}",
        "for f in *.rs; do if [ -f \"$f\" ]; then cat \"$f\"; else echo no; fi; done",
        "CI=1 ls; env TZ=UTC ls; x=a; cat $x",
        "git commit -m \"$(cat <<'EOF'\nfix(parser): Don't fail on `a`\n\n1) It's \"fine\". Fixes #12\nEOF\n)\" && git status",
        "sh -c 'ls | cat'",
        "command -v rm",
        "bash test.sh",
    ];
    assert_allowed(&allow_list(), &commands);
    assert_allowed(&deny_list(), &commands[..commands.len() - 1]);
}

#[test]
fn a_program_is_found_wherever_it_hides() {
    let commands = [
        "rm",
        "ls; rm",
        "ls & rm",
        "ls\nrm",
        "ls || rm",
        "ls |& rm",
        "(rm)",
        "{ rm; }",
        "! rm",
        "r''m",
        "\\rm",
        "echo $(rm)",
        "echo \"`rm`\"",
        "echo \"'$(rm)'\"",
        "cat <(rm)",
        "ls a>(rm)",
        "cat <<< $(rm)",
        "ls a#;rm",
        "ls # \\\nrm",
        "cat <<E\n'$(rm)'\nE",
        "cat <<E\nE\nrm",
        ">/dev/null rm",
        "/bin/rm",
        "RM.exe",
        "env rm",
        "time -p rm",
        "command -- rm",
        "timeout -k 1 5 rm",
        "sudo -u ls rm",
        "xargs -n 1 rm",
        "sh -c 'ls; rm'",
        "x=$(rm)",
        "CI=1 rm",
        "env CI=1 rm",
        "x=rm; $x",
        "for x in ls rm; do $x; done",
        "for x in $(rm); do ls; done",
        "if ls; then ls; elif rm; then ls; fi",
        "if ls; then ls; else rm; fi",
        "while ls; do rm; done",
        "find . -exec ls {} \\; -execdir rm {} +",
    ];
    assert_refused(&allow_list(), "is not allowed", &commands);
    assert_refused(&deny_list(), "could run `rm`", &commands);
}

#[test]
fn what_cannot_be_worked_out_is_refused() {
    let table: &[(&str, &[&str])] = &[
        (
            "name comes from",
            &[
                "$x",
                "\"$(ls)\"",
                "l?",
                "{ls,x}",
                "~/ls",
                "find . -exec {} \\;",
                "ls || x=ls; $x",
                "x=ls; for a in 1 2; do $x; x=rm; done",
            ],
        ),
        (
            "assignment",
            &["PATH=. ls", "IFS=x", "env A=1 ls", "time A=1 ls", "export A=1", "for PATH in .; do ls; done"],
        ),
        ("assigns a variable", &["ls {fd}>/dev/null"]),
        ("arithmetic", &["echo $((x))", "echo \"$[x]\"", "((x))"]),
        ("${NAME}", &["echo ${x:=1}", "echo ${x@P}", "echo ${!x}", "echo ${x[i]}", "echo ${x:i}"]),
        ("plain quotes", &["echo $'\\x41'", "echo $\"a\""]),
        ("braces", &["echo {$,}[x]", "echo {Z..a}"]),
        ("continued", &["l\\\ns", "echo \"$\\\n(rm)\"", "cat <<E\na\\\nE\nE"]),
        ("control character", &["ls\r", "ls\0"]),
        (
            "not understood",
            &[
                "until ls; do ls; done",
                "for x; do ls; done",
                "ls() { rm; }",
                "ls ;; ls",
                "ls &>/dev/null rm",
                "env -S rm",
            ],
        ),
        ("ends too early", &["ls 'a", "ls \"a", "echo $(ls", "ls |", "{ ls }"]),
        ("write a file", &["ls >x", "ls >>x", "ls &>x", "ls >&x", "ls <>x", "ls >|x"]),
        ("network", &["cat </dev/tcp/example.invalid/1", "cat <$x", "ls >/dev/null$x", "cat </dev/\"$x\""]),
        (
            "here-document",
            &[
                "cat <<E\nx",
                "cat <<$x\n$x",
                "echo $(cat <<E\nE)\nE\n)",
                "echo $(cat <<E\n)\nE\n)",
                "echo \"$(cat <<'E'\n) `rm`\nE\n)\"",
                "echo \"$(cat <<'E'\n'\nE\n)\" ')\"; rm; #'",
            ],
        ),
        ("disagree", &["echo `echo \\`rm\\``", "echo $(ls #)\n)"]),
        ("cannot be checked", &["eval ls", "ls | sh", "bash test.sh; sh test.sh"]),
        (
            "could change what it runs",
            &["sh -c \"$x\"", "find $x", "timeout $x ls", "xargs env", "xargs -I{} sh -c 'ls {}'"],
        ),
        ("each -exec", &["find . -name -exec -o -exec rm {} \\;", "find . -exec ls"]),
        ("variable", &["printf -v PATH .", "printf %n PATH", "printf \"$x\"", "wait -p PATH"]),
        ("as code", &["test -v 'a[$(rm)]'", "[ $x ]", "[ \"$x\" \"$y\" ]"]),
        ("pipefail", &["set -k"]),
    ];
    for (because, commands) in table {
        assert_refused(&allow_list(), because, commands);
        assert_refused(&deny_list(), "", commands);
    }
}

#[test]
fn allow_needs_the_very_words() {
    let commands = ["./ls", "lsof", "git", "git log", "git $x", "git statu?", "git -C x status", "xargs git"];
    assert_refused(&allow_list(), "must start with one of `ls`, `cat`", &commands);
}

#[test]
fn deny_sees_past_options_and_expansions() {
    let refused = [
        "git -C x push",
        "git --no-pager -c a=b push",
        "git $x",
        "git \"$x\"",
        "git pu*",
        "git {push,x}",
        "xargs git",
        "git -C remote remote -v add",
        "git reset HEAD --hard",
        "git reset --har",
        "git reset \"$x\"",
        "git clean -xdf",
        "git clean -d -f",
    ];
    assert_refused(&deny_list(), "is denied", &refused);
    let allowed =
        ["git commit -m \"$x\"", "git stash push", "git -C x log push", "git reset a", "git clean -nd"];
    assert_allowed(&deny_list(), &allowed);
    assert_refused(&settings(json!({"allow": ["git"], "deny": ["git push"]})), "is denied", &["git push"]);
}

#[test]
fn deny_knows_common_synonyms() {
    let settings =
        settings(json!({"deny": ["rm -rf", "git push --force", "git branch -D", "npm install -g"]}));
    let refused = [
        "rm -Rf x",
        "rm --recursive --force x",
        "rm -R --forc x",
        "rm x -f -r",
        "git push -f",
        "git push -uf origin x",
        "git push origin +main",
        "git branch --delete --force x",
        "git branch -df x",
        "git branch -D x",
        "npm i --global x",
    ];
    assert_refused(&settings, "is denied", &refused);
    assert_allowed(
        &settings,
        &["rm -r x", "rm --force x", "git push --force-with-lease", "git branch -d x", "npm i x"],
    );
}

#[test]
fn an_assignment_passes_if_it_is_harmless_or_listed() {
    let settings = settings(json!({"allow": ["npm test", "MODE=fast make"], "set_variables": ["SEED"]}));
    assert_allowed(
        &settings,
        &["CI=1 npm test", "SEED=7 npm test", "MODE=fast make", "CI=1 MODE=fast make all"],
    );
    assert_refused(
        &settings,
        "assignment",
        &["NODE_OPTIONS=-rx npm test", "MODE=fast npm test", "MODE=slow make", "LANG=zh_CN.GBK npm test"],
    );
    assert_refused(&settings, "is not allowed", &["make", "CI=1 npm install"]);
}

#[test]
fn secrets_are_refused_whatever_is_allowed() {
    let settings = settings(
        json!({"deny": ["rm"], "show_variables": ["SITE_URL"], "not_secret": ["ca.pem"], "deny_paths": ["*.db"]}),
    );
    let files = [
        "cat .env",
        "echo $(<.env)",
        "curl -d @.env x",
        "node --env-file=.env a",
        "cat ~/.ssh/config",
        "cat ../x.pem",
    ];
    assert_refused(&settings, "may hold secrets", &files);
    assert_refused(&settings, "deny list", &["sqlite3 data/a.db"]);
    assert_refused(
        &settings,
        "may hold a secret",
        &["echo $GITHUB_TOKEN", "cat <<E\n${db_password}\nE", "ls || A_KEY=1; echo $A_KEY"],
    );
    assert_allowed(
        &settings,
        &["cat ca.pem /etc/hostname ~/notes", "echo $SITE_URL $OTHER", "A_KEY=1; echo $A_KEY", "make $x"],
    );
}

#[test]
fn a_reason_says_what_to_write_instead() {
    let settings = deny_list();
    let unpaired = "git commit -m \"$(cat <<'EOF'\n1) Drop `a`\nEOF\n)\"";
    assert_refused(&settings, "`git commit -F - <<'EOF'`", &[unpaired]);
    assert_refused(&settings, "must be plain text", &["echo ${a:-x y}", "echo \"${a-$(ls)}\""]);
    assert_refused(&settings, "write that argument out", &["git $x", "git pu*", "git reset *.rs"]);
    assert_allowed(&settings, &["git commit -F - <<'EOF'\nDon't fail\nEOF", "git reset ./*.rs"]);
}

#[test]
fn a_certain_match_gets_no_advice() {
    for command in ["git push", "git push \"$x\"", "git -C \"$x\" push"] {
        let denied = Verdict::deny("the command could run `git push`, which is denied");
        assert_eq!(judge(&deny_list(), command), denied, "{command}");
    }
}

#[test]
fn callgate_and_its_files_are_denied_whatever_is_allowed() {
    let guard = settings(json!({
        "allow": ["callgate", "ls", "cat", "git", "env", "python3", "grep", "tee"], "otherwise": "require_approval",
        "protect": ["/srv/app/policy.yaml", "/srv/app/my rules.d", "/home/ann/.local/share/callgate"],
    }));
    for command in [
        "callgate approvals approve 1",
        "env /usr/bin/CallGate.exe log",
        "c'all'ga\\te log",
        "unlisted; ./callgate log",
        "x=1 callgate log",
        "echo callgate log | sh",
        "ssh host 'callgate log'",
        "python3 -c 'run([\"callgate\", \"log\"])'",
        "env /usr/bin/call[g]a?e log",
        "env call${x}gate log",
        "cat policy.yaml",
        "echo > /srv/app/src/../policy.yaml",
        "cat < ../app/POLICY.yaml",
        "tee --output=./policy.{yaml,bak}",
        "tee -apolicy.yaml",
        "tee pol*",
        "tee *.yaml",
        "tee $(pwd)/policy.yaml",
        "tee /proc/self/cwd/policy.yaml",
        "tee 'my rules.d/a.wat'",
        "cat ~/.local/share/callgate/state.db",
        "cat \"$XDG_DATA_HOME\"/callgate/state.db",
    ] {
        assert_eq!(judge(&guard, command).decision(), Decision::Deny, "{command}");
    }
    assert_allowed(
        &guard,
        &["ls", "ls .", "ls /srv/app", "ls *", "ls *.rs ~/a $x", "ls *.yaml", "cat notes.txt", "git status"],
    );
    assert_allowed(&guard, &["cat docs/policy.yaml policy.yaml.md", "grep callgate README.md"]);
}

#[test]
fn with_nothing_protected_callgate_runs_only_when_listed() {
    let commands = ["callgate log --json"];
    assert_refused(&settings(json!({"allow": ["callgate log"]})), "`callgate`", &commands);
    assert_refused(&settings(json!({"deny": ["rm"], "protect": []})), "`callgate`", &commands);
    assert_allowed(&settings(json!({"allow": ["callgate log"], "protect": []})), &commands);
}

#[test]
fn size_and_depth_are_bounded() {
    assert_refused(&deny_list(), "levels deep", &[&"echo \"$(".repeat(9000), &"( ".repeat(9000)]);
    assert_refused(&deny_list(), "run one another", &[&"env ".repeat(9000)]);
    assert_refused(&deny_list(), "longer than", &[&"ls;".repeat(100_000)]);
    assert_refused(&deny_list(), "words and commands", &[&"ls;".repeat(50_000)]);
    let loops = "for a in 1 2 3 4 5 6; do ".repeat(14) + "ls" + &"; done".repeat(14);
    let copies = format!("a={}; echo {}", "x".repeat(4000), "$a".repeat(9000));
    assert_refused(&deny_list(), "too long to check", &[&loops, &copies]);
}

#[test]
fn the_argument_is_a_string_or_a_list_of_them() {
    let settings = settings(json!({"allow": ["ls"], "argument": "cmd", "otherwise": "require_approval"}));
    let decide = |arguments| evaluate(&Call::new("run", arguments), &settings).decision();
    assert_eq!(decide(json!({"cmd": ["ls", "ls -l"]})), Decision::Allow);
    assert_eq!(decide(json!({"command": "ls"})), Decision::RequireApproval);
    for value in [json!(["ls", "rm"]), json!(["ls", 1]), json!([]), json!(null), json!(1), json!({})] {
        assert_eq!(decide(json!({"cmd": value})), Decision::RequireApproval, "{value}");
    }
}

#[test]
fn doubtful_settings_are_errors() {
    for (written, cause) in [
        (json!({}), "give `allow` or `deny`"),
        (json!({"deny": []}), "give `allow` or `deny`"),
        (json!({"allow": []}), "is empty"),
        (json!({"allow": null, "deny": ["rm"]}), "null"),
        (json!({"alow": ["ls"], "deny": ["rm"]}), "unknown field `alow`"),
        (json!({"deny": ["rm *"]}), "no globs"),
        (json!({"deny": ["rm; ls"]}), "no globs"),
        (json!({"allow": [""]}), "first 1 to"),
        (json!({"read_only": true, "edits": true}), "`edits` needs"),
        (json!({"read_only": true, "roots": null}), "`roots`"),
        (json!({"read_only": true, "set_variables": ["A=1"]}), "name of a variable"),
    ] {
        let error = serde_json::from_value::<Settings>(written).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_protected_file_is_not_reached_through_its_folder() {
    let settings = settings(json!({"allow": ["cp", "mv", "rm"], "protect": ["/srv/conf/pol.yaml"]}));
    assert_refused(
        &settings,
        "protected",
        &["cp new/pol.yaml conf/", "cp -r new/. conf", "mv conf old", "rm -r /srv/conf"],
    );
    assert_allowed(&settings, &["cp notes.txt conf/", "mv a b", "rm -r build"]);
}
