"""The table of the untuned presets, at its quick size."""

import pandas as pd


def test_the_table_has_the_preset_its_controls_and_random_play(command):
    command("reproduce", "--quick", "--only", "long_memory", "--out", "study")
    (row,) = pd.read_csv("study/long-memory.csv").to_dict("records")
    assert row["task"] == "RepeatPreviousMedium"
    # A guess among four suits is right a quarter of the time, for +1 against −1.
    assert abs(row["random play"] + 0.5) < 0.05
    assert abs(row["κ = 0"] + 0.5) < 0.1
    assert row["worst seed"] > 0.9
    assert pd.read_csv("study/claims.csv")["holds"].iloc[-1] == "yes"
