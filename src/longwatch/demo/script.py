"""The demo's small project, and what its scripted model says and does."""

import re
from dataclasses import dataclass

from longwatch.demo.model import Reply, Request, call, report
from longwatch.demo.sandbox import Sandbox


@dataclass(frozen=True)
class Task:
    title: str
    module: str
    body: str
    check: str


TASKS = (
    Task("Add a VAT helper", "vat", "round(x * 1.15, 2)", "vat(100) == 115"),
    Task("Format prices", "price", 'f"R {x:.2f}"', 'price(5) == "R 5.00"'),
    Task("Make slugs for products", "slug", '"-".join(x.lower().split())', 'slug("A B") == "a-b"'),
    Task("Charge for shipping", "shipping", "0 if x >= 500 else 60", "shipping(499) == 60"),
)


def make_project(box: Sandbox) -> None:
    (box.project / "README.md").write_text("# Shop\n\nA tiny project for Longwatch's demo.\n")
    (box.project / ".gitignore").write_text("__pycache__/\n")
    # Git lets one process commit at a time, and these tickets share a checkout.
    (box.project / "Makefile").write_text(
        "test:\n\tsleep 1 && python3 -m unittest -q test_$(NAME)\n\n"
        "commit:\n\tflock .git sh -c 'git add *$(NAME).py && git commit -qm \"$(WHY)\"'\n"
    )
    box.git("init", "-q", "-b", "main")
    box.git("add", ".")
    box.git("commit", "-q", "-m", "Start the shop")


def answer(request: Request) -> Reply | None:
    if request.kind != "turn":
        return None
    return _work(request) if request.is_worker else _converse(request)


def _converse(request: Request) -> Reply:
    # Read from the request, so the answer is right only if the conversation really survived.
    day = re.search(r"release is on (\w+)", request.conversation)
    if "Write your hand-off now" in request.latest:
        return Reply(
            f"Settled, not to be reopened: the {day[0]}." if day else "Nothing is in flight."
        )
    if "Read the whole archive." in request.latest:
        return Reply("I have read it all, and my context is nearly full.", tokens=910_000)
    if "When is the release?" in request.latest:
        return Reply(f"On {day[1]}." if day else "I have not been told.")
    if day and day[0] in request.latest:
        return Reply(f"Noted: we release on {day[1]}.")
    return Reply("I am the demo's scripted model, so this is all that I can say to that.")


def _work(request: Request) -> Reply:
    task = next((task for task in TASKS if f": {task.title}" in request.conversation), None)
    if task is None:
        return report("The demo's model is scripted, and knows only its own tickets.", "blocked")
    name, folder = task.module, re.findall(r"working directory: (.+)", request.conversation)[0]
    test = (
        f"import unittest\n\nfrom {name} import {name}\n\n\nclass Test(unittest.TestCase):\n"
        f"    def test_{name}(self):\n        assert {task.check}\n"
    )
    steps = (
        call(
            "Write",
            file_path=f"{folder}/{name}.py",
            content=f"def {name}(x):\n    return {task.body}\n",
        ),
        call("Write", file_path=f"{folder}/test_{name}.py", content=test),
        call("Bash", "Now the test.", command=f"make test NAME={name}"),
        call("Bash", command=f'make commit NAME={name} WHY="{task.title}"'),
        report(f"Added {name}.py and its test, and committed them."),
    )
    if "Exit code" in request.latest:
        return report(f"A step failed: {request.latest[:300]}", "blocked")
    return steps[min(request.replies_so_far, len(steps) - 1)]
