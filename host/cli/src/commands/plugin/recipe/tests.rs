use super::*;

#[test]
fn every_recipe_names_its_policy_and_any_build_writes_a_module() {
    assert_eq!(SDKS.len(), 10);
    for sdk in SDKS {
        let recipe = sdk.recipe("my-plugin").unwrap();
        assert!(sdk.files.iter().any(|(path, _)| *path == recipe.edit), "{}", sdk.language);
        if recipe.build.is_empty() {
            // The usual policy and cases are for a module.
            for name in [POLICY, CASES] {
                assert!(sdk.files.iter().any(|(path, _)| *path == name), "{} lacks {name}", sdk.language);
            }
            continue;
        }
        let writes_out = recipe.build.iter().flat_map(|step| &step.run).any(|word| word.contains("{out}"));
        assert_ne!(writes_out, recipe.output.is_some(), "{}", sdk.language);
    }
}

#[test]
fn a_language_has_short_names() {
    for (alias, language) in ALIASES {
        assert_eq!(Sdk::find(&alias.to_uppercase()).unwrap().language, language);
    }
    assert!(Sdk::find("cobol").err().unwrap().to_string().contains("rust, typescript, zig"));
}

#[test]
fn a_name_is_no_path_and_no_flag() {
    for name in ["a", "spend-cap", "v2_guard"] {
        assert_eq!(parse_name(name).unwrap(), name);
    }
    for name in ["", "..", "a/b", "-a", "a-", "a--b", "2a", "Cap", "a b", "a\"", "é", &"a".repeat(65)] {
        assert!(parse_name(name).is_err(), "{name:?}");
    }
}

#[test]
fn a_name_that_holds_the_templates_is_put_in_once() {
    assert_eq!(renamed("my-plugin my_plugin", "my_plugin-2"), "my_plugin-2 my_plugin_2");
}

#[test]
fn a_manifest_is_checked() {
    let error = |text: &str| Manifest::parse(text.as_bytes()).err().unwrap().to_string();
    assert!(error(r#"{"version": 2, "name": "a", "language": "c"}"#).contains("its version is 2"));
    assert!(error(r#"{"version": 1, "name": "../a", "language": "c"}"#).contains("a name is"));
    assert!(error(r#"{"version": 1, "name": "a"}"#).contains("language"));
}
