from pathlib import Path

from setuptools import find_packages, setup

ROOT = Path(__file__).parent


def requirements(name: str) -> list[str]:
    lines = (ROOT / "requirements" / f"{name}.txt").read_text(encoding="utf-8").splitlines()
    return [line for line in lines if line and not line.startswith("#")]


# The configs live at the top of the checkout, as in every OpenMMLab project, and ship inside the package.
CONFIG_PACKAGES = sorted(
    {".".join(["mmfloat", *path.parent.relative_to(ROOT).parts]) for path in ROOT.glob("configs/**/*.py")}
)

setup(
    packages=find_packages(include=["mmfloat", "mmfloat.*"]) + CONFIG_PACKAGES,
    package_dir={"mmfloat": "mmfloat", "mmfloat.configs": "configs"},
    package_data={
        "mmfloat": ["weights/*.safetensors"],
        "mmfloat.survey": ["page/*"],
        "mmfloat.review": ["report.html", "page/*", "page/konva/*"],
        "mmfloat.transport": ["page/*"],
        "mmfloat.reports": ["assets/*", "assets/leaflet/*"],
    },
    install_requires=requirements("runtime"),
    extras_require={"optional": requirements("optional"), "tests": requirements("tests") + requirements("optional")},
)
