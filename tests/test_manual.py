"""The manual names only what exists: pages, headings, files, options and keys."""

import re

from support import FLOODLINE, ROOT, succeed

PAGES = {path: path.read_text() for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
FOLDERS = ["src", "python", "include", "tests", "bench", "examples", "scripts", "cmake"]
FILES = [
    path
    for folder in FOLDERS
    for path in (ROOT / folder).rglob("*")
    if path.is_file() and "__pycache__" not in path.parts
] + [ROOT / "CMakeLists.txt", ROOT / "Makefile"]
# fmt: off
OF_OTHER_TOOLS = [
    "analysis_availability", "cleanenv", "containall", "fully_shard", "host_segments",
    "host_traces", "manylinux_2_28", "perf_metric_event", "summarize_kernels", "summarize_scopes",
    "synchronization_event", "tcp_diag",
]
# fmt: on


def found(pattern):
    return [
        (page, match)
        for page, text in PAGES.items()
        for match in re.findall(pattern, text, re.MULTILINE)
    ]


def anchors(page):
    prose = re.sub(r"```.*?```", "", PAGES[page], flags=re.DOTALL)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def leads_somewhere(page, link):
    name, _, anchor = link.partition("#")
    target = (page.parent / name).resolve() if name else page
    return target.exists() and (not anchor or anchor in anchors(target))


def test_links_lead_somewhere():
    links = found(r"\]\((?!https:)([^)]+)\)")
    assert [(page.name, link) for page, link in links if not leads_somewhere(page, link)] == []


def test_the_index_has_every_page():
    index = ROOT / "docs" / "README.md"
    pages = [page.name for page in PAGES if page.name != index.name]
    assert [name for name in pages if f"]({name})" not in PAGES[index]] == []


def test_named_files_exist():
    paths = found(rf"(?<![\w/.-])(?:{'|'.join(FOLDERS)})/[\w/.*-]*[\w*]")
    patterns = [(page.name, path.replace("NAME", "*")) for page, path in paths]
    assert [(page, path) for page, path in patterns if not any(ROOT.glob(path))] == []
    names = {path.name for path in FILES}
    sources = found(r"`([\w]+\.(?:c|js))`")
    assert [(page.name, name) for page, name in sources if name not in names] == []


def test_examples_use_the_options_of_their_command():
    overview = succeed([FLOODLINE, "--help"])
    commands = re.findall(r"^  ([a-z-]+)  +[A-Z]", overview, re.MULTILINE)
    options = {
        command: set(re.findall(r"--[\w-]+", succeed([FLOODLINE, "help", command])))
        for command in commands
    }
    options["attach"].add("--setting-fd")  # for floodline.start() alone
    unknown = []
    for page, (command, rest) in found(rf"floodline ({'|'.join(commands)}) ([^`\n]*)"):
        own = re.split(r"(?:^| )(?:--|\S+\.py|\|) ", rest)[0]
        used = re.findall(r"--[\w-]+", own)
        unknown += [(page.name, command, word) for word in used if word not in options[command]]
    assert unknown == []


def test_named_options_and_keys_are_in_the_source():
    words = set(OF_OTHER_TOOLS)
    for path in FILES:
        words.update(re.findall(r"[a-z0-9][a-z0-9_-]*", path.read_text(errors="replace")))
    words.update([part for word in words for part in word.split("-")])
    names = found(r"`(?:--([a-z][\w-]+)[^`\n]*|([a-z0-9]+_[a-z0-9_]+)(?:\[\])?)`")
    named = {(page.name, option or key) for page, (option, key) in names}
    assert [(page, name) for page, name in sorted(named) if name not in words] == []
