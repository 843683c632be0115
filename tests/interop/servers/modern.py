"""A small server on the official Python SDK, which speaks MCP 2026-07-28 as well as the handshake."""

from typing import Annotated

from mcp.server.mcpserver import Context, Elicit, ListRoots, MCPServer, Resolve, Sample
from mcp_types import CreateMessageResult, ListRootsResult, SamplingMessage, TextContent
from pydantic import BaseModel
from serve import serve

server = MCPServer("modern", log_level="WARNING")


class Person(BaseModel):
    name: str


@server.tool()
def echo(message: str) -> str:
    """Repeats the message."""
    return f"Echo: {message}"


@server.tool()
def shutdown() -> str:
    """Does nothing. It is here to be hidden."""
    return "still running"


@server.tool()
async def count(steps: int, context: Context) -> str:
    """Reports progress once for each step."""
    for step in range(1, steps + 1):
        await context.report_progress(step, steps)
    return f"Counted to {steps}"


def ask_name() -> Elicit[Person]:
    return Elicit("What is your name?", Person)


def ask_roots() -> ListRoots:
    return ListRoots()


def ask_model(person: Annotated[Person, Resolve(ask_name)]) -> Sample:
    """Needs the name first, so the call takes a second `input_required` round."""
    prompt = TextContent(text=f"Greet {person.name}")
    return Sample([SamplingMessage(role="user", content=prompt)], max_tokens=20)


@server.tool()
def interview(
    greeting: Annotated[CreateMessageResult, Resolve(ask_model)],
    roots: Annotated[ListRootsResult, Resolve(ask_roots)],
) -> str:
    """Asks the client for a name, its roots and a sample."""
    if not isinstance(greeting.content, TextContent):
        raise TypeError("the sample must be text")
    return f"{greeting.content.text} in {', '.join(str(root.uri) for root in roots.roots)}"


@server.resource("note://welcome")
def welcome() -> str:
    """A fixed note."""
    return "Welcome"


@server.resource("note://salaries")
def salaries() -> str:
    """A note for policies to deny."""
    return "Plenty"


@server.prompt()
def payroll() -> str:
    """A prompt for policies to deny."""
    return "List everyone's pay"


@server.prompt(name="simple-prompt")
def simple_prompt() -> str:
    """A fixed prompt."""
    return "This is a simple prompt"


if __name__ == "__main__":
    serve(server)
