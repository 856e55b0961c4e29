"""Packaging that pyproject.toml cannot express: the top-level configs and weights ship inside the package."""

from setuptools import find_packages, setup

setup(
    packages=[*find_packages(include=["mmwsod", "mmwsod.*"]), "mmwsod.configs", "mmwsod.weights"],
    package_dir={"mmwsod.configs": "configs", "mmwsod.weights": "weights"},
    package_data={
        "mmwsod": ["py.typed"],
        "mmwsod.visualization": ["*.html"],
        "mmwsod.configs": ["**/*.py", "**/*.md", "**/*.yml"],
        "mmwsod.weights": ["README.md", "*/*"],
    },
    include_package_data=False,
)
