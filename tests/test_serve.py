"""`serve` and `run --listen`: HTTP, who is answered, the stage profiler's API, and orders."""

import contextlib
import json
import os
import re
import select
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from python_support import ENVIRONMENT, script
from serving import serving
from support import (
    FLOODLINE,
    MIB,
    TIMEOUT,
    alive,
    analyze,
    descendants,
    floodline,
    needs_root,
    run,
    wait_until,
)

TOKEN = "open+sesame"
REQUEST = b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"

# For each line of input it makes so many calls, then prints its own profiler's figures.
JOB = """
    import json, sys, floodline
    profiler = floodline.Profiler.get_instance()
    profiler.enabled = "off" not in sys.argv

    @floodline.profile("load", shard=3)
    def load():
        profiler.record("decode", "a/<b> c", 1e-6)

    for line in sys.stdin:
        for _ in range(int(line)):
            load()
            with floodline.scope("plain"):
                pass
        figures = profiler.get_metrics(), profiler.get_latency_breakdown()
        print(json.dumps(figures), flush=True)
"""


def step(process, calls):
    print(calls, file=process.stdin, flush=True)
    return json.loads(process.stdout.readline())[0]


def counts(metrics):
    return {name: stats["call_count"] for name, stats in metrics["function_stats"].items()}


def await_counts(server, **expected):
    wait_until(lambda: counts(server.json("/api/metrics")) == expected)


def listening_job(*options, words=(), **popen):
    job = [*script(JOB), *words]
    return serving("run", "-q", "-o", "job.flood", *options, "--", *job, env=ENVIRONMENT, **popen)


def helper(process, name):
    (pid,) = wait_until(lambda: [p for p, its in descendants(process.pid).items() if its == name])
    return pid


def read_to_end(connection):
    with connection, connection.makefile("rb") as stream:
        return stream.read()


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """A recording, and what its job's own profiler said at the end."""
    path = tmp_path_factory.mktemp("serve") / "job.flood"
    result = floodline("run", "-o", path, "--", *script(JOB), input="3\n", env=ENVIRONMENT)
    return path, *json.loads(result.stdout)


@pytest.fixture(scope="module")
def server(finished):
    with serving("serve", finished[0], "--allow-host", "proxy.invalid") as started:
        yield started


def test_everything_listed_is_answered(server, finished):
    assert server.host == "127.0.0.1"
    index = server.json("/api")
    assert {path for path in index["get"] if server.ask(path).status != 200} <= {"/api/heat"}
    assert server.json("/api/analysis")["job"] == analyze(finished[0])["job"]
    for path in index["post"]:
        assert "not being recorded" in server.json(path, "POST", 409)["error"]
    page, metrics = server.ask("/"), server.ask("/metrics")
    assert page.headers["Content-Type"].startswith("text/html")
    assert page.headers["X-Content-Type-Options"] == "nosniff"
    assert metrics.headers["Content-Type"].startswith("text/plain")
    assert "# TYPE floodline_" in metrics.body


def test_stage_figures_are_the_profilers_own(server, finished):
    _, own, own_breakdown = finished
    served = server.json("/api/metrics")
    assert list(served) == list(own)
    assert list(served["system_metrics"][-1]) == list(own["system_metrics"][-1])
    assert list(served["hot_paths"][0]) == list(own["hot_paths"][0])
    for kind in ("stage_stats", "function_stats"):
        for name, stats in own[kind].items():
            assert list(served[kind][name]) == list(stats)
            for key in ("call_count", "total_time", "max_time", "total_memory", "last_metadata"):
                assert served[kind][name][key] == pytest.approx(stats[key], abs=1e-8)
    assert list(served["function_stats"]["load"]["sites"][0]) == list(
        own["function_stats"]["load"]["sites"][0]
    )
    assert server.json("/api/stages") == {"stage_stats": served["stage_stats"]}
    assert server.json("/api/stage_stats") == server.json("/api/stages")
    assert server.json("/api/stage_stats/load") == served["stage_stats"]["load"]
    assert server.json("/api/stages/a/%3Cb%3E%20c") == served["stage_stats"]["a/<b> c"]
    assert server.json("/api/hot_paths?limit=1") == {"hot_paths": served["hot_paths"][:1]}
    breakdown = server.json("/api/latency_breakdown")["breakdown"]
    assert list(breakdown["load"]) == list(own_breakdown["breakdown"]["load"])
    assert sum(stage["percentage"] for stage in breakdown.values()) == pytest.approx(100)
    assert server.json("/api/stages?to=0.0001") == {"stage_stats": {}}
    assert counts(server.json("/api/metrics?from=0.0001")) == counts(served)


