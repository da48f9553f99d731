"""Who is calling, by their token, and whether its scope is enough."""

from collections.abc import Callable
from typing import Annotated

from fastapi import Depends, HTTPException
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from longwatch import tokens
from longwatch.errors import Forbidden
from longwatch.store.tokens import Scope, Use
from longwatch.web.requests import Current

Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


def _with(needed: Scope) -> Callable[..., str]:
    def caller(runtime: Current, given: Bearer) -> str:
        if not given or not (token := tokens.check(runtime, given.credentials, Use.API)):
            what = "The token is unknown, or was revoked" if given else "There is no bearer token"
            advice = "make one with `longwatch token add`, and send it in the Authorization header"
            raise HTTPException(401, f"{what}; {advice}.", {"WWW-Authenticate": "Bearer"})
        if list(Scope).index(token.scope) < list(Scope).index(needed):
            raise Forbidden(f"This token has the scope {token.scope}, and that needs {needed}.")
        return tokens.caller(token)

    return caller


READS = Depends(_with(Scope.READ))
Submitter = Annotated[str, Depends(_with(Scope.SUBMIT))]
