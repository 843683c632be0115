use super::*;

#[test]
fn a_project_has_its_own_name_throughout() {
    let folder = tempfile::tempdir().unwrap();
    let project = folder.path().join("cap");
    let sdk = Sdk::find("rust").unwrap();
    let files = files("cap", sdk, &sdk.recipe("cap").unwrap()).unwrap();
    create(&project, &files).unwrap();

    let manifest = Manifest::read(&project).unwrap();
    assert_eq!((manifest.name.as_str(), manifest.language.as_str()), ("cap", "rust"));
    assert!(fs::read_to_string(project.join("policy.yaml")).unwrap().contains("path: cap.wasm"));
    assert!(!files.values().any(|text| text.contains("my-plugin") || text.contains("my_plugin")));
}

#[test]
fn an_existing_folder_is_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    let notes = folder.path().join("notes");
    fs::write(&notes, "mine").unwrap();
    let error = create(folder.path(), &Files::from([("notes".into(), "new".into())])).unwrap_err();
    assert!(error.to_string().contains("already exists"));
    assert_eq!(fs::read_to_string(notes).unwrap(), "mine");
}
