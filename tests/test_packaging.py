"""What users install: `make install`, the wheel, the tarball, and pip from a git URL."""

import json
import os
import platform
import re
import shlex
import shutil
import sys
import zipfile
from pathlib import Path

import pytest
from support import FLOODLINE, ROOT, every_python, run, succeed

pytestmark = pytest.mark.heavy

VERSION = re.search(r"project\(floodline VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[1]
GLIBC_LIBRARY = re.compile(r"(libc|libm|libdl|librt|libpthread|libutil|ld-linux[-\w]*)\.so\.\d")
CLIENT = """
#include <floodline.h>
#include <stdio.h>
int main(void) { return puts(floodline_version()) < 0; }
"""


def assert_records(*program):
    """The program records a job in the working directory, and reads the recording back."""
    job = run([*program, "run", "-o", "job.flood", "--", "sh", "-c", "echo hello; exit 3"])
    assert (job.returncode, job.stdout) == (3, "hello\n"), job.stderr
    verdict = json.loads(succeed([*program, "analyze", "job.flood", "--json"]))
    assert (verdict["job"]["status"], verdict["job"]["exit_code"]) == ("exited", 3)


def assert_injects(program, interpreter, installation):
    """A Python that may know nothing of floodline gets the probe from inside `installation`."""
    code = """if True:
        import os, floodline
        with floodline.scope("injected"):
            print(os.environ["NVTX_INJECTION64_PATH"])
            mapped = {line.split()[-1] for line in open("/proc/self/maps")}
            print(*sorted(path for path in mapped if "libfloodline" in path))
    """
    output = succeed([program, "run", "-o", "python.flood", "--", interpreter, "-c", code])
    nvtx, heap, probe = map(Path, output.split())
    assert nvtx.exists()
    assert heap == nvtx.with_name("libfloodline-heap.so")
    assert probe == nvtx.with_name("libfloodline.so.0")
    assert probe.is_relative_to(Path(installation).resolve())
    verdict = json.loads(succeed([program, "analyze", "python.flood", "--json"]))
    assert [(scope["name"], scope["count"]) for scope in verdict["scopes"]] == [("injected", 1)]


@pytest.fixture(scope="module")
def wheel(release):
    (path,) = release.glob("*.whl")
    return path


@pytest.fixture(scope="module")
def moved_install(tmp_path_factory):
    """The build under test, installed as `make install` does it and then moved."""
    if not (FLOODLINE.parent / "cmake_install.cmake").exists():
        pytest.skip("the program under test is not in a build folder")
    folder = tmp_path_factory.mktemp("install")
    install = ["cmake", "--install", FLOODLINE.parent, "--component", "native"]
    succeed([*install, "--prefix", folder / "first"])
    return (folder / "first").rename(folder / "moved")


@pytest.fixture(scope="module")
def tarball(release, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tarball")
    name = f"floodline-{VERSION}-linux-{platform.machine()}"
    succeed(["tar", "-xf", release / f"{name}.tar.gz", "-C", folder])
    return folder / name


@pytest.fixture(params=["moved_install", "tarball"])
def tree(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["wheel_venv", "git_venv"])
def venv(request):
    return request.getfixturevalue(request.param)


def test_tree_has_the_program_and_its_manual(tree):
    assert_records(tree / "bin/floodline")
    assert VERSION in succeed([tree / "bin/floodline", "--version"])
    for page in ["floodline.1", "floodline-run.1"]:
        assert ".TH" in (tree / "share/man/man1" / page).read_text()


def test_tree_probes_python(tree):
    assert_injects(tree / "bin/floodline", sys.executable, tree / "lib/floodline/python/floodline")


@pytest.mark.parametrize("installation", ["moved_install", "tarball", "wheel_venv", "git_venv"])
def test_all_that_draws_pictures_is_installed(installation, request):
    for package in ("_pictures", "viz"):
        installed = request.getfixturevalue(installation).glob(f"lib/**/floodline/{package}/*.py")
        wanted = (ROOT / "python/floodline" / package).glob("*.py")
        assert {path.name for path in installed} == {path.name for path in wanted}


@pytest.mark.parametrize("installation", ["moved_install", "tarball", "wheel_venv", "git_venv"])
def test_completion_is_where_shells_look(installation, request):
    tree = request.getfixturevalue(installation)
    for shell, place in [
        ("bash", "bash-completion/completions/floodline.bash"),
        ("zsh", "zsh/site-functions/_floodline"),
        ("fish", "fish/vendor_completions.d/floodline.fish"),
    ]:
        script = succeed([tree / "bin/floodline", "completion", shell])
        assert (tree / "share" / place).read_text() == script


@pytest.mark.parametrize("installation", ["moved_install", "tarball", "wheel_venv", "git_venv"])
def test_client_builds_with_pkg_config(installation, request):
    tree = request.getfixturevalue(installation)
    Path("client.c").write_text(CLIENT)
    env = os.environ | {"PKG_CONFIG_PATH": tree / "lib/pkgconfig", "LD_LIBRARY_PATH": tree / "lib"}
    flags = succeed(["pkg-config", "--cflags", "--libs", f"floodline = {VERSION}"], env=env)
    strict = ["-std=c99", "-pedantic", "-Wall", "-Werror"]
    succeed(["cc", *strict, "client.c", "-o", "client", *shlex.split(flags)])
    assert succeed(["./client"], env=env) == f"{VERSION}\n"


def test_client_builds_with_cmake(tree):
    Path("client.c").write_text(CLIENT)
    Path("CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.18)
        project(client C)
        find_package(floodline {VERSION} REQUIRED)
        add_executable(client client.c)
        target_link_libraries(client floodline::floodline)
    """)
    succeed(["cmake", "-B", "build", f"-DCMAKE_PREFIX_PATH={tree}"])
    succeed(["cmake", "--build", "build"])
    assert succeed(["build/client"]) == f"{VERSION}\n"


def test_library_exports_its_header_and_nothing_else(tree):
    library = tree / "lib/libfloodline.so"
    header = (tree / "include/floodline.h").read_text()
    declared = re.findall(r"^FLOODLINE_API .*?(\w+)[(;]", header, re.MULTILINE)
    declared.append("floodline_probe")  # for the Python extension and the NVTX library
    symbols = [
        line.split() for line in succeed(["nm", "-D", "--defined-only", library]).splitlines()
    ]
    exported = [name for _, kind, name in symbols if kind != "A"]
    assert sorted(name.partition("@@FLOODLINE_")[0] for name in exported) == sorted(declared)
    assert "[libfloodline.so.0]" in succeed(["readelf", "--dynamic", library])


def test_release_needs_only_glibc_2_28(tarball, wheel_venv):
    for binary in [
        tarball / "bin/floodline",
        tarball / "lib/libfloodline.so",
        wheel_venv / "bin/floodline",
        *tarball.glob("lib/floodline/python/floodline/*.so*"),
        *wheel_venv.glob("lib/*/site-packages/floodline/*.so*"),
    ]:
        listing = succeed(["readelf", "--wide", "--dynamic", "--version-info", binary])
        for library in re.findall(r"\(NEEDED\).*\[(.*)\]", listing):
            assert GLIBC_LIBRARY.fullmatch(library) or library == "libfloodline.so.0", binary
        for needed in re.findall(r"Name: (GLIBC_\S+)", listing):
            assert int(re.fullmatch(r"GLIBC_2\.(\d+)(\.\d+)?", needed)[1]) <= 28, binary
        search_paths = re.findall(r"\(R(?:UN)?PATH\).*\[(.*)\]", listing)
        is_guest = binary.name == "_native.abi3.so" or binary.name.startswith("libfloodline-")
        assert search_paths == (["$ORIGIN"] if is_guest else []), binary


def test_release_runs_on_glibc_2_28(tarball):
    (loader,) = (ROOT / "build/toolchain").glob("*/sysroot/lib64/ld-2.28.so")
    assert_records(loader, "--library-path", loader.parent, tarball / "bin/floodline")


def bare_root(**folders):
    """The command that enters a root of glibc 2.28's libraries, with `folders` under /opt. It has
    no shell, no compiler and no /etc, and its /work is the working directory."""
    (glibc,) = (ROOT / "build/toolchain").glob("*/sysroot/lib64")
    mounts = {"lib64": glibc, "lib": glibc, "proc": "/proc", "dev": "/dev"}
    mounts |= {f"opt/{name}": folder for name, folder in folders.items()}
    script = "mount --bind . root/work"
    for place in ["work", "tmp", *mounts]:
        Path("root", place).mkdir(parents=True, exist_ok=True)
    for place, folder in mounts.items():
        script += f" && mount --rbind {shlex.quote(str(folder))} root/{place}"
    script += ' && exec env -i "$(command -v unshare)" --root root --wd /work "$@"'
    namespace = ["unshare", "--map-root-user", "--mount"]
    if run([*namespace, "true"]).returncode:
        pytest.skip("no mount namespace can be made")
    return [*namespace, "sh", "-c", script, "sh", "/opt/floodline/bin/floodline"]


@pytest.mark.parametrize("installation", ["tarball", "wheel_venv"])
def test_release_names_a_line_of_c_on_a_bare_root(installation, request):
    program = bare_root(floodline=request.getfixturevalue(installation))
    (compiler,) = (ROOT / "build/toolchain/bin").glob("*-linux-gnu-gcc")
    succeed([compiler, "-g", ROOT / "tests/jobs/symbols/hold.c", "-o", "job"])
    assert run([*program, "run", "--", "/bin/sh"]).returncode == 127
    job = run([*program, "run", "-q", "-o", "job.flood", "--", "./job"])
    assert (job.returncode, job.stderr) == (0, "")
    line = json.loads(succeed([*program, "analyze", "job.flood", "--json"]))["heap"]["at_end"]
    assert (Path(line["lines"][0]["file"]).name, line["lines"][0]["line"]) == ("hold.c", 10)
    for command in [["info"], ["top", "--once"], ["report"], ["export", "--format", "perfetto"]]:
        output = ["-o", command[0]] if command[0] in ("report", "export") else []
        succeed([*program, *command, *output])


@pytest.mark.parametrize("installation", ["tarball", "wheel_venv"])
def test_release_probes_python_on_a_bare_root(installation, request):
    python = next((ROOT / "build/pythons").glob("*/bin/python3"), None)
    if not python:
        pytest.skip("needs a Python from conda-forge in build/pythons, which runs on glibc 2.28")
    program = bare_root(floodline=request.getfixturevalue(installation), python=python.parents[1])
    Path("job.py").write_text(
        "import floodline, os\n"
        "with floodline.scope('load'): held = b'x' * (32 << 20)\n"
        "print(os.confstr('CS_GNU_LIBC_VERSION'), flush=True); os._exit(0)\n"
    )
    job = run([*program, "run", "-q", "-o", "job.flood", "/opt/python/bin/python3", "-B", "job.py"])
    assert (job.returncode, job.stdout, job.stderr) == (0, "glibc 2.28\n", "")
    verdict = json.loads(succeed([*program, "analyze", "job.flood", "--json"]))
    assert [(scope["name"], scope["count"]) for scope in verdict["scopes"]] == [("load", 1)]
    line = verdict["heap"]["at_end"]["lines"][0]
    assert (line["file"], line["line"]) == ("/work/job.py", 2)


def test_release_is_tagged_and_carries_its_licences(release, tarball):
    wheel = release / f"floodline-{VERSION}-cp39-abi3-manylinux_2_28_{platform.machine()}.whl"
    with zipfile.ZipFile(wheel) as archive:
        for name, holder in [
            ("", "floodline authors"),
            (".zstd", "Meta"),
            (".zlib", "Mark Adler"),
            (".elfutils", "LESSER"),
            (".GPL-3", "Version 3"),
            (".bzip2", "Seward"),
            (".liblzma", "Permission"),
        ]:
            in_wheel = archive.read(f"floodline-{VERSION}.dist-info/licenses/LICENSE{name}")
            assert holder.encode() in in_wheel
            assert (tarball / f"share/doc/floodline/LICENSE{name}").read_bytes() == in_wheel


def test_pip_installs_the_native_program(venv):
    assert (venv / "bin/floodline").read_bytes().startswith(b"\x7fELF")
    assert_records(venv / "bin/floodline")
    assert (venv / "share/man/man1/floodline.1").exists()


def test_pip_installation_probes_python(venv):
    assert_injects(venv / "bin/floodline", venv / "bin/python", venv)


def pip_install(*arguments, pip_options=(), **options):
    pip = [sys.executable, "-m", "pip", *pip_options]
    succeed([*pip, "install", "--no-index", "--no-compile", *arguments], **options)


@every_python
def test_wheel_serves_every_python(wheel, interpreter):
    succeed([interpreter, "-m", "venv", "--without-pip", "venv"])
    pip_install(wheel, pip_options=["--python", "venv/bin/python"])
    assert_injects("venv/bin/floodline", "venv/bin/python", "venv")


def test_wheel_works_from_a_target_folder(wheel):
    pip_install("--target", "target", wheel)
    assert_injects("target/bin/floodline", sys.executable, "target")


def test_gpu_check_runs_from_the_wheel_alone(wheel, gpus):
    gpus.add()
    env = gpus.env(PYTHON=sys.executable)
    table = succeed([ROOT / "scripts/gpu-check.sh", wheel.parent, "identity"], env=env)
    assert "pass  join by UUID" in table


def test_wheel_works_from_the_user_folder(wheel):
    outside_venv = Path(sys.base_prefix, "bin/python3")
    env = os.environ | {"PYTHONUSERBASE": Path("user").absolute(), "PIP_BREAK_SYSTEM_PACKAGES": "1"}
    pip_install(
        "--user", "--ignore-installed", wheel, pip_options=["--python", outside_venv], env=env
    )
    assert_injects("user/bin/floodline", sys.executable, "user")


def test_build_without_python_warns_and_goes_on():
    options = ["-DCMAKE_DISABLE_FIND_PACKAGE_Python=ON", "-DFLOODLINE_TESTS=OFF"]
    result = run(["cmake", "-S", ROOT, "-B", "build", "-DCMAKE_BUILD_TYPE=None", *options])
    assert result.returncode == 0, result.stderr
    assert "Python's headers were not found" in result.stderr
    succeed(["cmake", "--build", "build", "--target", "guests"])
    libraries = sorted(path.name for path in Path("build/python/floodline").glob("*.so*"))
    guests = [f"libfloodline-{name}.so" for name in ("cupti", "heap", "new", "nvtx")]
    assert libraries == [*guests, "libfloodline.so.0"]


def test_pip_installs_the_typed_package(venv):
    code = "import floodline; print(floodline.__version__, floodline.__path__[0])"
    version, folder = succeed([venv / "bin/python", "-c", code]).split()
    assert version == VERSION
    assert (Path(folder) / "py.typed").exists()


def test_python_m_floodline_leaves_no_signal_ignored(venv):
    module = [venv / "bin/python", "-m", "floodline"]
    assert_records(*module)
    job = ["grep", "SigIgn", "/proc/self/status"]
    assert succeed([*module, "run", "--", *job]) == succeed(job)


def test_demo_runs_without_root(unprivileged):
    for name in ["scripts", "examples"]:
        shutil.copytree(ROOT / name, name)
        succeed(["chmod", "-R", "a+rX", name])
    demo = ["scripts/demo.sh", unprivileged.floodline, "demo.flood"]
    result = run(unprivileged.wrap(demo), env={"PATH": os.defpath}, timeout=120)
    assert result.returncode == 0, result.stderr
    assert re.search(r"^floodline: ", result.stderr, re.MULTILINE)
    assert ("MemoryError" if "ulimit -v" in result.stdout else "out of memory") in result.stderr


def test_demo_tells_victim_from_grower_and_removes_its_cgroup(cgroup):
    group = cgroup(None)
    if group.version == 2:
        pytest.skip("a v2 cgroup that holds the demo cannot also limit a child")
    result = run(group.wrap([ROOT / "scripts/demo.sh", FLOODLINE, "demo.flood"]), timeout=120)
    assert result.returncode == 0, result.stderr
    assert "out of memory" in result.stderr
    assert not [entry for entry in group.path.iterdir() if entry.is_dir()]

    verdict = json.loads(succeed([FLOODLINE, "analyze", "demo.flood", "--json"]))
    ranks = {process["pid"]: process["rank"] for process in verdict["processes"]}
    kill = verdict["findings"][0]
    assert (ranks[kill["pid"]], ranks[kill["evidence"]["grower_pid"]]) == (0, 2)


@pytest.mark.parametrize("installation", ["tarball", "wheel_venv"])
def test_release_reads_lines_with_its_own_libdw(installation, request):
    program = request.getfixturevalue(installation) / "bin/floodline"
    succeed(["cc", "-g", "-gz", ROOT / "tests/jobs/symbols/hold.c", "-o", "job"])
    env = {"PATH": "/nowhere", "LD_DEBUG": "libs", "LD_DEBUG_OUTPUT": "loaded"}
    succeed([program, "run", "-o", "job.flood", "--", "./job"], env=env)
    heap = json.loads(succeed([program, "analyze", "job.flood", "--json"]))["heap"]
    assert heap["at_end"]["lines"][0]["file"].endswith("hold.c")
    log = "".join(path.read_text() for path in Path().glob("loaded.*"))
    loaded = re.findall(r"calling init: (\S+/lib(?:dw|elf|bz2|lzma|z|zstd)\.so\S*)", log)
    assert {Path(library).parent.name for library in loaded} == {"libdw"}
