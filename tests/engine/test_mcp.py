import socket
import sys

import psutil

from matins.embedded.servers import free_port
from matins.processes import Child
from matins.testing import call, finish
from tests.support.site import BIN, REPOSITORY
from tests.support.waiting import still_running, wait_for

SERVER = [sys.executable, str(REPOSITORY / "tests/support/mcp_server.py")]
NOTHING = finish("no-op")


def results(site, *calls):
    site.run([list(calls), NOTHING])
    return site.model.requests[-1].results()


def test_a_published_server_works_through_the_allow_list(site):
    site.config(
        mcp={
            "time": {"command": [str(BIN / "mcp-server-time")]},
            "gone": {"command": ["no-such-program"]},
        }
    )
    site.job(agent={"skills": ["time_convert_*"]})
    zones = {"source_timezone": "UTC", "target_timezone": "Asia/Shanghai"}

    converted, invalid, forbidden = results(
        site,
        call("time_convert_time", time="01:30", **zones),
        call("time_convert_time", time=130),
        call("time_get_current_time", timezone="UTC"),
    )

    assert "T09:30:00+08:00" in str(converted)
    assert "Bad arguments" in invalid["error"]
    assert "No such tool" in forbidden["error"]
    assert site.steps(site.runs()[0])[1].kind == "read"
    (problem,) = site.worker.library.catalogue().problems
    assert str(problem).startswith("matins.yaml (mcp.gone): cannot connect")


def test_a_connection_is_reused_a_dead_server_restarts_and_a_tool_is_a_write(site):
    (site.root / "skills/probes.py").unlink()
    site.config(mcp={"probe": {"command": SERVER, "env": {"DB_PASS": "hunter2hunter2"}}})
    site.job()
    first, second = results(site, call("probe_pid"), call("probe_pid", n=1))
    assert first == second

    for revived_by in (call("probe_pid"), call("probe_append", text="once")):
        (server := psutil.Process(results(site, call("probe_pid"))[0]["pid"])).kill()
        wait_for(lambda server=server: not still_running([server]))
        assert "error" not in results(site, revived_by)[0]

    assert (site.runs()[-1].verdict, (site.root / "ledger").read_text()) == ("acted", "once")
    assert site.run([call("probe_append", text="then fail")]).reason == "unknown_write"
    blamed = site.run([call("probe_append", text="then blame the arguments")])
    assert (blamed.reason, blamed.headline.endswith("with [masked secret].")) == (
        "unknown_write",
        True,
    )


def test_no_server_and_no_grandchild_outlives_a_timeout_or_the_worker(site):
    def leftovers():
        ours = [p for p in psutil.process_iter(["cwd"]) if p.info["cwd"] == str(site.root)]
        return still_running(ours)

    site.config(mcp={"probe": {"command": SERVER, "timeout": "1s"}})
    site.app.settings = site.settings.replace(skill_import_seconds=120)
    site.job(agent={"skills": ["probe_*"]})

    for number in range(20):
        hangs = number in (3, 12)
        (result,) = results(site, call("probe_hang" if hangs else "probe_pid", n=number))
        assert (result == {"error": "It timed out after 1s."}) == hangs

    assert "sleep" not in [process.name() for process in leftovers()]
    site.worker.close()
    wait_for(lambda: not leftovers(), leftovers)


def test_streamable_http_and_a_server_that_restarts(site):
    port = free_port()

    def start():
        server = Child([*SERVER, str(port)], cwd=site.root)
        wait_for(lambda: socket.socket().connect_ex(("127.0.0.1", port)) == 0, "the server")
        return server

    url = f"http://127.0.0.1:{port}/mcp"
    site.config(mcp={"web": {"url": url, "errors_change_nothing": True}})
    site.job(agent={"skills": ["web_*"]})
    for _ in range(2):
        server = start()
        try:
            wrote, pid, refused = results(
                site,
                call("web_append", text="x"),
                call("web_pid"),
                call("web_append", text="then fail"),
            )
        finally:
            server.kill()
        assert (wrote, pid, list(refused)) == ({"result": "done"}, {"pid": server.pid}, ["error"])

    site.config(mcp={"web": {"url": url, "errors_change_nothing": True}}, breaker={"in_a_row": 2})
    site.model.script = [[call("web_append", text=str(n)) for n in range(3)]]
    assert "the breaker of the skill web_append" in site.claim(site.fire()).headline


def test_all_text_arrives_every_tool_is_offered_and_a_crash_is_explained(site):
    crashes = [sys.executable, "-c", "raise SystemExit('No WIKI_URL is set.')"]
    site.config(mcp={"probe": {"command": SERVER}, "wiki": {"command": crashes}})
    site.job(agent={"skills": ["probe_*"]})
    catalogue = site.worker.library.catalogue()
    long = [name for name in catalogue.skills if name.startswith("probe_x")]

    mixed, *said = results(site, call("probe_mixed"), *map(call, long))

    assert mixed == {"rows": 3, "_text": "It is stale.\n[report](https://wiki.example/r)"}
    assert (sorted(said), [*map(len, long)]) == (["one", "two"], [64, 64])
    (problem,) = catalogue.problems
    assert problem.message.endswith("It last printed: No WIKI_URL is set.")
