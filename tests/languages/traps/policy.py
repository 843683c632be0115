"""Does what the tool's name says, and gives the result as its reason. test_traps.py builds this."""

import importlib
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

import phonenumbers
from callgate import Call, Plugin, Verdict, allow, deny, path_segment

SUMMER = datetime(2026, 7, 1, 12, tzinfo=UTC)
BERLIN = ZoneInfo("Europe/Berlin")
CODECS = ("cp1252", "shift_jis", "utf-16-le", "utf-8-sig", "unicode_escape", "gb18030")


def late(name: str) -> Any:
    """Imports a module in a way that the build cannot foresee."""
    return importlib.import_module(name)


def swallow(attempt: Callable[[], object]) -> object:
    try:
        return attempt()
    except BaseException:
        return "swallowed"


def nested_failure(call: Call) -> None:
    from helper import fail

    fail()  # The outer frame.


def package_in_function(call: Call) -> object:
    import idna

    return idna.encode("faß.example")


ATTEMPTS: dict[str, Callable[[Call], object]] = {
    "strptime": lambda _: datetime.strptime("2 March 2026", "%d %B %Y").date(),
    "zone": lambda _: SUMMER.astimezone(ZoneInfo("America/New_York")),
    "zone_from_the_build": lambda _: SUMMER.astimezone(BERLIN),
    "zone_names": lambda _: {"Asia/Tokyo", "UTC"} <= available_timezones(),
    "unknown_zone": lambda _: ZoneInfo("Asia/Atlantis"),
    "idna": lambda _: "bücher.example".encode("idna"),
    "codecs": lambda _: ["§".encode(codec).hex() for codec in CODECS],
    "late_module": lambda _: late("fractions").Fraction("0.25"),
    "late_package": lambda _: late("xml.etree.ElementTree").fromstring("<a>b</a>").text,
    "late_mail": lambda _: late("email").message_from_string("To: ana@example.com\n\n")["to"],
    "mime_type": lambda _: late("mimetypes").guess_type("a.json")[0],
    "package_in_function": package_in_function,
    "phone": lambda _: phonenumbers.is_valid_number(phonenumbers.parse("020 7946 0018", "GB")),
    "late_subpackage": lambda _: late("phonenumbers.geocoder"),
    "late_other_package": lambda _: late("iniconfig"),
    "file": lambda _: Path(__file__).read_text(),
    "package_file": lambda _: late("importlib.resources").read_text("phonenumbers", "py.typed"),
    "segment": lambda _: path_segment("a/b ?é!*'()~"),
    "socket": lambda _: late("socket").create_connection(("127.0.0.1", 9)),
    "socket_caught": lambda _: swallow(late("socket").socket),
    "urllib": lambda _: late("urllib.request").urlopen("https://127.0.0.1:9/"),
    "https": lambda _: late("http.client").HTTPSConnection("127.0.0.1", 9),
    "lookup_caught": lambda call: swallow(lambda: call.get("billing", "plans").status),
    "get_then_post": lambda call: (
        f"{call.get('billing', 'plans').status},{call.post('billing', 'plans', {}).status}"
    ),
    "nested_failure": nested_failure,
}


def evaluate(call: Call, settings: None) -> Verdict:
    return deny(str(ATTEMPTS[call.tool](call))) if call.tool in ATTEMPTS else allow()


plugin = Plugin(name="traps", version="1.0.0", evaluate=evaluate)
