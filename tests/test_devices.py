"""The recorder's GPUs, against the double of NVML. The stories mostly wait, so all run at once."""

import json
import os
import random
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

import pytest
from device_support import Recording, build_dumper, environment, recorded_shell
from gpu_machine import COMPILE, GIB, MIB, SOURCES, Machine
from support import FLOODLINE, ROOT, alive, analyze, descendants, run, succeed, wait_until

ALL_ONES = (1 << 64) - 1
NO_PID = 1 << 23  # above any pid_max
SENSORS = ("temperature", "power", "power_limit", "core_clock", "memory_clock")
STORIES = {}


def story(*cases):
    def add(function):
        for case in cases or [()]:
            name = "-".join([function.__name__, *map(str, case)]).replace("/", "-")
            STORIES[name] = lambda *fixed, case=case: function(*fixed, *case)

    return add


ORACLE = """
import json, pynvml as n
n.nvmlInit()
def read(h):
    memory = n.nvmlDeviceGetMemoryInfo(h, n.nvmlMemory_v2)
    rates = n.nvmlDeviceGetUtilizationRates(h)
    held = [p.usedGpuMemory for p in n.nvmlDeviceGetComputeRunningProcesses(h)]
    reasons = n.nvmlDeviceGetCurrentClocksEventReasons(h)
    ours = [n.nvmlClocksEventReasonApplicationsClocksSetting, n.nvmlClocksEventReasonSwPowerCap,
        n.nvmlClocksEventReasonSwThermalSlowdown | n.nvmlClocksEventReasonHwThermalSlowdown,
        n.nvmlClocksEventReasonHwSlowdown | n.nvmlClocksEventReasonHwThermalSlowdown,
        n.nvmlClocksEventReasonHwPowerBrakeSlowdown, n.nvmlClocksEventReasonSyncBoost]
    track = dict(uuid=n.nvmlDeviceGetUUID(h), name=n.nvmlDeviceGetName(h), total=memory.total,
        pci=n.nvmlDeviceGetPciInfo(h).busId[4:].lower(), driver=n.nvmlSystemGetDriverVersion(),
        runtime=n.nvmlSystemGetCudaDriverVersion(),
        max_core_clock=n.nvmlDeviceGetMaxClockInfo(h, n.NVML_CLOCK_SM))
    return track, dict(used=memory.used, reserved=memory.reserved, free=memory.free, busy=rates.gpu,
        memory_busy=rates.memory, processes=len(held),
        unattributed=None if None in held else sum(held),
        temperature=n.nvmlDeviceGetTemperatureV(h, n.NVML_TEMPERATURE_GPU),
        power=n.nvmlDeviceGetPowerUsage(h), power_limit=n.nvmlDeviceGetEnforcedPowerLimit(h),
        core_clock=n.nvmlDeviceGetClockInfo(h, n.NVML_CLOCK_SM),
        memory_clock=n.nvmlDeviceGetClockInfo(h, n.NVML_CLOCK_MEM),
        throttle=sum(1 << bit for bit, mask in enumerate(ours) if reasons & mask),
        pcie_received=1024 * n.nvmlDeviceGetPcieThroughput(h, n.NVML_PCIE_UTIL_RX_BYTES),
        pcie_sent=1024 * n.nvmlDeviceGetPcieThroughput(h, n.NVML_PCIE_UTIL_TX_BYTES))
print(json.dumps([read(n.nvmlDeviceGetHandleByIndex(i)) for i in range(n.nvmlDeviceGetCount())]))
"""


