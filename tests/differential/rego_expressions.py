"""Expressions that exercise each supported built-in and operator, with pools of values for `a`, `b`, `c`."""

from typing import Any

Pool = list[Any]

TEXT: Pool = [
    *(
        "",
        " ",
        "a",
        "ab",
        "abc",
        "abcabc",
        "aaa",
        "a.b.c",
        "a,b,,c",
        " padded\t\n",
        "MiXed Case",
        "/srv/app/.env",
    ),
    *(
        "straße",
        "ΟΔΟΣ",
        "İı",
        "日本語",
        "é😀é",
        "\u00a0x\u2003",
        "<a&b>",
        'q"uo\\te',
        "a+b c%41",
        "12",
        "line\nbreak",
    ),
]
PART: Pool = ["", "a", "b", "ab", "bc", "aa", ".", ",", " ", "é", "本", "/srv", ".env"]
SMALL: Pool = [-7, -2, -1, 0, 1, 2, 3, 5, 100]
LARGE: Pool = [2**53 + 1, 2**63 - 1, 2**63, 2**64 + 1, 10**30, 10**30 + 1, -(2**63) - 1]
NUMBER: Pool = [*SMALL, 0.5, -0.5, 1.5, 2.5, -2.5, 0.25, 3.0, 1000.125]
NUMBERS: Pool = [[], [1], [3, 1, 2], [1, 1, 2], [-1, 0.5, 8], [2, 3], [1, 2, 3, 4]]
STRINGS: Pool = [[], ["a"], ["b", "a", "b"], ["ab", "/srv", ".env"], ["", "é"]]
ARRAY: Pool = [*NUMBERS, *STRINGS, [None, True, 1, "a", [1], {"a": 1}], [[1, [2]], [], 3]]
OBJECT: Pool = [
    *({}, {"a": 1}, {"a": 2, "b": None}, {"a": {"b": 1, "c": [1, 2]}}, {"a": {"b": 2}, "d": False}),
    *({"a": [{"b": 1}, {"b": 2}]}, {"a": {"b": 1}}, {"a/b": 1}),
]
ANY: Pool = [None, True, False, 0, 1, 1.0, -2.5, "", "a", "1", [], [1, "a"], {}, {"a": [1]}]

REGEX: Pool = [
    *("", "a", "^a", "c$", "a*", "a+?", "(a)(x)?", "a|b", ".", "^.$", r"\.", r"\d+", r"^\w+$", r"\s", r"\S+"),
    *(r"\W", r"\bcase\b", r"(?i)\bcase\b", "(?i)οδος", r"\p{L}+", r"\pL", r"\p{Han}", "[^a-c]", r"[\w-.]+"),
    *("[[:upper:]]", "[[a]", "[]a]", "[a&&b]", "[a-]", r"[^\d\s]", "a{2}", "a{,2}", "{", r"\Qa.b\E", r"\<a"),
    *("(?m)^break", "(?s)e.b", r"\x61", r"\x{65E5}", "(?P<first>a)b", r"\/srv", "(", "[a", "(?=a)", r"(a)\1"),
]
GLOB: Pool = [
    *(
        "*",
        "**",
        "*.com",
        "**.com",
        "api.*.com",
        "a?c",
        "a?b?c",
        "[a-c]*",
        "[!a]*",
        "[xa]bc",
        "{abc,api.*.com}",
    ),
    *("/srv/*", "/srv/**", "/srv/*/.env", "**/.env", r"a\*", "a:*", "日*", ""),
]
GLOBBED: Pool = [
    "abc",
    "a.b.c",
    "x.com",
    "api.x.com",
    "/srv/app",
    "/srv/app/.env",
    "a*",
    "a:b:c",
    "日本語",
    "b\nc",
]
ADDRESS: Pool = [
    "10.1.2.3",
    "11.0.0.1",
    "192.168.1.77",
    "::1",
    "fd00::5",
    "::ffff:10.0.0.1",
    "010.0.0.1",
    "host",
]
CIDR: Pool = [
    *(
        "10.0.0.0/8",
        "10.1.0.0/16",
        "10.1.2.3/32",
        "192.168.1.9/24",
        "0.0.0.0/0",
        "::/0",
        "fd00::/8",
        "::1/128",
    ),
    *("10.0.0.0/33", "10.0.0.0", "::ffff:10.0.0.0/104"),
]
VERSION: Pool = [
    "1.0.0",
    "1.2.3",
    "1.10.0",
    "1.0.0-rc.1",
    "1.0.0-rc.10",
    "1.0.0+x",
    "v1.0.0",
    "1.0",
    "01.0.0",
    "",
]
NUMERALS: Pool = [
    "1",
    "-1",
    "1.5",
    "1e3",
    " 5",
    "",
    "x",
    "NaN",
    "Inf",
    "1,5",
    str(10**30),
]
JSON: Pool = [
    "1",
    "null",
    '"a"',
    '{"a": [1, 2.5, "-3"]}',
    f'["1\\"2", 3, {10**30 + 1}]',
    "{",
    "",
    "1 2",
    "[1,]",
]
ENCODED: Pool = ["", "YQ==", "YQ", "YWJj", "Pz8_", "Pz8/", "w6k=", "!", "YW\nJj", "6162", "6A6b", "616"]
UNITS: Pool = [
    "1",
    "10K",
    "10k",
    "1Ki",
    "2MiB",
    "1.5GB",
    "5m",
    "5M",
    "1e3",
    "10 KB",
    "",
    "KB",
    "3xb",
    "-1K",
    "0.5",
    "1.1K",
    "7b",
    "1E",
]

