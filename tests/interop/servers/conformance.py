"""A server with the tools, resources and prompts that the conformance suite asks for by name.

Each of them works in both eras, so that a scenario of one can be translated for a server of the other.
"""

import asyncio
import base64
import io
import json
import wave
from collections.abc import Awaitable, Callable
from typing import Annotated, Any

import anyio
import mcp_types as types
from mcp import MCPError
from mcp.server.mcpserver import Audio, Context, Image, MCPServer, Resolve, Sample, UserMessage
from mcp.server.mcpserver.exceptions import ToolError
from mcp.shared.message import ServerMessageMetadata
from one_era import MODERN
from pydantic import Field
from serve import serve

server = MCPServer("conformance", version="1", log_level="ERROR")

# Only the signature: nothing decodes the picture.
PNG = b"\x89PNG\r\n\x1a\n"
PICTURE = types.ImageContent(data=base64.b64encode(PNG).decode(), mime_type="image/png")
# The suite's client drops a notification that arrives in the same read as the result.
PAUSE_S = 0.05

Schema = dict[str, Any]
Questions = dict[str, types.InputRequest]
Outcome = str | types.InputRequiredResult


def is_modern(context: Context) -> bool:
    return context.protocol_version == MODERN


# Content. The header scenario calls the first tool listed, with no arguments.


@server.tool()
def test_simple_text() -> str:
    """Returns text."""
    return "Plain words"


@server.tool()
def test_image_content() -> Image:
    """Returns a picture."""
    return Image(data=PNG, format="png")


@server.tool()
def test_audio_content() -> Audio:
    """Returns a moment of silence."""
    file = io.BytesIO()
    with wave.open(file, "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(16))
    return Audio(data=file.getvalue(), format="wav")


def embedded(uri: str) -> types.EmbeddedResource:
    return types.EmbeddedResource(
        resource=types.TextResourceContents(uri=uri, mime_type="text/plain", text="Enclosed words")
    )


@server.tool(structured_output=False)
def test_embedded_resource() -> types.EmbeddedResource:
    """Returns a resource."""
    return embedded("test://embedded-resource")


@server.tool(structured_output=False)
def test_multiple_content_types() -> list[types.ContentBlock]:
    """Returns text, a picture and a resource."""
    return [types.TextContent(text="One of each"), PICTURE, embedded("test://mixed-content-resource")]


@server.tool()
def test_error_handling() -> str:
    """Always fails."""
    raise ToolError("failing on purpose")


@server.tool()
def test_custom_headers(region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})]) -> str:
    """Has an argument that also travels as a header."""
    return f"Region: {region}"


# Notifications


@server.tool()
@server.tool(name="test_logging_tool")
async def test_tool_with_logging(context: Context) -> str:
    """Logs three lines."""
    for line in ("beginning", "middle", "end"):
        await context.info(line)
        await anyio.sleep(PAUSE_S)
    return "Logged"


@server.tool()
async def test_tool_with_progress(context: Context) -> str:
    """Reports progress three times."""
    for percent in (0, 50, 100):
        await context.report_progress(percent, 100)
        await anyio.sleep(PAUSE_S)
    return "Finished"


@server.tool()
async def test_trigger_tool_change(context: Context) -> str:
    """Announces a new list of tools."""
    await (context.notify_tools_changed() if is_modern(context) else context.session.send_tool_list_changed())
    return "Announced"


@server.tool()
async def test_trigger_prompt_change(context: Context) -> str:
    """Announces a new list of prompts."""
    session = context.session
    await (context.notify_prompts_changed() if is_modern(context) else session.send_prompt_list_changed())
    return "Announced"


# Questions for the client, as the scenarios up to 2025-11-25 name them


def sample_of(prompt: str) -> Sample:
    message = types.SamplingMessage(role="user", content=types.TextContent(text=prompt))
    return Sample([message], max_tokens=100)


