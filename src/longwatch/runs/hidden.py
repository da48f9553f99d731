"""What no agent may read: Longwatch's secrets, board and sockets, and the user's credentials."""

from pathlib import Path

from longwatch.host.git import project_of
from longwatch.recall.memory import layout, projects
from longwatch.runtime import Runtime

_IN_THE_HOME = (
    ".ssh .gnupg .password-store .local/share/keyrings .netrc .git-credentials "
    ".config/git/credentials .config/gh .config/glab-cli .aws .azure .config/gcloud .kube "
    ".docker/config.json .config/rclone .vault-token .terraform.d/credentials.tfrc.json .npmrc "
    ".pypirc .cargo/credentials.toml .pgpass .my.cnf .codex/auth.json .claude.json"
)
# Its settings can hold a key too, and it keeps copies of .claude.json.
_OF_CLAUDE = (".credentials.json", ".claude.json", "backups", "settings.json")


def paths(runtime: Runtime) -> list[Path]:
    home, claude = Path(runtime.agent_env["HOME"]), runtime.claude.config_dir
    found = [
        *_our_own(runtime),
        *(home / name for name in _IN_THE_HOME.split()),
        *(claude / name for name in _OF_CLAUDE),
        *(copy for folder in (home, claude) for copy in folder.glob(".claude.json.backup*")),
        *runtime.settings.sandbox.hide,
    ]
    return list(dict.fromkeys(path.resolve() for path in found))


def of_others(runtime: Runtime, folder: Path) -> list[Path]:
    """What a worker in this folder does not read besides: other projects' memory."""
    if runtime.settings.recall.share:
        return []
    others = (one for one in projects.remembered(runtime) if project_of(one) != project_of(folder))
    return [
        *(runtime.paths.handoffs, runtime.paths.memory_copies),
        runtime.claude.config_dir / "history.jsonl",
        # A link may lead into this worker's own folder.
        *(project / layout.FOLDER for project in others if not layout.linked_folder(project)),
    ]


def sessions(runtime: Runtime) -> list[Path]:
    """Hidden from a worker too, but for its own, and so by the sandbox and not by a rule."""
    recall = runtime.settings.recall
    return (
        []
        if recall.share
        else [path.resolve() for path in (runtime.claude.projects, *(recall.transcripts or []))]
    )


def _our_own(runtime: Runtime) -> list[Path]:
    """One by one, since the worktrees and the workspace lie in the same folder."""
    ours, settings = runtime.paths, runtime.settings
    board = runtime.board.file or ours.board
    named = (
        settings.telegram.token_file,
        *(peer.token_file for peer in settings.peers),
        *(target.secret_file for target in settings.notify.values()),
    )
    return [
        *(ours.config, ours.service_env, ours.secret, ours.flower_password),
        *(board, board.with_name(f"{board.name}-journal"), runtime.backups),
        *(ours.runs, ours.indexes, ours.shared, ours.log.parent),
        *(ours.live, ours.socket("tmux.sock").parent),
        *filter(None, named),
    ]
