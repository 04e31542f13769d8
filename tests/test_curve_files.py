"""A curve's file reads as a person reads it, or the line is named."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from support import SMALL, SMALL_ARGS, preset, trained

import rc_rl
from rc_rl.reservoirs import MeasuredReservoir
from rc_rl.reservoirs.curve_files import read_curve
from rc_rl.results.format_3_curves import as_it_was_read

Z = np.arange(-8, 9) * 250.5
F = np.round(np.sin(Z / 900) ** 2, 4)


def rows(form, first=0):
    points = zip(Z[first:], F[first:], strict=True)
    return "".join(form.format(n=n, z=z, f=f, t=1e-3 * n) + "\n" for n, (z, f) in enumerate(points))


def european(text):
    return text.translate(str.maketrans(",.", ".,"))


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        (rows("{z:,.1f}\t{f}"), None),
        (rows('"{z:,.1f}",{f}'), None),
        (european(rows("{z:,.1f};{f}")), None),
        (european(rows("{z} {f}")), None),
        ("F (mW),z (mV)\n" + rows("{f},{z}"), None),
        ("z,F,error\n" + rows("{z},{f},0.01") + "End of data\n", None),
        (rows("{n},{z},{f}"), None),
        ("X,CH1,CH2,Start,Step,\nSequence,Volt,Volt,-1e-3,1e-5,\n" + rows("{n},{z},{f},"), None),
        ("Points,17\nTime (s),CH1 (V),CH2 (V)\n" + rows("{t},{z},{f}"), ("ch1", "CH2 (V)")),
        (f"Model,TDS,,{Z[0]},{F[0]}\n" + rows(",,,{z},{f}", 1), (4, 5)),
        (rows("{f};ok;{z}"), (3, 1)),
        ("# F,z\n" + rows("{f},{z}"), None),
        ("2024-03-01\n# t,CH1,CH2\n" + rows("{t},{z},{f}"), ("CH1", "CH2")),
        ("t (s) CH1 (V) CH2 (V)\n" + rows("{t} {z} {f} 5 6"), ("CH1", "CH2")),
        (rows("{z},{f}").replace("-", "–"), None),
        (pd.DataFrame(np.c_[Z, F]).to_csv(index=False), None),
        (pd.DataFrame(np.c_[Z, F]).to_csv(), None),
        ("\ufeff####\r\n" + rows("{z},{f} # volts\r"), None),
    ],
)
def test_every_point_is_read(text, columns):
    points = read_curve(text.encode(), "curve.csv", columns)
    np.testing.assert_allclose(np.c_[points.index, points], np.c_[Z, F], atol=1e-9)


def test_a_first_point_of_0_and_1_is_kept_if_it_lies_on_the_curve():
    text = "".join(f"{z:g},{np.cos(z) ** 2:g}\n" for z in np.arange(30) / 10)
    assert len(read_curve(text.encode(), "curve.csv", None)) == 30


@pytest.mark.parametrize(
    "bad",
    [
        "#DIV/0!,0.5",
        "#N/A,#N/A",
        "####,0.5",
        "7,-1.#INF",
        "7;0.5",
        "7\t0.5",
        "7,",
        "7V,0.5V",
        "7|0.5",
        "#ДЕЛ/0!,0.5",
        "#ERROR,0.5",
        "7,9.9e37",
        "nan,nan",
    ],
)
@pytest.mark.parametrize("place", [0, 5, 17])
def test_a_bad_row_is_named_wherever_it_stands(bad, place):
    lines = rows("{z},{f}").splitlines()
    lines.insert(place, bad)
    with pytest.raises(ValueError, match=f"line {place + 2}:"):
        read_curve("\n".join(["z,F", *lines]).encode(), "curve.csv", None)


@pytest.mark.parametrize("bad", ["0.1;7;0.5", "0.1,,", "0.1,OVLD,OVLD"])
@pytest.mark.parametrize("place", [0, 5, 17])
def test_a_bad_row_is_named_among_chosen_columns(bad, place):
    lines = rows("{t},{z},{f}").splitlines()
    lines.insert(place, bad)
    with pytest.raises(ValueError, match=f"line {place + 2}:"):
        read_curve("\n".join(["t,CH1,CH2", *lines]).encode(), "curve.csv", ("CH1", "CH2"))


@pytest.mark.parametrize(
    ("text", "columns", "message"),
    [
        (
            "".join(f"{300 * n:,};{n}\n".replace(",", ".") for n in range(20)),
            None,
            "point of '1.200'",
        ),
        ("".join(f"{n}.100;0,5\n" for n in range(1, 20)), None, "point of '1.100'"),
        ("".join(f"{n},500\t{n}\n" for n in range(1, 20)), None, "line 1: the comma of '1,500'"),
        ("code,F2,error\n" + rows("{n},{f},0.01"), None, r"3 columns \(code, F2, error\)"),
        ("t,CH1,CH2\n" + rows("{t},{z},{f}"), None, r"curve_columns=\[2,3\]"),
        ("t,CH1,CH2\n" + rows("{t},{z},{f}"), ("CH1", "CH3"), "no column CH3"),
        ("1;0.5\n2;0.6\nz,F\n" + rows("{z},{f}"), None, "line 1"),
    ],
)
def test_what_is_unclear_is_asked(text, columns, message):
    with pytest.raises(ValueError, match=message):
        read_curve(text.encode(), "curve.csv", columns)


@pytest.mark.parametrize(("z", "light"), [(1e4, 1e-6), (1e-5, 3e4)])
def test_a_curve_in_any_units_gives_the_loop_of_its_shape(z, light):
    angle = np.linspace(-8, 8, 2001)
    np.save("curve.npy", np.c_[(angle + 50) * z, np.cos(angle) ** 2 * light])
    units = {"phi": (50 - np.pi / 4) * z, "drive_gain": np.pi / 4 * z, "kappa": 0.9 * z / light}
    drift = {"drift": "sine", "nodes": 30}
    own = MeasuredReservoir(
        [0], 2, curve_file="curve.npy", **units, **drift, drift_rate=0.01 * z, drift_limit=0.1 * z
    )
    usual = rc_rl.ElectroOpticReservoir([0], 2, **drift, drift_rate=0.01, drift_limit=0.1)
    inputs = torch.linspace(-1, 1, 40).view(1, 20, 2)
    found, expected = own.run(inputs) / light, usual.run(inputs)
    assert (found - expected).norm() < 0.005 * expected.norm()


def test_a_note_comes_once_and_another_curve_can_be_played(command):
    angle = np.linspace(-9, 9, 150)
    noise = np.random.default_rng(0).normal(0, 0.02, 150)
    np.savetxt("rough.txt", np.c_[angle, np.cos(angle) ** 2 + noise])
    np.savetxt("flat.txt", np.c_[angle, 0 * angle])
    loop = "reservoir.kind=measured", "reservoir.curve_file=rough.txt", "reservoir.points=4"
    printed = command("train", *SMALL_ARGS, *loop, "hydra.run.dir=run")
    assert printed.count("is noisy") == printed.count("rough.txt is noisy") == 1
    printed = command(
        "evaluate", "run", "episodes=2", "reservoir.curve_file=flat.txt,none.txt,rough.txt"
    )
    assert "reservoir.curve_file=none.txt is left out" in printed
    assert len(pd.read_csv("run/evaluation/evaluation.csv")) == 2


def test_a_stored_curve_is_read_as_its_agents_had_it():
    Path("old.csv").write_text("#DIV/0!,3\n" + rows("{n},{z},{f}"))
    np.testing.assert_array_equal(
        np.load(as_it_was_read(str(Path("old.csv").absolute()))), np.c_[Z, F]
    )


@pytest.mark.parametrize("copies", [1, 3])
def test_drift_counts_the_steps_that_were_taken(copies):
    changes = SMALL | {"env.id": "probes:Chain-v0", "steps": 600, "agent.copies": copies}
    population = trained(preset("general", changes | {"reservoir.drift_rate": 1e-4}), [0])
    np.testing.assert_allclose(
        population.reservoir.members["slow"].drifting.offset(), 0.06, rtol=1e-6
    )
