"""Each service's own command and environment, as local processes. No image is built."""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from longwatch.remote.broker import find_redis
from tests.support import patient
from tests.support.hosted import strays
from tests.support.ports import free_port
from tests.support.rig import until

TEXT = (Path(__file__).parent.parent / "docker-compose.yml").read_text()


def test_no_service_is_open_to_the_network_or_has_a_default_password():
    for name, service in yaml.safe_load(TEXT)["services"].items():
        assert (service["init"], bool(service["healthcheck"])) == (True, True), name
        assert "build" in service or service["user"] != "root"
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", ()))
    assert {ending for _, ending in re.findall(r"\$\{(\w*PASSWORD)(.*?)\}", TEXT)} == {":?"}


@pytest.mark.parametrize("uid", [0, 1000])
def test_the_images_user_can_be_made_with_the_id_of_root_too(tmp_path, uid):
    image = (Path(__file__).parent.parent / "Dockerfile").read_text()
    (tmp_path / "etc").mkdir()
    (tmp_path / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\n")
    (tmp_path / "etc/group").write_text("root:x:0:\n")
    # Without its home folder, which only root could hand over.
    command = re.search(r"RUN (useradd .*) \\", image)[1]
    command = command.replace("--create-home", "").replace("$UID", str(uid))
    env = {"PATH": f"{os.defpath}:/usr/sbin:/sbin"}
    subprocess.run(["sh", "-c", f"{command} --no-log-init -P {tmp_path}"], env=env, check=True)
    assert f":{uid}:" in (tmp_path / "etc/passwd").read_text().partition("longwatch")[2]
    assert "ENV HOME=/home/longwatch " in image  # a look-up by id would find root's


@pytest.mark.timeout(400)
def test_the_services_work_together(rig, postgres):
    ports = {usual: str(free_port()) for usual in ("6379", "8787", "5555")}
    text = re.sub(r"\$\{\w+:(?:\?|-(.*?))\}", lambda found: found[1] or "hush", TEXT)
    text = re.sub("|".join(ports), lambda found: ports[found[0]], text).replace("$$", "$")
    # After the ports, whose digits its random name may hold.
    text = re.sub(r"postgresql://\S+", postgres.new_database(), text)
    for theirs, ours in {
        "@redis:": "@127.0.0.1:",
        "HOST: web": f"HOST: 127.0.0.1\n  LONGWATCH_WEB__PORT: '{ports['8787']}'",
        "WORKDIR: /work": f"WORKDIR: {rig.project}",
        "/home/longwatch": str(rig.root),
        "[redis-server": f"[{find_redis()}",
        '[CMD-SHELL, "redis-cli': f'[CMD-SHELL, "{shutil.which("redis-cli") or "valkey-cli"}',
    }.items():
        text = text.replace(theirs, ours)
    services = yaml.safe_load(text)["services"]
    services["tickets-2"] = services["tickets"]
    del services["postgres"], services["bot"]  # the first is the fixture's
    rig.with_recall().configure(
        web={"enabled": True},
        tickets={"max_running": 1},
        profiles={"sh": {"kind": "command", "command": ["sh", "-c", "read title; exec sh -s"]}},
    )
    (rig.root / "config" / "longwatch").mkdir(parents=True)
    shutil.copy(rig.paths.config, rig.root / "config" / "longwatch")

    def env(name):
        own_disk = {"XDG_STATE_HOME": str(rig.root / name)}
        return rig.env | strays(rig) | services[name]["environment"] | own_disk

    def inside(name, *argv):
        return subprocess.run(argv, env=env(name), capture_output=True, text=True, cwd=rig.project)

    def is_healthy(name):
        how, *words = services[name]["healthcheck"]["test"]
        assert started[name].poll() is None, name
        return not inside(name, *["sh", "-c"] * (how == "CMD-SHELL"), *words).returncode

    started = {}
    for name, service in services.items():
        argv = service["command"] if name == "redis" else shlex.split(service["command"])
        started[name] = subprocess.Popen(argv, env=env(name), cwd=rig.root)
    try:
        for name in services:
            until(lambda name=name: is_healthy(name), 120)
        token = inside("web", "longwatch", "token", "add", "t", "--scope", "admin").stdout.strip()
        url, headers = (
            f"http://127.0.0.1:{ports['8787']}/api/v1",
            {"Authorization": f"Bearer {token}"},
        )
        with patient.Client(base_url=url, headers=headers) as web:
            # Neither ends until both have begun, so each needs a host of its own.
            meet = "touch $LONGWATCH_TICKET_ID; until [ -e 1 -a -e 2 ]; do sleep 0.1; done"
            for _ in range(2):
                web.post("/tickets", json={"title": "x", "profile": "sh", "body": meet})
            web.post("/inbox", json={"text": "Plant the kumquats"})
            done = [web.get(f"/tickets/{n}", params={"wait": 80}).json() for n in (1, 2)]
            assert [ticket["state"] for ticket in done] == ["done", "done"]
            assert web.get("/inbox/1", params={"wait": 80}).json()["answer"] == "OK"
            assert until(lambda: web.get("/sessions/search", params={"q": "kumquats"}).json())
            status = web.get("/status").json()
        assert (status["running"], len(status["hosts"])) == (True, 2)
        assert patient.get(f"http://127.0.0.1:{ports['5555']}").status_code == 401
    finally:
        for process in started.values():
            process.kill()
            process.wait()
