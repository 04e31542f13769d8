"""The reservoir's interface, masks and hardware limits."""

import copy
import itertools
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch

from rc_rl import ElectroOpticReservoir
from rc_rl.errors import UserError
from rc_rl.reservoirs import Reservoir
from rc_rl.reservoirs.kinds import KINDS, reservoir_part
from rc_rl.reservoirs.mask_files import read_mask
from rc_rl.state import default_dtype

INPUT = torch.tensor([[0.3, -0.6]])


def test_the_documented_interface():
    reservoir = ElectroOpticReservoir(seeds=[0, 1], inputs=4, kappa=[0.5, 0.9])
    first = reservoir(torch.ones(2, 4))
    assert isinstance(reservoir, torch.nn.Module)
    assert first.shape == (2, 600)
    assert reservoir.mask.shape == (2, 600, 5)
    assert not torch.equal(first, reservoir(torch.ones(2, 4)))  # it has memory, and gave a copy


def test_state_dict_carries_the_whole_state():
    one, other = (ElectroOpticReservoir([5], 2, nodes=30, noise=0.1) for _ in range(2))
    one(INPUT)
    other.load_state_dict(one.state_dict())
    assert torch.equal(one(INPUT), other(INPUT))


@pytest.mark.parametrize("assign", [False, True])
@pytest.mark.parametrize("settings", [{"adc_bits": 3}, {"detection_noise": 0.1, "kappa": 0.3}])
def test_a_loaded_reservoir_is_the_saved_one(settings, assign):
    def plain():
        return ElectroOpticReservoir([1], 2, nodes=30, substeps=2)

    for saved, loaded in itertools.permutations(
        [ElectroOpticReservoir([5], 2, nodes=30, substeps=2, **settings), plain()]
    ):
        loaded = copy.deepcopy(loaded)
        loaded.load_state_dict(copy.deepcopy(saved.state_dict()), assign=assign)
        assert torch.equal(saved(INPUT), loaded(INPUT))


def test_a_state_of_another_delay_is_refused():
    saved = ElectroOpticReservoir([0], 2, nodes=30, delay_nodes=10, substeps=2)
    other = ElectroOpticReservoir([0], 2, nodes=30, delay_nodes=20, substeps=1)
    with pytest.raises(UserError, match="other delay_nodes"):
        other.load_state_dict(saved.state_dict())


@pytest.mark.parametrize("dtype", [torch.float16, torch.float64])
def test_another_type_changes_the_result_and_not_the_arithmetic(dtype):
    expected = ElectroOpticReservoir([0], 2, nodes=30)(INPUT)
    assert torch.equal(ElectroOpticReservoir([0], 2, nodes=30).to(dtype)(INPUT), expected.to(dtype))
    with default_dtype(dtype):
        assert torch.equal(ElectroOpticReservoir([0], 2, nodes=30)(INPUT), expected)


