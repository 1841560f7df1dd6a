"""The count is the caller's own, although a GPU's first one costs no copy."""

import pytest
import torch
from support import capture, on_x

import tch_neighbors as tn


def search(positions, **options):
    return tn.neighbor_pairs(positions, 2, capacity=4, full=True, **options)


def is_copy(count, found):
    return count.untyped_storage().data_ptr() != found.status.tensor.data_ptr()


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
@pytest.mark.parametrize(
    "options", [{}, {"max_neighbors": 1}, {"max_neighbors": 1, "symmetrize": "union"}]
)
def test_writing_to_a_count_changes_nothing_else(device, mode, options):
    with mode():
        found = search(on_x([0, 1], device), sorted=True, **options)
        counts = [found.count, found.count]
        counts[0] += 2
        assert [count.tolist() for count in (*counts, found.count)] == [4, 2, 2]
        assert found.status.tensor.tolist() == [0, 2, 4, 2]
        assert found.mask.tolist() == [True, True, False, False]
        if options != {"max_neighbors": 1}:
            assert found.reverse.tolist() == [1, 0, 2, 3]


def test_only_the_first_count_needs_no_copy(cuda):
    found = search(on_x([0, 1], cuda))
    first, second = found.count, found.count
    assert (is_copy(first, found), is_copy(second, found)) == (False, True)
    del found
    assert (first.dtype, first.tolist()) == (torch.int64, 2)


def test_writing_to_a_count_makes_no_check_wait_for_the_stream(cuda):
    outputs, status = search(on_x([0, 1], cuda)).defer_all()
    outputs.count.add_(1)
    torch.cuda._sleep(1_000_000_000)
    status.check()
    assert not torch.cuda.current_stream().query()
    torch.cuda.synchronize()


def test_a_count_follows_a_status_that_was_overwritten(device):
    found = search(on_x([0, 1], device))
    found.status.tensor.copy_(search(on_x([0, 1, 2], device)).status.tensor)
    assert found.count == 4


def test_a_count_belongs_to_the_stream_that_asks(cuda):
    found = search(on_x([0, 1], cuda))
    found.status.check()
    with torch.cuda.stream(torch.cuda.Stream()):
        count = found.count
        assert is_copy(count, found) and count == 2


def test_a_replay_leaves_an_earlier_count_alone(cuda):
    positions = on_x([0, 1], cuda)
    graph, found = capture(lambda: search(positions))
    graph.replay()
    count = found.count
    positions *= 5
    graph.replay()
    assert (count.item(), found.count.item()) == (2, 0)


def test_a_captured_count_is_new_in_every_replay(cuda):
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    with torch.cuda.stream(stream):
        outputs, _ = search(on_x([0, 1], cuda)).defer_all()
    with torch.cuda.graph(graph, stream=stream):
        raised = outputs.count.add_(1)
    graph.replay()
    graph.replay()
    assert raised == 3
