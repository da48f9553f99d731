"""All that is known of one ticket."""

from sqlalchemy.orm import Session

from longwatch.clock import rfc3339
from longwatch.host.files import Json
from longwatch.runs import records
from longwatch.runtime import Runtime
from longwatch.store.runs import Run
from longwatch.tickets import dependencies, lookup, waiting, worktrees


def of(runtime: Runtime, db: Session, ticket_id: int) -> Json:
    ticket = lookup.get(db, ticket_id)
    tree = worktrees.path_of(runtime, ticket)
    runs = records.matching(db, Run.ticket_id == ticket_id)
    return lookup.as_json(ticket) | {
        "body": ticket.body,
        "waiting": waiting.why(runtime, db, ticket),
        "after": [before.id for before in dependencies.before(db, ticket)],
        "worktree_path": str(tree) if tree.exists() else None,
        "runs": [records.as_json(runtime, run) for run in runs],
        "comments": [
            {"author": one.author, "text": one.text, "created_at": rfc3339(one.created_at)}
            for one in lookup.comments(db, ticket)
        ],
    }