@story()
def eight_gpus_read_as_nvidias_own_package_reads_them(gpus, recording):
    dice = random.Random(5)
    for gpu in range(8):
        files = {name: dice.randrange(1, 101) for name in (*SENSORS, "busy", "memory_busy")}
        files |= {n: dice.randrange(1 << 26) for n in ("pcie_received", "pcie_sent", "reserved")}
        gpus.add(dice.randrange(80 * GIB, 200 * GIB), throttle=1 << gpu, **files)
        gpus.set(gpu, name=f"Card {gpu}", max_core_clock=dice.randrange(1000, 3000))
        for pid in range(70 if gpu == 3 else dice.randrange(5)):
            gpus.foreign(gpu, NO_PID + pid, dice.randrange(1, GIB))
    gpus.foreign(5, NO_PID, GIB)
    gpus.set(5, listed_bytes=ALL_ONES)
    env = environment(gpus) | {"CUDA_VISIBLE_DEVICES": "6,2"}
    expected = json.loads(succeed([sys.executable, "-c", ORACLE], env=env))
    assert len(expected) == 8
    with recorded_shell(recording, env):
        for index, (track, row) in enumerate(expected):
            recording.await_row(track["uuid"], **row)
            assert recording.find(track="device", index=index, vendor="nvidia", **track)
    assert not recording.find(mark="health", source="nvml")


@story((16, 0), (24, 0), (32, 0), (16, 1), (24, 1), (32, 1))
def memory_is_divided_whatever_the_stride(gpus, recording, stride, clears_list):
    uuid = gpus.add()
    gpus.write("stride", stride)
    gpus.write("clears_list", clears_list)
    gpus.foreign(0, NO_PID, 4 * GIB)
    with recorded_shell(recording, environment(gpus), "--outside") as shell:
        pid = int(shell.ask("sleep 600 >/dev/null 2>&1 & echo $!"))
        gpus.write(f"0/processes/{pid}", GIB)
        gpus.write(f"0/graphics/{pid}", GIB)
        recording.await_row(uuid, processes=2, used=5 * GIB)
        gpus.write(f"0/processes/{os.getpid()}", 2 * GIB)
        row = recording.await_row(uuid, processes=3, used=7 * GIB)
        shell.ask(f"kill {pid}; wait 2>/dev/null; echo")
        recording.await_row(uuid, processes=2)
    if os.stat("/proc/self/ns/pid").st_ino != 0xEFFFFFFC:
        assert (row["job"], row["others"], row["unattributed"]) == (None, None, 7 * GIB)
        return
    assert (row["job"], row["others"], row["unattributed"]) == (GIB, 2 * GIB, 4 * GIB)
    [use] = recording.find(track="device_use", uuid=uuid)
    assert recording.find(track="process", pid=pid, id=use["parent"])
    assert [row["used"] for row in recording.rows(uuid, "device_use")] == [GIB, 0]


@story()
def in_a_container_a_pid_is_the_jobs_only_with_the_driver_open(gpus, recording):
    container = ["unshare", "--map-root-user", "--pid", "--fork", "--mount-proc"]
    if run([*container, "true"]).returncode:
        pytest.skip("no pid namespace can be made")
    uuid = gpus.add()
    gpus.write("nvidiactl", "")
    with recorded_shell(recording, environment(gpus), prefix=container) as shell:
        gpus.foreign(0, shell.ask("echo $$"), GIB)
        recording.await_row(uuid, job=None, others=None, unattributed=GIB)
        assert not recording.find(track="device_use")
        shell.ask('exec 7<"$GPU_DOUBLE/nvidiactl"; echo')
        recording.await_row(uuid, job=GIB, others=0, unattributed=0)
        gpus.set(0, listed_bytes=0)
        recording.await_row(uuid, job=None, used=GIB)
    assert [row["used"] for row in recording.rows(uuid, "device_use")] == [GIB, None]


