//! Which of a server's variables and headers are secrets.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{BASE62, Random};
use crate::secrets_of_setting;

#[test]
fn a_secret_is_known_by_its_name_or_its_form() {
    let key = Random(2).text(BASE62, 24);
    let basic = format!("Basic {}", BASE64_STANDARD.encode("ann:open sesame"));
    for (name, value, secret) in [
        ("DB_PASS", "open sesame", "open sesame"),
        ("SERVICE_TOKEN", "plainwords", "plainwords"),
        ("NOTES_KEY", "blue-heron-7", "blue-heron-7"),
        ("x-api-key", "blue-heron-7", "blue-heron-7"),
        ("LICENCE", &key, &key),
        ("authorization", "Token blue-heron-7", "blue-heron-7"),
        ("authorization", &basic, "open sesame"),
        ("cookie", "a=b; sid=blue-heron-7", "blue-heron-7"),
        ("DATABASE_URL", &format!("postgres://app:{}@db/app", "blue-heron-7"), "blue-heron-7"),
        ("EXTRA_HEADERS", &format!(r#"{{"Authorization": "Bearer {key}"}}"#), &key),
        ("SIGNING_KEY", &format!("first line\n{key}\n"), &key),
        ("", &format!("serve --api-key {key}"), &key),
    ] {
        assert!(secrets_of_setting(name, value).iter().any(|found| found == secret), "{name}");
    }
}

#[test]
fn what_an_agent_must_see_is_no_secret() {
    let id = Random(2).text("0123456789abcdef", 40);
    for (name, value) in [
        ("PATH", "/usr/local/bin:/usr/bin"),
        ("PWD", "/Work/project"),
        ("SSH_AUTH_SOCK", "/tmp/ssh-Xk3Lq9Zr2Wv8/agent.41"),
        ("GOOGLE_APPLICATION_CREDENTIALS", "/etc/app/key.json"),
        ("POSTGRES_PASSWORD", "postgres"),
        ("USE_TOKEN", "true"),
        ("MAX_TOKENS", "100000"),
        ("GIT_AUTHOR_NAME", "Ann Example"),
        ("API_KEY", "your-api-key-here"),
        ("DATABASE_URL", "postgres://db.example/app"),
        ("GITHUB_SHA", &id),
        ("x-project-id", &id),
        ("", &id),
    ] {
        assert_eq!(secrets_of_setting(name, value), [""; 0], "{name}");
    }
}
