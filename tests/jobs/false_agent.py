"""A remote shell whose agent misbehaves in the way that its host's name says."""

import contextlib
import glob
import itertools
import os
import re
import struct
import sys
import time
import zlib

HELLO, PARCEL, PING, STORED = 1, 3, 4, 17
HEAD, DEFINITIONS = 1, 2
host = sys.argv[1]
sequence = itertools.count()


def send(kind, payload):
    body = struct.pack("<BBH", kind, next(sequence) % 256, len(payload)) + payload
    os.write(1, b"\xf1\x01DL" + struct.pack("<I", zlib.crc32(body)) + body)


def commit(block_kind):
    """Of batch 1, with one block of 100 bytes: a record of an unknown type."""
    return bytes([0, 1, 2, 0, block_kind, 0, 0, 0, 100, 99, 98]) + bytes(98)


if host not in ("mute", "deaf"):
    send(HELLO, bytes([9 if host == "old" else 1]) + f"../../{host}\0boot\0".encode())
    os.read(0, 4096)
if host == "gap":
    next(sequence)
    send(PING, b"\0")
elif host == "nonsense":
    send(PARCEL, b"\xff" * 50)
elif host == "head-block":
    send(PARCEL, commit(HEAD))
elif host == "bloat":
    for _ in range(200):
        send(PARCEL, commit(DEFINITIONS))
    send(PING, b"\x54echo")
    while b"\xf1\x01DL" not in (heard := os.read(0, 65536)) or b"\0\x54" not in heard:
        assert heard
        send(PING, b"\x54echo")  # one is not answered while refusals fill the link
elif host == "pings":  # as after a stall: their answers must not crowd out a fold's receipt
    for _ in range(1000):
        send(PING, b"\0")
    send(PARCEL, b"\1" + commit(DEFINITIONS)[1:])
    while not glob.glob("*.flood/*/pings*.seg"):
        time.sleep(0.01)
    heard = b""
    while not re.search(b"\xf1\x01DL....%c" % STORED, heard, re.DOTALL):
        heard += os.read(0, 65536)
open(f"done-{host}", "w").close()
if host in ("deaf", "bloat", "pings"):
    sys.exit(78 if host == "deaf" else 1)
with contextlib.suppress(OSError):
    while os.read(0, 4096):
        pass