@story()
def an_old_driver_gives_what_it_has(gpus, recording):
    uuid = gpus.add(8 * GIB, reserved=MIB, throttle=4, pcie_sent=3)
    gpus.foreign(0, NO_PID, GIB)
    gpus.foreign(0, NO_PID + 1, GIB)
    with recorded_shell(recording, environment(gpus, "-DOLD_DRIVER")):
        memory = {"used": 2 * GIB + MIB, "reserved": None, "unattributed": 2 * GIB}
        recording.await_row(uuid, temperature=55, power_limit=700000, throttle=2, **memory)
        gpus.set(0, xids=13)
    assert recording.find(track="device", pci="0000:01:00.0", total=8 * GIB)
    assert recording.until(lambda: recording.find(mark="gpu_fault", xid=13))


@story()
def a_library_of_few_functions_is_no_failure(gpus, recording):
    uuid = gpus.add(used=GIB)
    with recorded_shell(recording, environment(gpus, "-DFEW_FUNCTIONS")):
        recording.await_row(uuid, used=GIB, busy=None, processes=None, job=None, power=None)
    assert not recording.health() and not recording.health(uuid)


@story()
def what_is_unsupported_or_absurd_is_unknown(gpus, recording):
    absurd = gpus.add(ALL_ONES, used=ALL_ONES, busy=255, throttle=ALL_ONES, temperature=ALL_ONES)
    unified, plain, hidden = gpus.add(), gpus.add(8 * GIB, reserved=MIB, used=GIB), gpus.add()
    for call, status in {"MemoryInfo": 3, "PowerUsage": 4, "RunningProcesses": 13}.items():
        gpus.write(f"1/fail/{call}", status)
    gpus.write("3/fail/all", 4)
    gpus.write("used_holds_reserved", 1)
    gpus.write("fail/all", "print")
    with recorded_shell(recording, environment(gpus)):
        recording.await_row(
            absurd, used=None, busy=None, temperature=None, throttle=None, power=350000
        )
        recording.await_row(unified, used=None, power=None, processes=None, temperature=55)
        recording.await_row(plain, used=GIB, reserved=MIB)
        gpus.write("2/fail/MemoryInfo_v2", 25)
        gpus.write("2/fail/ClockInfo", 26)
        gpus.write("2/fail/PowerUsage", 27)
        recording.await_row(plain, used=GIB + MIB, reserved=None, core_clock=None, power=None)
    tracks = {track["uuid"]: track for track in recording.find(track="device")}
    assert {uuid: "total" in track for uuid, track in tracks.items()} == {
        absurd: False,
        unified: False,
        plain: True,
    }
    assert [uuid for uuid, track in tracks.items() if track.get("unified")] == [unified]
    assert hidden not in tracks and not recording.find(mark="health", source="nvml")


@story()
def mig_instances_are_followed_through_a_change(gpus, recording):
    card = gpus.add(mig_mode=1)
    gpus.write("0/fail/MemoryInfo", 4)
    gpus.write("0/fail/RunningProcesses", 4)
    for place in (0, 3):
        gpus.set(f"0/mig/{place}", total=10 * GIB, used=place + 1, uuid=f"MIG-{place}")
    with recorded_shell(recording, environment(gpus)):
        recording.await_row(card, used=None, busy=None, temperature=55)
        recording.await_row("MIG-0", used=1)
        recording.await_row("MIG-3", used=4, temperature=None)
        gpus.set("0/mig/3", uuid="MIG-new")
        recording.await_row("MIG-new", used=4)
        recording.await_row("MIG-3", used=None)
        recording.await_row("MIG-0", used=1)
    [parent] = recording.find(track="device", uuid=card)
    instances = recording.find(track="device", parent=parent["id"], total=10 * GIB)
    assert sorted(track["uuid"] for track in instances) == ["MIG-0", "MIG-3", "MIG-new"]
    assert "unified" not in parent and not recording.find(mark="health", source="nvml")


