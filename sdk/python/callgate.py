"""Callgate's Python SDK: a plugin is a function from a call and its settings to a verdict."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, NoReturn, NotRequired, Self, TypedDict, TypeVar
from urllib.parse import quote

Settings = TypeVar("Settings")
Grant = Literal["state", "limits", "rewrite_arguments", "rewrite_result", "real_paths"]
Kind = Literal["tool", "resource", "prompt", "notification"]


@dataclass(slots=True)
class Caller:
    """Who makes the call. `id` is None for a caller that is not authenticated."""

    id: str | None = None
    groups: list[str] = field(default_factory=list)
    claims: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Answer:
    """A service's answer. The body is JSON, or else the service's text."""

    status: int
    body: Any = None


@dataclass(frozen=True, slots=True)
class LocalTime:
    """The call's time in one zone. A unit test's stub may leave out what the plugin does not read."""

    year: int = 1970
    month: int = 1
    day: int = 1
    hour: int = 0
    minute: int = 0
    second: int = 0
    weekday: int = 4
    """From 1 for Monday to 7 for Sunday."""
    offset_seconds: int = 0
    """How far the zone is ahead of UTC."""


@dataclass(slots=True)
class Call:
    """One request to judge. In `inspect`, it has either `result` or `error`."""

    tool: str = ""
    """The policy's name for the tool. It is empty unless `kind` is "tool"."""
    arguments: dict[str, Any] = field(default_factory=dict)
    state: Any = None
    caller: Caller = field(default_factory=Caller)
    call_id: str = ""
    server: str | None = None
    server_tool: str = ""
    category: str | None = None
    session: str = ""
    time_ms: int = 0
    result: dict[str, Any] | None = None
    error: dict[str, Any] | None = None
    kind: Kind = "tool"
    name: str = ""
    """The tool's or prompt's name, the resource's URI, or the notification's method."""
    definition: dict[str, Any] | None = None
    """The tool as its server lists it, or None if that is not known."""
    found: Mapping[str, Any] = field(default_factory=dict)
    """The answers to lookups. A unit test gives them by name."""
    _stubbed: bool = field(default=True, repr=False)

    def __post_init__(self) -> None:
        self.name = self.name or self.tool

    def argument(self, name: str, default: object = None) -> object:
        """One argument, under any spelling that a lenient server would take for `name`."""
        wanted = _fold(name)
        found = [value for key, value in self.arguments.items() if _fold(key) == wanted]
        if len(found) > 1:
            raise ValueError(f"argument `{name}` is given under more than one spelling")
        return found[0] if found else default

    def get(self, service: str, path: str) -> Answer:
        """Sends GET to one of the entry's `services`. Put text from the call through `path_segment`."""
        answer = self._find(f"{service}/{path}", {"service": service, "path": path})
        return Answer(answer["status"], answer.get("body"))

    def post(self, service: str, path: str, body: object) -> Answer:
        """Sends POST with a JSON body to one of the entry's `services`."""
        name = f"{service}/{path}"
        key = f"{name} {json.dumps(body, allow_nan=False, ensure_ascii=False, separators=(',', ':'))}"
        # Among Callgate's own answers, the bare name belongs to a GET of the same path.
        if self._stubbed and key not in self.found and name in self.found:
            key = name
        answer = self._find(key, {"service": service, "path": path, "body": body})
        return Answer(answer["status"], answer.get("body"))

    def real_path(self, path: str) -> str | None:
        """Resolves symbolic links, or gives None if the server is not Callgate's child. Needs a grant."""
        answer = self._find(f"real_path:{path}", {"real_path": path})
        return answer["path"] if answer else None

    def local_time(self, zone: str) -> LocalTime:
        """The call's time in an IANA zone, such as "Asia/Tokyo"."""
        answer = self._find(f"local_time:{zone}", {"local_time": zone})
        return LocalTime(**{key: answer[key] for key in LocalTime.__dataclass_fields__ if key in answer})

    def _find(self, key: str, request: dict[str, Any]) -> Any:
        # Callgate finds the answer, and runs the hook again from its start.
        return self.found[key] if key in self.found else stop(Unanswered(key, request))


