"""Runs the scripts of the example workflows as they are written, in clones that are set up as each CI sets them up.

A real Gitea stands in for each forge. The repository is alice's and private, and bob's token is the job's own.
"""

import json
import os
import re
import shutil
import signal
import tarfile
import tempfile
from base64 import b64encode
from contextlib import suppress
from functools import partial
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import pytest
import yaml
from conftest import PROJECT, free_port, run, until

EXAMPLES = PROJECT / "docs/examples/ci"
TAG = "v1.2.3"


@pytest.fixture(scope="module")
def gitea():
    variables = os.environ | {"PREFIX": os.environ.get("PUBTX_TOOLS", "/tmp/pubtx-tools")}
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        try:
            printed = run(PROJECT / "tests/servers/gitea.sh", str(free_port()), folder, env=variables)
            yield dict(line.split("=", 1) for line in printed.splitlines())
        finally:
            with suppress(FileNotFoundError, ProcessLookupError):
                os.kill(int(Path(folder, "pid").read_text()), signal.SIGKILL)


@pytest.fixture(scope="module")
def archive():
    """The URL of an archive that is laid out as deploy/archive's."""
    with tempfile.NamedTemporaryFile(suffix=".tar.gz") as file:
        with tarfile.open(file.name, "w:gz", compresslevel=0, dereference=True) as tar:
            tar.add(shutil.which("pubtx"), "pubtx-version-target/pubtx")
        yield Path(file.name).as_uri()


class Project:
    """A repository that holds the examples at a tag, with the settings that its owner gives the CI."""

    def __init__(self, gitea, archive, folder):
        self.server, self.token, self.job_token = gitea["BASE_URL"], gitea["TOKEN"], gitea["TOKEN2"]
        self.path = f"alice/{folder.name}"
        self.url = f"{self.server}/{self.path}.git"
        self.variables = {"PUBTX_ARCHIVE": archive}
        self.secrets = {"PUBTX_KEY": b64encode(os.urandom(32)).decode(), "FORGE_TOKEN": self.token}

        self.call("POST", "user/repos", {"name": folder.name, "private": True})
        job = Job(folder / "author")
        job.git("init", "--initial-branch", "main")
        for name in ["pubtx.toml", "release.toml"]:
            text = (EXAMPLES / name).read_text().replace("https://gitea.example", self.server)
            (job.clone / name).write_text(text.replace('repo = "demo"', f'repo = "{folder.name}"'))
        job.git("add", ".")
        job.git("-c", "user.name=alice", "-c", "user.email=alice@example.invalid", "commit", "-m", "Begin")
        job.git("tag", TAG)
        job.git("push", self.url_with("alice", self.token), "main", TAG)
        # Gitea takes in a push after it has answered.
        until(lambda: not self.call("GET", f"repos/{self.path}")["empty"])

    def url_with(self, user, token):
        return self.url.replace("://", f"://{user}:{token}@")

    def call(self, method, path, body=None):
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        data = body and json.dumps(body).encode()
        request = Request(f"{self.server}/api/v1/{path}", data, headers, method=method)
        with build_opener(ProxyHandler({})).open(request) as response:
            return json.loads(response.read() or "null")

    def get(self, path):
        return self.call("GET", f"repos/{self.path}/{path}")

    def let_jobs(self, permission):
        self.call("PUT", f"repos/{self.path}/collaborators/bob", {"permission": permission})

    def refs(self):
        return {ref["ref"]: ref["object"]["sha"] for ref in self.get("git/refs")}


class Job:
    """An empty disk, with no pubtx on its PATH."""

    def __init__(self, folder):
        self.clone, self.temp = folder / "clone", folder / "temp"
        self.clone.mkdir(parents=True)
        self.temp.mkdir()
        self.variables = {"CI": "true", "PATH": os.defpath, "HOME": folder, "TMPDIR": self.temp}

    def git(self, *arguments):
        return run("git", *arguments, cwd=self.clone, env=self.variables)

    def check_out(self, url):
        self.git("remote", "add", "origin", url)
        self.git("fetch", "--no-tags", "--depth", "1", "origin", f"+refs/tags/{TAG}:refs/tags/{TAG}")
        self.git("checkout", "--force", TAG)

    def bash(self, *arguments, **variables):
        return run("bash", *arguments, cwd=self.clone, env=self.variables | variables)


