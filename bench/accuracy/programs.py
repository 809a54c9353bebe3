"""The programs that jobs are made from. Each calls `common` in every worker at every step, and
`special` too in the one whose pid it adds to the file "culprits"."""

from dataclasses import dataclass

from accuracy.languages import CPP, NUMPY, PYTHON, TORCH, C, Language

C_HELPERS = """\
#include <assert.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

struct block { struct block *next; size_t size; int first; };
struct store { struct block *oldest, *newest; long count; };

static void hold(struct store *store, void *memory, size_t size, int first)
{
    struct block *block = (struct block *)memset(memory, 1, size);
    block->next = NULL, block->size = size, block->first = first;
    *(store->oldest ? &store->newest->next : &store->oldest) = block;
    store->newest = block;
    store->count += first;
}
static void free_block(struct block *block) { free(block); }
static void unmap_block(struct block *block) { munmap(block, block->size); }
static void trim(struct store *store, long count, void (*release)(struct block *))
{
    while (store->oldest && (store->count > count || !store->oldest->first)) {
        struct block *block = store->oldest;
        store->oldest = block->next;
        store->count -= block->first;
        release(block);
    }
}
static void read_file(size_t bytes)
{
    static char buffer[1 << 16];
    static int file;
    file = file ? file : open("data", O_RDONLY);
    for (size_t done = 0; done < bytes; done += sizeof buffer)
        if (read(file, buffer, sizeof buffer) <= 0)
            lseek(file, 0, SEEK_SET);
}
static void touch_mapping(size_t bytes)
{
    static volatile char *mapping;
    static size_t size, at;
    if (!mapping) {
        int file = open("data", O_RDONLY);
        size = lseek(file, 0, SEEK_END);
        mapping = (char *)mmap(NULL, size, PROT_READ, MAP_SHARED, file, 0);
    }
    for (size_t done = 0; done < bytes; done += 4096)
        (void)mapping[at = (at + 4096) % size];
}
static void write_file(size_t bytes)
{
    static char buffer[1 << 16];
    FILE *file = fopen("checkpoint", "w");
    for (size_t done = 0; done < bytes; done += sizeof buffer, usleep(5000))
        fwrite(buffer, 1, sizeof buffer, file);
    fclose(file);
}
static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}
static void compute(double seconds) { for (double end = now() + seconds; now() < end;) {} }
static void serve(void)
{
    struct sockaddr_un address = { AF_UNIX, "socket" };
    int server = socket(AF_UNIX, SOCK_STREAM, 0);
    if (!bind(server, (struct sockaddr *)&address, sizeof address) && !listen(server, 1))
        accept(server, NULL, NULL);
}
static void own_up(void)
{
    FILE *file = fopen("culprits", "a");
    fprintf(file, "%d\\n", getpid());
    fclose(file);
}
"""

C_LOOP = """\
$definitions

static void work(void)
{
    own_up();
    for (long step = 0; step < $steps; step++) {
        common(step);
        special(step);
        if ($print_every && step % ($print_every + !$print_every) == 0)
            printf("step %ld\\n", step), fflush(stdout);
        usleep($pause * 1e6);
    }
    finish(0);
}
"""

C_PROGRAM = C_HELPERS + C_LOOP + "int main(void) { work(); $end; }\n"

CPP_HEADERS = "array atomic deque list map memory stdexcept string thread vector"
CPP_PROGRAM = (
    "".join(f"#include <{name}>\n" for name in CPP_HEADERS.split())
    + C_HELPERS
    + C_LOOP
    + """\
int main()
{
    std::atomic<bool> done(false);
    std::vector<std::thread> helpers;
    for (int i = 0; i < $workers; i++)
        helpers.emplace_back([&] {
            for (; !done; usleep(20000))
                std::vector<std::string> scratch(2000, std::string(100, 's'));
        });
    std::thread(work).join();
    $end;
    done = true;
    for (auto &helper : helpers)
        helper.join();
}
"""
)

