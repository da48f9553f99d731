"""The MCP server for Longwatch's own agents. Each role has its own address, key and tools."""

import hmac
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from mcp.server.transport_security import TransportSecuritySettings
from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import Receive, Scope, Send

from longwatch.mcp import server
from longwatch.recall import access
from longwatch.runtime import Runtime


class Tools:
    def __init__(self, runtime: Runtime) -> None:
        self._keys = {role: f"Bearer {access.signed(runtime, role)}" for role in access.ROLES}
        self._servers = {role: server.build(runtime, role, caller=role) for role in access.ROLES}
        # A page that rebinds a name to this machine still has no key.
        open_to_any_host = TransportSecuritySettings(enable_dns_rebinding_protection=False)
        for one in self._servers.values():
            # Stateless, so that an agent does not notice a restart.
            one.streamable_http_app(
                stateless_http=True, json_response=True, transport_security=open_to_any_host
            )

    @asynccontextmanager
    async def lifespan(self, _: object) -> AsyncIterator[None]:
        async with AsyncExitStack() as running:
            for one in self._servers.values():
                await running.enter_async_context(one.session_manager.run())
            yield

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        role, given = scope["path_params"]["role"], Headers(scope=scope).get("authorization", "")
        if role not in self._keys or not hmac.compare_digest(
            given.encode(), self._keys[role].encode()
        ):
            refusal = {"error": "This is for Longwatch's own agents; use `longwatch mcp`."}
            await JSONResponse(refusal, 403)(scope, receive, send)
        elif scope["method"] != "POST":  # it has no stream to offer, and a restart would cut one
            await JSONResponse({"error": "Use POST."}, 405, {"Allow": "POST"})(scope, receive, send)
        else:
            await self._servers[role].session_manager.handle_request(scope, receive, send)