def actions(project, job, includes_credentials=False):
    workflow = yaml.safe_load((EXAMPLES / "github.yml").read_text())
    checkout, *steps = workflow["jobs"]["publish"]["steps"]
    project.let_jobs(workflow["permissions"]["contents"])

    assert checkout == {"uses": "actions/checkout@v5"}
    job.git("init")
    # From its version 6 on, the action keeps the header in a file of its own.
    config = job.temp / "git-credentials.config" if includes_credentials else job.clone / ".git/config"
    if includes_credentials:
        job.git("config", f"includeIf.gitdir:{job.clone}/.git.path", config)
    basic = b64encode(f"x-access-token:{project.job_token}".encode()).decode()
    job.git(
        "config", "--file", config, f"http.{project.server}/.extraheader", f"AUTHORIZATION: basic {basic}"
    )
    job.check_out(project.url.removesuffix(".git"))

    def evaluate(text):
        contexts = {"secrets": project.secrets, "vars": project.variables}
        return re.sub(r"\$\{\{ (\w+)\.(\w+) \}\}", lambda found: contexts[found[1]][found[2]], text)

    added = job.temp / "path"
    added.touch()
    job.variables |= {"GITHUB_REF_NAME": TAG, "GITHUB_PATH": added, "RUNNER_TEMP": job.temp}
    for step in steps:
        variables = {name: evaluate(value) for name, value in step.get("env", {}).items()}
        path = os.pathsep.join([*added.read_text().splitlines(), os.defpath])
        printed = job.bash("-e", "-c", step["run"], PATH=path, **variables)
    return printed


def gitlab(project, job, job_token_pushes=False):
    script = yaml.safe_load((EXAMPLES / "gitlab-ci.yml").read_text())["publish"]["script"]
    project.let_jobs("write" if job_token_pushes else "read")
    if job_token_pushes:
        script = [line for line in script if "PUSH_TOKEN" not in line]

    # The runner keeps the job's token out of the remote's URL, and puts it back by a rule in a file of its own.
    config, with_token = job.temp / "runner.conf", project.url_with("gitlab-ci-token", project.job_token)
    job.git("init")
    job.git("config", "include.path", config)
    job.git("config", "credential.interactive", "never")
    job.git("config", "--file", config, f"url.{with_token}.insteadOf", project.url)
    job.check_out(project.url)

    protocol, host = project.server.split("://")
    job.variables |= project.variables | project.secrets | {"PUSH_TOKEN": project.token}
    job.variables |= {"CI_SERVER_PROTOCOL": protocol, "CI_SERVER_FQDN": host}
    job.variables |= {"CI_PROJECT_PATH": project.path, "CI_COMMIT_TAG": TAG}
    return job.bash("-eo", "pipefail", "-c", "\n".join(script))


RUNNERS = {
    "actions": actions,
    "actions with a later checkout": partial(actions, includes_credentials=True),
    "gitlab": gitlab,
    "gitlab with a job token that pushes": partial(gitlab, job_token_pushes=True),
}


@pytest.mark.parametrize("runner", RUNNERS)
def test_a_job_that_is_run_twice(runner, gitea, archive, tmp_path):
    project = Project(gitea, archive, tmp_path)
    before, runs = project.refs(), []
    for name in ["first", "second"]:
        job = Job(tmp_path / name)
        try:
            runs.append((RUNNERS[runner](project, job), project.refs()))
        finally:
            # It holds a copy of the binary.
            shutil.rmtree(job.temp)
        assert job.git("for-each-ref", "--format=%(refname)") == f"refs/tags/{TAG}\n"
    # The second run has shown the first one's transactions, and has written nothing.
    assert runs[0] == runs[1]
    assert runs[0][0].endswith("3 of 3 published.\n")

    [release] = project.get("releases")
    [asset] = release["assets"]
    [issue] = project.get("issues?state=all")
    assert release["tag_name"] == TAG
    [built] = (job.clone / "dist").iterdir()
    assert (asset["name"], asset["size"]) == (built.name, built.stat().st_size)
    assert issue["title"] == f"Demo {TAG} is out"
    assert release["html_url"] in issue["body"]

    after = project.refs()
    assert project.get(f"git/commits/{after.pop('refs/pubtx/ledger')}")["parents"] == []
    assert after == before
