//! What only a shell asks of the rules. path-guard's tests cover the rest.

use callgate_sdk::Folders;

use crate::{Access, FakeFiles, Refusal, Request, Roots, Rules, Syntax, Written, revision_paths};

fn judge(path: &str, syntax: Syntax, access: Access, from: Option<&str>) -> Result<(), Refusal> {
    let written = Written {
        roots: Some(Roots::Auto),
        deny: vec!["data/private".into()],
        protect: vec!["/app/policy.yaml".into()],
        ..Written::default()
    };
    let folders =
        Folders { roots: vec!["/app".into()], working: Some("/app".into()), home: Some("/home/a".into()) };
    let files = FakeFiles { folders, links: vec![("/app/keys".into(), "/home/a/.ssh".into())] };
    Rules::try_from(written).unwrap().judge(&[Request { path, syntax, access, from }], &files).remove(0)
}

#[test]
fn a_literal_path_has_one_reading() {
    for path in ["$HOME/a", "%2eenv", ".en*", "./~", "//app/a"] {
        assert_eq!(judge(path, Syntax::Literal, Access::Read, None), Ok(()), "{path}");
    }
    assert_eq!(judge("../a", Syntax::Literal, Access::Read, Some("src")), Ok(()));
    assert!(judge("../a", Syntax::Literal, Access::Read, None).unwrap_err().is_outside());
    assert!(judge("config", Syntax::Literal, Access::Read, Some("keys")).unwrap_err().is_secret());
}

#[test]
fn a_wildcard_counts_only_where_it_is_aimed_at_a_listed_name() {
    let read = |path: &str| judge(path, Syntax::Glob, Access::Read, None);
    for path in
        ".en* .e?v .[e]nv .* *.pem *.pe* ~/.ss?/* keys/* cred*.json .docker/* id_* .env* data/*".split(' ')
    {
        assert!(read(path).is_err_and(|refusal| !refusal.is_outside()), "{path}");
    }
    for path in
        "* *.json *.yaml *.js* src/*/*.rs test* .git* .eslintrc* s* app/[id]/a.ts *.* README*".split(' ')
    {
        assert_eq!(read(path).is_ok(), path != ".git*", "{path}");
    }
    assert_eq!(judge(".*", Syntax::Glob, Access::List, None), Ok(()));
}

#[test]
fn a_wildcard_may_not_change_a_protected_file() {
    for path in ["*.yaml", "*", "p?licy.y*", "/a*/policy.yaml"] {
        assert!(judge(path, Syntax::Glob, Access::Delete, None).unwrap_err().is_protected(), "{path}");
    }
    assert_eq!(judge("*.log", Syntax::Glob, Access::Delete, None), Ok(()));
}

#[test]
fn a_revision_names_the_path_after_any_colon() {
    for revision in ["HEAD:.env", ":.env", ":0:.env", "main@{1 10:30}:.env", "a:.env..b:x", "a:x...b:.env"] {
        assert!(revision_paths(revision).contains(&".env"), "{revision}");
    }
    for revision in ["HEAD~2", "main..topic", "HEAD:", ":/fix .env"] {
        assert_eq!(revision_paths(revision), [""; 0], "{revision}");
    }
}
