"""The component's exports, which turn JSON text into calls of policy.py's hooks."""

import gc
import importlib
import json
import random
import sys
from collections.abc import Callable
from typing import Any

from callgate import Call, Caller, Plugin, Unanswered, Verdict, stopped
from callgate_errors import explain, log_frames, refuse_network
from callgate_library import keep_modules, keep_zones

# Made here, so that they are part of the built component and cost a call nothing.
_encode = json.JSONEncoder(allow_nan=False, separators=(",", ":")).encode
_CALL_KEYS = frozenset(Call.__dataclass_fields__)
_CALLER_KEYS = frozenset(Caller.__dataclass_fields__)

# The policy's top-level code needs the zones, and its imports decide which modules are kept.
sys.addaudithook(refuse_network)
keep_zones()
_plugin: Plugin[Any] = importlib.import_module("policy").plugin
keep_modules()
gc.collect()
gc.freeze()

_settings: Any = None
_configured = False


class WitWorld:
    """componentize-py finds the exports by this class's name."""

    def evaluate(self, text: str) -> str:
        return _answer(lambda: _judge(_plugin.evaluate, text))

    def configure(self, text: str) -> str:
        return _answer(lambda: _configure(json.loads(text)))

    def inspect(self, text: str) -> str:
        return _answer(lambda: _judge(_plugin.inspect, text) if _plugin.inspect else {"decision": "allow"})

    def describe(self, _text: str) -> str:
        return _answer(_describe)


def _answer(hook: Callable[[], dict[str, Any]]) -> str:
    # Every call starts from the same memory, and so would draw the same numbers.
    random.seed()
    try:
        return _encode(_run(hook))
    except BaseException as error:
        log_frames(error)
        return _encode({"error": explain(error)})
    finally:
        sys.stdout.flush()
        sys.stderr.flush()


def _run(hook: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """Runs a hook. If it was stopped, that decides, whatever the hook did afterwards."""
    stopped.clear()
    try:
        output = hook()
    except BaseException:
        if not stopped:
            raise
    if not stopped:
        return output
    if isinstance(stopped[0], Unanswered):
        return {"lookup": stopped[0].lookup}
    raise stopped[0]


def _judge(hook: Callable[[Call, Any], Verdict], text: str) -> dict[str, Any]:
    members = _known(json.loads(text), _CALL_KEYS)
    members["caller"] = Caller(**_known(members.get("caller", {}), _CALLER_KEYS))
    verdict = hook(Call(**members, _stubbed=False), _settings)
    if not isinstance(verdict, Verdict):
        raise TypeError(f"the hook returned {type(verdict).__name__}, not a verdict")
    reason = {} if verdict.reason is None else {"reason": verdict.reason}
    return {"decision": verdict.decision, **reason, **verdict.extras}


def _known(members: dict[str, Any], keys: frozenset[str]) -> dict[str, Any]:
    return {key: value for key, value in members.items() if key in keys and value is not None}


def _configure(settings: Any) -> dict[str, Any]:
    global _settings, _configured
    if _plugin.configure:
        _settings = _plugin.configure(settings)
    elif settings != {}:
        raise ValueError("this plugin takes no settings")
    _configured = True
    # Every call starts from this memory. Frozen, it is never walked by a collection in a call.
    gc.freeze()
    return {}


def _describe() -> dict[str, Any]:
    schema = _plugin.settings_schema
    # `callgate plugin inspect` asks for the description without any settings.
    must_see = _plugin.must_see(_settings) if _plugin.must_see and _configured else None
    return {
        "name": _plugin.name,
        "version": _plugin.version,
        "description": _plugin.description,
        "needs": list(_plugin.needs),
        "hooks": ["evaluate", "configure", "describe", *(["inspect"] if _plugin.inspect else [])],
        **({} if schema is None else {"settings_schema": dict(schema)}),
        "judges": list(_plugin.judges),
        **({} if _plugin.state_per is None else {"state_per": _plugin.state_per}),
        **({} if must_see is None else {"must_see": must_see}),
    }
