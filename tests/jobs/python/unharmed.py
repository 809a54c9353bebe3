"""Does what the hooks in Python's allocator could break, and ends under busy daemon threads."""

import ctypes
import gc
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from ctypes import c_void_p as pointer


class Counted:
    alive = 0

    def __init__(self):
        Counted.alive += 1

    def __del__(self):
        Counted.alive -= 1


class Table(dict):
    pass


def every_object_dies_once():
    for size in range(8):
        for _ in range(300):
            numbered = {Counted(): Counted() for _ in range(size)}
            named = {f"key{i}": Counted() for i in range(size)}
            named.pop("key1", None)
            holder = Counted()
            vars(holder).update(named)
            rest = [Table(named), tuple(numbered), named.copy(), vars(holder), {}, ()]
    del numbered, named, holder, rest
    assert Counted.alive == 0


def deep_nests_die_without_recursion():
    nest = None
    for _ in range(10000):
        nest = [({"inner": nest},)]


def so_do_nests_of_a_c_type_that_inherits_its_deallocator():
    class Spec(ctypes.Structure):
        _fields_ = [("name", ctypes.c_char_p), ("numbers", ctypes.c_int * 3), ("slots", pointer)]

    tp_dealloc = 52
    slots = (pointer * 4)(tp_dealloc, pointer.from_address(id(list) + 48).value)
    spec = Spec(b"unharmed.Nest", slots=ctypes.addressof(slots))
    make = ctypes.PYFUNCTYPE(ctypes.py_object, pointer, ctypes.py_object)
    kind = make(("PyType_FromSpecWithBases", ctypes.pythonapi))(ctypes.addressof(spec), (list,))
    nest = None
    for _ in range(20000):
        nest = kind([nest])


def blocks_are_counted():
    gc.collect()
    before = sys.getallocatedblocks()
    texts = [bytearray(b"x" * 40) for _ in range(20000)]
    for text in texts:
        text += b"y" * 100
        del text[20:]
    assert all(text == b"x" * 20 for text in texts)
    assert abs(sys.getallocatedblocks() - before - 40000) < 20
    del texts, text
    assert abs(sys.getallocatedblocks() - before) < 20


def interpreters_run_side_by_side():
    import _interpreters as module

    failures = []

    def work():
        interpreter = module.create()
        failures.append(
            module.run_string(interpreter, "rows = [(str(i), [i]) for i in range(40000)]")
        )
        module.destroy(interpreter)

    threads = [threading.Thread(target=work) for _ in range(2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert failures == [None, None]


def allocate_without_the_gil(began, depth=100):
    if depth:
        allocate_without_the_gil(began, depth - 1)
    began.release()
    ctypes.CDLL(sys.argv[1]).allocate_for_ever()


grown = [bytes(400) for _ in range(25000)]
every_object_dies_once()
threading.stack_size(512 << 10)
for nests in (
    deep_nests_die_without_recursion,
    so_do_nests_of_a_c_type_that_inherits_its_deallocator,
):
    with ThreadPoolExecutor() as pool:
        pool.submit(nests).result()
threading.stack_size(0)
blocks_are_counted()
ctypes.CDLL(sys.argv[1]).allocate_with_a_deleted_state()
if sys.version_info >= (3, 13):
    interpreters_run_side_by_side()
started = threading.Semaphore(0)
for _ in range(2):
    threading.Thread(target=allocate_without_the_gil, args=[started], daemon=True).start()
for _ in range(2):
    started.acquire()
