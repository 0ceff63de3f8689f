"""Brings infra/compose.yaml up and runs a campaign through it. As root: python -m tests.infra.bring_up

It needs no registry. The three base images are made from this machine's Python, Debian's PostgreSQL and `weed`,
and pip gets this environment's packages. It takes minutes, so it is no part of the test suite.
"""

import importlib.metadata
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import boto3
import docker
import httpx
import yaml

from tests.support.services.enclosed import ENCLOSE, is_enclosed
from tests.support.services.sandboxes import own_engine
from tests.support.services.stand_in_images import import_image, python_image, repack
from tests.support.tasks.toy import wait_until
from trialforge import api

INFRA = Path(__file__).parents[2] / "infra"
UNNEEDED = re.compile(r"(?i)trialforge|torch|ray|playwright|mypy|ruff|uv|scikit.*|.*-stubs|types-.*")
START_POSTGRES = """\
#!/bin/sh
set -e
mkdir -p /var/lib/postgresql/data && chown 999 /var/lib/postgresql/data
exec setpriv --reuid=999 --regid=999 --clear-groups sh -ec '
cd /var/lib/postgresql/data
if [ ! -f PG_VERSION ]; then
  echo "$POSTGRES_PASSWORD" >/tmp/password
  initdb -D . -E UTF8 -U "$POSTGRES_USER" --pwfile=/tmp/password --no-sync
  echo "host all all all scram-sha-256" >>pg_hba.conf
  echo "create database $POSTGRES_USER" | postgres --single -D . postgres
fi
exec postgres -D . -c "listen_addresses=*" -c unix_socket_directories=/tmp -c jit=off'
"""


def programs(names):
    return {f"/usr/bin/{name}": shutil.which(name) for name in names.split()}


def make_images(engine, folder):
    services = yaml.safe_load((INFRA / "compose.yaml").read_text())["services"]
    (wheels := folder / "wheels").mkdir()
    for name in {found.metadata["Name"] for found in importlib.metadata.distributions()}:
        if not UNNEEDED.fullmatch(name):
            repack(name, wheels)
    (users := folder / "passwd").write_text("root:x:0:0::/root:/bin/sh\npostgres:x:999:999::/tmp:/bin/sh\n")
    base = programs("sh env rm mkdir chmod chown du setpriv") | {"/etc/passwd": users, "/bin/sh": "/bin/sh"}
    base |= {"/usr/share/zoneinfo": "/usr/share/zoneinfo"}
    listed = subprocess.check_output(["/sbin/ldconfig", "-p"], text=True)
    assumed_by_wheels = re.findall(
        r"=> (\S+/lib(?:stdc\+\+|pthread|dl|rt|util)\.so\.\d)$", listed, re.MULTILINE
    )
    with_git = programs("git") | {"/usr/bin/apt-get": "/bin/true"}
    python_image(engine, wheels, base | with_git | {path: path for path in assumed_by_wheels})

    postgres = max(Path("/usr/lib/postgresql").iterdir())
    (start := folder / "start").write_text(START_POSTGRES)
    parts = [postgres / "bin" / name for name in ("postgres", "initdb", "pg_isready")]
    parts += [*(postgres / "lib").glob("*.so"), Path("/usr/share/postgresql", postgres.name)]
    files = base | {"/start": start} | {str(part): part for part in parts if "llvm" not in part.name}
    changes = [f"ENV PATH={postgres}/bin:/usr/bin", 'CMD ["sh", "/start"]']
    import_image(engine, services["postgres"]["image"], files, changes=changes)
    # weed needs the dynamic loader, which ldd lists only for sh.
    import_image(engine, services["s3"]["image"], programs("weed sh"))


def run_campaign(settings, home):
    address = "http://127.0.0.1:4200/api"
    assert httpx.post(f"{address}/deployments/filter", trust_env=False).status_code == 401
    with httpx.Client(
        base_url=address, auth=("team", settings["PREFECT_PASSWORD"]), timeout=120, trust_env=False
    ) as prefect:
        wait_until(
            lambda: prefect.get("/deployments/name/certificate/certificate").is_success or time.sleep(2), 600
        )
        manual = prefect.get("/deployments/name/campaign/manual").json()["id"]
        form = {"parameters": {"task": "circles", "trials": 2}}
        run = prefect.post(f"/deployments/{manual}/create_flow_run", json=form).json()["id"]

        def ending():
            time.sleep(3)
            state = prefect.get(f"/flow_runs/{run}").json()["state"]
            return state["type"] not in ("SCHEDULED", "PENDING", "RUNNING") and state

        state = wait_until(ending, 900)
    assert state["type"] == "COMPLETED", state
    keys = {"aws_access_key_id": "trialforge", "aws_secret_access_key": settings["S3_SECRET"]}
    s3 = boto3.client("s3", endpoint_url="http://127.0.0.1:8333", region_name="us-east-1", **keys)
    assert s3.list_objects_v2(Bucket="trialforge", Prefix="campaigns/circles/journal/")["Contents"]
    api.verify("circles", home=home)
    print(state["message"], api.query("select trial, status, score from trials", home=home))


def main():
    with own_engine() as engine, tempfile.TemporaryDirectory() as scratch:
        (team := Path(scratch, "team")).mkdir()
        settings = {
            name: os.urandom(12).hex() for name in ("PREFECT_PASSWORD", "POSTGRES_PASSWORD", "S3_SECRET")
        }
        settings |= {"TRIALFORGE_FOLDER": str(team), "DOCKER_SOCKET": engine.address.removeprefix("unix://")}
        settings |= {
            "DOCKER_HOST": engine.address,
            "DOCKER_BUILDKIT": "0",
            "HOME": scratch,
            "PATH": os.environ["PATH"],
        }

        def compose(words):
            command = ["docker-compose", "--env-file", ".env.example", *words.split()]
            subprocess.run(command, cwd=INFRA, env=settings, check=True)

        make_images(docker.APIClient(engine.address, timeout=600), Path(scratch))
        try:
            compose("up --build --detach")
            run_campaign(settings, team / "state")
        finally:
            compose("logs --tail 40")
            compose("down --volumes --timeout 5")


if __name__ == "__main__":
    if is_enclosed():
        main()
    else:
        again = ["sh", "-c", 'ip link set lo up && "$@"', "-", sys.executable, "-m", __spec__.name]
        environment = {"PATH": os.environ["PATH"], "ENCLOSED_TESTS": "1", "AWS_EC2_METADATA_DISABLED": "true"}
        sys.exit(subprocess.run([*ENCLOSE, *again], env=environment).returncode)
