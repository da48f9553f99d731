"""Puts the routes together."""

from fastapi import FastAPI

from longwatch.runtime import Runtime
from longwatch.web import agents


def build(runtime: Runtime) -> FastAPI:
    tools = agents.Tools(runtime)
    app = FastAPI(lifespan=tools.lifespan, docs_url=None, redoc_url=None)
    app.add_route("/mcp/{role}", tools, include_in_schema=False)  # type: ignore[arg-type]
    return app
