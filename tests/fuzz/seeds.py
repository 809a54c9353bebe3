"""First inputs for each target: files that tests have left in a folder, and text from their source.
The C file of each target says how its input is laid out."""

import ast
import ctypes
import gzip
import random
import re
import struct
import zipfile
from pathlib import Path

TESTS = Path(__file__).resolve().parent.parent
DIVIDER = b"\n==> "
MAGIC = b"\xf1\x00\x44\x4c"
STREAM_FILES = (".seg", ".thin", ".tail")
LARGEST = 48 << 10
MOST = 600
MIB = 1 << 20
GROUP = b"""  + Exception Group Traceback (most recent call last):
  |   File "a.py", line 9, in main
  | ExceptionGroup: two (1 sub-exception)
  +-+---------------- 1 ----------------
    | Traceback (most recent call last):
    |   File "a.py", line 3, in load
    | KeyError: 1
    +------------------------------------
"""
rng = random.Random(1)


def blocks(content):
    """(kind, codec, batch, events, first, last, plain payload) of each, up to any damage."""
    at = 0
    while content.startswith(MAGIC, at) and at + 52 <= len(content):
        kind, codec, *counts = struct.unpack_from("<BB6xIIII4xqq", content, at + 8)
        batch, events, stored, raw, first, last = counts
        payload = content[at + 52 : (at := at + 52 + stored)]
        if codec and raw < 16 * MIB:
            plain, size = ctypes.create_string_buffer(raw), ctypes.c_size_t
            zstd = ctypes.CDLL("libzstd.so.1")
            zstd.ZSTD_decompress(plain, size(raw), payload, size(len(payload)))
            payload = plain.raw
        yield kind, codec, batch, events, first, last, payload


def with_chapter(found):
    """Real chapters are too large. In this one, each block is its own summary."""
    rows, spans, samples, heap, end, summary, chapter = 3, 8, 10, 11, 6, 19, 20
    kinds = {rows: (1, 2), spans: (3,), samples: (4,), heap: (5,)}
    total = b"step\0\0\0\0\0" + varint((4 << 32) + 1) + bytes(4) + b"\1" + b"\7" * 7
    total += b"\0\0\0\0\x0e\0\1\7\0\0\0\0"
    added, listing, batch = [], b"\0", found[-1][2]
    for kind, codec, _, _, first, last, payload in found:
        for stands_for in kinds.get(kind, ()):
            added.append(
                (summary, codec, batch, 0, first, last, total if kind == spans else payload)
            )
            listing += bytes([stands_for, 1, 2])
    added.append((chapter, 0, batch, 0, -(2**63), -(2**63), listing))
    return found[:-1] + added + found[-1:] if found[-1][0] == end else found


def loosened(content):
    found = list(blocks(content))
    found = with_chapter(found) if found and rng.random() < 0.2 else found
    return b"".join(
        MAGIC + struct.pack("<qqIHBB", first, last, events, batch % 65536, kind, codec) + payload
        for kind, codec, batch, events, first, last, payload in found
    )


def bundle(files, viewed=1.0):
    """`viewed` is the share of inputs that are more than opened."""
    view = rng.randrange(256) if rng.random() < viewed else 0
    return bytes([view, rng.randrange(16)]) + b"".join(
        DIVIDER + f"{name}\n".encode() + (loosened(data) if name.endswith(STREAM_FILES) else data)
        for name, data in files
    )


def small_files(made, pattern):
    found = sorted(made.rglob(pattern))
    return [path for path in found if path.is_file() and 0 < path.stat().st_size <= LARGEST]


def contents(paths):
    return [(path.name, path.read_bytes()) for path in paths]


def recording(made):
    for run in sorted({path.parent for path in small_files(made, "*.seg")}):
        paths = [path for path in sorted(run.iterdir()) if path.suffix in STREAM_FILES]
        if sum(path.stat().st_size for path in paths if path.suffix != ".tail") <= LARGEST:
            yield bundle(contents(path for path in paths if path.is_file()))


def pack(made):
    for path in small_files(made, "*"):
        if path.read_bytes().startswith(b"floodline-pack.json", 30):
            try:
                with zipfile.ZipFile(path) as file:
                    entries = [(name, file.read(name)) for name in file.namelist()]
            except (zipfile.BadZipFile, OSError, ValueError, EOFError, RuntimeError):
                continue  # a test has damaged it
            yield from (bundle(entries, 0.5) for _ in range(4))


def as_people_save(content):
    wide = content.decode(errors="replace").encode("utf-16")
    return rng.choices([content, gzip.compress(content, 0, mtime=0), wide], [18, 1, 1])[0]


def imported(made, pattern):
    """Each file that matches, and each folder of several."""
    folders = {}
    for path in small_files(made, "*"):
        if re.search(pattern, path.name.encode() + b"\n" + path.read_bytes()[:4096]):
            folders.setdefault(path.parent, []).append(path)
            yield bundle([(path.name, as_people_save(path.read_bytes()))], 0.3)
    yield from (bundle(contents(paths), 0.3) for paths in folders.values() if len(paths) > 1)


