import logging
import os

import pytest
import torch

from rc_rl import cli

GPU = torch.cuda.is_available()
if not GPU:
    os.environ["TRITON_INTERPRET"] = "1"  # read when a kernel is defined


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("gpu") and not GPU:
            item.add_marker(pytest.mark.skip(reason="needs a CUDA device"))


@pytest.fixture(params=["numba", "interpreter", pytest.param("cuda", marks=pytest.mark.gpu)])
def fast(request):
    """A fast backend and its device. With no GPU, Triton runs in its interpreter."""
    if request.param == "numba":
        return "numba", torch.device("cpu")
    pytest.importorskip("triton")
    if request.param == "interpreter" and GPU:
        pytest.skip("the kernels run on the GPU instead")
    return "triton", torch.device("cuda", 0) if GPU else torch.device("cpu")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture(autouse=True)
def scratch_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def own_logging():
    """Hydra points the process's logging at this test's output, which closes with the test."""
    root = logging.getLogger()
    level, handlers = root.level, list(root.handlers)
    yield
    root.setLevel(level)
    for handler in set(root.handlers) - set(handlers):
        root.removeHandler(handler)


@pytest.fixture(autouse=True)
def pictures(request, monkeypatch):
    """Drawing these takes longer than most tests' training, so only marked tests do it in full."""
    if not request.node.get_closest_marker("draws"):
        monkeypatch.setattr("rc_rl.figures.curves.save_reward_figure", lambda results: None)
        monkeypatch.setattr("rc_rl.figures.report.add_nodes", lambda page, results: None)
        monkeypatch.setattr("rc_rl.analysis.episode.MAX_FRAMES", 2)


@pytest.fixture
def command(capsys):
    """Run `rc-rl` in this process. Returns what it printed; it must succeed."""

    def run(*arguments):
        status = cli.run([str(argument) for argument in arguments])
        output = capsys.readouterr()
        assert status == 0, output.err
        return output.out + output.err

    return run


@pytest.fixture
def refusal(capsys):
    """Run `rc-rl`, which must fail with one short error. Returns that message."""

    def run(*arguments):
        capsys.readouterr()
        status = cli.run([str(argument) for argument in arguments])
        errors = capsys.readouterr().err
        assert status == 1
        assert "Traceback" not in errors
        *before, message = errors.splitlines()
        assert all(line.startswith(("batch ", "note: ")) for line in before)
        assert message.startswith("error: ")
        assert len(message) < 600
        return message

    return run
