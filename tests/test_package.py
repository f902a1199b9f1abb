"""The package as a whole: its layers, its wheel, and the commands in its docs."""

import ast
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from mmfloat.cli import build_parser
from tests.helpers import QUICK, ROOT, slow

LAYERS = ["cli", "review", "survey", "transport", "reports", "studies", "engine", "inference", "evaluation"]
LAYERS += ["datasets", "models", "geo", "media", "ops", "upstream"]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_imports_point_down():
    def layer(parts):
        return LAYERS.index(parts[1]) if len(parts) > 1 and parts[1] in LAYERS else len(LAYERS)

    upward, checked = [], 0
    for path in ROOT.glob("mmfloat/**/*.py"):
        own = path.relative_to(ROOT).with_suffix("").parts
        for node in (
            ast.walk(ast.parse(path.read_text(encoding="utf-8"))) if own[1] not in ("__init__", "__main__") else ()
        ):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
                if (name := (prefix + alias.name).split("."))[0] == "mmfloat":
                    checked += 1
                    upward += [(own, name)] * (layer(name) < layer(own))
    assert checked > 300 and not upward


def test_the_wheel_trains_by_name_serves_as_a_base_detects_and_surveys(scenes, tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(
        ROOT, source, ignore=shutil.ignore_patterns(".*", "work_dirs", "tests", "data", "*.egg-info", "build")
    )
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", "--no-build-isolation", "--no-index", source], check=True)
    subprocess.run([*pip, "install", "--no-deps", "--no-index", "--target", site, *tmp_path.glob("*.whl")], check=True)
    shutil.rmtree(source)
    Path("own.py").write_text("_base_ = 'mmfloat::mmfloat_n.py'\nmodel = dict(backbone=dict(depths=[0, 1, 1, 1]))\n")
    commands = [
        ["train", "mmfloat_n", "--data", str(scenes), *QUICK],
        ["train", "own.py", "--data", str(scenes), *QUICK],
        ["detect", str(scenes / "val")],
        ["survey", str(scenes / "val")],
        ["count", str(scenes / "val"), "--interval", "0.2"],
    ]
    code = f"""
import mmfloat.cli, mmfloat.upstream.configs
assert mmfloat.upstream.configs.CONFIG_ROOT.is_relative_to({str(site)!r})
assert not any(map(mmfloat.cli.main, {commands!r}))
"""
    subprocess.run([sys.executable, "-c", code], env=os.environ | {"PYTHONPATH": str(site)}, check=True)
    assert (site / "mmfloat/reports/assets/leaflet/LICENSE").exists() and Path("work_dirs/survey/report.html").exists()
    pages = {path.relative_to(ROOT) for path in ROOT.glob("mmfloat/review/**/*") if "__pycache__" not in path.parts}
    assert len(pages) > 20 and all((site / path).exists() for path in pages)


def commands_in(page):
    """Those in shell blocks, but not the summaries of usage."""
    blocks = "".join(re.findall(r"```sh\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)).replace("\\\n", "")
    lines = [line for line in blocks.splitlines() if line.startswith("mmfloat ") and not re.search(r"[\[|]", line)]
    return [shlex.split(line, comments=True)[1:] for line in lines]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_and_options_exist(page):
    for command in commands_in(page):
        build_parser().parse_args(command)
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.MULTILINE) if anchor else []
        assert not anchor or anchor in [re.sub(r"[^\w-]", "", title.lower().replace(" ", "-")) for title in headings], (
            anchor
        )


@pytest.mark.parametrize(
    "page",
    [
        "README",
        "detection",
        "surveys",
        "tutorial_flight",
        "tutorial_bridge",
        "tutorial_review",
        *slow("tutorial_papers"),
    ],
)
def test_the_commands_that_a_page_shows_run(cli, scenes, page, monkeypatch):
    from waitress.server import BaseWSGIServer

    from tests.cli.test_detect import photo, video
    from tests.survey.test_command import drone_photo

    monkeypatch.setattr(BaseWSGIServer, "run", BaseWSGIServer.close)
    monkeypatch.setattr("webbrowser.open", print)
    monkeypatch.setattr("mmfloat.cli.demo.SCENES", {"train": 2, "val": 1})
    shutil.copytree(scenes, "my_labels")
    drone_photo("my_photos/a.jpg"), photo("photo.jpg"), video("clip.mp4")
    Path("poses.csv").write_text("image,yaw\na.jpg,10\n")
    commands = commands_in(ROOT / ("README.md" if page == "README" else f"docs/{page}.md"))
    assert len(commands) > 1
    for command in commands:
        if "--minutes" in command:  # cut short
            command = [*command[: command.index("--minutes")], *QUICK]
        cli(*command)


def test_hooks_name_the_runners_type_and_registered_parts_say_what_they_are():
    from mmengine import Registry
    from mmyolo import registry

    found = [
        each for kind in vars(registry).values() if isinstance(kind, Registry) for each in kind.module_dict.values()
    ]
    own = [each for each in found if each.__module__.startswith("mmfloat.")]
    assert len(own) > 50 and not [each for each in own if not (each.__doc__ or "").strip().endswith(".")]
    methods = [
        method for each in own if each.__module__.startswith("mmfloat.engine.hooks") for method in vars(each).values()
    ]
    hints = [hint for method in methods if (hint := getattr(method, "__annotations__", {}).get("runner"))]
    assert len(hints) > 20 and set(hints) == {"FloatRunner"}