def test_a_reservoir_is_the_same_alone_and_among_others(device):
    settings = {"nodes": 45, "noise": 0.02, "detection_noise": 0.01}
    alone = ElectroOpticReservoir([7], 2, **settings).to(device)
    crowd = ElectroOpticReservoir(
        [1, 7, 2], 2, substeps=[40, None, 1], adc_bits=[4, None, None], **settings
    ).to(device)
    for _ in range(4):
        assert torch.equal(alone(INPUT)[0], crowd(INPUT.expand(3, 2))[1])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"kapa": 1}, "Did you mean reservoir.kappa"),
        ({"kappa": [1, 2, 3]}, "3 values"),
        ({"nodes": [5, 6]}, "must share nodes"),
        ({"mu": float("nan")}, "reservoir.mu=nan"),
        ({"theta": 0.05}, "all are in seconds"),
        ({"theta": 3e-5, "tau_low": 1e-12}, "reservoir.theta=3e-05 needs"),
        ({"points": 257}, "reservoir.points=257 is out of range"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(UserError, match=message):
        ElectroOpticReservoir([0, 1], 2, **settings)


@pytest.mark.parametrize("name", ["kappa", "mask"])
def test_assigning_a_setting_later_is_refused_and_not_ignored(name):
    with pytest.raises(UserError, match="is fixed"):
        setattr(ElectroOpticReservoir([0], 1).eval(), name, 0)


@pytest.mark.parametrize(
    "kind", sorted(KINDS.keys() - {"function", "measured", "bench", "equation"})
)
def test_run_is_a_period_at_a_time_and_reset_returns_to_rest(kind):
    part = reservoir_part({"reservoir.kind": kind, "reservoir.nodes": 9})
    one, other = (part.component([0, 1], 2, configs=[part.settings] * 2) for _ in range(2))
    inputs = torch.linspace(-1, 1, 20).view(2, 5, 2)
    states = one.run(inputs)
    assert torch.equal(states, torch.stack([other(inputs[:, t]) for t in range(5)], 1))
    assert not torch.equal(one.run(inputs), states)
    for reset in one.reset, partial(Reservoir.reset, one):  # its own, and that of any subclass
        reset()
        torch.testing.assert_close(one.run(inputs.numpy()), states)


def test_a_wrong_input_shape_is_refused():
    with pytest.raises(UserError, match=r"takes \(2, 3\)"):
        ElectroOpticReservoir([0, 1], 3)(torch.zeros(1, 3))


def test_mask_distributions():
    uniform, binary, multilevel = ElectroOpticReservoir(
        [0] * 3, 9, mask=["uniform", "binary", "multilevel"], mask_levels=5
    ).mask
    assert uniform.abs().max() <= 1
    assert (uniform.mean(), uniform.var()) == pytest.approx((0, 1 / 3), abs=0.02)
    assert binary.unique().tolist() == [-1, 1]
    levels, counts = multilevel.unique(return_counts=True)
    assert levels.tolist() == [-1, -0.5, 0, 0.5, 1]
    assert (counts / 6000).tolist() == pytest.approx([0.2] * 5, abs=0.02)


MASK = [[1, -0.5], [0.25, 0], [-1, 0.75]]


@pytest.mark.parametrize(
    "text",
    [
        "1,-0.5\n0.25,0\n-1,0.75\n",
        "\ufeffinput,bias\r\n\r\n1, -0.5,\r\n0.25,0,\r\n,,\r\n-1,0.75,\r\n",
        '# from the lab\n"1";"−0.5"\n2.5e-1;0\n-1;0.75',
        "1\t-0.5\n0.25\t0\n-1\t0.75\n",
        "Mask 2\n\n1,-0.5\n0.25,0\n-1,0.75\n",
        "1;-0,5\r\n0,25;0\r\n-1;0,75\r\n",
        ",0,1\n0,1,-0.5\n1,0.25,0\n2,-1,0.75\n",
        "0,1\n1,-0.5\n0.25,0\n-1,0.75\n",
        "# bias,input\n-0.5,1\n0,0.25\n0.75,-1\n",
        "Bias,input\n-0.5,1\n0,0.25\n0.75,-1\n",
        " 1   -0.5\n 0.25  0\n-1  0.75\n",
    ],
)
def test_a_csv_mask_reads_as_people_save_it(tmp_path, text):
    (tmp_path / "mask.csv").write_bytes(text.encode())
    assert ElectroOpticReservoir([0], 1, nodes=3, mask_file="mask.csv").mask[0].tolist() == MASK


NAMES = ["position", "angle", "speed"]


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        (["speed", "(bias)", "position", "angle"], {"index": False}),
        (["Angle", "Position", "Speed", "Bias"], {"sep": ";", "decimal": ","}),
        (["position", "angle", "speed", "bias"], {"sep": "\t", "index_label": "node"}),
        ([0, 1, 2, 3], {}),
        ([0, 1, 2, 3], {"index": False}),
    ],
)
def test_columns_with_headings_go_by_their_names(columns, options):
    mask = np.random.default_rng(0).uniform(-1, 1, (7, 4)).astype(np.float32)
    order = [
        c if isinstance(c, int) else [*NAMES, "bias"].index(c.strip("()").lower()) for c in columns
    ]
    pd.DataFrame(mask[:, order], columns=columns).to_csv("mask.csv", **options)
    np.testing.assert_array_equal(read_mask("mask.csv", 7, NAMES), mask)


