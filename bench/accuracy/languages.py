"""How each language keeps, drops and misuses memory. `@` starts a line that a finding may name.

In these templates $store is a container's name, $bytes a size and $count a number of entries.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Keeper:
    """One way to add about $bytes of touched memory to a container, as one entry."""

    name: str
    keep: str
    declare: str
    trim: str  # drops the oldest entries, down to $count
    most_bytes: int = 1 << 40  # of one call, beyond which it is too slow


@dataclass(frozen=True)
class Language:
    suffix: str
    keepers: tuple[Keeper, ...]
    function: str  # $name and $body; the body sees `step`
    when: str  # $condition and $body
    call: str
    reserve: str  # $bytes that are never touched, in $store
    read_file: str  # $bytes of the file "data", on from the last call
    touch_mapping: str  # likewise, through a mapping that stays
    write_file: str
    compute: str  # for $seconds
    serve: str  # waits for a connection that never comes
    thin_out: str  # makes $count blocks of $bytes, then frees all but one in $every
    descriptor_leaks: tuple[str, ...]
    shared_leaks: tuple[str, ...]
    crashes: tuple[str, ...]
    deadlocks: tuple[str, ...]


def c_keeper(name: str, allocate: str, size: str, release: str = "free_block") -> Keeper:
    keep = f"""\
for (size_t done = 0, size = {size}; done < $bytes; done += size) {{
    @{allocate}
    hold(&$store, block, size, done == 0);
}}"""
    return Keeper(name, keep, "static struct store $store;", f"trim(&$store, $count, {release});")


C_KEEPERS = (
    c_keeper("small malloc", "void *block = malloc(size);", "96"),
    c_keeper("malloc", "void *block = malloc(size);", "5000"),
    c_keeper("calloc", "void *block = calloc(1, size);", "$bytes"),
    c_keeper("memalign", "void *block; if (posix_memalign(&block, 64, size)) abort();", "$bytes"),
    c_keeper(
        "mmap",
        "void *block = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);",
        "$bytes",
        "unmap_block",
    ),
)


def cpp_keeper(name: str, entry: str, keep: str) -> Keeper:
    return Keeper(
        name,
        keep,
        f"static std::deque<{entry}> $store;",
        "while ($store.size() > $count) $store.pop_front();",
    )


CPP_KEEPERS = (
    cpp_keeper("vector", "std::vector<double>", "@$store.emplace_back($bytes / 8, 1.0);"),
    cpp_keeper(
        "make_unique",
        "std::unique_ptr<char[]>",
        "@auto block = std::make_unique<char[]>($bytes);\n"
        "memset(block.get(), 1, $bytes);\n$store.push_back(std::move(block));",
    ),
    cpp_keeper(
        "map",
        "std::map<int, std::string>",
        "$store.emplace_back();\nfor (int i = 0; i < $bytes / 300; i++)\n"
        "    @$store.back()[i] = std::string(200, 'x');",
    ),
    cpp_keeper(
        "make_shared",
        "std::list<std::shared_ptr<std::array<long, 60>>>",
        "$store.emplace_back();\nfor (int i = 0; i < $bytes / 560; i++)\n"
        "    @$store.back().push_back(std::make_shared<std::array<long, 60>>());",
    ),
)


def c_family(suffix: str, keepers: tuple[Keeper, ...], crashes: tuple[str, ...]) -> Language:
    return Language(
        suffix=suffix,
        keepers=keepers,
        function="static void $name(long step)\n{\n    (void)step;\n    $body\n}",
        when="if ($condition) {\n    $body\n}",
        call="$name(step);",
        reserve="static void *volatile $store;\n$store = malloc($bytes);",
        read_file="read_file($bytes);",
        touch_mapping="touch_mapping($bytes);",
        write_file="write_file($bytes);",
        compute="compute($seconds);",
        serve="serve();",
        thin_out="""\
static void *volatile blocks[$count];
for (int i = 0; i < $count; i++)
    @blocks[i] = memset(malloc($bytes), 1, $bytes);