# Around changes of daylight saving time, the ends of months, a leap day, and before 1970.
NANOSECONDS: Pool = [
    seconds * 10**9 + fraction
    for seconds in (
        0,
        -86401,
        951782400,
        1769817600,
        1772953199,
        1772953200,
        1793511000,
        1798761599,
        4102488000,
    )
    for fraction in (0, 120_000_000, 999_999_999)
]
ZONE: Pool = [
    "",
    "UTC",
    "Asia/Tokyo",
    "America/New_York",
    "Europe/Berlin",
    "Asia/Kolkata",
    "asia/tokyo",
    "Mars/X",
]
LAYOUT: Pool = [
    *("RFC3339", "RFC3339Nano", "RFC1123Z", "RFC822Z", "ANSIC", "RubyDate", "2006-01-02", "02/01/06 3:04PM"),
    *("Monday, January 2 2006 03:04:05.000 pm Z0700", "2006 002", "20060102T150405-07", "_2 Jan 2006 Month"),
]
TIMESTAMP: Pool = [
    *("2026-03-02T09:00:00Z", "2026-03-02T09:00:00.25+09:00", "1969-12-31T23:59:59-03:30", "2026-03-02"),
    *("2026-02-30T00:00:00Z", "2026-03-02 09:00:00Z", "2026-03-02T24:00:00Z", "2026-03-02T09:00:00", ""),
    *(
        "9999-01-01T00:00:00Z",
        "2026-03-02t09:00:00z",
        "2026-03-02T09:00:60Z",
        "2026-03-02T09:00:00.1234567891Z",
    ),
]
DURATION: Pool = [
    "0",
    "1h30m",
    "-1.5s",
    "+2us",
    "300ms",
    ".5h",
    "1d",
    "2w",
    "1y",
    "5",
    "",
    "h",
    "1x",
    "9999999h",
]

