"""The HTTP API under load, and the transcript viewer at two sizes."""

import argparse
import json
import random
import statistics
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import httpx
from harness import installation

from longwatch.demo.sandbox import Sandbox

CLIENTS = 20


def timed(ask: Callable[[], httpx.Response]) -> float:
    began = time.perf_counter()
    ask().raise_for_status()
    return 1000 * (time.perf_counter() - began)


def spread(times: list[float]) -> str:
    return f"{statistics.median(times):4.0f} ms (worst {max(times):.0f})"


def flood(box: Sandbox, web: httpx.Client, count: int) -> None:
    """The tickets are real work for the pool, which runs them meanwhile."""
    pages = ("/api/v1/status", "/api/v1/tickets?latest=true", "/tickets")

    def look(times: int) -> dict[str, list[float]]:
        return {p: [timed(lambda p=p: web.get(p)) for _ in range(times)] for p in pages}

    numbers = [*range(count), *random.Random(0).sample(range(count), count // 5)]
    random.Random(1).shuffle(numbers)

    def post(share: list[int]) -> list[tuple[int, int, int]]:
        with httpx.Client(base_url=web.base_url, headers=web.headers, timeout=60) as own:
            bodies = ({"title": f"Ticket {n}", "key": str(n), "profile": "true"} for n in share)
            answers = (own.post("/api/v1/tickets", json=body) for body in bodies)
            return [
                (n, a.status_code, a.json().get("id")) for n, a in zip(share, answers, strict=True)
            ]

    before, during, ended = look(20), {page: [] for page in pages}, threading.Event()

    def watch() -> None:
        while not ended.wait(0.5):
            for page, times in look(1).items():
                during[page] += times

    began = time.perf_counter()
    with ThreadPoolExecutor(CLIENTS + 1) as threads:
        watcher = threads.submit(watch)
        try:
            shares = threads.map(post, [numbers[n::CLIENTS] for n in range(CLIENTS)])
            answers = [answer for share in shares for answer in share]
        finally:
            ended.set()
        watcher.result()
    seconds, states = time.perf_counter() - began, box.ask("status")["tickets"]
    print(f"{len(answers)} posts in {seconds:.0f} s: {dict(Counter(a[1] for a in answers))}")
    print(f"stored: {sum(states.values())} {states}; key and id pairs: {len(set(answers))}")
    for page, after in look(20).items():
        print(f"  {page:<28} empty {spread(before[page])}, during {spread(during[page])}, ", end="")
        print(f"after {spread(after)}")


def viewer(box: Sandbox, web: httpx.Client) -> None:
    (folder := box.claude_dir / "projects" / "one").mkdir(parents=True, exist_ok=True)
    for name, turns in (("small", 100), ("large", 12_000)):
        with (folder / f"{name}.jsonl").open("w") as file:
            for n in range(turns):
                call = {
                    "type": "tool_use",
                    "id": f"t{n}",
                    "name": "Bash",
                    "input": {"command": "ls"},
                }
                gave = {"type": "tool_result", "tool_use_id": f"t{n}", "content": "a file\n" * 480}
                said = (("user", f"Step {n}"), ("assistant", [call]), ("user", [gave]))
                for part, (kind, content) in enumerate(said):
                    record = {"type": kind, "uuid": f"{n}-{part}", "message": {"content": content}}
                    print(json.dumps(record | {"sessionId": name}), file=file)
        box.ask("index")
        paths = [f"/sessions/{name}{rest}" for rest in ("", "?end=1", f"?at={turns // 2}-0")]
        times = [[timed(lambda p=p: web.get(p)) for _ in range(20)] for p in paths]
        size = (folder / f"{name}.jsonl").stat().st_size / 1e6
        print("{:5.1f} MB: beginning {}, end {}, a citation {}".format(size, *map(spread, times)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tickets", type=int, default=10_000)
    given = parser.parse_args()
    with installation() as box:
        box.configure(profiles={"true": {"kind": "command", "command": ["true"]}})
        url = box.ask("up", "--detach")["urls"]["web"]
        token = box.ask("token", "add", "load", "--scope", "admin")["token"]
        with httpx.Client(
            base_url=url, headers={"Authorization": f"Bearer {token}"}, timeout=60
        ) as web:
            web.get(box.ask("dashboard")["url"])
            viewer(box, web)
            flood(box, web, given.tickets)
