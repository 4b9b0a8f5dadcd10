"""Reading a Compose project: both of Compose's spellings, what is left out or refused, and its secrets."""

import json
import os
import socket
import tarfile
from dataclasses import replace
from pathlib import Path

import pytest
import yaml

from support import tlslab, write
from tlslab.backends.docker.user_image.compose.stack_images import missing_images
from tlslab.backends.docker.user_image.compose.volumes import plan_volumes
from tlslab.backends.docker.user_image.definition import defined
from tlslab.base.errors import UsageError
from tlslab.base.masking.secrets import redact
from tlslab.engine.compose_cell import as_service
from tlslab.engine.image_cell import declare_folders, names_of_sources
from tlslab.engine.image_origin import Origin, origin_of
from tlslab.engine.user_environment import UserEnvironment
from tlslab.spec.cell import Cell, Image, Label, Load, Workload
from tlslab.spec.compose import copies
from tlslab.spec.compose.config import Config, files_and_service
from tlslab.spec.compose.services import read_stack, stack_of
from tlslab.spec.compose.stack import COMPLETED, HEALTHY, Health, Mount, Need, Service
from tlslab.spec.user_script import UserRun

# One project, as Compose 1.29 and as Compose 5.5 print it.
OLD = """
services:
  db:
    container_name: the-db
    healthcheck: {interval: 90s, retries: 3, start_period: 500ms, test: pg_isready -U $$USER}
    image: pg
    networks: {default: {aliases: [pg.internal]}}
    volumes: ["data:/data:rw"]
  web:
    build: {context: HERE}
    command: sh -c "echo $$HOME" 'a b'
    depends_on: {db: {condition: service_healthy}}
    environment: {PRICE: 5$$, UNSET: null}
    links: ["db:database"]
    ports:
      - {published: 8001, target: 8000}
      - 127.0.0.1:9000:7000/tcp
      - {protocol: udp, published: 53, target: 53}
    secrets: [{source: key}]
    tmpfs: ["/run:size=10m"]
    volumes: ["HERE/src:/app:ro", /app/cache]
    volumes_from: ["service:db:rw"]
secrets: {key: {file: HERE/key}}
volumes: {data: {external: true, name: real}}
"""
NEW = """
name: shop
services:
  db:
    command: null
    container_name: the-db
    healthcheck: {interval: 1m30s, retries: 3, start_period: 500ms, test: [CMD-SHELL, pg_isready -U $$USER]}
    image: pg
    networks: {default: {aliases: [pg.internal]}}
    volumes: [{type: volume, source: data, target: /data, volume: {}}]
  web:
    build: {context: HERE, dockerfile: Dockerfile}
    command: [sh, -c, echo $$HOME, a b]
    depends_on: {db: {condition: service_healthy, required: true}}
    environment: {PRICE: 5$$, UNSET: null}
    links: ["db:database"]
    networks: {default: null}
    ports:
      - {target: 8000, published: "8001", protocol: tcp}
      - {host_ip: 127.0.0.1, target: 7000, published: "9000", protocol: tcp}
      - {target: 53, published: "53", protocol: udp}
    secrets: [{source: key, target: /run/secrets/key}]
    tmpfs: ["/run:size=10m"]
    volumes:
      - {type: bind, source: HERE/src, target: /app, read_only: true}
      - {type: volume, target: /app/cache}
    volumes_from: [db]
secrets: {key: {name: shop_key, file: HERE/key}}
volumes: {data: {external: true, name: real}}
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path / "shop/compose.yaml", "services: {}").parent)
    return Path.cwd()


@pytest.fixture
def compose(folder, tmp_path, monkeypatch):
    """Makes the only Compose on the PATH a shell script."""
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    return lambda script: write(tmp_path / "bin/docker-compose", f"#!/bin/sh\n{script}\n").chmod(0o755)


def printing(text):
    return "printf '%s\\n' '{}'".format(text.replace("'", "'\\''"))


def stack(services, name="web", variables=None, **rest):
    entries = {each: {"image": each} | entry for each, entry in services.items()}
    config = Config(
        {"services": entries, **rest}, (Path("compose.yaml"),), ("docker", "compose"), variables or {}
    )
    return stack_of(config, name)


def test_old_and_new_compose_give_the_same_stack(compose, folder):
    write(folder / "key", "otter-52be81d7\n")
    old, new = (text.replace("HERE", str(folder)) for text in (OLD, NEW))
    compose(f'case "$*" in *--format*) echo "Usage: config [options]";; *) {printing(old)};; esac')
    of_old = read_stack("compose.yaml:web")
    compose(printing(json.dumps(yaml.safe_load(new))))
    of_new = read_stack("compose.yaml:web")

    web, (db,) = of_new.subject, of_new.dependencies
    assert (of_old.subject.images, web.images) == (("shop_web", "shop-web"), ("shop-web", "shop_web"))
    assert replace(of_old, subject=replace(of_old.subject, images=web.images)) == of_new
    assert (web.command, web.variables) == (("sh", "-c", "echo $HOME", "a b"), (("PRICE", "5$"),))
    assert (web.needs, web.published) == ((Need("db", HEALTHY),), ((8001, 8000), (9000, 7000)))
    assert web.mounts == (
        Mount("folder", "/app", f"{folder}/src"),
        Mount("volume", "/app/cache", "web:/app/cache"),
        Mount("volume", "/data", "real"),
        Mount("tmpfs", "/run"),
        Mount("file", "/run/secrets/key", f"{folder}/key"),
    )
    assert db.names == ("db", "the-db", "pg.internal", "database")
    assert db.health == Health(("CMD-SHELL", "pg_isready -U $USER"), 90, 0, 0.5, 3)
    assert not of_new.remarks and redact("it is otter-52be81d7") == "it is ****"


def test_a_service_behind_a_profile_is_found(compose):
    every = printing('{"services": {"debug": {"image": "x"}}}')
    compose(f'case "$*" in *--profile*) {every};; *) echo {{}};; esac')
    assert read_stack("compose.yaml:debug").subject.images == ("x",)


def test_an_override_file_comes_along_only_with_one_file_of_a_default_name(folder):
    write(folder / "compose.override.yml", "")
    named = ("compose.yaml:web", "compose.yaml::web", "compose.yaml:ci.yaml:web", "local.yaml:web")
    assert [" ".join(map(str, files_and_service(text)[0])) for text in named] == [
        *("compose.yaml compose.override.yml", "compose.yaml", "compose.yaml ci.yaml", "local.yaml")
    ]


@pytest.mark.parametrize(
    ("script", "text", "said"),
    [
        (None, "compose.yaml:web", "needs Docker Compose"),
        ("", "compose.yaml", "should be FILE:SERVICE"),
        ("", "other.yaml:web", "cannot read other.yaml"),
        ("echo walrus", "compose.yaml:web", "printed no project"),
        (
            printing('{"services": {"web": {}, "db": {}}}'),
            "compose.yaml:wbe",
            "Did you mean web. It has: db, web",
        ),
        ("echo 'bad port: walrus-7f3a9c51' >&2; exit 1", "compose.yaml:web", r"bad port: \*"),
        ("echo 'line 3: unterminated quoted value walrus' >&2; exit 1", "compose.yaml:web", "line 3"),
    ],
)
def test_a_project_that_cannot_be_read_is_refused_without_its_secrets(compose, folder, script, text, said):
    write(folder / ".env", "DB_PASSWORD=walrus-7f3a9c51\n")
    if script is not None:
        compose(script)
    with pytest.raises(UsageError, match=said) as refusal:
        read_stack(text)
    assert "walrus" not in str(refusal.value)


@pytest.mark.parametrize("other", [{"python": "3.12"}, {"requirements": [Path("r.txt")]}, {"image": "x"}])
def test_another_environment_is_refused_before_compose_is_asked(compose, other):
    with pytest.raises(UsageError, match="Leave out"):
        UserEnvironment(UserRun(), compose="compose.yaml:web", **other)


def test_a_value_from_the_shell_or_the_file_is_hidden(compose, folder, monkeypatch):
    monkeypatch.setenv("WORD", "from-the-shell-41")
    write(folder / "compose.yaml", "command: serve ${WORD}")
    variables = {
        "ODD_NAME": "b7f3-walrus",
        "URL": "postgres://app:otter52be81@db/app",
        "DB_PASSWORD": "postgres",
    }
    compose(printing(json.dumps({"services": {"web": {"image": "postgres:16", "environment": variables}}})))
    read_stack("compose.yaml:web")
    assert (
        redact("from-the-shell-41 b7f3-walrus otter52be81 postgres", is_quoted=True) == "**** **** **** ****"
    )
    assert redact("docker pull postgres:16") == "docker pull postgres:16"


def test_only_what_the_service_needs_is_started_in_order():
    found = stack(
        {
            "web": {
                "depends_on": {"migrate": {"condition": COMPLETED}, "off": {"required": False}},
                "environment": {"ROLE": "mail", "FRONT_URL": "http://proxy/"},
            },
            "migrate": {"links": ["db"]},
            "db": {},
            "mail": {},
            "proxy": {"depends_on": ["web"]},
        }
    )
    assert [each.name for each in found.services] == ["db", "migrate", "web"] and not found.remarks


@pytest.mark.parametrize(
    ("entry", "is_started"),
    [
        ({"environment": {"POSTGRES_SERVER": "db"}}, True),
        ({"environment": {"URL": "postgres://app:pw@the-db/app"}}, True),
        ({"environment": {"BROKERS": "other:1,db:9092"}}, True),
        ({"command": "work --broker redis://db"}, True),
        ({"environment": {"URL": "postgres://db:pw@elsewhere.example/db", "ENGINE": "db"}}, False),
        ({"environment": {"DB_HOST": "db.example"}}, False),
    ],
)
def test_a_service_that_is_named_as_a_host_is_started_and_not_required(entry, is_started):
    found = stack({"web": entry, "db": {"container_name": "the-db", "depends_on": ["disk"]}, "disk": {}})
    assert [each.name for each in found.dependencies] == ["disk", "db"] * is_started
    assert found.subject.needs == (Need("db", is_required=False),) * is_started
    assert not found.required_by("web")
    for lacking in ("db", "disk"):
        assert found.without([lacking]).services == (replace(found.subject, needs=()),)


def test_a_named_service_that_cannot_be_read_is_no_reason_to_refuse():
    services = {"web": {"environment": {"DB_HOST": "db"}}, "db": {"secrets": ["vault"]}}
    found = stack(services, secrets={"vault": {"external": True}})
    assert not found.dependencies
    assert "web names db as a host, which is not started: the secret vault is external" in found.remarks[0]


def test_secrets_in_the_command_and_in_a_mount_outside_the_project_are_hidden(compose, folder):
    write(folder / ".env", "DB_PASSWORD=changethis\n")
    write(folder.parent / "code/settings.py", 'API_KEY = "heron-91c4e7b2"\n')
    web = {"image": "x", "command": ["serve", "changethis"], "volumes": [f"{folder.parent}/code:/app"]}
    compose(printing(json.dumps({"services": {"web": web}})))
    read_stack("compose.yaml:web")
    assert redact("serve changethis heron-91c4e7b2") == "serve **** ****"


@pytest.mark.parametrize("run", [UserRun(("check.py",)), UserRun(setup_commands=("migrate",))])
def test_a_script_or_a_job_runs_in_the_labs_network(compose, folder, run):
    write(folder / "check.py", "")
    compose(printing('{"services": {"web": {"image": "x"}}}'))
    assert UserEnvironment(run, compose="compose.yaml:web").cell.server.network == "lab"


def test_the_subject_holds_a_network_that_it_shares():
    found = stack({"web": {"network_mode": "service:vpn"}, "vpn": {"ports": ["81:80"]}})
    assert (found.subject.names, found.subject.published) == (("vpn", "web"), ((81, 80),))
    assert [each.shares_network_of for each in found.services] == ["web", None]


def test_nothing_of_the_host_is_lent_and_the_user_is_told(folder):
    with socket.socket(socket.AF_UNIX) as own:
        own.bind("agent")
        volumes = [
            f"{folder}/agent:/agent",
            f"{folder}/absent/docker.sock:/docker.sock",
            "/:/host",
            "/dev/null:/x",
        ]
        entry = {"privileged": True, "network_mode": "host", "pid": "host", "devices": ["/dev/null"]}
        found = stack({"web": entry | {"volumes": volumes, "labels": {"a": "b"}, "read_only": False}})
    (remark,) = found.remarks
    assert not found.subject.mounts and remark.count("the mount of") == 4
    assert "web runs without privileged, pid, devices, network_mode: host," in remark


@pytest.mark.parametrize(
    ("services", "said"),
    [
        ({"web": {"depends_on": ["db"]}}, "depends on db, which the project does not have"),
        ({"web": {"depends_on": ["db"]}, "db": {"links": ["web"]}}, "depend on each other"),
        ({"web": {"image": None}}, "neither an image nor a build"),
        ({"web": {"secrets": ["vault"]}}, "is external"),
        ({"web": {"secrets": ["file"]}}, "cannot be read"),
        ({"web": {"secrets": ["variable"]}}, "TOKEN, which is not set"),
        ({"web": {"links": list(map(str, range(50)))}} | {str(n): {} for n in range(50)}, "The limit is 50"),
    ],
)
def test_a_stack_that_cannot_start_is_refused(folder, services, said):
    secrets = {"vault": {"external": True}, "file": {"file": "absent"}, "variable": {"environment": "TOKEN"}}
    with pytest.raises(UsageError, match=said):
        stack(services, secrets=secrets)


def test_a_copy_holds_what_a_container_would_see_and_follows_no_link(folder, tmp_path, monkeypatch):
    for name in ("app.py", ".git/HEAD", "cache/old", ".venv/pyvenv.cfg", "inner/pyvenv.cfg"):
        write(folder / name, "")
    write(folder / ".venv/bin/activate", f"VIRTUAL_ENV={folder}/.venv")
    (folder / "link").symlink_to(write(tmp_path / "outside", "private"))
    os.mkfifo(folder / "pipe")
    found = stack(
        {
            "web": {
                "volumes": [f"{folder}:/app", "/app/cache", f"{folder}/absent:/new"],
                "tmpfs": ["/t", "/run"],
            }
        }
    )
    listed = copies.copies_of(found)
    plan = plan_volumes(found.services, listed.folders, False, tmp_path)
    with tarfile.open(plan.contents) as archive:
        members = {member.name.partition("/0")[2]: member for member in archive}
    assert list(members) == ["", "/app.py", "/compose.yaml", "/inner", "/inner/pyvenv.cfg", "/link"]
    assert members["/link"].issym() and not (folder / "absent").exists()
    assert ".venv is not copied" in listed.remarks[0]
    assert len(plan_volumes(found.services, listed.folders, True, tmp_path).sources) == len(plan.sources) + 1

    monkeypatch.setattr(copies, "MAX_FILES", 3)
    with pytest.raises(UsageError, match="limit of 3 files"):
        copies.copies_of(found)


@pytest.mark.parametrize(
    ("own", "command"),
    [
        ({}, ["/entry", "serve"]),
        ({"command": ("work",)}, ["/entry", "work"]),
        ({"entrypoint": ("other",)}, ["other"]),
        ({"entrypoint": ("",), "command": ("work",)}, ["work"]),
    ],
)
def test_a_service_is_laid_over_its_image_as_docker_does_it(own, command):
    config = {"Entrypoint": ["/entry"], "Cmd": ["serve"], "Env": ["A=1", "B=1"], "Volumes": {"/data/": {}}}
    config["Healthcheck"] = {"Test": ["CMD-SHELL", "check"], "Interval": 2 * 10**9}
    service = Service(
        "db", ("db",), variables=(("B", "2"), ("HTTPS_PROXY", "p")), health=Health(retries=9), **own
    )
    found = defined(service, "db", {"Id": "1", "Config": config})
    assert found.command == command
    assert found.options["environment"].items() >= {"A": "1", "B": "2", "HTTPS_PROXY": None}.items()
    assert found.service.health == Health(("/bin/sh", "-c", "check"), 2, 30, 0, 9)
    assert found.service.mounts == (Mount("volume", "/data", "db:/data"),)


def test_missing_images_get_the_commands_that_make_them(folder):
    found = stack(
        {"web": {"build": {}, "links": ["db", "job"]}, "job": {"image": "web"}, "db": {"image": "pg:16"}}
    )
    assert missing_images(found, found.services).endswith("\n  docker compose build web\n  docker pull pg:16")


@pytest.mark.parametrize(
    ("typed", "port", "inner"),
    [((), 8001, 8000), ((), 8000, 8000), (("app",), 8001, 8000), (("-p8", "8001"), 8001, 8001)],
)
def test_a_load_for_the_published_port_goes_to_the_containers(folder, typed, port, inner):
    cell = Cell(
        Label("x"), Image(""), Workload(command=typed), load=Load(url=f"http://a:b@[::1]:{port}/x?y=1")
    )
    moved = as_service(cell, stack({"web": {"ports": ["8001:8000"]}}), print, not typed)
    assert moved.load.url == f"http://a:b@[::1]:{inner}/x?y=1"


def test_a_patch_names_the_mounted_file_and_not_a_likeness(folder, tmp_path):
    copy = write(tmp_path / "copy/app.py", "same").parent
    write(folder / "app.py", "same"), write(folder / "a/b/c/app.py", "same")
    image = Image("", stack=stack({"web": {"volumes": [f"{folder}/a/b/c:/srv"]}}), folder="/srv")
    cell = Cell(Label("web"), image, Workload(files=((".", copy),)))
    assert [*names_of_sources(cell, [copy / "app.py", copy / "new.py"]).values()] == [
        "a/b/c/app.py",
        "a/b/c/new.py",
    ]


def test_a_patch_names_the_file_that_was_built_in_though_it_has_changed(folder, tmp_path):
    names = [Path("main.py"), Path("app/api.py"), Path("app/__init__.py")]
    for top in (tmp_path / "copy", folder / "services/web"):
        for name, text in zip(names, ("main", "api", ""), strict=True):
            write(top / name, text)
    write(folder / "main.py", "main")
    changed = write(folder / "services/web/app/api.py", "newer")
    copy, origin = tmp_path / "copy", folder / "services/web"
    assert origin_of(copy, names, folder) == Origin(origin, [changed])
    assert origin_of(copy, names, origin / "app") is None
    image = Image("", stack=stack({"web": {"build": "."}}), folder="/srv", origin=origin)
    cell = Cell(Label("web"), image, Workload(files=((".", copy),)))
    assert [*names_of_sources(cell, [copy / "main.py", copy / "app/api.py"]).values()] == [
        "services/web/main.py",
        "services/web/app/api.py",
    ]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("repro --save saved", "--save cannot hold an image"),
        ("repro --backend local", "--compose needs a Docker engine"),
        ("doctor --backend local", "--compose needs a Docker engine"),
        ("doctor --pid 1", "Leave out --interpreter and --pid"),
    ],
)
def test_what_compose_cannot_go_with_is_refused(compose, words, said):
    compose(printing('{"services": {"web": {"image": "x"}}}'))
    run = tlslab(*words.split(), "--compose", "compose.yaml:web", status=2)
    assert said in " ".join(run.err.split())


def test_a_setting_does_not_mask_a_folder_of_the_source():
    stack({"web": {"environment": {"POSTGRES_DB": "app"}}})
    declare_folders(["app/api/items.py"])
    assert redact("at app/api/items.py:69", is_quoted=True) == "at app/api/items.py:69"