@pytest.mark.parametrize(
    ("method", "path", "status", "reason"),
    [
        ("GET", "/../etc/passwd", 404, "no such path"),
        ("GET", "/api/stages/none", 404, "that stage"),
        ("GET", "/api/reset", 405, "POST"),
        ("DELETE", "/api/analysis", 405, "GET"),
        ("GET", "/api/analysis?form=1", 400, "'form'"),
        ("GET", "/api/analysis?from=nan", 400, "'nan'"),
        ("GET", "/api/analysis?to=1e300", 400, "'1e300'"),
        ("GET", "/api/analysis?from=2&to=1", 400, "earlier"),
        ("GET", "/api/analysis?points=8193", 400, "1 to 8192"),
        ("GET", "/api/analysis?q=%00", 400, "hex"),
        ("GET", "/api/analysis?at=1&at=2", 400, "one value"),
        pytest.param("GET", "/" + "x" * 40000, 414, "32 KiB", id="long"),
    ],
)
def test_errors_are_json_with_a_reason(server, method, path, status, reason):
    assert reason in server.json(path, method, status)["error"]


def test_headers_are_bounded(server):
    assert server.ask("/", **{f"X{i}": "" for i in range(101)}).status == 431
    assert server.ask("/", X="x" * 40000).status == 431
    assert server.ask("/api/reset", "POST", Content_Length="5000").status == 413


def test_one_connection_carries_several_requests(server):
    sent = [
        b"POST /api/reset HTTP/1.1\r\nHost: localhost\r\nContent-Length: 5\r\n\r\nGET /",
        b"HEAD / HTTP/1.1\r\nHost: localhost\r\n\r\n",
        b"GET /api HTTP/1.0\r\nHost: localhost\r\n\r\n",
    ]
    _, order, head, index = read_to_end(server.connect(b"".join(sent))).split(b"HTTP/1.1 ")
    assert (order[:3], head[:3], index[:3]) == (b"409", b"200", b"200")
    assert head.endswith(b"\r\n\r\n")
    assert index.endswith(b"}")


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:8000"}, 200),
        ({"Host": "[::1]:1", "Origin": "http://[::1]:1"}, 200),
        ({"Host": "proxy.invalid", "Origin": "https://proxy.invalid"}, 200),
        ({"Host": "other.invalid"}, 403),
        ({"Host": "127.0.0.1.other.invalid"}, 403),
        ({"Host": "localhost@other.invalid"}, 400),
        ({"Host": "localhost:1", "Origin": "http://localhost:2"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec_Fetch_Site": "cross-site"}, 403),
    ],
)
def test_host_and_origin_are_checked(server, headers, status):
    assert server.ask("/api/analysis", **headers).status == status


def test_idle_and_slow_clients_keep_nobody_out(server):
    with contextlib.ExitStack() as stack:
        held = [stack.enter_context(server.connect(REQUEST[: i % 9])) for i in range(200)]
        stack.enter_context(server.connect(REQUEST * 300))
        assert server.ask("/api").status == 200
        assert held[0].recv(1) == b""


