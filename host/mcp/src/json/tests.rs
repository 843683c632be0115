use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::Value;

use super::*;

fn json(text: &str) -> Json {
    Json::parse(text).unwrap()
}

fn lenient(bytes: &[u8]) -> Json {
    Json::parse_with(bytes.into(), Strictness::Lenient, 8).unwrap()
}

#[test]
fn compacts_and_keeps_order_and_digits() {
    let parsed = json(
        "\u{feff}{ \"z\" :\r1.50E+2,\n\"\\u0061\\/\": [ -0, 9007199254740993, \"\u{2028}é\\ud83d\\ude00\" ] } ",
    );
    assert_eq!(parsed.text(), r#"{"z":1.50E+2,"a/":[-0,9007199254740993,"\u2028é😀"]}"#);
}

#[test]
fn refuses_what_parsers_disagree_on() {
    for (text, cause) in [
        (&b"{\"a\":NaN}"[..], "expected a value at byte 5"),
        (b"{} {}", "expected nothing more after the value at byte 3"),
        (b"\"\xff\"", "invalid UTF-8 at byte 1"),
        (br#"[{"a":1,"b":{"a":1},"\u0061":2}]"#, "duplicate key \"a\""),
        (br#""\ud800x""#, "a lone surrogate at byte 1"),
        (br#""\u+123""#, "expected a valid escape at byte 1"),
        (b"\"a\rb\"", "expected an escaped control character at byte 2"),
        (b"[1,]", "expected a value at byte 3"),
        (b"[01]", "expected ',' or ']' at byte 2"),
        (b"", "expected a value at byte 0"),
    ] {
        assert_eq!(Json::parse(text).unwrap_err().to_string(), cause);
    }
}

#[test]
fn depth_is_bounded_exactly() {
    let nested = |n| Json::parse_with(("[".repeat(n) + &"]".repeat(n)).into(), Strictness::Strict, 128);
    assert!(nested(128).is_ok());
    assert_eq!(nested(129).unwrap_err().0, JsonError::TooDeep(128));
}

#[test]
fn lenient_parsing_keeps_oddities() {
    let odd = lenient(b"{\"a\": 1, \"a\": \"\\ud83d\xff\r\", \"n\": NaN}");
    assert_eq!(odd.text(), "{\"a\":1,\"a\":\"\\ud83d\u{fffd}\\r\",\"n\":NaN}");
    assert_eq!(odd.get("a").unwrap().as_str().unwrap(), "\u{fffd}\u{fffd}\r");
    assert_eq!(odd.get("n").unwrap().as_number(), None);
    assert_eq!(odd.with("a", true).text(), r#"{"a":true,"n":NaN}"#);
}

#[test]
fn an_index_finds_the_last_of_a_repeated_key_however_many_members_there_are() {
    for others in [0, 30, 31, 100] {
        let others: String = (0..others).map(|number| format!(r#""k{number}":0,"#)).collect();
        let indexed = Indexed::new(lenient(format!(r#"{{"a":1,{others}"a":{{"b":2}}}}"#).as_bytes()));
        assert_eq!(indexed.at(&["a", "b"]), Some(json("2")), "{others}");
        assert_eq!(indexed.at(&["b"]), None);
        assert_eq!(indexed.at(&[]).as_ref(), Some(&indexed.json));
    }
    assert_eq!(Indexed::new(json(r#"["a",1]"#)).at(&["a"]), None);
}

#[test]
fn a_string_ends_at_its_closing_quote_whatever_its_length() {
    for length in 0..80 {
        for end in ["", "\"", "\\", "\\\"", "#", "é"] {
            let text = "!".repeat(length) + end;
            let object = json(&serde_json::json!({"a": text, "b": 1}).to_string());
            assert_eq!(object.get("a").unwrap().as_str().unwrap(), text);
            assert_eq!(object.get("b"), Some(json("1")), "{text}");
        }
    }
}

#[test]
fn edits_keep_the_rest() {
    let object = json(r#"{"a":"},\\","b":{"c":1.0}}"#);
    assert_eq!(object.with_at(&["b", "d", "e"], "x").text(), r#"{"a":"},\\","b":{"c":1.0,"d":{"e":"x"}}}"#);
    assert_eq!(object.without("a").text(), r#"{"b":{"c":1.0}}"#);
    assert_eq!(json(r#"[{"b":1,"a":2}]"#).with_sorted_keys().text(), r#"[{"a":2,"b":1}]"#);
}

#[test]
fn look_alikes_make_a_key_ambiguous() {
    for key in ["Task", "ta\u{17f}k", "tas\u{212a}", "task\\u0000"] {
        assert_eq!(json(&format!(r#"{{"task":1,"{key}":2}}"#)).lookup("task"), Lookup::Ambiguous);
        assert_eq!(json(&format!(r#"{{"{key}":2}}"#)).lookup("task"), Lookup::Ambiguous);
    }
    assert_eq!(json(r#"{"task":1,"tasks":2}"#).lookup("task"), Lookup::Found(json("1")));
    assert_eq!(json(r#"{"tasks":2}"#).lookup("task"), Lookup::Missing);
}

#[test]
fn numbers_compare_exactly() {
    let rising =
        ["-1e400", "-2", "-0.5", "0", "1e-400", "0.1", "9007199254740992", "9007199254740993", "1e400"];
    for [a, b] in rising.array_windows() {
        assert!(json(a).as_number().unwrap() < json(b).as_number().unwrap(), "{a} < {b}");
    }
    assert!(json(r#"{"a":[5.0,-0],"b":50e-1}"#).same_value(&json(r#"{"b":5,"a":[5,0.0]}"#)));
    assert!(!json("[5]").same_value(&json("[5,5]")));
    assert!(!json("5").same_value(&json("\"5\"")));
}

#[test]
fn millionths_round_as_named() {
    let both =
        |text| json(text).as_number().map(|n| (n.to_millionths_floor(), n.to_millionths_ceil())).unwrap();
    assert_eq!(both("2.5"), (Some(2_500_000), Some(2_500_000)));
    assert_eq!(both("1.0000001"), (Some(1_000_000), Some(1_000_001)));
    assert_eq!(both("1e-999999"), (Some(0), Some(1)));
    assert_eq!(both("-0"), (Some(0), Some(0)));
    assert_eq!(both("-1"), (None, None));
    assert_eq!(both("1e999999999999"), (None, None));
}

fn values() -> impl Strategy<Value = Value> {
    let text = || prop::collection::vec(any::<char>(), 0..24).prop_map(String::from_iter);
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<i16>().prop_map(|n| Value::from(f64::from(n) / 8.0)),
        text().prop_map(Value::from),
    ];
    leaf.prop_recursive(4, 48, 6, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..6).prop_map(Value::from),
            prop::collection::vec((text(), inner), 0..6).prop_map(Value::from_iter),
        ]
    })
}

/// Rebuilds a value through the accessors that rules use.
fn walk(json: &Json) -> Value {
    match json.kind() {
        Kind::Array => json.elements().map(|element| walk(&element)).collect(),
        Kind::Object => json.members().map(|(k, v)| (k.as_str().unwrap().into_owned(), walk(&v))).collect(),
        Kind::String => json.as_str().unwrap().into(),
        _ => serde_json::from_str(json.text()).unwrap(),
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn parsing_and_reserialising_keeps_the_value(value in values()) {
        let parsed = json(&format!("{value:#}"));
        prop_assert_eq!(&serde_json::from_str::<Value>(parsed.text()).unwrap(), &value);
        prop_assert_eq!(&walk(&parsed), &value);
        prop_assert_eq!(&json(parsed.text()), &parsed);
        prop_assert!(!parsed.text().contains(['\n', '\r', '\u{85}', '\u{2028}', '\u{2029}']), "a line break");
    }

    #[test]
    fn damaged_text_is_refused_or_read_as_others_read_it(value in values(), at: usize, byte in 0..128_u8) {
        let mut bytes = value.to_string().into_bytes();
        let at = at % bytes.len();
        bytes[at] = byte;
        match (Json::parse(bytes.clone()), serde_json::from_slice::<Value>(&bytes)) {
            (Ok(ours), Ok(theirs)) => prop_assert_eq!(walk(&ours), theirs),
            (Ok(_), Err(theirs)) => prop_assert!(theirs.to_string().contains("out of range")),
            (Err(ours), Ok(_)) => prop_assert!(matches!(ours, JsonError::DuplicateKey(_))),
            (Err(_), Err(_)) => {}
        }
    }
}