@server.tool()
def test_sampling(prompt: str, reply: Annotated[types.CreateMessageResult, Resolve(sample_of)]) -> str:
    """Asks the client's model."""
    return f"{prompt}: {reply.content}"


async def fill_in(context: Context, message: str, fields: dict[str, Schema]) -> Outcome:
    schema = {"type": "object", "properties": fields}
    params = types.ElicitRequestFormParams(message=message, requested_schema=schema)
    return await ask(context, {"form": types.ElicitRequest(params=params)})


@server.tool()
async def test_elicitation(message: str, context: Context) -> Outcome:
    """Asks the user who they are."""
    return await fill_in(context, message, {"username": {"type": "string"}, "email": {"type": "string"}})


@server.tool()
async def test_elicitation_sep1034_defaults(context: Context) -> Outcome:
    """Shows a form with a default of each type."""
    fields: dict[str, Schema] = {
        "name": {"type": "string", "default": "John Doe"},
        "age": {"type": "integer", "default": 30},
        "score": {"type": "number", "default": 95.5},
        "status": {"type": "string", "enum": ["active", "inactive", "pending"], "default": "active"},
        "verified": {"type": "boolean", "default": True},
    }
    return await fill_in(context, "Check these", fields)


@server.tool()
async def test_elicitation_sep1330_enums(context: Context) -> Outcome:
    """Shows a form with each kind of choice."""
    plain = {"type": "string", "enum": ["option1", "option2", "option3"]}
    titled = [{"const": f"value{n}", "title": f"Choice {n}"} for n in (1, 2, 3)]
    fields: dict[str, Schema] = {
        "untitledSingle": plain,
        "titledSingle": {"type": "string", "oneOf": titled},
        "legacyEnum": {"type": "string", "enum": ["opt1", "opt2", "opt3"], "enumNames": ["A", "B", "C"]},
        "untitledMulti": {"type": "array", "items": plain},
        "titledMulti": {"type": "array", "items": {"anyOf": titled}},
    }
    return await fill_in(context, "Choose", fields)


# Questions as the scenarios of 2026-07-28 name them. The SDK seals `request_state` against tampering.


def form(field: str, kind: str = "string") -> types.ElicitRequest:
    schema = {"type": "object", "properties": {field: {"type": kind}}, "required": [field]}
    params = types.ElicitRequestFormParams(message=f"Fill in {field}", requested_schema=schema)
    return types.ElicitRequest(params=params)


ROOTS = types.ListRootsRequest()
SAMPLE = types.CreateMessageRequest(
    params=types.CreateMessageRequestParams(
        messages=[types.SamplingMessage(role="user", content=types.TextContent(text="Say something"))],
        max_tokens=100,
    )
)


REPLIES: dict[str, type[types.InputResponse]] = {
    "elicitation/create": types.ElicitResult,
    "sampling/createMessage": types.CreateMessageResult,
    "roots/list": types.ListRootsResult,
}


async def ask(context: Context, questions: Questions, state: str | None = None) -> Outcome:
    """Asks until every question has an answer and `state` has come back, then quotes the answers."""
    answers = context.input_responses or {}
    if not is_modern(context):
        related = ServerMessageMetadata(related_request_id=context.request_id)
        sent = [context.session.send_request(q, REPLIES[q.method], None, related) for q in questions.values()]
        answers = dict(zip(questions, await asyncio.gather(*sent), strict=True))
    elif context.request_state != state or not questions.keys() <= answers.keys():
        return types.InputRequiredResult(input_requests=questions, request_state=state)
    return " ".join([state or "Heard", *(answers[key].model_dump_json() for key in questions)])


def asking(questions: Questions, state: str | None) -> Callable[[Context], Awaitable[Outcome]]:
    async def tool(context: Context) -> Outcome:
        """Needs input once."""
        return await ask(context, questions, state)

    return tool


