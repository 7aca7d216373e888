"""Reads from an agent's source whether it is an MCP client."""

import ast
import re

from dfah_worker.projects.modules import project_of

_CLIENT = re.compile(r"(?i)mcp")
# With these the provider calls the server, where no recording can stand in.
_HOSTED = re.compile(r"HostedMCP|MCPServerTool")


def local_functions(module_name: str) -> frozenset[str] | None:
    """The functions of a project that imports an MCP client. None if it imports none."""
    project = project_of(module_name)
    nodes = [node for s in project.sources.values() for node in ast.walk(s.tree)] if project else []
    imports = " ".join(ast.unparse(n) for n in nodes if isinstance(n, ast.Import | ast.ImportFrom))
    if not _CLIENT.search(imports) or _HOSTED.search(imports):
        return None
    functions = (n for n in nodes if isinstance(n, ast.FunctionDef | ast.AsyncFunctionDef))
    return frozenset(function.name for function in functions)
