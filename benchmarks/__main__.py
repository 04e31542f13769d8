"""Print the benchmark's tables, as Markdown."""

import argparse
import tempfile
from pathlib import Path

from benchmarks import accuracy, against_peers, lasers, sections
from benchmarks.bench import Bench
from rc_rl.training.machine import cores, provenance, resolve_device

SECTIONS = {
    "speed": against_peers.speed,
    "learning": against_peers.learning,
    "gymnasium": against_peers.gymnasium_tasks,
    "esn": against_peers.echo_state_network,
    "integrator": sections.integrator,
    "laser": lasers.laser,
    "settings": sections.settings,
    "real_loop": sections.real_loop,
    "throughput": sections.throughput,
    "scaling": sections.scaling,
    "startup": sections.startup,
    "sweeps": sections.sweeps,
    "solve_rates": sections.solve_rates,
    "accuracy": accuracy.accuracy,
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--only", nargs="+", choices=list(SECTIONS), default=list(SECTIONS))
    parser.add_argument("--rejax", type=Path, help="the Python of an environment that has Rejax")
    options = parser.parse_args()
    device = resolve_device(options.device)
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(device, Path(scratch), options.rejax)
        print(
            *(f"{name} {value}," for name, value in provenance(device, "auto").items()),
            cores(),
            "cores",
        )
        print(f"Copy bandwidth: {bench.bandwidth / 1e9:,.1f} GB/s, read plus written")
        for name in options.only:
            print(f"\n## {name}\n\n{SECTIONS[name].__doc__}\n")
            for number, row in enumerate(SECTIONS[name](bench)):
                print("| " + " | ".join(row) + " |", flush=True)
                if number == 0:
                    print("|---" * len(row) + "|")


if __name__ == "__main__":
    main()