@story()
def faults_are_marked_and_a_flood_is_bounded(gpus, recording):
    good, bad = gpus.add(xids=31), gpus.add()
    with recorded_shell(recording, environment(gpus)):
        recording.await_row(good, temperature=55)
        recording.await_row(bad, temperature=55)
        gpus.set(1, xids="13\n" * 100 + "79")
        recording.until(lambda: recording.find(mark="gpu_fault", xid=79))
        gpus.write("1/fail/all", 15)
        recording.await_health("unhealthy", "lost", bad)
        recording.await_row(bad, used=None, temperature=None, job=None)
        gpus.write("1/fail/all", None)
        recording.await_health("healthy", uuid=bad)
    faults = recording.find(mark="gpu_fault")
    assert {fault["id"] for fault in faults} == {recording.rows(bad)[0]["id"]}
    assert [fault.get("xid") for fault in faults if "xid" in fault] == [13] * 32 + [79]
    assert sum("lost" in fault for fault in faults) == 1
    assert not recording.health(good)


@story()
def a_gpu_that_was_lost_before_the_run_is_a_caveat(gpus, recording):
    good, _ = gpus.add(), gpus.add()
    gpus.write("1/fail/all", 15)
    with recorded_shell(recording, environment(gpus)):
        recording.await_row(good, used=0)
        recording.until(lambda: recording.find(mark="gpu_fault"))
    verdict = analyze(recording.path)
    assert verdict["findings"] == [] and not recording.find(mark="alert")
    (note,) = verdict["notes"]
    assert "GPU 1" in note and "lost" in note


@story(
    ("MemoryInfo", "block", "used"),
    ("PcieThroughput", "block", "power"),
    ("PowerUsage", 999, "power"),
)
def one_failing_call_costs_part_of_one_gpu(gpus, recording, call, fault, column):
    good, bad = gpus.add(), gpus.add()
    other = {"power": "used", "used": "power"}[column]
    with recorded_shell(recording, environment(gpus)):
        before = recording.await_row(bad, temperature=55)
        gpus.write(f"1/fail/{call}", fault)
        recording.await_health("degraded", uuid=bad)
        recording.await_row(bad, **{column: None, other: before[other]})
        gpus.set(0, used=GIB)
        recording.await_row(good, used=GIB)
        gpus.write(f"1/fail/{call}", None)
        recording.await_health("healthy", uuid=bad)
        recording.await_row(bad, **{column: before[column]})
    assert not recording.health() and not recording.health(good)


@story()
def a_gpu_that_is_stuck_from_the_start_hides_no_other(gpus, recording):
    stuck, good = gpus.add(), gpus.add()
    gpus.write("0/fail/all", "block")
    with recorded_shell(recording, environment(gpus)):
        recording.await_row(good, used=0)
        [mark] = recording.until(lambda: recording.find(mark="health", state="unhealthy"))
        gpus.write("0/fail/all", None)
        recording.await_row(stuck, used=0)
    assert recording.find(track="device", uuid=stuck, index=0, id=mark["id"])
    assert len(recording.find(track="device")) == 2


@story(
    ("fail/Init", "hang", "did not answer"),
    ("fail/Init", 18, "mismatch"),
    ("fail/Init", 9, "not loaded"),
    ("fail/Count", "crash", "died"),
    ("0/fail/ClockInfo", "crash", "died"),
    ("0/fail/HandleByIndex", 4, "permission"),
)
def a_failing_driver_is_tried_again(gpus, recording, call, fault, reason):
    uuid = gpus.add()
    gpus.write(call, fault)
    with recorded_shell(recording, environment(gpus)) as shell:
        recording.await_health("unhealthy", reason)
        gpus.write(call, None)
        recording.await_health("healthy")
        recording.await_row(uuid, used=0, temperature=55)
        assert len(shell.readers()) == 1
    assert len(recording.find(track="device")) == len(recording.find(track="process")) == 1


