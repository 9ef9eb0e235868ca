"""The docs' examples run, and their links lead somewhere."""

import re
import shlex
import shutil
from pathlib import Path

ROOT = Path(__file__).parents[1]


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs/usage.md").read_text(), re.DOTALL)


def test_the_python_examples_run(job, monkeypatch):
    monkeypatch.chdir(job.folder)
    for block in blocks("python"):
        exec(block, {})
    assert job.predictions().keys() == job.truth.keys()


def test_the_commands_run(job, command, monkeypatch):
    monkeypatch.chdir(job.folder)
    for source, name in [(job.photos, "PHOTOS"), (job.photos, "NEW_PHOTOS"), (job.examples, "EXAMPLES")]:
        shutil.copytree(source, name, dirs_exist_ok=True)
    assert [command(*shlex.split(block)[1:])[0] for block in blocks("sh")] == [0, 0, 0]


def test_links_lead_to_files():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), (page, target)