def order_of_answers(server, paths):
    """Indices of requests that all arrive at once. The first one's client gives up."""
    with contextlib.ExitStack() as stack, select.epoll() as arrivals:  # which keeps their order
        connections = [stack.enter_context(server.connect()) for _ in paths]
        server.json("/api")
        server.process.send_signal(signal.SIGSTOP)
        try:
            os.waitid(os.P_PID, server.process.pid, os.WSTOPPED)
            for connection, path in zip(connections, paths, strict=True):
                connection.sendall(f"GET {path} HTTP/1.0\r\nHost: localhost\r\n\r\n".encode())
            connections[0].shutdown(socket.SHUT_WR)
            for connection in connections:
                arrivals.register(connection, select.EPOLLIN | select.EPOLLONESHOT)
        finally:
            server.process.send_signal(signal.SIGCONT)
        descriptors = [connection.fileno() for connection in connections]
        return [descriptors.index(arrivals.poll(TIMEOUT, 1)[0][0]) for _ in paths]


def test_metrics_go_before_waiting_documents_and_those_given_up_go_last(server):
    paths = ["/api/run"] * 4 + ["/metrics"]
    # A busy kernel may deliver some of them late.
    wait_until(lambda: order_of_answers(server, paths) == [4, 1, 2, 3, 0])


def test_a_recording_that_vanishes_is_mentioned_once(finished):
    shutil.copytree(finished[0], "copy.flood")
    with serving("serve", "copy.flood") as server:
        os.rename("copy.flood", "moved")
        wait_until(lambda: int(server.ask("/api/findings").headers["Age"]) >= 2)
        server.process.terminate()
        assert server.process.stderr.read().count("copy.flood") == 1


def test_a_token_opens_by_header_or_url_and_is_never_sent_back(finished):
    with serving("serve", finished[0], "--token", TOKEN) as server:
        assert TOKEN not in Path(f"/proc/{server.process.pid}/cmdline").read_text()
        for path in ("/", "/metrics", "/none", "/api?x=1", "/?token=", f"/?token={TOKEN}x"):
            assert server.ask(path).status == 401
        assert server.ask("/api/reset", "POST").status == 401
        assert server.ask("/api", Authorization=f"Bearer {TOKEN[:-1]}").status == 401
        assert server.ask("/api", Authorization=f"Bearer {TOKEN}").status == 200
        page = server.ask(f"/?token={TOKEN}")
        assert page.status == 200
        assert TOKEN not in str(page.headers) + page.body
        assert server.ask(f"/api?token={TOKEN}", Host="other.invalid").status == 403
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait() == 0


def test_a_token_file_is_made_for_its_owner_alone(finished):
    with serving("serve", finished[0], "--token-file", "token") as server:
        token = Path("token").read_text().strip()
        assert (len(token), Path("token").stat().st_mode & 0o777) == (32, 0o600)
        assert server.ask("/api").status == 401
        assert server.ask(f"/api?token={token}").status == 200


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        (["--listen", "65536"], "up to 65535"),
        (["--listen", "::1:80"], "[IPV6]:PORT"),
        (["--listen", ""], "--listen"),
        (["--listen", "0", "--token", "a b"], "no space"),
        (["--listen", "0", "--token-file", "/dev/null"], "1 to 256"),
        (["--token", TOKEN], "needs --listen"),
    ],
)
def test_a_bad_address_or_token_is_refused_before_the_job(options, reason):
    result = floodline("run", *options, "--", "touch", "started")
    assert result.returncode == 2
    assert reason in result.stderr
    assert not os.listdir()


def test_a_port_in_use_is_refused_before_the_job(server):
    result = floodline("run", "--listen", server.port, "--", "touch", "started")
    assert result.returncode == 1
    assert "in use" in result.stderr
    assert not os.listdir()


@pytest.mark.parametrize("address", ["0.0.0.0:0", "[::]:0", "0:0"])
def test_other_addresses_need_a_token(address):
    apart = ["unshare", "--user", "--map-root-user", "--net"]
    if not shutil.which("unshare") or run([*apart, "true"]).returncode:
        pytest.skip("needs a network namespace")
    command = [*apart, FLOODLINE, "run", "--listen", address, "--", "true"]
    assert "needs a token" in run(command).stderr
    assert not os.listdir()
    if "::" not in address:
        assert run(command, env=os.environ | {"FLOODLINE_TOKEN": TOKEN}).returncode == 0