PYTHON_HELPERS = """\
import collections, ctypes, json, mmap, multiprocessing, os, queue, socket, threading, time
$imports
opened = []
files = {}

def read_file(size):
    file = files.get('read') or files.setdefault('read', open('data', 'rb'))
    for _ in range(size >> 16):
        file.read(1 << 16) or file.seek(0)

def mapping_and_offset(size):
    if 'map' not in files:
        files['map'] = mmap.mmap(os.open('data', os.O_RDONLY), 0, prot=mmap.PROT_READ)
    data, at = files['map'], files.get('at', 0)
    files['at'] = (at + size) % len(data)
    return data, at

def write_file(size):
    with open('checkpoint', 'wb') as file:
        for _ in range(size >> 16):
            file.write(bytes(1 << 16))
            time.sleep(0.005)

def compute(seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        sum(range(1000))

def serve():
    server = socket.socket(socket.AF_UNIX)
    server.bind('socket')
    server.listen()
    server.accept()

def own_up():
    with open('culprits', 'a') as file:
        print(os.getpid(), file=file)

def report(step):
    if $print_every and step % max($print_every, 1) == 0:
        print('step', step, flush=True)
    time.sleep($pause)

$definitions
"""

PYTHON_LOOP = """\
def work(chosen):
    if chosen:
        own_up()
    for step in range($steps):
        common(step)
        if chosen:
            special(step)
        report(step)
    finish(0)
"""

PYTHON_PROGRAM = PYTHON_HELPERS + PYTHON_LOOP + "prepare(0)\nwork(True)\n$end\n"

WORKERS_PROGRAM = (
    PYTHON_HELPERS
    + PYTHON_LOOP
    + """\
if __name__ == '__main__':
    prepare(0)
    context = multiprocessing.get_context('$start_method')
    workers = [
        context.Process(target=work, args=($everyone or rank == $chosen,))
        for rank in range($workers)
    ]
    for worker in workers:
        worker.start()
    ended = multiprocessing.connection.wait([worker.sentinel for worker in workers])
    failed = [w for w in workers if w.sentinel in ended and (w.join() or w.exitcode)]
    for worker in workers:
        worker.terminate() if failed else worker.join()
    assert not failed, 'a worker failed'
    $end
"""
)

TRAINING_PROGRAM = (
    PYTHON_HELPERS
    + """\
weight = torch.ones(1, requires_grad=True)

class Samples(torch.utils.data.Dataset):
    def __len__(self):
        return $steps

    def __getitem__(self, step):
        if $everyone:
            if step < $workers:
                own_up()
            special(step)
        return torch.randn(32, 64)

prepare(0)
torch.set_num_threads(1)
model = torch.nn.Sequential(torch.nn.Linear(64, 128), torch.nn.ReLU(), torch.nn.Linear(128, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
loader = torch.utils.data.DataLoader(Samples(), num_workers=$workers)
if not $everyone:
    own_up()
for step, batch in enumerate(loader):
    optimizer.zero_grad()
    model(batch).square().mean().backward()
    optimizer.step()
    common(step)
    if not $everyone:
        special(step)
    report(step)
finish(0)
$end
"""
)


@dataclass(frozen=True)
class Runtime:
    name: str
    language: Language
    program: str
    imports: str = ""
    idle_mib: int = 0  # about what it holds before it does anything
    forks: bool = False


RUNTIMES = (
    Runtime("c", C, C_PROGRAM, idle_mib=2),
    Runtime("c++", CPP, CPP_PROGRAM, idle_mib=6),
    Runtime("python", PYTHON, PYTHON_PROGRAM, idle_mib=12),
    Runtime("numpy", NUMPY, PYTHON_PROGRAM, "import numpy as np", 25),
    Runtime("workers", PYTHON, WORKERS_PROGRAM, "import multiprocessing.connection", 60, True),
    Runtime("torch", TORCH, TRAINING_PROGRAM, "import numpy as np\nimport torch", 440, True),
)