@story()
def a_hung_driver_holds_up_neither_samples_nor_the_end(gpus, recording):
    uuid = gpus.add()
    with recorded_shell(recording, environment(gpus)) as shell:
        recording.await_row(uuid, temperature=55)
        gpus.write("fail/all", "hang")
        gpus.write("0/fail/all", "hang")
        [reader] = shell.readers()
        held = {os.readlink(entry).split(":")[0] for entry in os.scandir(f"/proc/{reader}/fd")}
        row = recording.await_row(uuid, used=None, temperature=None)
    assert {name for name in held if not name.startswith(str(gpus.folder))} == {
        "/dev/null",
        "socket",
    }
    assert "the recorder does not answer" not in shell.errors
    assert recording.health(uuid)[-1] == ("unhealthy", "the driver did not answer")
    assert recording.find(mark="health", source="nvml")[0]["since"] <= row["time"]
    assert sum(sample["time"] > row["time"] for sample in recording.find(row="job")) > 3
    wait_until(lambda: not alive(reader))


@story()
def the_reader_dies_with_an_attached_recorder(gpus, recording):
    uuid = gpus.add(used=GIB)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as job:
        argv = [FLOODLINE, "attach", "-o", recording.path, str(job.pid)]
        pipes = {"stderr": subprocess.PIPE, "pass_fds": [job.stdin.fileno()]}
        with subprocess.Popen(argv, env=environment(gpus), **pipes) as recorder:
            try:
                recording.await_row(uuid, used=GIB)
                [reader] = descendants(recorder.pid)
                os.kill(reader, signal.SIGSTOP)
                wait_until(lambda: ") T " in Path(f"/proc/{reader}/stat").read_text())
                assert not [fd for fd in os.scandir(f"/proc/{reader}/fd") if Path(fd).is_fifo()]
            finally:
                recorder.kill()
    wait_until(lambda: not alive(reader))


@story()
def the_driver_is_asked_at_modest_rates(gpus, recording):
    uuid = gpus.add()
    gpus.write("logged", 1)
    with recorded_shell(recording, environment(gpus), "--interval", "5ms"):
        recording.until(lambda: len(recording.rows(uuid)) > 20)
    calls = (gpus.folder / "nvml.log").read_text().split()
    seconds = recording.find(row="job")[-1]["time"] / 1e9
    assert calls.count("MemoryInfo") <= 20 * seconds + 3
    assert calls.count("PowerUsage") <= 2 * seconds + 2
    assert calls.count("RunningProcesses") <= 2 * (2 * seconds + 2)
    assert all(a["time"] < b["time"] for a, b in pairwise(recording.rows(uuid)))


@story((0,), (28,))
def without_a_gpu_nothing_is_recorded(gpus, recording, status):
    gpus.write("fail/Init", status)
    gpus.write("logged", 1)
    with recorded_shell(recording, environment(gpus)) as shell:
        wait_until((gpus.folder / "nvml.log").exists)
        wait_until(lambda: not shell.readers())
    assert not recording.find(track="device") and not recording.health()


@story()
def the_driver_can_be_left_alone(gpus, recording):
    gpus.add()
    with recorded_shell(recording, environment(gpus), "--no-gpus") as shell:
        recording.until(lambda: recording.find(row="job"))
        assert not shell.readers()
    assert not recording.find(track="device")


@pytest.fixture(scope="module")
def endings(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("devices")
    chosen = [i.callspec.id for i in request.session.items if i.function is test_story]
    with ThreadPoolExecutor(len(chosen)) as pool:
        dumper = build_dumper(folder)
        for flags in ((), ("-DOLD_DRIVER",), ("-DFEW_FUNCTIONS",)):
            environment(Machine(folder), *flags)
        yield {
            name: pool.submit(
                STORIES[name], Machine(folder / name), Recording(dumper, folder / f"{name}.flood")
            )
            for name in chosen
        }


@pytest.mark.parametrize("name", STORIES)
def test_story(endings, name):
    endings[name].result()


def test_our_declarations_agree_with_nvidias_header():
    succeed([*COMPILE, f"-I{ROOT / 'src'}", "-fsyntax-only", SOURCES / "abi_nvml.c"])
