"""A survey's density and its interval against the truth, on simulated flights with what breaks counting."""

import argparse
from dataclasses import replace

import numpy as np

from benchmarks.flights import Flight
from benchmarks.harness import print_table
from mmfloat.survey.mapping import map_litter
from mmfloat.survey.results import Settings

USUAL = Flight(objects_per_photo=60, recall=0.8, false_alarms=4, shear=0, current=(0, 0))
FIXED = replace(USUAL, lines=1, photos_per_line=60, overlap=1, gps_error=0, yaw_error=0, height_error=0, interval=10)
FLIGHTS = {
    "Still water": USUAL,
    "Eddies of 20 cm/s": replace(USUAL, eddies=0.2, current=(0, 0.3)),
    "1.5 m/s along the lines": replace(USUAL, current=(0, 1.5), shear=0.2, eddies=0.1),
    "1.5 m/s across them": replace(USUAL, current=(1.5, 0)),
    "Looking 45° down": replace(USUAL, pitch=-45, current=(0.1, 0.2), objects_per_photo=30, false_alarms=2),
    "500 objects a photo": replace(
        USUAL, objects_per_photo=500, false_alarms=20, lines=3, photos_per_line=6, eddies=0.1
    ),
    "Mostly false alarms": replace(USUAL, objects_per_photo=10, false_alarms=20),
    "A fixed camera": replace(FIXED, current=(0, 1)),
}
RAFT = replace(USUAL, objects_per_photo=0, raft=200, recall=1, false_alarms=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--flights", type=int, default=10, help="of each kind")
    seeds, rows, held = range(200, 200 + parser.parse_args().flights), [], []
    for name, flight in FLIGHTS.items():
        counts = [map_litter(flight.fly(seed)[0], "abc", Settings(check_headings=False)).count() for seed in seeds]
        truths = np.array([flight.found_per_hectare * count.hectares for count in counts])
        errors, (low, high) = [count.total for count in counts] / truths - 1, np.transpose([x.interval for x in counts])
        held += (holds := (low <= truths) & (truths <= high)).tolist()
        figures = f"{errors.mean():+.1%}", f"{abs(errors).mean():.1%}", f"{abs(errors).max():.1%}"
        rows.append([name, *figures, f"±{np.mean((high - low) / 2 / truths):.0%}", f"{holds.mean():.0%}"])
    print_table(["Flight", "Bias", "Mean error", "Worst", "Interval", "Holds the truth"], rows)
    rafts = [map_litter(RAFT.fly(seed)[0], "abc", Settings(check_headings=False)) for seed in seeds]
    print(f"In all, the interval holds the truth in {np.mean(held):.1%} of {len(held)} flights.")
    for name, totals in (("counts", [x.count().total for x in rafts]), ("lists", [len(x.objects) for x in rafts])):
        print(f"A raft of {RAFT.raft} {name} as {min(totals):.0f} to {max(totals):.0f}.")


if __name__ == "__main__":
    main()