@pytest.mark.parametrize(
    ("columns", "message"),
    [(NAMES, r"shape is \(7, 3\)"), (["x", "y", "speed", "bias"], "headings")],
)
def test_row_numbers_and_strange_headings_are_not_taken_for_the_mask(columns, message):
    pd.DataFrame(np.full((7, len(columns)), 0.5), columns=columns).to_csv("mask.csv")
    with pytest.raises(UserError, match=message):
        read_mask("mask.csv", 7, NAMES)


def test_a_npy_mask_serves_every_seed():
    np.save("mask.npy", MASK)
    assert (
        ElectroOpticReservoir([0, 1], 1, nodes=3, mask_file="mask.npy").mask.tolist() == [MASK] * 2
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"1,2\n3,4\n", "needs 3 rows"),
        (b"1,3\n3\n5,6\n", "line 2: a number is missing"),
        (b"1;3\n0,5,1;4\n5;6\n", "line 2: '0,5,1'"),
        (b"1,3\nnan,4\n5,6\n", "line 2: 'nan' is not a number"),
        (b"1,3\n400,4\n5,6\n", "real number"),
        (b"x,bias\n1,N/A\n3,4\n5,6\n", "line 2: 'N/A'"),
        (b"x,bias\n", "no numbers"),
        (b"", "no numbers"),
        ("1,2".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_bad_mask_file_names_the_cause(tmp_path, content, message):
    (tmp_path / "mask.csv").write_bytes(content)
    with pytest.raises(UserError, match=message):
        read_mask("mask.csv", 3, ["x"])


def test_a_pickled_mask_is_not_loaded():
    np.save("mask.npy", np.array([[print] * 2] * 3, dtype=object))
    with pytest.raises(UserError, match=r"mask\.npy"):
        read_mask("mask.npy", 3, ["x"])


def test_converters_round_to_their_levels():
    exact = ElectroOpticReservoir([0], 2)
    dac = ElectroOpticReservoir([0], 2, dac_bits=2, dac_range=0.9)
    adc = ElectroOpticReservoir([0], 2, adc_bits=3, adc_range=0.35)
    for signal, rounded, levels in [
        (exact.drive(INPUT), dac.drive(INPUT), torch.linspace(-0.9, 0.9, 4)),
        (exact(INPUT), adc(INPUT), torch.linspace(-0.35, 0.35, 8)),
    ]:
        torch.testing.assert_close(rounded, levels[(signal[..., None] - levels).abs().argmin(-1)])


def test_the_detector_is_outside_the_loop():
    clean, noisy = (ElectroOpticReservoir([0], 2, detection_noise=level) for level in (0, 0.1))
    noise = torch.cat([noisy(INPUT) - clean(INPUT) for _ in range(30)]).numpy()
    assert torch.equal(clean.history, noisy.history)
    assert noise.std() == pytest.approx(0.1, rel=0.02)
    assert abs(np.corrcoef(noise[1:].ravel(), noise[:-1].ravel())[0, 1]) < 0.03


def test_reset_and_washout_come_before_an_episode():
    yes, no = torch.tensor([True]), torch.tensor([False])
    used = ElectroOpticReservoir([0], 2, nodes=20, reset=True, washout=3)
    used.step(-INPUT, yes, continuing=yes)
    fresh = ElectroOpticReservoir([0], 2, nodes=20)
    torch.testing.assert_close(
        used.step(INPUT, yes, continuing=no), [fresh(INPUT) for _ in range(4)][-1]
    )
    torch.testing.assert_close(used.step(INPUT, yes, continuing=yes), fresh(INPUT))
