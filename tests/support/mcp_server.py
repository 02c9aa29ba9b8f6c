"""A real MCP server over stdio: `python mcp_server.py`."""

from mcp.server.fastmcp import FastMCP, Image
from mcp.types import CallToolResult, EmbeddedResource, ResourceLink, TextResourceContents

server = FastMCP("stock", log_level="CRITICAL")
STOCK = {"云雀": 7, "kelp": 12}


@server.tool()
def count(item: str) -> int:
    """How many of an item are in stock."""
    if item not in STOCK:
        raise ValueError(f"no such item; try {', '.join(STOCK)}")
    return STOCK[item]


@server.tool()
def find(prefix: str) -> list[str]:
    """The items that start with a prefix."""
    return [item for item in STOCK if item.startswith(prefix)]


@server.tool()
def show(kind: str):
    """A result of each kind that MCP has."""
    return {
        "nothing": None,
        "object": STOCK,
        "data alone": CallToolResult(content=[], structuredContent={"kelp": 12}),
        "image": ["The shelf:", Image(data=b"\x89PNG", format="png")],
        "link": ResourceLink(type="resource_link", name="list", uri="stock://list", mimeType="text/csv"),
        "resource": EmbeddedResource(type="resource", resource=TextResourceContents(uri="stock://list", text="kelp")),
    }[kind]


if __name__ == "__main__":
    server.run()