def test_no_token_reaches_the_recording():
    Path("mpirun").write_text("#!/bin/sh\n")
    Path("mpirun").chmod(0o755)
    tokens = {"flag.flood": ["--token", "z~q"], "variable.flood": []}
    for path, options in tokens.items():
        job = ["./mpirun", "-n", "2", "true"]
        env = os.environ | {"FLOODLINE_TOKEN": "z~q"}
        assert not floodline("run", "-o", path, "--listen", 0, *options, *job, env=env).returncode
        tracks = floodline("export", path, "--format", "csv", "--table", "tracks", "-o", "-").stdout
        assert "--listen 0" in tracks
        assert "z~q" not in tracks


def test_the_job_does_not_inherit_the_token():
    job = ["sh", "-c", "env; cat /proc/$PPID/environ"]
    result = floodline("run", "--listen", 0, *job, env={"FLOODLINE_TOKEN": TOKEN, "A": "kept"})
    assert result.stdout.count("A=kept") == 2
    assert TOKEN not in result.stdout


def test_orders_act_on_the_job_and_on_the_api():
    with listening_job() as server:
        job = server.process
        step(job, 5)
        await_counts(server, load=5, decode=5, plain=5)
        assert 0 < server.json("/api/metrics")["system_metrics"][-1]["memory_percent"] < 100

        assert server.json("/api/disable", "POST") == {
            "order": "disable",
            "obeyed": 1,
            "unreached": 0,
        }
        own = step(job, 100)
        assert (own["enabled"], counts(own)["load"]) == (False, 5)
        wait_until(lambda: not server.json("/api/metrics")["enabled"])

        with serving("serve", "job.flood") as separate:
            separate.json("/api/enable", "POST")
        own = step(job, 2)
        assert (own["enabled"], counts(own)["load"]) == (True, 7)
        await_counts(server, load=7, decode=7, plain=7)

        assert server.ask("/api/reset", "POST", "{}", Content_Type="application/json").status == 200
        assert counts(step(job, 0)) == {}
        assert counts(step(job, 1)) == {"load": 1, "decode": 1}
        await_counts(server, load=1, decode=1, plain=1)
        marks = server.json("/api/marks")["marks"]
        assert sum("through the API" in mark["text"] for mark in marks) == 3
        job.stdin.close()
        assert job.wait() == 0
    report = analyze("job.flood")
    assert {scope["count"] for scope in report["scopes"]} == {8}
    assert any("disabled" in note for note in report["notes"])
    assert [process["command"].split()[0] for process in report["processes"]] == [sys.executable]


def test_enable_starts_a_profiler_that_was_off_and_a_stopped_recorder_is_a_conflict():
    with listening_job(words=["off"]) as server:
        job = server.process
        assert not step(job, 1)["enabled"]
        server.json("/api/enable", "POST")
        assert counts(step(job, 1))["load"] == 1
        recorder = helper(job, "fl-recorder")
        os.kill(recorder, signal.SIGSTOP)
        try:
            assert "does not answer" in server.json("/api/disable", "POST", 409)["error"]
        finally:
            os.kill(recorder, signal.SIGCONT)
        server.json("/api/reset", "POST")
        assert step(job, 0)["enabled"]


def test_a_job_without_probes_takes_no_orders():
    with serving("run", "--outside", "cat") as server:
        assert "records no scopes" in server.json("/api/reset", "POST", 409)["error"]


@needs_root
def test_another_user_gives_no_orders(unprivileged):
    with listening_job() as server:
        step(server.process, 1)
        await_counts(server, load=1, decode=1, plain=1)
        tracks = floodline("export", "--format", "csv", "--table", "tracks", "-o", "-").stdout
        port = re.search(r"order_port\D+(\d+)", tracks)[1]
        order = f"""
import socket, struct
sender = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
sender.sendto(struct.pack("3q", 2, 1 << 62, 0), "\\0floodline-orders-{int(port):x}")
"""
        assert run(unprivileged.wrap([unprivileged.python, "-c", order])).returncode == 0
        post = f"""
import http.client
connection = http.client.HTTPConnection("{server.host}", {server.port})
connection.request("POST", "/api/disable")
print(connection.getresponse().status)
"""
        assert run(unprivileged.wrap([unprivileged.python, "-c", post])).stdout == "403\n"
        server.json("/api/reset", "POST")
        assert step(server.process, 0)["enabled"]


