"""The manual's links lead somewhere, and the README lists every page."""

import re

from support.processes import REPOSITORY

DOCS = sorted(REPOSITORY.glob("docs/*.md"))
PAGES = [*REPOSITORY.glob("*.md"), *REPOSITORY.glob("examples/*/*.md"), *DOCS]


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def test_every_link_leads_to_a_file_and_a_heading():
    links = [
        (page, link) for page in PAGES for link in re.findall(r"\]\((?!http)(.+?)\)", prose(page))
    ]
    assert links
    assert not [(page.name, link) for page, link in links if not leads_somewhere(page, link)]


def test_the_readme_lists_every_page():
    index = (REPOSITORY / "README.md").read_text().partition("## Manual")[2]
    assert not [page.name for page in DOCS if f"(docs/{page.name})" not in index]
