"""The steps of a run that make a worktree, set it up, and verify the code in it."""

import re
from collections.abc import Sequence
from pathlib import Path

from longwatch.errors import LongwatchError
from longwatch.host import files, scripts
from longwatch.host.environment import find_program
from longwatch.runs import confinement, containment, git_settings
from longwatch.runs.folder import RunFolder
from longwatch.runs.run_files import Step, StepKind
from longwatch.runtime import Runtime
from longwatch.worktrees import environment, local_files
from longwatch.worktrees.scripts import make as making
from longwatch.worktrees.scripts import view
from longwatch.worktrees.tree import Worktree

_ORDER = "worktree-order.json"
# The mark lies in the worktree's own git folder, and so goes when the worktree does.
_SET_UP_ONCE = f"""
mark="$(git rev-parse --absolute-git-dir)/{making.SET_UP}"
[ -e "$mark" ] || {{ "$@" && touch "$mark"; }}
"""
# Under bubblewrap, no program can gain rights.
_GAINS_RIGHTS = re.compile(r"\b(sudo|doas|podman)\b")


def shell(runtime: Runtime) -> str:
    """People write their commands for bash, and `sh` is often dash."""
    return find_program("bash", runtime.agent_env) or "sh"


def make(
    runtime: Runtime,
    tree: Worktree,
    folder: RunFolder,
    *,
    commit: str,
    branch: str | None = None,
    setup: str | None = None,
    copy: Sequence[str] = (),
) -> list[Step]:
    """With a branch, it starts at ``commit``, and keeps its work from one run to the next.

    Without one, it holds exactly ``commit``, whatever it held before. The run's folder to work in
    must be ``tree.folder``.
    """
    local = local_files.of(runtime, tree, copy=copy, setup=setup)
    tree.top.mkdir(parents=True, exist_ok=True)
    git_settings.ignore(tree.top, map(making.literal, [*local.files, *local.dependencies]))
    order = making.WorktreeOrder(
        checkout=str(tree.checkout),
        top=str(tree.top),
        folder=str(tree.folder),
        commit=commit,
        branch=branch,
        files=local.files,
        dependencies=local.dependencies,
        reserve=runtime.settings.audit.disk_reserve,
    )
    files.write_json(folder.path / _ORDER, order._asdict())
    limits = confinement.to_fill(runtime, tree.top, tree.source, folder.path / "worktree.json")
    argv = confinement.under(limits, scripts.module(making.__name__))
    name = "worktree"
    steps = [Step(StepKind.PREPARE, argv, name, _ORDER, name, name, str(tree.top))]
    if setup:
        limits = _limits(runtime, tree, folder.path / "set-up.json", sets_up=True)
        argv = confinement.under(limits, _in_a_shell(runtime, setup, "set-up"))
        argv = ["sh", "-c", _SET_UP_ONCE, "set-up", *_with_variables(runtime, tree, argv)]
        steps.append(Step.beside(StepKind.PREPARE, "set-up", argv, tree.folder))
    return steps


def copied_for(folder: RunFolder) -> list[str]:
    """What this run's worktree gets from the checkout."""
    order = making.WorktreeOrder(**files.read_json(folder.path / _ORDER))
    return [*order.files, *order.dependencies]


def verify(
    runtime: Runtime,
    tree: Worktree,
    folder: RunFolder,
    command: str,
    *,
    name: str = "verify",
    write: Sequence[Path] = (),
) -> Step:
    """Tests the worktree's code, and not the checkout's. What it prints goes to ``name``."""
    limits = _limits(runtime, tree, folder.path / f"{name}.json", sets_up=False, write=write)
    argv = _in_a_shell(runtime, command, "verify")
    if not (obstacle := _obstacle_to_a_view(runtime, tree, command)):
        order = view.ViewOrder(str(tree.checkout), str(tree.top), command, str(limits or ""))
        files.write_json(file := folder.path / f"{name}-order.json", order._asdict())
        argv = scripts.module(view.__name__, file, *argv)
    elif any(
        _is_code(runtime, tree, path)
        for path in view.named_in(command, tree.checkout, runtime.agent_env["HOME"])
    ):
        raise LongwatchError(
            f"The verify command names the checkout, {tree.checkout}, and so would not test the "
            f"branch; write its paths relative to the folder. {obstacle}"
        )
    else:
        argv = confinement.under(limits, argv)
    return Step.beside(StepKind.VERIFY, name, _with_variables(runtime, tree, argv), tree.folder)


def verify_in_place(
    runtime: Runtime,
    source: Path,
    folder: RunFolder,
    command: str,
    *,
    name: str = "verify",
    write: Sequence[Path] = (),
) -> Step:
    """For work that has no worktree."""
    argv, file = _in_a_shell(runtime, command, "verify"), folder.path / f"{name}.json"
    limits = confinement.limits(runtime, source, source, file, sets_up=False, write=write)
    return Step.beside(StepKind.VERIFY, name, confinement.under(limits, argv), source)


def _obstacle_to_a_view(runtime: Runtime, tree: Worktree, command: str) -> str | None:
    """Why the worktree cannot be shown at the checkout's path."""
    if tree.holds_longwatch(runtime):
        return "The checkout holds your home or Longwatch's data, so it cannot be hidden from it."
    if found := _GAINS_RIGHTS.search(command):
        return f"It uses {found[1]}, so the checkout cannot be hidden from it."
    problem = containment.problem(runtime)
    return problem and f"With bubblewrap, the checkout would be hidden from it. {problem}"


def _is_code(runtime: Runtime, tree: Worktree, path: Path) -> bool:
    """Where the checkout is the home folder, most paths in it are something else."""
    if not tree.holds_longwatch(runtime):
        return True
    return bool(runtime.git(tree.checkout).run("--literal-pathspecs", "ls-files", "--", str(path)))


def _limits(
    runtime: Runtime, tree: Worktree, file: Path, *, sets_up: bool, write: Sequence[Path] = ()
) -> Path | None:
    return confinement.limits(
        runtime, tree.folder, tree.source, file, sets_up=sets_up, write=write, worktree=tree.top
    )


def _in_a_shell(runtime: Runtime, command: str, name: str) -> list[str]:
    return [shell(runtime), "-c", command, name]


def _with_variables(runtime: Runtime, tree: Worktree, argv: list[str]) -> list[str]:
    given = (f"{name}={value}" for name, value in environment.variables(runtime, tree).items())
    return ["env", *given, *argv]
