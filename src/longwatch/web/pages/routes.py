"""Every page. All but signing in and out are behind one check."""

from fastapi import APIRouter, Depends

from longwatch.web.pages import home, lists, recall, tickets, transcripts, visitors

router = APIRouter()
router.include_router(visitors.router)
for module in (home, tickets, lists, recall, transcripts):
    router.include_router(module.router, dependencies=[Depends(visitors.admit)])
