import json
import os
import shutil
import signal
import tomllib

from conftest import PROJECT, free_port, run

DEPLOY = PROJECT / "deploy"
SECRETS = {
    "RELEASES_TOKEN": "long-token-of-the-job",
    "ONCALL_TOKEN": "long-token-of-the-oncall",
    "GITEA_SECRET": "three",
    "POSTGRES_PASSWORD": "four",
}
GRACE = int(tomllib.loads((DEPLOY / "pubtx.toml").read_text())["server"]["shutdown_grace"].removesuffix("s"))


def test_the_demo_runs_outside_the_checkout(tmp_path):
    assert "STALE_EVIDENCE" in run("pubtx", "demo", cwd=tmp_path)


def test_compose_gives_the_example_config_what_it_needs():
    command = ["docker-compose", "-f", DEPLOY / "compose.yaml", "config", "--format", "json"]
    service = json.loads(run(*command, env=os.environ | SECRETS))["services"]["pubtx"]
    config, variables = service["volumes"][0]["source"], os.environ | service["environment"]
    assert "The config is valid" in run("pubtx", "check", "--config", config, env=variables)
    assert int(service["stop_grace_period"].removesuffix("s")) > GRACE


def test_systemd_accepts_the_unit(tmp_path):
    unit = tmp_path / "pubtx.service"
    unit.write_text((DEPLOY / unit.name).read_text().replace("/usr/local/bin/pubtx", shutil.which("pubtx")))
    run("systemd-analyze", "verify", "--recursive-errors=no", unit)


def test_a_real_api_server_accepts_the_manifests(tmp_path):
    printed = run(
        PROJECT / "tests/servers/kube.sh",
        str(free_port()),
        tmp_path,
        env=os.environ | {"PREFIX": os.environ["PUBTX_TOOLS"]},
    )
    facts = dict(line.split("=", 1) for line in printed.splitlines())
    try:
        kubectl = [
            "kubectl",
            "-s",
            facts["BASE_URL"],
            "--token",
            facts["TOKEN"],
            "--certificate-authority",
            facts["CA"],
        ]
        kubectl += ["--kubeconfig", os.devnull, "--cache-dir", tmp_path, "--warnings-as-errors"]
        run(*kubectl, "label", "namespace", "default", "pod-security.kubernetes.io/warn=restricted")
        run(*kubectl, "apply", "--validate=strict", "-k", DEPLOY)
        pod = json.loads(run(*kubectl, "get", "deployment", "pubtx", "-o", "json"))["spec"]["template"][
            "spec"
        ]
        assert pod["terminationGracePeriodSeconds"] > GRACE
        run(*kubectl, "get", "configmap", pod["volumes"][0]["configMap"]["name"])
    finally:
        for pid in facts["PID"].strip("'").split():
            os.kill(int(pid), signal.SIGKILL)


def test_prometheus_accepts_the_alerts_and_the_dashboards_queries(tmp_path):
    panels = json.loads((DEPLOY / "grafana-dashboard.json").read_text())["panels"]
    queries = [panel["targets"][0]["expr"].replace("$__rate_interval", "1m") for panel in panels]
    rules = [{"record": f"panel:{number}", "expr": query} for number, query in enumerate(queries)]
    (tmp_path / "panels.yml").write_text(json.dumps({"groups": [{"name": "panels", "rules": rules}]}))
    run("promtool", "check", "rules", DEPLOY / "alerts.yml", tmp_path / "panels.yml")


def test_an_outage_fires_its_alerts_once_for_all_replicas():
    run("promtool", "test", "rules", PROJECT / "tests/archive/outage_alerts.yml")
