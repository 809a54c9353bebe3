"""AMD GPUs, on a tree of files laid out as the amdgpu driver and KFD lay out sysfs."""

import os
from pathlib import Path

import pytest
from support import FLOODLINE, analyze, floodline, succeed, wait_until
from test_health import RECORDING, await_state, recording, so_far

GIB = 1 << 30
KFD = "class/kfd/kfd"
UNIQUE_ID = 0xF1E2D3C4B5A69788  # beyond a signed 64 bits
UUID = "GPU-f1e2d3c4b5a69788"


class Sysfs:
    def __init__(self, root):
        self.root = root
        self.nodes = 0
        self.env = {k: v for k, v in os.environ.items() if "VISIBLE_DEVICES" not in k}
        self.env["FLOODLINE_SYSFS"] = str(root)
        self.write(f"{KFD}/topology", {"generation_id": 1})
        (root / KFD / "proc").mkdir()
        self.node(0, "0000:00:00.0", cpu_cores_count=64)

    def write(self, folder, files):
        for name, value in files.items():
            path = self.root / folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            Path("aside").write_text(f"{value}\n")
            Path("aside").replace(path)

    def link(self, name, target):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).symlink_to(self.root / target)

    def hardware(self, address, vendor="0x1002", driver="amdgpu", kind="0x038000"):
        device = f"devices/pci0000:00/{address}"
        self.write(device, {"vendor": vendor, "class": kind, "device": "0x740f"})
        self.link(f"bus/pci/devices/{address}", device)
        self.link(f"{device}/driver", f"bus/pci/drivers/{driver}")
        return device

    def card(self, number, address, files, **hardware):
        device = self.hardware(address, **hardware)
        self.write(device, {"uevent": f"PCI_ID=1002:740F\nPCI_SLOT_NAME={address}\nMODALIAS=pci:"})
        self.write(device, {"power/runtime_status": "active"} | files)
        self.link(f"class/drm/card{number}/device", device)
        return device

    def node(self, gpu_id, address, memory=0, **properties):
        domain, bus, slot, function = (int(n, 16) for n in address.replace(".", ":").split(":"))
        properties |= {"location_id": bus << 8 | slot << 3 | function, "domain": domain}
        files = {
            "gpu_id": gpu_id,
            "properties": "\n".join(f"{key} {value}" for key, value in properties.items()),
            "mem_banks/0/properties": f"heap_type 1\nsize_in_bytes {memory}",
        }
        self.write(f"{KFD}/topology/nodes/{self.nodes}", files)
        self.nodes += 1

    def info(self, *words, **variables):
        report = succeed([FLOODLINE, "info", *words], env=self.env | variables)
        return " ".join(report.split())


def vram(total, used):
    return {"mem_info_vram_total": total, "mem_info_vram_used": used}


@pytest.fixture
def sysfs(tmp_path):
    return Sysfs(tmp_path / "sys")


@pytest.fixture
def instinct(sysfs):
    sensors = {
        "temp2_input": 61000,
        "power1_input": 212000000,
        "power1_cap": 300000000,
        "freq1_input": 1700000000,
        "freq2_input": 1600000000,
    }
    files = {f"hwmon/hwmon3/{name}": value for name, value in sensors.items()}
    files |= {"product_name": "AMD Instinct MI210", "gpu_busy_percent": 93, "mem_busy_percent": 40}
    sysfs.node(4711, "0000:c1:00.0", unique_id=UNIQUE_ID, gfx_target_version=90010)
    return sysfs.card(1, "0000:c1:00.0", files | vram(64 * GIB, 9 * GIB))


def test_cards_are_told_from_what_else_is_there(sysfs, instinct):
    sysfs.link("class/drm/card1-DP-1/device", instinct)
    sysfs.card(0, "0000:02:00.0", vram(GIB, 0), vendor="0x8086", driver="i915")
    sysfs.card(2, "0000:03:00.0", {}, driver="radeon")
    sysfs.write("class/drm/card3/device", {"uevent": "MODALIAS=platform:amdgpu_xcp_0"})
    sysfs.hardware("0000:c1:00.1", driver="snd_hda_intel", kind="0x040300")
    apu = {"mem_info_gtt_total": 15 * GIB, "mem_info_gtt_used": 2 * GIB}
    sysfs.card(10, "0000:04:00.0", vram(GIB, GIB) | apu | {"hwmon/hwmon5/in1_input": 900})
    sysfs.card(11, "0000:d0:00.0", {"mem_info_vram_total": "nonsense", "gpu_busy_percent": ""})

    report = sysfs.info("--detailed", HIP_VISIBLE_DEVICES="1,7,0")
    assert "4 on the PCI bus: 0000:03:00.0 (held by radeon), 0000:04:00.0, " in report
    assert "a job sees 1 of 3" in report
    assert report.partition(" GPU 0 ")[2].partition(" System Information")[0] == (
        "hidden AMD GPU 740f, 16.0 GiB shared with the host, 3.0 GiB used "
        "PCI-0000:04:00.0 PCI 0000:04:00.0 "
        "GPU 1 AMD Instinct MI210, 64.0 GiB, 9.0 GiB used, 93% busy, 61 C, 212 W, 1700 MHz "
        f"{UUID} PCI 0000:c1:00.0, gfx90a "
        "GPU 2 hidden AMD GPU 740f PCI-0000:d0:00.0 PCI 0000:d0:00.0"
    )
    assert "PCI-0000:04:00.0" not in sysfs.info("--device", "1")
    assert floodline("info", "--device", "9", env=sysfs.env).returncode == 1


