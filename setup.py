"""Packaging that pyproject.toml cannot express: the top-level configs ship inside the package."""

from setuptools import find_packages, setup

setup(
    packages=[*find_packages(include=["mmwsod", "mmwsod.*"]), "mmwsod.configs"],
    package_dir={"mmwsod.configs": "configs"},
    package_data={
        "mmwsod": ["py.typed"],
        "mmwsod.visualization": ["*.html"],
        "mmwsod.configs": ["**/*.py", "**/*.md", "**/*.yml"],
    },
    include_package_data=False,
)
