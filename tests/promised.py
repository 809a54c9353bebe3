"""What floodline promises to keep, as it is now. docs/compatibility.md explains the commands:

.venv/bin/python tests/promised.py {surface | analysis | contents}
"""

import inspect
import json
import lzma
import math
import re
import sys
import tempfile
from pathlib import Path

from device_support import build_dumper
from serving import serving
from support import FLOODLINE, PACKAGE_PATH, ROOT, succeed

KEPT = ROOT / "tests" / "promises"
SURFACE = KEPT / "surface.txt"
VERSIONS = sorted(path.name.removesuffix(".tar.gz") for path in KEPT.glob("version-*.tar.gz"))
COARSE = 10**12  # a resolution that any summary has
FREE_TEXT = {"summary", "advice", "notes"}  # sentences, which may be reworded
UNLISTED_ROUTES = ["/", "/metrics", "/api", "/api/stages/data", "/api/stage_stats"]


def unpack(version, folder):
    succeed(["tar", "-xf", KEPT / f"{version}.tar.gz", "-C", folder])
    return Path(folder) / "job.flood"


def analysis_of(recording):
    return json.loads(
        succeed([FLOODLINE, "analyze", recording.name, "--json"], cwd=recording.parent)
    )


def contents_of(recording, dumper):
    """Grouped by kind and track, within which the reader promises an order."""
    groups = {}
    for view, more in [("full", []), ("summarised", [COARSE])]:
        for item in json.loads(succeed([dumper, recording, *more])):
            what, name = next(iter(item.items()))
            group = f"{view} {what} {name} {item.get('of')}.{item.get('id')}"
            groups.setdefault(group, []).append(item)
    return groups


def is_same(kept, now):
    # Another CPU or libm may round differently.
    close = type(kept) is type(now) is float and math.isclose(kept, now)
    return close or (type(kept), kept) == (type(now), now)


def losses(kept, now, path="", free=()):
    """Where `now` lacks or differs from `kept`. It may have more keys, and more findings."""
    if isinstance(kept, dict) and isinstance(now, dict):
        for key, value in kept.items():
            if key not in now:
                yield f"{path}.{key} is gone"
            elif key not in free or type(value) is not type(now[key]):
                yield from losses(value, now[key], f"{path}.{key}", free)
    elif isinstance(kept, list) and isinstance(now, list):
        if path == ".findings":
            now = [found for found in now if found["kind"] in {old["kind"] for old in kept}]
        if len(kept) != len(now):
            yield f"{path} had {len(kept)} items, and has {len(now)}"
        for i, pair in enumerate(zip(kept, now, strict=False)):
            yield from losses(*pair, f"{path}[{i}]", free)
    elif not is_same(kept, now):
        yield f"{path} was {kept!r}, and is {now!r}"


def c_surface():
    library = FLOODLINE.parent / "libfloodline.so"
    yield "soname " + re.search(r"soname: \[(.*)\]", succeed(["readelf", "-d", library]))[1]
    for line in succeed(["nm", "-D", "--defined-only", library]).splitlines():
        if line.split()[1] != "A":
            yield "symbol " + line.split()[2].replace("@@", "@")
    header = re.sub(r"/\*.*?\*/", "", (ROOT / "include/floodline.h").read_text(), flags=re.S)
    declared = r"^FLOODLINE_API (?:FLOODLINE_DIRECT_ )?([^;]*);|^(struct floodline_site \{.*?\})"
    for match in re.finditer(declared, header, re.M | re.S):
        yield "c " + " ".join((match[1] or match[2]).split())
    for macro in re.findall(r"^#(?:define|ifdef) (FLOODLINE_\w*[A-Z])\b(?:\(|$)", header, re.M):
        if macro != "FLOODLINE_H":
            yield f"c {macro}"


