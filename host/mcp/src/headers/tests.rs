use super::*;
use crate::Json;

fn json(text: &str) -> Json {
    Json::parse(text).unwrap()
}

/// Headers from `name:value` pairs with spaces between them.
fn sent(pairs: &str) -> impl Fn(&str) -> Vec<Vec<u8>> {
    move |header: &str| {
        let pairs = pairs.split(' ').filter_map(|pair| pair.split_once(':'));
        pairs.filter(|(name, _)| *name == header).map(|(_, value)| value.as_bytes().to_vec()).collect()
    }
}

fn request(method: &str, params: &str) -> Message {
    Message::request(json("1"), method, json(params))
}

fn mirrors() -> Mirrors {
    Mirrors::of(&json(
        r#"{"inputSchema":{"properties":{
            "zone":{"type":"string","x-mcp-header":"Zone"},
            "deep":{"properties":{"n":{"type":"integer","x-mcp-header":"N"}}},
            "dry":{"type":"boolean","x-mcp-header":"Dry"},
            "float":{"type":"number","x-mcp-header":"Float"},
            "spaced":{"type":"string","x-mcp-header":"a b"},
            "list":{"items":{"type":"string","x-mcp-header":"Item"}},
            "one":{"type":"string","x-mcp-header":"twin"},
            "two":{"type":"string","x-mcp-header":"Twin"}}}}"#,
    ))
}

#[test]
fn only_unsafe_values_are_encoded_and_all_come_back() {
    assert_eq!(encode("a b"), "a b");
    assert_eq!(encode("é"), "=?base64?w6k=?=");
    for value in [" a", "a ", "a\r\nb", "a\tb", "\u{7f}", "=?base64?YQ==?=", "=?base64?="] {
        let encoded = encode(value);
        assert_ne!(encoded, value);
        assert_eq!(decoded("h", &sent(&format!("h:{encoded}"))), Ok(Some(value.to_owned())));
    }
}

#[test]
fn the_name_depends_on_the_method() {
    let name = |method: &str| name_of(&request(method, r#"{"name":"n","uri":"u","taskId":"t"}"#));
    let names = ["tools/call", "prompts/get", "resources/read", "tasks/get", "ping"].map(name);
    assert_eq!(names.map(Option::unwrap_or_default), ["n", "n", "u", "t", ""]);
}

#[test]
fn a_modern_request_needs_matching_headers() {
    let call = request("tools/call", r#"{"name":"a"}"#).with_at(&["_meta", key::PROTOCOL_VERSION], "v");
    let check = |rest: &str| check_standard(&call, sent(&format!("{VERSION}:v {METHOD}:tools/call {rest}")));
    assert_eq!(check("mcp-name:a"), Ok(()));
    assert_eq!(check("mcp-name:=?base64?YQ==?="), Ok(()));
    for (rest, cause) in [
        ("", "mcp-name header is missing"),
        ("mcp-name:A", "does not match"),
        ("mcp-name:a mcp-name:a", "repeated"),
        ("mcp-name:=?base64?YQ?=", "not UTF-8 text in Base64"),
        ("mcp-name:é", "must be sent in Base64"),
    ] {
        assert!(check(rest).unwrap_err().contains(cause), "{rest}");
    }
    assert!(check_standard(&call, sent("mcp-protocol-version:w")).unwrap_err().contains(VERSION));
    assert!(check_standard(&call, sent("mcp-protocol-version:v")).unwrap_err().contains(METHOD));
}

#[test]
fn a_legacy_request_needs_no_headers_but_cannot_have_wrong_ones() {
    let call = request("tools/call", r#"{"name":"a"}"#);
    assert_eq!(check_standard(&call, sent("")), Ok(()));
    assert!(check_standard(&call, sent("mcp-method:ping")).is_err());
    assert!(check_standard(&call, sent("mcp-name:b")).is_err());
}

#[test]
fn only_valid_marks_make_headers() {
    let arguments = json(
        r#"{"zone":"é","deep":{"n":-1e2},"dry":false,"float":1,"spaced":"x","list":["x"],"one":"x","two":"x"}"#,
    );
    let headers = mirrors().headers(&arguments);
    let pairs: Vec<_> = headers.iter().map(|(name, value)| format!("{name}:{value}")).collect();
    assert_eq!(pairs, ["mcp-param-zone:=?base64?w6k=?=", "mcp-param-n:-100", "mcp-param-dry:false"]);
    assert_eq!(mirrors().check(&arguments, sent(&pairs.join(" "))), Ok(()));
    assert!(Mirrors::of(&json("{}")).is_empty());
}

#[test]
fn a_header_and_its_argument_must_agree() {
    for (arguments, headers, agree) in [
        (r#"{"zone":null}"#, "mcp-param-unknown:x", true),
        (r#"{"deep":{"n":42}}"#, "mcp-param-n:42.0", true),
        (r#"{"deep":{"n":9007199254740993}}"#, "mcp-param-n:9007199254740992", false),
        (r#"{"zone":"42"}"#, "mcp-param-zone:42.0", false),
        (r#"{"zone":"a"}"#, "", false),
        (r#"{"dry":true}"#, "mcp-param-dry:True", false),
        ("{}", "mcp-param-zone:a", false),
    ] {
        assert_eq!(mirrors().check(&json(arguments), sent(headers)).is_ok(), agree, "{arguments} {headers}");
    }
}