# The arguments are in the order `a`, `b`, `c`.
EXPRESSIONS: dict[str, list[Pool]] = {
    **{f"a {operator} b": [NUMBER, NUMBER] for operator in "+-*/%"},
    **{f"a {operator} b": [ANY + LARGE, ANY + LARGE] for operator in ("==", "!=", "<", ">=")},
    "[a > b, a == b, a in {b}]": [LARGE, LARGE],
    "a in b": [ANY, ANY + ARRAY],
    "a[b]": [ARRAY + OBJECT, [0, 1, -1, 1.5, "a", "0", None]],
    **{f"{{x | some x in a}} {operator} {{x | some x in b}}": [NUMBERS, NUMBERS] for operator in "&|-"},
    **{
        f"{name}({{{{x | some x in a}}, {{x | some x in b}}}})": [NUMBERS] * 2
        for name in ("union", "intersection")
    },
    **{f"{name}(a)": [[*NUMBER, "1"]] for name in ("abs", "round")},
    # OPA 1.17 is wrong between -1 and 0: its `ceil(-0.5)` is 1, and its `floor(-0.5)` is 0.
    **{f"{name}(a)": [[number for number in NUMBER if number != -0.5]] for name in ("ceil", "floor")},
    **{f"{name}(a)": [[*ARRAY, "a", {}]] for name in ("max", "min", "sort", "sum", "product")},
    **{f"array.{name}(a)": [[*ARRAY, "a"]] for name in ("flatten", "reverse")},
    **{f"is_{name}(a)": [ANY] for name in ("array", "boolean", "null", "number", "object", "set", "string")},
    **{f"bits.{name}(a, b)": [SMALL, SMALL] for name in ("and", "or", "xor", "lsh", "rsh")},
    "bits.negate(a)": [SMALL],
    "type_name(a)": [ANY],
    "count(a)": [ANY + TEXT],
    "to_number(a)": [ANY + NUMERALS],
    # OPA keeps a numeral such as "007" as written, and can marshal it only after arithmetic.
    "to_number(a) * 2": [["007", "+9", "-007.50", ".5", "-.5", "5.", "00", "0e1", "+1.e2", "+-1", "."]],
    "numbers.range(a, b)": [NUMBER, SMALL],
    "numbers.range_step(a, b, c)": [SMALL, SMALL, SMALL],
    "array.concat(a, b)": [ARRAY, ARRAY],
    "array.slice(a, b, c)": [ARRAY, SMALL, SMALL],
    "object.get(a, b, c)": [
        [*OBJECT, [1]],
        ["a", "b", 1, [], ["a", "b"], ["a", "c", 1], ["a", 0, "b"]],
        [None, 9],
    ],
    "object.keys(a)": [[*OBJECT, []]],
    **{f"object.{name}(a, b)": [OBJECT, STRINGS + OBJECT] for name in ("filter", "remove")},
    "object.union(a, b)": [OBJECT, OBJECT],
    "object.union_n([a, b, c])": [OBJECT, OBJECT, OBJECT],
    "object.subset(a, b)": [OBJECT + NUMBERS, OBJECT + NUMBERS],
    # OPA counts an item that an array repeats as two members of the set.
    "object.subset(a, {x | some x in b})": [[[1], [3, 1, 2], [2, 3]], NUMBERS[1:]],
    # OPA rounds a result beyond 64 bits, which the guest keeps exact.
    "[a + 1, a - 1, a * 2]": [[2**53 + 1, 2**62 + 1, -(2**53) - 1]],
    "{[path, leaf] | walk(a, [path, leaf])} == {pair | walk(a, pair)}": [OBJECT],
    "{json.marshal([path, leaf]) | walk(a, [path, leaf])}": [OBJECT + ARRAY],
    "graph.reachable(a, b)": [[{}, {"a": ["b"], "b": ["a", "c"]}, {"a": ["b"], "b": [], "c": None}], STRINGS],
    **{f"{name}(a)": [[*TEXT, 1]] for name in ("lower", "upper", "trim_space", "strings.reverse", "trace")},
    **{
        f"{name}(a, b)": [TEXT, PART]
        for name in (
            *("contains", "startswith", "endswith", "indexof", "indexof_n", "split", "strings.count"),
            *("trim", "trim_left", "trim_right", "trim_prefix", "trim_suffix"),
        )
    },
    **{f"strings.any_{end}_match(a, b)": [TEXT + STRINGS, PART + STRINGS] for end in ("prefix", "suffix")},
    "concat(a, b)": [PART, [*STRINGS, [1]]],
    # OPA replaces an empty string between the bytes of a character, and so breaks the text.
    "replace(a, b, c)": [TEXT, PART[1:], PART],
    "strings.replace_n(a, b)": [[{}, {"a": "b", "b": "c"}, {"ab": "1", "a": "2"}, {"é": ""}], TEXT],
    "substring(a, b, c)": [TEXT, SMALL, SMALL],
    "format_int(a, b)": [NUMBER, [2, 8, 10, 16, 3]],
    "sprintf(a, [b])": [["%v", "%s", "is %v.", "%q", "%8s|", "%-8s|"], TEXT],
    'sprintf(a, [b, "x"])': [
        ["%v %v", "%d %s", "%5d %s", "%03d%%%s", "%x %s", "%+d %t", "%v"],
        SMALL + LARGE,
    ],
    "sprintf(a, [b + 0])": [
        ["%v", "%.2f", "%f", "%d", "%+08.3f", "%v%", "%v %d"],
        [0.5, -2.5, 1000.125, 0.015],
    ],
    'sprintf("%v", [a])': [ANY + ARRAY + OBJECT + [TEXT]],
    'sprintf("%v", [{x | some x in a}])': [ARRAY],
    "regex.match(a, b)": [REGEX, [*TEXT, "٣"]],
    "regex.is_valid(a)": [[*REGEX, 1]],
    "regex.split(a, b)": [REGEX, TEXT],
    "regex.replace(a, b, c)": [TEXT, REGEX, ["", "-", "<$0>", "$1", "${1}x", "$first", "$$"]],
    "regex.find_n(a, b, c)": [REGEX, TEXT, [-1, 0, 2]],
    "regex.find_all_string_submatch_n(a, b, c)": [REGEX, TEXT, [-1, 1]],
    "glob.match(a, b, c)": [GLOB, [None, [], ["/"], [".", ":"]], GLOBBED],
    "glob.quote_meta(a)": [GLOB],
    "net.cidr_contains(a, b)": [CIDR, ADDRESS + CIDR],
    "net.cidr_intersects(a, b)": [CIDR, CIDR],
    "net.cidr_is_valid(a)": [[*CIDR, *ADDRESS, 1]],
    "semver.compare(a, b)": [VERSION, VERSION],
    "semver.is_valid(a)": [[*VERSION, 1]],
    "json.marshal(a)": [TEXT + ARRAY + OBJECT + LARGE],
    **{f"json.{name}(a)": [[*JSON, 1]] for name in ("unmarshal", "is_valid")},
    **{f"{name}.encode(a)": [TEXT] for name in ("base64", "base64url", "hex", "urlquery")},
    **{f"{name}.decode({name}.encode(a))": [TEXT] for name in ("base64", "base64url", "hex", "urlquery")},
    "base64url.encode_no_pad(a)": [TEXT],
    **{f"base64.{name}(a)": [ENCODED[:-3]] for name in ("decode", "is_valid")},
    "base64url.decode(a)": [ENCODED[:-3]],
    "hex.decode(a)": [ENCODED],
    "urlquery.decode(a)": [[*TEXT, "%", "%4", "%zz", "%C3%a9"]],
    "crypto.sha256(a)": [TEXT],
    **{f"units.{name}(a)": [UNITS] for name in ("parse", "parse_bytes")},
    **{f"time.{name}([a, b])": [NANOSECONDS, ZONE] for name in ("date", "clock", "weekday", "format")},
    "time.date(a)": [[*NANOSECONDS, "1", 2**63, [], [0]]],
    "time.format([a, b, c])": [NANOSECONDS, ZONE, [*LAYOUT, "UnixDate", "RFC850", "RFC822", "RFC1123"]],
    "time.parse_ns(c, time.format([a, b, c]))": [NANOSECONDS, ZONE[:-2], LAYOUT],
    "time.parse_ns(a, b)": [["2006-01-02", "RFC3339", "2006-01-02 15:04:05Z07:00"], TIMESTAMP],
    "time.parse_rfc3339_ns(a)": [TIMESTAMP],
    "time.parse_duration_ns(a)": [DURATION],
    "time.add_date(a, b, c, b)": [NANOSECONDS, [*SMALL, 400], SMALL],
    "time.diff([a, b], c)": [NANOSECONDS, ZONE, NANOSECONDS],
    "time.now_ns() - a": [NANOSECONDS],
}

