"""Prints each link of the manual that leads nowhere, each page that the sources name and that does not exist, and each
page that the README's index leaves out.

Usage: manual.py ROOT
"""

import re
import sys
from pathlib import Path

SOURCES = ["batch", "examples", "jobs", "packaging", "runtimes", "store", "tests"]
PAGE_NAMED = re.compile(r"(?<![\w.])docs/([\w/-]+\.md)|([\w-]+\.md) in the manual")


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.S | re.M)


def anchors(page):
    titles = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def links(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        yield link, (page.parent / path).resolve() if path else page, anchor


def problems(root):
    index, pages = root / "README.md", sorted(root.glob("docs/**/*.md"))
    for page in [index, *root.glob("CHANGELOG.md"), *pages]:
        for link, target, anchor in links(page):
            if not target.exists() or (anchor and anchor not in anchors(target)):
                yield f"{page.relative_to(root)}: {link} leads nowhere"
    for page in set(pages) - {target for _, target, _ in links(index)}:
        yield f"README.md does not list {page.relative_to(root)}"
    for file in (file for folder in SOURCES for file in (root / folder).rglob("*")):
        if file.is_file() and "node_modules" not in file.parts:
            for names in PAGE_NAMED.findall(file.read_text("latin-1")):
                if not (root / "docs" / "".join(names)).exists():
                    yield f"{file.relative_to(root)}: there is no page {''.join(names)}"


for problem in problems(Path(sys.argv[1]).resolve()):
    print(problem)
