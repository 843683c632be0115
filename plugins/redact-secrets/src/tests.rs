//! Keys are built from pieces, so that secret scanners find none in this file.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use callgate_sdk::{Call, Decision, Outcome, Value, Verdict, json};
use serde_json::value::RawValue;

use crate::{Settings, describe, evaluate, inspect};

const GITHUB_MASK: &str = "[REDACTED:github-token]";

fn key(prefix: &str, len: usize) -> String {
    prefix.chars().chain("Q7W2E5R4T6".chars().cycle().take(len)).collect()
}

fn github() -> String {
    key("ghp_", 36)
}

fn pem_line(edge: &str) -> String {
    format!("-----{edge} RSA {} KEY-----", "PRIVATE")
}

fn settings(written: Value) -> Settings {
    serde_json::from_value(written).unwrap()
}

fn inspected(outcome: &Outcome, settings: &Settings) -> Verdict {
    inspect(&Call::new("read", json!({})), outcome, settings)
}

fn masked_with(settings: &Settings, text: &str) -> String {
    let verdict = inspected(&Outcome::result(json!({"text": text})), settings);
    verdict.result_json().map_or(text.into(), |json| {
        serde_json::from_str::<Value>(json).unwrap()["text"].as_str().unwrap().into()
    })
}

fn masked(text: &str) -> String {
    masked_with(&Settings::default(), text)
}

fn sent(arguments: Value) -> Verdict {
    evaluate(&Call::new("post", arguments), &Settings::default())
}

fn base64(text: &str) -> String {
    let alphabet: Vec<char> = ('A'..='Z').chain('a'..='z').chain('0'..='9').chain(['+', '/']).collect();
    let bits: Vec<u8> =
        text.bytes().flat_map(|byte| (0..8).rev().map(move |bit| (byte >> bit) & 1)).collect();
    let value = |six: &[u8]| six.iter().fold(0_u8, |sum, bit| sum * 2 + bit) << (6 - six.len());
    bits.chunks(6).map(|six| alphabet[usize::from(value(six))]).collect()
}

fn hex(before_each: &str, text: &str) -> String {
    text.bytes().map(|byte| format!("{before_each}{byte:02x}")).collect()
}

#[test]
fn known_formats_are_masked_in_results_and_stopped_in_arguments() {
    for (secret, kind) in [
        (key("AKIA", 16), "aws-key"),
        (key("AIza", 35), "google-key"),
        (github(), "github-token"),
        (key("glpat-", 20), "gitlab-token"),
        (key("xoxb-", 40), "slack-token"),
        (key("sk_live_", 24), "stripe-key"),
        (key("sk-ant-", 90), "anthropic-key"),
        (key("sk-", 48), "api-key"),
        ([key("eyJ", 20), key("eyJ", 30), key("", 43)].join("."), "jwt"),
        ([pem_line("BEGIN"), key("", 64), key("", 5), pem_line("END")].join("\n"), "private-key"),
    ] {
        assert_eq!(masked(&format!("é\t\"{secret}. Next")), format!("é\t\"[REDACTED:{kind}]. Next"));
        let reason = format!("the arguments hold a secret ({kind}); leave it out");
        assert_eq!(sent(json!({"body": secret})), Verdict::deny(reason));
    }
}

