#!/usr/bin/env python3
"""Plants faults, one at a time, in a copy of the source under target/, and says which checks catch each.

usage: plant.py [PART_OF_A_NAME]
"""

import os
import shutil
import signal
import subprocess
import sys
import tomllib
from dataclasses import dataclass
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[2]
COPY = PROJECT / "target/planted_faults"

PROOFS = ["cargo", "test", "-p", "pubtx-proofs", "--test", "quick"]
SYSTEM = ["cargo", "test", "--workspace", "--test", "system"]
CHECKS = {
    "tables": ["cargo", "test", "-p", "pubtx-machine", "--test", "decisions"],
    "search": [*PROOFS, "no_interleaving"],
    "simulation": [*PROOFS, "no_simulated_world_breaks"],
    "failovers": [*PROOFS, "no_simulated_failover"],
    "old news": [*PROOFS, "old_news"],
    "slow answers": [*PROOFS, "answers_that_overtake"],
    "grants": [*PROOFS, "no_simulated_world_presents"],
    "contract": [*SYSTEM, "contract::"],
    "sqlite": [*SYSTEM, "ledger::"],
    "postgres": ["tests/servers/with-postgres", *SYSTEM, "ledger::"],
}


@dataclass
class Fault:
    name: str
    file: str
    right: str
    wrong: str
    caught_by: list[str]


def copy_source() -> None:
    for name in subprocess.check_output(["git", "ls-files"], cwd=PROJECT, text=True).splitlines():
        source, copy = PROJECT / name, COPY / name
        # An untouched file is not compiled again.
        if not copy.exists() or copy.read_bytes() != source.read_bytes():
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, copy)


def fails(check: str) -> bool:
    """Stops at the first test that fails, since a search that finds nothing takes a minute."""
    output = []
    with subprocess.Popen(
        CHECKS[check],
        cwd=COPY,
        env=os.environ | {"RUST_TEST_THREADS": "4", "PUBTX_SIMULATED_WORLDS": "100"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        process_group=0,
    ) as tests:
        try:
            for line in tests.stdout or ():
                if line.endswith("... FAILED\n"):
                    return True
                output.append(line)
            status = tests.wait()
        finally:
            if tests.poll() is None:
                os.killpg(tests.pid, signal.SIGTERM)
    if status != 0 or not any(" ... ok" in line for line in output):
        sys.exit(f"{check} did not run:\n{''.join(output)}")
    return False


def missed_by(fault: Fault) -> list[str]:
    path = COPY / fault.file
    sound = path.read_text()
    if sound.count(fault.right) != 1:
        sys.exit(f"{fault.file} has changed: give '{fault.name}' its new place in faults.toml")
    path.write_text(sound.replace(fault.right, fault.wrong))
    try:
        return [check for check in fault.caught_by if not fails(check)]
    finally:
        path.write_text(sound)


def main(wanted: str = "") -> int:
    listed = tomllib.loads(Path(__file__).with_name("faults.toml").read_text())["fault"]
    faults = [Fault(**fault) for fault in listed if wanted in fault["name"]]
    if not faults:
        sys.exit(__doc__)
    copy_source()
    for check in sorted({check for fault in faults for check in fault.caught_by}):
        if fails(check):
            sys.exit(f"{check} fails with no fault planted")
    misses = 0
    for fault in faults:
        missed = missed_by(fault)
        misses += len(missed)
        verdict = f"MISSED by {', '.join(missed)}" if missed else f"caught by {', '.join(fault.caught_by)}"
        print(f"{fault.name}: {verdict}", flush=True)
    return min(misses, 1)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:2]))