def test_neither_a_stalled_client_nor_a_killed_server_harms_the_job():
    with listening_job() as server, server.connect(REQUEST * 300), server.connect(b"GET"):
        job = server.process
        step(job, 2)
        await_counts(server, load=2, decode=2, plain=2)
        os.kill(helper(job, "fl-server"), signal.SIGKILL)
        wait_until(lambda: "the server died" in job.stderr.readline())
        with socket.create_server((server.host, server.port)):  # nobody else holds the port
            step(job, 3)
        job.stdin.close()
        assert job.wait() == 0
    assert {scope["count"] for scope in analyze("job.flood")["scopes"]} == {5}


def test_a_heavy_server_offers_itself_to_the_oom_killer(cgroup):
    job = """
        import sys, floodline
        for i in range(int(sys.stdin.readline())):
            with floodline.scope("\\1" * 200):
                pass
        sys.stdin.read()
    """
    with serving("run", *script(job), wrap=cgroup(400 * MIB).wrap, env=ENVIRONMENT) as server:
        adjustment = Path(f"/proc/{helper(server.process, 'fl-server')}/oom_score_adj")
        assert adjustment.read_text() == Path("/proc/self/oom_score_adj").read_text()
        print(15000, file=server.process.stdin, flush=True)
        wait_until(lambda: len(server.ask("/api/spans?limit=20000").body) > 10 * MIB)
        wait_until(lambda: adjustment.read_text() == "1000\n")


@pytest.mark.parametrize("killed", [False, True])
def test_the_server_does_not_outlive_the_run(killed):
    with serving("run", "-q", "cat") as server, server.connect(REQUEST * 300):
        server.json("/api")
        pid = helper(server.process, "fl-server")
        if killed:
            server.process.kill()
        server.process.stdin.close()
        assert server.process.wait() == (-signal.SIGKILL if killed else 0)
        wait_until(lambda: not alive(pid))


@pytest.mark.parametrize("command", ["run", "attach"])
def test_whoever_follows_the_run_gets_its_end(command):
    def sees_the_end():
        with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as other:
            target = "cat" if command == "run" else other.pid
            with serving(command, target) as server, contextlib.suppress(ConnectionError):
                pid = helper(server.process, "fl-server")
                assert server.json("/api/run")["live"]
                other.stdin.close()
                server.process.stdin.close()
                wait_until(lambda: "peak" in server.process.stderr.readline())
                assert not server.json("/api/run")["live"]
                assert server.process.wait() == 0
                wait_until(lambda: not alive(pid))
                return True
        return False

    assert any(sees_the_end() for _ in range(5))  # the server waits only a moment


def test_the_tasks_of_a_host_share_one_server():
    def task(rank):
        identity = ["--job-id", f"serve{os.getpid()}", "--rank", str(rank), "--world-size", "2"]
        return ["-q", "-o", "job.flood", *identity, "--", *script(JOB)]

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    second = [FLOODLINE, "run", "--listen", port, *task(1)]
    with (
        serving("run", *task(0), listen=port, env=ENVIRONMENT) as server,
        subprocess.Popen(second, env=ENVIRONMENT, **pipes) as other,
    ):
        step(server.process, 1)
        step(other, 2)
        await_counts(server, load=3, decode=3, plain=3)
        server.json("/api/disable", "POST")
        assert not step(other, 1)["enabled"]
    assert other.returncode == 0


def test_a_selection_holds_while_a_run_grows_and_a_newer_run_is_not_followed():
    with listening_job() as first:
        step(first.process, 1)
        await_counts(first, load=1, decode=1, plain=1)
        with serving("serve", "--filter", "scope=plain") as server:
            floodline("run", "-o", "job.flood", "true")
            step(first.process, 1)
            await_counts(server, plain=2)
            first.process.stdin.close()
            wait_until(lambda: server.json("/api/analysis")["job"]["status"] == "exited")
