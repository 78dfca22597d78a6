"""What the PyTorch engine does to spare a GPU's time, as far as a processor can show it."""

from unittest import mock

import pytest
import torch
from support import lever

from superad import Detector
from superad.engines import cuda_graphs
from superad.engines.cuda_graphs import MOST_GRAPHS, Replays


def like_a_graph(function, inputs):
    """It reads the tensors that it was captured on, and writes those that it gave then."""
    outputs = function(*inputs)

    def replay():
        for place, value in zip(outputs, function(*inputs), strict=True):
            place.copy_(value)

    return replay, outputs


def deaf_graph(function, inputs):
    return lambda: None, function(*inputs)


def doubled(values):
    return (2 * values,)


@pytest.fixture(scope="module")
def on_torch(located):
    return Detector.from_model(located.model, device="torch-cpu")


def test_a_part_takes_six_copies_from_the_device_and_sends_no_constant_again(on_torch):
    on_torch.predict(lever(70))
    back = mock.Mock(side_effect=lambda tensor: tensor)
    copying = mock.patch.object(torch.Tensor, "cpu", lambda tensor: back(tensor))
    with copying, mock.patch.object(torch, "tensor", wraps=torch.tensor) as sent:
        on_torch.predict(lever(71, 100, 120, 30))
    assert back.call_count == 6
    assert sum(call.args[0].nbytes for call in sent.call_args_list) < 20_000


def test_replayed_graphs_give_each_image_its_own_score(on_torch, monkeypatch):
    images = [lever(72 + seed, mark=mark) for seed, mark in enumerate((None, 30, None, -20))]
    plain = [on_torch.predict(each).score for each in images]
    monkeypatch.setattr(on_torch.engine._network, "_replays", Replays())
    with mock.patch.object(cuda_graphs, "_capture", side_effect=like_a_graph) as capture:
        with torch.inference_mode():
            assert [on_torch.predict(each).score for each in images[:2]] == plain[:2]
        assert [on_torch.predict(each).score for each in images[2:]] == plain[2:]
    assert capture.call_count == 2  # The overview and the close-up.


def test_only_a_few_shapes_that_come_again_get_a_graph_and_results_outlive_the_next_replay():
    replays, sizes = Replays(), [50, *range(1, 9), *range(1, 9), *range(1, 9), 1]
    with mock.patch.object(cuda_graphs, "_capture", side_effect=like_a_graph) as capture:
        found = [replays.run(doubled, (torch.full((x,), 1.0 * n),)) for n, x in enumerate(sizes)]
    assert [each[0][0] for each in found] == [2 * number for number in range(len(sizes))]
    assert [len(call.args[1][0]) for call in capture.call_args_list] == [*range(1, MOST_GRAPHS + 1)]


@pytest.mark.parametrize("capturing", [RuntimeError("operation not permitted"), deaf_graph])
def test_a_graph_that_fails_or_ignores_its_input_is_not_used_or_tried_again(capturing):
    replays, values = Replays(), [1.0, 2.0, 3.0, 4.0]
    with (
        mock.patch.object(cuda_graphs, "_capture", side_effect=capturing) as capture,
        pytest.warns(UserWarning, match="No CUDA graph"),
    ):
        found = [replays.run(doubled, (torch.tensor([x]),))[0].item() for x in values]
    assert (found, capture.call_count) == ([2, 4, 6, 8], 1)


def test_no_layer_is_left_to_cudnn_and_its_tf32(on_torch):
    with mock.patch.object(torch.nn.functional, "conv2d") as convolution:
        assert on_torch.predict(lever(76)).passed
    assert not convolution.called
