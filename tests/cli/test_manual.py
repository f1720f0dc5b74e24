"""The manual keeps up with the program and the Makefile, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "doc").rglob("*.md"))]


def prose_of(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.fixture(scope="module")
def options_by_command(heapscope):
    def options_of(command):
        listed = heapscope.run(command, "--help").stdout.partition("Options:")[2].partition("Examples:")[0]
        return set(re.findall(r"^  (?:-\w,|   ) --([a-z-]+)", listed, re.MULTILINE)) - {"help"}

    commands = re.findall(r"^  ([a-z-]+) ", heapscope.run("--help").stdout, re.MULTILINE)
    return {command: options_of(command) for command in commands}


@pytest.mark.parametrize(
    ("name", "command_pattern", "option_pattern"),
    [
        ("commands.md", r"^\| `([a-z][a-z-]+)", r"^\| (?:`-\w`, )?`--([a-z-]+)[^|]*\| ([a-z, ]+) \|"),
        ("heapscope.1", r'^\.TP\n(?:\.BI? "?|\\fB)([a-z][a-z-]+)', r"^\.B.* --([a-z-]+).*\n\(([a-z, ]+)\)$"),
    ],
)
def test_the_reference_has_each_command_and_option(options_by_command, name, command_pattern, option_pattern):
    text = (ROOT / "doc" / name).read_text().replace("\\-", "-")
    documented = {command: set() for command in re.findall(command_pattern, text, re.MULTILINE)}
    for option, commands in re.findall(option_pattern, text, re.MULTILINE):
        for command in commands.split(", "):
            documented[command].add(option)
    assert documented == options_by_command


def test_each_make_target_is_described():
    rules = "".join(
        path.read_text()
        for folder in ("src", "tests", "tools")
        for path in ROOT.glob(f"{folder}/**/Makefile.inc")
    )
    targets = set(" ".join(re.findall(r"^\.PHONY:(.*)", rules, re.MULTILINE)).split())
    described = set(re.findall(r"`make ([a-z-]+)`", (ROOT / "doc/contributing/development.md").read_text()))
    assert targets - {"fuzz-programs"} == described - {"check", "distcheck"}


def test_each_link_leads_somewhere():
    broken = []
    for page in PAGES:
        for link in re.findall(r"\]\(([^):\s]+)\)", prose_of(page)):
            name, _, anchor = link.partition("#")
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{page.name}: {link}")
    assert broken == []
