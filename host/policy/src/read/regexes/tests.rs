use super::Regexes;

#[test]
fn a_brace_that_starts_no_repetition_is_literal() {
    for text in ["a{b", "{", "a}", "a{}", "a{1", "a{,2}", "a{1, 2}", "a{01}", "a{1,02}", "{{name}}"] {
        assert!(Regexes::default().compile(&format!("^{text}$")).unwrap().is_match(text), "{text}");
    }
}

#[test]
fn repetitions_escapes_and_classes_keep_their_meaning() {
    for (pattern, matching, other) in [
        ("{{.*}}", "a {{b}}", "a {b}"),
        ("^a{2}$", "aa", "a{2}"),
        ("^a{2,}$", "aaa", "a"),
        ("^a{0,10}$", "aa", "b"),
        ("^{{2}$", "{{", "{"),
        (r"^a\{2}$", "a{2}", "aa"),
        (r"^\\{a$", r"\{a", "{a"),
        (r"^\p{Greek}\x{41}{2}$", "\u{3b1}AA", "aAA"),
        ("^[{}]$", "{", r"\"),
    ] {
        let regex = Regexes::default().compile(pattern).unwrap();
        assert!(regex.is_match(matching) && !regex.is_match(other), "{pattern}");
    }
}
