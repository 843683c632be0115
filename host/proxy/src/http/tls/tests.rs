use super::*;

#[test]
fn a_pair_loads_and_errors_name_the_file() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: String| std::fs::write(folder.path().join(name), text).unwrap();
    let pair = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    write("cert.pem", pair.cert.pem());
    write("key.pem", pair.signing_key.serialize_pem());
    write("other.pem", rcgen::KeyPair::generate().unwrap().serialize_pem());
    write("empty.pem", String::new());
    let load = |cert: &str, key: &str| acceptor(&folder.path().join(cert), &folder.path().join(key));

    assert_eq!(load("cert.pem", "key.pem").unwrap().config().alpn_protocols, [b"http/1.1".to_vec()]);
    for (cert, key, named) in [
        ("absent.pem", "key.pem", "absent.pem"),
        ("empty.pem", "key.pem", "empty.pem"),
        ("cert.pem", "empty.pem", "empty.pem"),
        ("cert.pem", "other.pem", "other.pem"),
    ] {
        let error = load(cert, key).err().unwrap().to_string();
        assert!(error.contains(named), "{error}");
    }
}
