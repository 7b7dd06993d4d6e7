"""The manual's `kubectl` and `helm` lines, on a real kube-apiserver.

It has no controllers and no nodes, so the test runs the hook's pod and reports how that ended.
"""

import base64
import json
from concurrent.futures import ThreadPoolExecutor

from tests.support.manual import example, shell_lines
from tests.support.site import REPOSITORY
from tests.support.waiting import wait_for


def report(cluster, job, succeeded):
    now = job["metadata"]["creationTimestamp"]
    kinds = ("SuccessCriteriaMet", "Complete") if succeeded else ("FailureTarget", "Failed")
    status = {"startTime": now, "conditions": [{"type": kind, "status": "True"} for kind in kinds]}
    patch = json.dumps({"status": status | ({"completionTime": now} if succeeded else {})})
    options = ("--subresource=status", "--type=merge", "--patch", patch)
    cluster.kubectl("patch", "job", job["metadata"]["name"], *options)


def images(cluster):
    pods = (each["spec"]["template"]["spec"] for each in cluster.get("deployments"))
    return [pod["containers"][0]["image"] for pod in pods]


def with_a_wrong_job(builder, folder):
    folder.mkdir()
    (folder / "Dockerfile").write_text("FROM example.com/ops:1\nCOPY wrong.yaml jobs/\n")
    (folder / "wrong.yaml").write_text("owner: sre@example.com\nagnet: {}\n")
    return builder.docker(["docker", "build", "--tag", "example.com/ops:2", "."], folder)


def production_env(secret):
    """The manual's file, with the test's own servers, and with what the workspace reads."""
    shown = dict(line.split("=") for line in example("deployment", "production.env").split())
    assert shown.keys() <= secret.keys()
    here = {name: secret[name] for name, value in shown.items() if "example.com" in value}
    return "".join(f"{name}={value}\n" for name, value in (secret | shown | here).items())


def test_the_hook_gates_each_release(cluster, builder, workspace_image, fleet, secret, tmp_path):
    create_secret, preview, install = shell_lines(example("deployment", "install the chart"))
    (tmp_path / "production.env").write_text(production_env(secret))
    (tmp_path / "deploy").symlink_to(REPOSITORY / "deploy")
    registry = {
        "example.com/ops:1": workspace_image,
        "example.com/ops:2": with_a_wrong_job(builder, tmp_path / "wrong"),
    }

    def release(line):
        before = images(cluster)
        with ThreadPoolExecutor() as threads:
            helm = threads.submit(cluster.run, *line, cwd=tmp_path, check=False)
            wait_for(lambda: cluster.get("jobs") or helm.done())
            assert not helm.done(), helm.result().stderr
            (job,) = cluster.get("jobs")
            stored = json.loads(cluster.kubectl("get", "secret/matins", "--output=json").stdout)
            env = {name: base64.b64decode(value).decode() for name, value in stored["data"].items()}
            image = job["spec"]["template"]["spec"]["containers"][0]["image"]
            hook = fleet.pod(registry[image], job, env)
            succeeded = hook.exit_status(120) == 0
            assert images(cluster) == before
            report(cluster, job, succeeded)
            return helm.result(), hook.log.read_text()

    cluster.run(*create_secret, cwd=tmp_path)
    assert cluster.run(*preview, cwd=tmp_path).stdout.count("\nkind: Deployment") == 5

    helm, log = release(install)
    assert helm.returncode == 0, helm.stderr + log
    assert "order" in log
    assert (images(cluster), cluster.get("jobs")) == (["example.com/ops:1"] * 5, [])

    helm, log = release([word.replace("ops:1", "ops:2") for word in install])
    assert "pre-upgrade hooks failed" in helm.stderr
    assert "agnet" in log
    assert (images(cluster), len(cluster.get("jobs"))) == (["example.com/ops:1"] * 5, 1)