for (int i = 0; i < $count; i++)
    if (i % $every)
        free(blocks[i]);""",
        descriptor_leaks=(
            '@if (open("data", O_RDONLY) < 0) { perror("data"); exit(1); }',
            '@if (socket(AF_UNIX, SOCK_STREAM, 0) < 0) { perror("socket"); exit(1); }',
        ),
        shared_leaks=(
            "@void *shared = mmap(NULL, $bytes, PROT_WRITE, MAP_SHARED | MAP_ANON, -1, 0);\n"
            "memset(shared, 1, $bytes);",
        ),
        crashes=(
            "volatile int *volatile nowhere = NULL;\n@*nowhere = 1;",
            "@assert(step < 0);",
            "char *volatile nowhere = NULL;\n@memset(nowhere, 1, (size_t)step + 4096);\nusleep(1);",
            *crashes,
        ),
        deadlocks=(
            "static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;\n"
            "pthread_mutex_lock(&lock);\n@pthread_mutex_lock(&lock);\npthread_mutex_unlock(&lock);",
            "int ends[2];\nif (pipe(ends)) abort();\nstatic char text[1 << 20];\n"
            "@if (write(ends[1], text, sizeof text) < 0) abort();",
        ),
    )


C = c_family(".c", C_KEEPERS, ())
CPP = c_family(
    ".cpp",
    CPP_KEEPERS,
    ("std::vector<int> few(2);\n@few.at(step + 2) = 1;", '@throw std::runtime_error("bad mesh");'),
)


def python_keeper(name: str, entry: str, most_bytes: int = 1 << 40) -> Keeper:
    return Keeper(
        name,
        f"@$store.append({entry})",
        "$store = collections.deque()",
        "while len($store) > $count: $store.popleft()",
        most_bytes,
    )


SLOW = 2 << 20
PYTHON_KEEPERS = (
    python_keeper("bytes", "b'x' * $bytes"),
    python_keeper("strings", "[f'{i:>40}' for i in range($bytes // 104)]", SLOW),
    python_keeper("dicts", "[{'id': i, 'loss': i / 3} for i in range($bytes // 260)]", SLOW),
    python_keeper("json", "json.loads('[' + '[1.5, 2.5],' * ($bytes // 150) + '0]')", SLOW),
    python_keeper("floats", "[i / 7 for i in range($bytes // 40)]", SLOW // 2),
)
NUMPY_KEEPERS = (
    python_keeper("ones", "np.ones($bytes // 8)"),
    python_keeper("arithmetic", "np.arange($bytes // 8, dtype=float) * 0.5 + step"),
    python_keeper("views", "np.full($bytes // 8, 2.0)[:4]"),
    python_keeper("small arrays", "[np.ones(100) for _ in range($bytes // 930)]", SLOW),
)
TORCH_KEEPERS = (
    python_keeper("tensors", "torch.ones($bytes // 4)"),
    python_keeper("graphs", "(torch.ones($bytes // 4) * weight).sum()"),
    python_keeper("arrays", "np.ones($bytes // 8)"),
)


def python_family(keepers: tuple[Keeper, ...]) -> Language:
    return Language(
        suffix=".py",
        keepers=keepers,
        function="def $name(step):\n    $body\n",
        when="if $condition:\n    $body",
        call="$name(step)",
        reserve="global $store\n$store = bytes($bytes)",
        read_file="read_file($bytes)",
        touch_mapping="""\
data, at = mapping_and_offset($bytes)
@data[at:at + $bytes:4096]""",
        write_file="write_file($bytes)",
        compute="compute($seconds)",
        serve="serve()",
        thin_out="""\
global survivors
@blocks = [b'x' * ($bytes + i % 2) for i in range($count)]
survivors = blocks[::$every]""",
        descriptor_leaks=("@os.open('data', os.O_RDONLY)", "@opened.append(socket.socket())"),
        shared_leaks=("@opened.append(mmap.mmap(-1, $bytes))\nopened[-1].write(b'x' * $bytes)",),
        crashes=(
            "@{'loss': 1}['accuracy']",
            "@json.loads('{broken')",
            "@ctypes.string_at(8)",
            "@raise ValueError(f'loss is nan at step {step}')",
        ),
        deadlocks=(
            "lock = threading.Lock()\nlock.acquire()\n@lock.acquire()",
            "@queue.Queue().get()",
            "ends = os.pipe()\n@os.write(ends[1], bytes(1 << 20))",
        ),
    )


PYTHON = python_family(PYTHON_KEEPERS)
NUMPY = python_family(NUMPY_KEEPERS)
TORCH = python_family(TORCH_KEEPERS)