ONE_ROUND: list[tuple[str, Questions, str | None]] = [
    ("test_streaming_elicitation", {"user_name": form("name")}, None),
    ("test_input_required_result_elicitation", {"user_name": form("name")}, None),
    ("test_input_required_result_sampling", {"capital_question": SAMPLE}, None),
    ("test_input_required_result_list_roots", {"client_roots": ROOTS}, None),
    ("test_input_required_result_request_state", {"confirm": form("ok", "boolean")}, "state-ok"),
    ("test_input_required_result_tampered_state", {"confirm": form("ok", "boolean")}, "sealed"),
    (
        "test_input_required_result_multiple_inputs",
        {"user_name": form("name"), "greeting": SAMPLE, "client_roots": ROOTS},
        "three",
    ),
]
for name, questions, state in ONE_ROUND:
    server.add_tool(asking(questions, state), name)


@server.tool()
async def test_input_required_result_multi_round(context: Context) -> Outcome:
    """Needs input twice."""
    if context.request_state != "second":
        first = await ask(context, {"step1": form("name")}, "first")
        if not isinstance(first, str):
            return first
    return await ask(context, {"step2": form("color")}, "second")


@server.tool()
async def test_input_required_result_capabilities(context: Context) -> Outcome:
    """Asks only for what the client can give."""
    declared = context.client_capabilities
    questions: Questions = {"elicitation": form("name"), "sampling": SAMPLE, "roots": ROOTS}
    return await ask(context, {k: q for k, q in questions.items() if getattr(declared, k, None) is not None})


@server.tool()
async def test_missing_capability(context: Context) -> Outcome:
    """Needs a client that can sample."""
    if context.client_capabilities is None or context.client_capabilities.sampling is None:
        required: Schema = {"requiredCapabilities": {"sampling": {}}}
        raise MCPError(types.MISSING_REQUIRED_CLIENT_CAPABILITY, "This tool needs sampling", required)
    return await ask(context, {"sample": SAMPLE})


# Resources and prompts


@server.resource("test://static-text", mime_type="text/plain")
@server.resource("test://watched-resource", mime_type="text/plain")
def note() -> str:
    """Fixed text."""
    return "Plain words"


@server.resource("test://static-binary", mime_type="image/png")
def picture() -> bytes:
    """Fixed bytes."""
    return PNG


@server.resource("test://template/{id}/data", mime_type="application/json")
def record(id: str) -> str:
    """A record that names its id."""
    return json.dumps({"id": id})


@server.prompt()
def test_simple_prompt() -> str:
    """A fixed prompt."""
    return "Say something"


@server.prompt()
def test_prompt_with_arguments(arg1: str, arg2: str) -> str:
    """Quotes its arguments."""
    return f"Compare {arg1} with {arg2}"


@server.prompt()
def test_prompt_with_embedded_resource(resourceUri: str) -> list[UserMessage]:
    """Encloses a resource."""
    return [UserMessage(embedded(resourceUri)), UserMessage("Summarise it")]


@server.prompt()
def test_prompt_with_image() -> list[UserMessage]:
    """Encloses a picture."""
    return [UserMessage(PICTURE), UserMessage("Describe it")]


@server.prompt()
async def test_input_required_result_prompt(context: Context) -> Outcome:
    """Needs input once."""
    return await ask(context, {"user_context": form("context")})


@server.completion()  # type: ignore[no-untyped-call, untyped-decorator]
async def complete(reference: object, argument: types.CompletionArgument, known: object) -> types.Completion:
    return types.Completion(values=[f"{argument.value}s"])


async def acknowledge(context: object, params: object) -> types.EmptyResult:
    return types.EmptyResult()


# MCPServer has no public way to serve the methods that 2026-07-28 dropped.
for method in ("logging/setLevel", "resources/subscribe", "resources/unsubscribe"):
    server._lowlevel_server.add_request_handler(method, types.RequestParams, acknowledge)

if __name__ == "__main__":
    serve(server)