def path_segment(text: str) -> str:
    """Escapes text for use as one segment of a service's path, or as a value in its query."""
    # No escape keeps these from naming another resource.
    if text in ("", ".", ".."):
        raise ValueError(f'"{text}" cannot be a path segment')
    return quote(text, safe="")


class Unanswered(BaseException):
    """A lookup that has no answer yet. `except Exception` lets it pass, and only a unit test shows it."""

    def __init__(self, key: str, request: dict[str, Any]) -> None:
        super().__init__(f"the lookup has no answer: add the key {key!r} to the call's `found`")
        self.lookup = {key: request}


stopped: list[BaseException] = []
"""The first error given to `stop` in this hook, which callgate_component.py reports."""


def stop(error: BaseException) -> NoReturn:
    """Raises an error that ends the hook even if the hook catches it. This is for the SDK's own use."""
    if not stopped:
        stopped.append(error)
    raise error


def _fold(key: str) -> str:
    # Going through upper case turns U+017F into `s`; lower case turns U+212A into `k`.
    return key.partition("\0")[0].upper().lower()


class Limit(TypedDict):
    """At most `max` in any `window`, which is seconds or a text such as "5m"."""

    key: str
    max: float
    window: int | str
    cost: NotRequired[float]
    per: NotRequired[Literal["session", "caller", "global"]]


@dataclass(frozen=True, slots=True)
class Verdict:
    """What a hook decides. Each `with_*` method gives a new verdict."""

    decision: Literal["allow", "deny", "require_approval"]
    reason: str | None = None
    extras: Mapping[str, Any] = field(default_factory=dict)

    def with_meta(self, meta: Mapping[str, Any]) -> Self:
        """Adds a small object to the audit record."""
        return self._with("meta", dict(meta))

    def with_state(self, state: object) -> Self:
        """Stores JSON for the next call; None clears it. Needs the grant `state`."""
        return self._with("state", state)

    def with_limits(self, *limits: Limit) -> Self:
        """Takes these limits together with the policy's own. Needs the grant `limits`."""
        return self._with("limits", [*self.extras.get("limits", ()), *limits])

    def with_arguments(self, arguments: Mapping[str, Any]) -> Self:
        """Replaces the call's arguments. Needs the grant `rewrite_arguments`."""
        return self._with("arguments", dict(arguments))

    def with_result(self, result: Mapping[str, Any]) -> Self:
        """Replaces the result, from `inspect`. Needs the grant `rewrite_result`."""
        return self._with("result", dict(result))

    def _with(self, key: str, value: object) -> Self:
        return type(self)(self.decision, self.reason, {**self.extras, key: value})


def allow() -> Verdict:
    """No objection."""
    return Verdict("allow")


def deny(reason: str) -> Verdict:
    """Stops the call or withholds the result. The agent reads `reason`."""
    return Verdict("deny", reason)


def require_approval(reason: str) -> Verdict:
    """Holds the call for a person, who reads `reason`."""
    return Verdict("require_approval", reason)


class MustSee(TypedDict, total=False):
    """Tool names and resource URIs. A policy that keeps one of them from the plugin is refused."""

    tools: Sequence[str]
    resources: Sequence[str]


@dataclass(frozen=True, kw_only=True)
class Plugin(Generic[Settings]):
    """A plugin's hooks and description. policy.py names one `plugin`."""

    name: str
    version: str
    evaluate: Callable[[Call, Settings], Verdict]
    configure: Callable[[Any], Settings] | None = None
    """Makes the other hooks' settings from the policy file's, or raises to refuse the policy."""
    inspect: Callable[[Call, Settings], Verdict] | None = None
    description: str = ""
    needs: Sequence[Grant] = ()
    settings_schema: Mapping[str, Any] | None = None
    judges: Sequence[Kind] = ("tool",)
    """The kinds of call that the hooks receive. Only `inspect` receives notifications."""
    state_per: Literal["session", "caller"] | None = None
    """The default for `state.per` in the plugin's policy entry."""
    must_see: Callable[[Settings], MustSee] | None = None
    """Returns what the plugin's policy entry must cover, given the settings."""
