"""Compares a report's layers with what a run of fixtures/layers/scenarios.py measured of itself."""

import re
from pathlib import Path

FIXTURES = Path(__file__).resolve().parents[2] / "fixtures" / "layers"
# What a job runs first, to have the models and the scenarios.
IMPORTS = f"""
import sys
import torch
from torch import nn
sys.path.insert(0, {str(FIXTURES)!r})
from models import *
from scenarios import *
from truth import saved_by_part, state_of
torch.manual_seed(0)
"""

EXACT_ROLES = ("parameters", "buffers", "gradients", "optimizer")
ROLES = (*EXACT_ROLES, "activations")
ACTIVATION_TOLERANCE = 0.1


def dotted(path):
    """`run.model.blocks[2].mlp` as `run.model.blocks.2.mlp.`, without the steps that wrappers add."""
    path = re.sub(r"\['?(\w+)'?\]", r".\1", path)
    return re.sub(r"\._(fsdp_wrapped_module|orig_mod)\b", "", path) + "."


def rows_under(report, name):
    return [row for row in report["layers"] if f".{name}." in f".{dotted(row['path'])}"]


def bytes_under(report, name):
    """The bytes of each role in a module and its submodules. `name` is the end of its dotted path."""
    rows = rows_under(report, name)
    return {role: sum(sum(row[role].values()) for row in rows) for role in ROLES}


def mismatches(report, model, truth):
    """A sentence for each figure of the model's parts that is not exact, or for activations within 10%."""
    wrong = []
    for part, expected in truth["parts"].items():
        found = bytes_under(report, f"{model}.{part}")
        for role in ROLES:
            allowed = ACTIVATION_TOLERANCE * expected[role] if role == "activations" else 0
            if abs(found[role] - expected[role]) > allowed:
                wrong.append(f"{model}.{part} has {found[role]:,} of {role}, not {expected[role]:,}")
    return wrong
