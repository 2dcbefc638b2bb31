"""The command line that the recipes share."""

from __future__ import annotations

import argparse
from collections.abc import Iterable
from pathlib import Path


def recipe_parser(description: str | None, recipes: Iterable[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("tiles", type=Path, help="the folder that recipes.prepare wrote")
    parser.add_argument("output", type=Path)
    parser.add_argument("--recipe", choices=list(recipes), default="bundled")
    parser.add_argument("--start", type=Path, required=True, help="the model folder to start from")
    return parser
