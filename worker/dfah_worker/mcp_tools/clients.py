"""Reads from an agent's source whether it is an MCP client."""

import ast
import re

from dfah_worker.projects.modules import Project, project_before_import

_CLIENT = re.compile(r"(?i)mcp")
# With these the provider calls the server, where no recording can stand in.
_HOSTED = re.compile(r"HostedMCP|MCPServerTool")


def watch_import(module_name: str) -> None:
    """Call it before a user's module is imported, since that may list its servers' tools."""
    if local_functions(project_before_import(module_name)) is not None:
        from dfah_worker.mcp_tools.playback import intercept_sdk

        intercept_sdk()


def local_functions(project: Project | None) -> frozenset[str] | None:
    """The functions of a project that imports an MCP client. None if it imports none."""
    nodes = [node for s in project.sources.values() for node in ast.walk(s.tree)] if project else []
    imports = " ".join(ast.unparse(n) for n in nodes if isinstance(n, ast.Import | ast.ImportFrom))
    if not _CLIENT.search(imports) or _HOSTED.search(imports):
        return None
    functions = (n for n in nodes if isinstance(n, ast.FunctionDef | ast.AsyncFunctionDef))
    return frozenset(function.name for function in functions)