def stormlog(made):
    return imported(made, rb"timestamp|stormlog\.|\A.*\.jsonl?\.gz\n")


def gpufl(made):
    return imported(made, rb'"type": ?"(init|job_start|kernel|scope|system)|\A.*\d\.log\.gz\n')


def moose(made):
    return imported(made, rb"\n\d{10}(\.\d+)?,\d+,")


def snapshot(made):
    return imported(made, rb"\A.*\.pickle(\.gz)?\n|device_traces")


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def signed(number):
    return varint((number << 1 ^ number >> 63) % 2**64)


def remote(made):
    hello, data, parcel, ping, notice, leaving, settings, errors = 1, 2, 3, 4, 5, 6, 16, 255
    for path in small_files(made, "*.seg"):
        batches = {}
        for kind, _, batch, events, first, last, payload in blocks(path.read_bytes()):
            if kind not in (1, 6, 18):
                head = varint(kind) + varint(events) + signed(first) + signed(last)
                batches[batch] = batches.get(batch, b"") + head + varint(len(payload)) + payload
        frames = [(0, b"motd\n"), (hello, b"\1node1\0boot\0"), (ping, signed(10**18))]
        for batch, body in batches.items():
            kind = rng.choice([0, 1, 2, 3] if batch == max(batches) else [0, 1, 2])
            frames += [(data, bytes([kind]) + varint(batch) + signed(10**18) + b"\0")]
            frames += [(parcel, body)]
        more = [(notice, b"slow\0"), (leaving, b"\x0f"), (errors, b"sh: not found\n")]
        frames.insert(2, rng.choice([*more, (settings, b"m\0\0\2\2\x80\x80\x80\1" + bytes(14))]))
        yield bytes([rng.choice([0, 2])]) + DIVIDER.join(bytes([k]) + body for k, body in frames)


def literals(*names):
    """The strings of these tests."""
    for name in names:
        source = (TESTS / name).read_text()
        if name.endswith(".py"):
            nodes = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Constant)]
            texts = [node.value for node in nodes if isinstance(node.value, str)]
            yield from (text.encode(errors="replace") for text in texts)
        else:
            for joined in re.findall(r'(?:"(?:[^"\\\n]|\\.)*"\s*)+', source):
                text = "".join(re.findall(r'"((?:[^"\\\n]|\\.)*)"', joined))
                yield text.encode().decode("unicode_escape").encode("latin-1", "replace")


def documented_commands():
    for page in sorted((TESTS.parent / "docs").glob("*.md")):
        for line in re.findall(r"floodline ([a-z-]+ [^`\n|]*--[^`\n|]*)", page.read_text()):
            yield "\n".join(line.split()).encode()


def text(_):
    def proc(*names):
        paths = [Path("/proc", name) for name in names]
        return [path.read_bytes()[:4096] for path in paths if path.exists()]

    launchers = ["mpirun -np 2 a : -n 1 b", "env A=1 srun -n2 --pty floodline run a"]
    launchers += ["torchrun --nnodes=1:2 --rdzv-id 3 --rdzv-endpoint n0:1 --node-rank 1 a.py"]
    variables = b"SLURM_JOB_ID=1\nSLURM_PROCID=2\nSLURM_MEM_PER_CPU=9\nRANK=1\nWORLD_SIZE=4"
    groups = [
        [*proc("self/stat", "self/status", "self/smaps_rollup"), *literals("unit/test_sources.c")],
        [b"".join(proc("self/cgroup", "self/mountinfo")), *literals("unit/test_cgroup.c")],
        [*proc("stat", "meminfo", "vmstat", "self/io"), *literals("unit/test_cgroup.c")],
        proc("self/status", "self/schedstat", "self/syscall", "self/wchan"),
        [b"2027-01-15 08:00:00.25+01:00", b"[::1]:80", *literals("unit/test_units.c")],
        [b"n1,n2:4 me@n3", b"# nodes\nn1 slots=2\r\nn1.lan\n", b'ssh -o \'A b\' "c\\" d"'],
        [GROUP, *literals("unit/test_traceback.c")],
        literals("unit/test_gpu_oom_text.c"),
        literals("unit/test_secrets.c"),
        literals("unit/test_symbols.c"),
        [variables, *literals("unit/test_sources.c", "unit/test_membership.c")],
        [line.replace(" ", "\n").encode() for line in launchers],
        documented_commands(),
    ]
    return [bytes([number]) + each for number, group in enumerate(groups) for each in group]


def http(_):
    documents = "analysis metrics stages stages/step hot_paths latency_breakdown run findings"
    documents += " tables heap profile marks stacks output heat series spans lanes reset"
    queries = ["", "?from=1&to=9.5&points=20", "?at=3&limit=2&q=lo%73s", "?ids=memory,cpu,3,4"]
    for path in ["/", "/metrics", "/api", *(f"/api/{name}" for name in documents.split())]:
        for query in queries:
            method = "POST" if "reset" in path else "GET"
            head = f"{method} {path}{query} HTTP/1.1\r\nHost: localhost:9753\r\n"
            yield (
                bytes([rng.randrange(256)]) + f"{head}Authorization: Bearer secret\r\n\r\n".encode()
            )
    yield from (b"\0" + each for each in literals("unit/test_http.c"))