# Rule bodies on an object `a` whose keys may be missing, where two interpreters most easily disagree.
BODIES: list[str] = [
    *("a.x", "not a.x", "a.x == 1", "not a.x == 1", "not a.x = 1", "a.x != 1", "not a.x != 1", "not a.x > 0"),
    *("not a.x == a.y", "not is_number(a.x)", "not is_number(a.x.y)", "not a.x in [1]", "not 1 in a.x"),
    *("not a.y[a.x]", "not a.y[a.x] == 2", "not [a.x] == [1]", "not is_array([a.x])", "not {1}[a.x]"),
    *('not type_name(a.x) == "number"', "not is_string(type_name(a.x))", "not same(a.x)", "not same(a).x"),
    *("not same(a.x) == 1", "not a.x.y", 'not object.get(a, "x", false)', 'not object.get(a.x, "y", false)'),
    *(
        "not [1 | a.x] == [1]",
        "not count([1 | not is_number(a.x)]) == 1",
        "not is_number(a.x) with input.z as 1",
    ),
    *(
        "not is_number(input.z) with input.z as a.x",
        "not is_number(input.z) with input.z as 1",
        "not missing",
    ),
    *(
        "not is_number(missing)",
        "not missing == 1",
        "not is_number(input.arguments.missing)",
        "not same(false)",
    ),
    *(
        "a.x[_]",
        "a.x[_] == 1",
        "some key; a.x[key]",
        "some item in a.x",
        "some 1 in a.x",
        "some key, 1 in a.x",
    ),
    *("every item in a.x { item }", "every item in a.x { item == 1 }", "every item in [a.x] { item }"),
    *("item := a.x", "_ = a.x", "[item] := a.x", '{"y": item} := a.x', "item = a.x; not item", "same(a.x)"),
    *("item == 1; item = a.x", "[a.x]", "a.x == a.y", "a.x = a.y", "(a.x == 1) == false", "0, 1 in a.x"),
    *("is_array(a.x); a.x[_] != 1", "a.x[_] == a.y[_]", "{a.x: 1}", "item := a.x == 1", "a.y[a.x]"),
    *(
        'not "s" in a.x',
        'not a.x in {"s", `t`}',
        'not a["x"] != "s"',
        'not is_string("s" == a.x)',
        "not (a.x) > (0)",
    ),
    *(
        'not is_object({"k": a.x, "": a.y})',
        "not is_number(0 - count(a.y))",
        "not [false, 1] = a.x",
        "not (0, 1 in a.x)",
    ),
    *("not is_array(array.concat([1 | some item in a.x; not is_number(item.y)], a.y))", 'some item in ["s"]'),
    *(
        "some item in a.x; not a.y[item]",
        "some item in [a.x][_]",
        "some key; a.y[key]; not is_number(a.x[key])",
    ),
    *(
        "not is_number( # comment\n a.x\n)",
        "every item in a.y { not item > a.x }",
        "not is_number(item); item = a.x",
    ),
]
PARTIAL: Pool = [
    {**x, **y}
    for x in [{}, *({"x": x} for x in (0, 1, False, None, "s", [], [1], [False, 1], {}, {"y": 1}))]
    for y in ({}, {"y": [1, 2]})
]
EXPRESSIONS |= {f"count([1 | {body}])": [PARTIAL] for body in BODIES}