def parameters_of(name, function):
    """A line for each, so that an optional one may be added."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return
    needed = 0
    for place, one in enumerate(parameters):
        plain = one.default is None or type(one.default) in (bool, int, float, str)
        default = "" if one.default is one.empty else f"={one.default!r}" if plain else "=..."
        needed += not default and one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)
        if one.kind in (one.POSITIONAL_ONLY, one.POSITIONAL_OR_KEYWORD):
            yield f"python {name} argument {place}{default}"
        if one.kind in (one.POSITIONAL_OR_KEYWORD, one.KEYWORD_ONLY):
            yield f"python {name} keyword {one.name}{default}"
        if one.kind in (one.VAR_POSITIONAL, one.VAR_KEYWORD):
            yield f"python {name} {one.kind.description}"
    yield f"python {name} needs {needed}"


def names_in(name, thing):
    yield f"python {name}"
    members = []
    if inspect.ismodule(thing):
        members = thing.__all__
    elif inspect.isclass(thing):
        members = [member for member in dir(thing) if not member.startswith("_")]
    if inspect.isroutine(thing) or (inspect.isclass(thing) and name.startswith("floodline.")):
        yield from parameters_of(name, thing)
    for member in members:
        find = getattr if inspect.ismodule(thing) else inspect.getattr_static
        found = find(thing, member)
        yield from names_in(f"{name}.{member}", getattr(found, "__func__", found))


def print_python_surface():
    sys.path.insert(0, str(PACKAGE_PATH))
    import floodline
    from floodline._load import Run

    print(*names_in("floodline", floodline), *names_in("load()", Run), sep="\n")


def command_surface():
    overview = succeed([FLOODLINE, "--help"])
    for command in ["", *re.findall(r"^  ([a-z-]+)  +[A-Z]", overview, re.M)]:
        words = f"floodline {command}".strip()
        yield f"command {words}"
        text = succeed([FLOODLINE, *command.split(), "--help"])
        for letter, name, value in re.findall(r"^  (?:(-\w),|   ) (--[\w-]+)( \S)?", text, re.M):
            for spelling in filter(None, [letter, name]):
                yield f"command {words} {spelling}{' VALUE' if value else ''}"
    script = succeed([FLOODLINE, "completion", "bash"])
    for option, choices in re.findall(r"'([\w-]+ --[\w-]+)'.*words=\((.*)\)", script):
        for choice in re.split(r"(?<!\\) ", choices):
            yield f"command floodline {option}={choice}"


def route_surface(recording):
    with serving("serve", recording) as server:
        index = server.json("/api")
        for route in [*UNLISTED_ROUTES, *index["get"]]:
            if server.ask(route).status in (200, 400):  # some need a parameter
                yield f"route GET {route}"
        yield from (f"route POST {route}" for route in index["post"])


def keys_in(value, path="analyze "):
    if isinstance(value, dict):
        for key, inner in value.items():
            yield f"{path}.{key}"
            yield from keys_in(inner, f"{path}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield from keys_in(item, f"{path}[]")


def surface_of(recording):
    python = succeed([sys.executable, __file__, "python"]).splitlines()
    keys = keys_in(analysis_of(recording))
    return {*c_surface(), *python, *command_surface(), *route_surface(recording), *keys}


def keep(what, version, folder):
    recording = unpack(version, folder)
    if what == "surface":
        listed = SURFACE.read_text().splitlines()
        SURFACE.write_text("\n".join(sorted({*listed, *surface_of(recording)})) + "\n")
    elif what == "analysis":
        text = json.dumps(analysis_of(recording), indent=0, ensure_ascii=False)
        (KEPT / f"{version}.analysis.json").write_text(text + "\n")
    elif not (path := KEPT / f"{version}.contents.json.xz").exists():
        contents = contents_of(recording, build_dumper(Path(folder)))
        path.write_bytes(lzma.compress(json.dumps(contents).encode()))


if __name__ == "__main__":
    if sys.argv[1:] == ["python"]:
        print_python_surface()
    elif sys.argv[1:] in (["surface"], ["analysis"], ["contents"]):
        for version in VERSIONS:
            with tempfile.TemporaryDirectory() as folder:
                keep(sys.argv[1], version, folder)
    else:
        sys.exit(__doc__)