def rings(_):
    tick, records, note, operations, scribble, exception, output, handover = (
        bytes([n]) for n in range(8)
    )

    def record(kind, scope=0, begin=0, end=0, depth=0, flags=0):
        return struct.pack("<QQQIHBB", begin, end, 0, scope, depth, kind, flags)

    def put(area, layout, *values):
        return scribble + struct.pack(f"<BH{layout}", area, 0, *values)

    def kernels(*numbers, name=b""):
        return note + record(11, 2) + struct.pack(f"<{len(numbers)}I", *numbers) + name

    def allocator(kind, *numbers, frames=0, texts=b""):
        report = struct.pack("<HHI16q", kind, 0, frames, *numbers, *[0] * (16 - len(numbers)))
        return note + record(11, 1) + report + struct.pack("<HHI", 0, 1, 9) * frames + texts

    def operation(kind):
        return struct.pack("<3q4I3I4B", 900, 100, 2000, 1, 2, 1, 1, 1, 41, 7, kind, 0, 0, 1)

    scopes = [put(5, "24s", b"step\0train\0a.py\0f\0\0\0"), put(3, "11I", 2, 1, *[0] * 6, 16, 1, 2)]
    span = records + record(1, 2, 50, 900, depth=1) + record(1, 1, 2000)
    tables = [put(14, "12s", b"\0f\0a.py\0ab"), put(11, "8I", 1, 2, 2, 11, 0, 0, 3, 8)]
    tables += [put(12, "16x4I2IQ", 0, 7, 1, 3, 1, 0, 99), put(13, "8x4I", 0, 1, 1, 2)]
    sites = put(9, "56x4I5q4I5q", 1, 1, 0, 1, *[9 * MIB] * 5, 2, 0, 1, 0, *[MIB] * 5)
    heap = [*tables, sites, put(10, "2I3QI", 2, 1, 4096, MIB, MIB, 0)]
    place = {"frames": 1, "texts": b"f\0a.py\0"}
    plays = [
        [span, tick, put(4, "QI", 1, 1), put(7, "QI", 1, 2), put(6, "328xI", 1)],
        [records + record(6) + record(7, 0, 5, 9) + record(8, 0, 5, 9) + record(1, 1, 9)],
        [note + record(9) + b"KeyError", note + record(10) + b"sk\0v\0in\x001\0fx\x002.5\0", span],
        [records + record(4, 1), note + record(5) + b"saved", note + record(3, 42) + b"loader"],
        [note + record(11, 3) + struct.pack("<2I", 1, 4), records + record(2), span],
        [
            kernels(1, 0, 130000),
            kernels(2, *([0] * 16), name=b"H100"),
            kernels(3, 1, name=b"gemm"),
            kernels(4, 1, 1, 256, 1, 1, 32, 0, 0, 2097156, 131136),
            kernels(6, 0, 1, 0, 1, 0, 1, 0),
            operations + b"".join(map(operation, range(1, 6))),
        ],
        [
            allocator(3, MIB, texts=b"cuda\x00native\x00\x00GPU-1\x00H100\x00pci\x00"),
            allocator(0, *([9] * 9)),
            allocator(1, *([9] * 9), 1, 0, 1, 9, 9, **place),
            allocator(4, 1, 9, 2, texts=b"f32\x00"),
            allocator(5, 1, 9, 0, texts=b"\x00"),
            allocator(6, 1, 9, 1, **place),
            allocator(7, 1, 1, 1),
            allocator(8, 1, 9, 9),
            allocator(2),
        ],
        [*heap, put(8, "2Q3I4xI4x2q", 1, 0, 2, 1, 1, 1, 0, MIB), tick, tick + b"\x20"],
        [*heap, put(8, "2Q3I28x5I", 1, 0, 2, 1, 0, 11, 1, 41, 0, 2), tick],
        [put(1, "9s", b"python\0a"), put(2, "8s", b"RANK=1"), put(0, "2IQ", 0, 7, 5)],
        [handover + b"\2\x0c", handover + b"\4\1"],
        *([exception + b"\1" + each] for each in literals("unit/test_traceback.c")),
        *([output + each, tick, output + b"\n"] for each in literals("unit/test_output_log.c")),
    ]
    return [bytes([rng.choice([0, 2])]) + DIVIDER.join(scopes + play + [tick]) for play in plays]


MAKERS = (recording, pack, stormlog, gpufl, moose, snapshot, rings, text, http, remote)
TARGETS = {maker.__name__: maker for maker in MAKERS}


def make(target, made):
    inputs = sorted({each for each in TARGETS[target](made) if len(each) <= LARGEST})
    if len(inputs) <= MOST or target == "text":
        return inputs
    # Each that has a word which no smaller one has, and then some others.
    chosen, seen = set(), set()
    for each in sorted(inputs, key=len):
        if words := set(re.findall(rb"\b[a-z_]{5,}\b", each)) - seen:
            chosen.add(each)
            seen |= words
    return sorted(chosen | set(rng.sample(inputs, max(MOST - len(chosen), 0))))