def test_a_run_has_its_own_memory_and_outlives_a_reset(sysfs, instinct):
    sysfs.write(f"{KFD}/proc/1", {"vram_4711": 2 * GIB, "vram_99": GIB})
    script = f'p="$FLOODLINE_SYSFS/{KFD}/proc/$$"; mkdir $p; echo {6 * GIB} > $p/vram_4711; cat'
    with recording(["sh", "-c", script], env=sysfs.env):
        wait_until(lambda: [gpu for gpu in so_far()["gpus"] if gpu["peak_job_bytes"]])
        (sysfs.root / instinct / "gpu_busy_percent").unlink()
        assert "reset" in await_state("amdgpu", "degraded")["reason"]
        sysfs.write(instinct, {"gpu_busy_percent": 93})
        wait_until(lambda: any(source["recoveries"] for source in so_far()["sources"]))
    (gpu,) = analyze(RECORDING)["gpus"]
    assert (gpu["uuid"], gpu["name"], gpu["total_bytes"]) == (UUID, "AMD Instinct MI210", 64 * GIB)
    assert (gpu["peak_used_bytes"], gpu["peak_job_bytes"]) == (9 * GIB, 6 * GIB)


def test_a_neighbours_cards_and_work_are_not_the_jobs(sysfs, instinct):
    sysfs.card(2, "0000:03:00.0", vram(64 * GIB, GIB) | {"gpu_busy_percent": 100})
    # The kernel refuses to read it, for a card that our cgroup denies. A folder does so to root.
    (sysfs.root / KFD / "topology/nodes/9/gpu_id").mkdir(parents=True)
    sysfs.write(f"{KFD}/proc/{os.getpid()}", {"vram_4711": 9 * GIB})
    with recording(["cat"], env=sysfs.env):
        wait_until(lambda: [gpu for gpu in so_far()["gpus"] if gpu["peak_used_bytes"]])
    (gpu,) = analyze(RECORDING)["gpus"]
    assert (gpu["uuid"], gpu["index"]) == (UUID, 1)
    assert gpu["used_by_job"] in ("no", "no_sign")


def test_a_suspended_card_is_not_read(sysfs, instinct):
    sysfs.write(instinct, {"power/runtime_status": "suspended"})
    assert f"MI210, 64.0 GiB {UUID}" in sysfs.info("--detailed")
    sysfs.write(instinct, {"power/runtime_status": "unsupported"})
    assert "93% busy" in sysfs.info("--detailed")


@pytest.mark.parametrize("own_ids", [False, True])
def test_partitions_are_listed_below_their_card(sysfs, own_ids):
    files = {"current_compute_partition": "DPX", "unique_id": f"{UNIQUE_ID:016x}"}
    sysfs.card(0, "0001:1b:00.0", files | vram(192 * GIB, 8 * GIB), kind="0x120000")
    for n in range(2):
        unique_id = n + 1 if own_ids else UNIQUE_ID
        sysfs.node(100 + n, f"0001:1b:00.{n}", 96 * GIB, unique_id=unique_id)
    sysfs.write(f"{KFD}/proc/77", {"vram_100": 0, "vram_101": 5 * GIB})
    report = sysfs.info("--detailed", ROCR_VISIBLE_DEVICES="1,0", HIP_VISIBLE_DEVICES="0")
    second = "GPU-0000000000000002" if own_ids else f"{UUID}/1"
    assert f"GPU 0 AMD GPU 740f, 192 GiB, 8.0 GiB used {UUID} " in report
    assert "partition 0 hidden" in report
    assert f"partition 1 AMD GPU 740f partition 1, 96.0 GiB, 5.0 GiB used {second}" in report


def test_hardware_without_a_driver_is_present_but_not_usable(sysfs):
    sysfs.hardware("0000:03:00.0", driver="vfio-pci")
    assert "GPUs no AMD's hardware is present, but" in sysfs.info()
    section = sysfs.info("--detailed").partition("AMD GPUs")[2]
    assert "hardware yes 1 on the PCI bus: 0000:03:00.0 (held by vfio-pci) driver no" in section
    assert "usable no" in section