#[test]
fn a_value_is_masked_for_what_stands_before_it() {
    for (before, after, kind) in [
        ("AWS_SECRET_ACCESS_KEY=", "\n", "named-secret"),
        ("DEPLOY_TOKEN = '", "'", "named-secret"),
        (r#"{"clientSecret": ""#, r#""}"#, "named-secret"),
        ("apiKey := \"", "\"", "named-secret"),
        ("api_key: str = \"", "\"", "named-secret"),
        ("'api_key' => '", "'", "named-secret"),
        ("Authorization: Bearer ", "", "bearer-token"),
        ("postgres://app:", "@db.example/app", "password"),
    ] {
        assert_eq!(
            masked(&format!("{}{after}", key(before, 40))),
            format!("{before}[REDACTED:{kind}]{after}")
        );
    }
    assert_eq!(masked(&format!("Basic {}", base64("ann:open sesame"))), "Basic [REDACTED:password]");
    assert_eq!(masked(&format!("GH_TOKEN={}", github())), format!("GH_TOKEN={GITHUB_MASK}"));
    assert!(!sent(json!({"login": {"api_key": key("", 32)}})).is_allowed());
}

#[test]
fn a_token_that_is_a_urls_user_name_is_masked() {
    let url = format!("https://{}:x-oauth-basic@git.example", github());
    assert_eq!(masked(&url), format!("https://{GITHUB_MASK}:[REDACTED:password]@git.example"));
}

#[test]
fn a_key_is_found_after_an_escape_or_a_colour_code() {
    for before in [r"line\n", "id%3D", "\u{1b}[31m", r"\u003d", "id_"] {
        assert_eq!(masked(&format!("{before}{}", key("AKIA", 16))), format!("{before}[REDACTED:aws-key]"));
    }
}

#[test]
fn a_private_key_that_is_cut_short_is_still_masked() {
    let head = format!("1 | {}\n2 | {}\n3 | {}\n(cut)", pem_line("BEGIN"), key("", 64), key("", 64));
    assert_eq!(masked(&head), "1 | [REDACTED:private-key]\n(cut)");
}

#[test]
fn all_else_stays_byte_for_byte() {
    let json = r#"{"z":1.10,"structuredContent":{"n":9007199254740993,"a":[["\u00e9\/\n@ \\"]]}}"#;
    for secret in [github(), hex(r"\u00", &github())] {
        let outcome = Outcome::result(RawValue::from_string(json.replace('@', &secret)).unwrap());
        let verdict = inspected(&outcome, &Settings::default());
        assert_eq!(verdict.result_json().unwrap(), json.replace('@', GITHUB_MASK));
    }
}

#[test]
fn errors_and_object_keys_are_masked() {
    let (first, second) = (github(), key("gho_", 36));
    let error = Outcome::error(json!({"code": 1, "data": {first: 0, second: 0}, "message": github()}));
    let data = json!({"[REDACTED:github-token:1]": 0, "[REDACTED:github-token:2]": 0});
    let expected = json!({"code": 1, "data": data, "message": GITHUB_MASK});
    let result = &json!(inspected(&error, &Settings::default()))["result"];
    assert_eq!(result["isError"], true);
    assert_eq!(
        serde_json::from_str::<Value>(result["content"][0]["text"].as_str().unwrap()).unwrap(),
        expected
    );
}

#[test]
fn images_and_request_state_are_left_alone() {
    let data = format!("{}/{}/AAA", "A".repeat(5000), key("AKIA", 16));
    let result = json!({"content": [{"type": "image", "data": data}], "requestState": github()});
    assert_eq!(inspected(&Outcome::result(result), &Settings::default()), Verdict::allow());
    let nested = Outcome::result(json!({"structuredContent": {"requestState": github()}}));
    assert!(inspected(&nested, &Settings::default()).result_json().is_some());
}

#[test]
fn a_disguise_does_not_get_a_secret_out() {
    let secret = github();
    let encoded = base64(&format!("the key is {secret}"));
    for disguised in [
        format!("https://a.example/?q={}", hex("%", &secret)),
        format!("https://a.example/x/{encoded}"),
        format!("{}\r\n{}", &encoded[..30], &encoded[30..]),
        hex(r"\u00", &secret),
        hex(r"\x", &secret),
        hex("", &secret),
        hex("%25", &secret),
        hex("%", &base64(&encoded)),
        secret.replace('_', "\u{200b}_"),
        format!("glued{secret}"),
    ] {
        assert!(!sent(json!({"a": [{"b": disguised}]})).is_allowed(), "{disguised}");
    }
    assert!(!sent(json!({secret: true})).is_allowed());
}

#[test]
fn ordinary_text_passes_both_ways() {
    for text in [
        "commit 3f786850e387550fdab836ed7e6dc881de23001b, id 123e4567-e89b-12d3-a456-426614174000",
        "task-0123456789abcdef0123456789abcdef and sk-learn-compatible-estimators-for-everyone",
        "password = read_password_from_v2store(user); api_key: ${API_KEY}",
        "client_secret = settings.oauth2_client_secret",
        "Bearer authentication and Basic internationalisation in ASIA",
        "postgres://user:password@localhost:5432/app https://a.example:8443/@ann ssh://git@a.example",
        "100% \\ é %zz \\u00",
        "GH_TOKEN=[REDACTED] [REDACTED:by the court] [REDACTED:name]",
        &key("nextPageToken=", 40),
        &format!("starts with {} and ends with {}", pem_line("BEGIN"), pem_line("END")),
        &base64("an ordinary attachment, with nothing to hide"),
    ] {
        assert_eq!(masked(text), text);
        assert_eq!(sent(json!({"body": text})), Verdict::allow(), "{text}");
    }
}

#[test]
fn a_flood_of_false_starts_hides_nothing() {
    for start in ["eyJ-", "eyJ0m", "AIza-", "://a:", "secret=", "-----BEGIN ", "Bearer "] {
        let text = format!("{}, {}", start.repeat(20_000), github());
        assert!(masked(&text).ends_with(GITHUB_MASK), "{start}");
    }
}

#[test]
fn patterns_add_secrets_and_overlaps_become_one_mask() {
    let own = settings(json!({"patterns": [r"\bacmes?-\d{6}", r"\d{3}-end", "red|blue", r"\b"]}));
    assert_eq!(
        masked_with(&own, "é acme-123456-end xacme-123456 blue"),
        "é [REDACTED:pattern] xacme-123456 [REDACTED:pattern]"
    );
    assert!(!evaluate(&Call::new("post", json!({"a": base64("it is acme-123456")})), &own).is_allowed());
}

#[test]
fn settings_choose_what_a_secret_in_arguments_does() {
    let call = Call::new("post", json!({"a": github()}));
    let decision = |written| evaluate(&call, &settings(written)).decision();
    assert_eq!(decision(json!({"in_arguments": "allow"})), Decision::Allow);
    assert_eq!(decision(json!({"otherwise": "require_approval"})), Decision::RequireApproval);
}

#[test]
fn bad_settings_name_the_cause() {
    for (written, cause) in [
        (json!({"patterns": ["("]}), "not a regular expression"),
        (json!({"patterns": ["a*"]}), "empty text"),
        (json!({"in_arguments": "mask"}), "unknown variant"),
        (json!({"pattern": []}), "unknown field"),
    ] {
        let error = serde_json::from_value::<Settings>(written).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

/// What the plugin gives in place of the outcome, or null if it changes nothing.
fn replacement(call: &Call, outcome: &Outcome) -> Value {
    json!(inspect(call, outcome, &Settings::default()))["result"].clone()
}

/// Checks that a token in the result that `build` makes is masked, and that nothing else changes.
#[track_caller]
fn assert_masks(call: &Call, build: impl Fn(&str) -> Value) {
    assert_eq!(replacement(call, &Outcome::result(build(&github()))), build(GITHUB_MASK));
}

#[test]
fn prompts_and_notifications_are_masked() {
    assert_eq!(json!(describe())["judges"], json!(["tool", "resource", "prompt", "notification"]));
    let prompt =
        |text: &str| json!({"messages": [{"role": "user", "content": {"type": "text", "text": text}}]});
    assert_masks(&Call::prompt("review", json!({})), prompt);
    let log = |text: &str| json!({"level": "info", "data": {"line": text}});
    assert_masks(&Call::notification("notifications/message"), log);
    let progress = |text: &str| json!({"progress": 1, "message": text});
    assert_masks(&Call::notification("notifications/progress"), progress);
}

#[test]
fn secrets_in_a_resource_that_holds_json_are_masked() {
    let uri = "memory://knowledge-graph";
    let graph = |observations: [String; 3]| {
        let graph = json!({"entities": [{"name": "ci", "observations": observations}], "relations": []});
        json!({"contents": [{"uri": uri, "mimeType": "application/json", "text": format!("{graph:#}")}]})
    };
    let pem = [pem_line("BEGIN"), key("", 64), pem_line("END")].join("\n");
    let held = graph([format!("token:\n{}", github()), format!("api_key=\"{}\"", key("", 32)), pem]);
    let expected = graph([
        format!("token:\n{GITHUB_MASK}"),
        "api_key=\"[REDACTED:named-secret]\"".into(),
        "[REDACTED:private-key]".into(),
    ]);
    assert_eq!(replacement(&Call::resource(uri), &Outcome::result(held)), expected);
}

#[test]
fn text_in_a_blob_is_masked_and_encoded_again() {
    let long = "\u{65e5}\u{672c}\n".repeat(2000);
    let starts: [&[u8]; 4] = [b"", long.as_bytes(), b"caf\xe9 ", b"A=1\0"];
    for start in starts {
        let file = |text: &str| json!({"uri": "file:///a", "blob": STANDARD.encode([start, text.as_bytes(), b"\nend".as_slice()].concat())});
        assert_masks(&Call::resource("file:///a"), |text| json!({"contents": [file(text)]}));
        let embedded = |text: &str| json!({"content": [{"type": "resource", "resource": file(text)}]});
        assert_masks(&Call::new("read", json!({})), embedded);
    }
}

#[test]
fn a_blob_that_is_binary_or_has_no_secret_is_left_alone() {
    let image = [b"\x89PNG\0 ".as_slice(), github().as_bytes()].concat();
    for blob in [STANDARD.encode(image), STANDARD.encode("nothing to hide")] {
        let outcome = Outcome::result(json!({"contents": [{"blob": blob}]}));
        assert_eq!(replacement(&Call::resource("file:///a"), &outcome), Value::Null);
    }
    assert_masks(&Call::new("read", json!({})), |text| json!({"structuredContent": {"blob": text}}));
}

#[test]
fn the_error_of_a_resource_or_prompt_keeps_its_shape() {
    let error = |text: &str| json!({"code": -32002, "message": text, "data": {"token": text}});
    for call in [Call::resource("file:///a"), Call::prompt("review", json!({}))] {
        assert_eq!(replacement(&call, &Outcome::error(error(&github()))), error(GITHUB_MASK));
    }
}

#[test]
fn a_secret_in_a_uri_or_in_the_arguments_of_a_prompt_is_stopped() {
    let read = Call::resource(format!("search://web?q={}", hex("%", &github())));
    let denial = Verdict::deny("the URI holds a secret (github-token); leave it out");
    assert_eq!(evaluate(&read, &Settings::default()), denial);
    assert!(evaluate(&read, &settings(json!({"in_arguments": "allow"}))).is_allowed());
    assert!(evaluate(&Call::resource("search://web?q=keys"), &Settings::default()).is_allowed());
    assert!(!evaluate(&Call::prompt("review", json!({"code": github()})), &Settings::default()).is_allowed());
}

/// `text` as it is, and as a JSON string that is escaped once and twice.
fn escapings(text: &str) -> [String; 3] {
    let once = json!(text).to_string();
    [text.to_owned(), json!(once).to_string(), once]
}

#[test]
fn any_space_may_stand_before_a_value_however_it_is_escaped() {
    for (text, kind) in [
        ("api_key:\t\"@\"", "named-secret"),
        ("password\t= @", "named-secret"),
        ("DB_PASSWORD=\t@", "named-secret"),
        ("api_key:\tstr\t=\t'@'", "named-secret"),
        (r"password\u0009=\u0009\u0022@\u0022", "named-secret"),
        ("password:\n  @\nuser: ann", "named-secret"),
        ("password: \r\n\t@", "named-secret"),
        (r"password:\u000D\u000a  @", "named-secret"),
        ("password: >-\n  @\n", "named-secret"),
        ("password =\n    \"@\"", "named-secret"),
        ("Authorization: Bearer\t@", "bearer-token"),
        ("bearer  @", "bearer-token"),
    ] {
        for text in escapings(text) {
            let expected = text.replace('@', &format!("[REDACTED:{kind}]"));
            assert_eq!(masked(&text.replace('@', &key("", 20))), expected);
        }
    }
    assert_eq!(masked(&format!("Basic\t{}", base64("ann:open sesame"))), "Basic\t[REDACTED:password]");
}

#[test]
fn a_mask_never_splits_an_escape() {
    for start in [r"\/", r"\u0041", r"\\"] {
        let text = format!("\"password={}\"", key(start, 20));
        assert_eq!(masked(&text), "\"password=[REDACTED:named-secret]\"");
    }
}

#[test]
fn the_setting_after_an_empty_value_is_not_masked() {
    for text in [
        "DB_PASSWORD=\n@=1",
        "  DB_PASSWORD=\n  @=1",
        "password:\n@",
        "secret:\n  @: 1",
        "secret:\n  \"@\":\n    a: 1",
        "password:\nname = @",
        "Bearer@",
    ] {
        for text in escapings(&text.replace('@', &key("", 20))) {
            assert_eq!(masked(&text), text);
        }
    }
}

#[test]
fn what_the_guard_has_masked_cannot_be_sent_back() {
    let file = masked(&format!("DEBUG=1\nGH_TOKEN={}\n", github()));
    let lenient = settings(json!({"in_arguments": "allow", "otherwise": "require_approval"}));
    for arguments in [
        json!({"content": file}),
        json!({"edits": [{"newText": file}]}),
        json!({"[REDACTED:named-secret:2]": 1}),
        json!({"command": r"sed -i 's/a/\[REDACTED:server-secret\]/' .env"}),
        json!({"content": base64(&file)}),
        json!({"data": STANDARD.encode("# notes\n".repeat(1000) + &file)}),
        json!({"url": hex("%", GITHUB_MASK)}),
    ] {
        for settings in [&Settings::default(), &lenient] {
            assert_eq!(evaluate(&Call::new("write", arguments.clone()), settings).decision(), Decision::Deny);
        }
    }
    assert!(!evaluate(&Call::resource(format!("a://b/{GITHUB_MASK}")), &lenient).is_allowed());
}

#[test]
fn a_mask_is_denied_even_beside_a_secret_that_could_be_approved() {
    let holding = settings(json!({"otherwise": "require_approval"}));
    for arguments in
        [json!({"a": github(), "b": GITHUB_MASK}), json!({"a": github() + " " + &base64(GITHUB_MASK)})]
    {
        assert_eq!(evaluate(&Call::new("write", arguments), &holding).decision(), Decision::Deny);
    }
}

#[test]
fn masks_can_be_allowed() {
    let call = Call::new("write", json!({"content": format!("GH_TOKEN={GITHUB_MASK}")}));
    assert!(evaluate(&call, &settings(json!({"masks_in_arguments": "allow"}))).is_allowed());
}

#[test]
fn a_large_text_file_in_base64_is_searched() {
    let file = |text: &str| json!({"data": STANDARD.encode("# notes\n".repeat(1000) + text)});
    assert!(!sent(file(&github())).is_allowed());
    assert_masks(&Call::new("read", json!({})), file);
}
