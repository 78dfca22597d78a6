"""How many images are worked on at once, and when their results come."""

import threading
import time

import pytest

from superad.support.prefetch import ahead, images_in_flight


@pytest.mark.parametrize(
    ("threads", "megapixels", "count"), [(1, 1, 2), (4, 1, 4), (64, 1, 8), (16, 10, 5), (16, 99, 2)]
)
def test_more_cores_take_more_images_as_far_as_the_memory_allows(threads, megapixels, count):
    assert images_in_flight(threads, megapixels * 10**6) == count


def test_all_workers_run_side_by_side_and_the_results_keep_their_order():
    together = threading.Barrier(8, timeout=20)
    assert [*ahead(lambda x: (together.wait(), x)[1], range(16), 8)] == [*range(16)]


def test_a_result_does_not_wait_for_more_frames_of_a_slow_camera_than_the_next():
    taken, done = [], threading.Semaphore(0)

    def camera():
        for frame in range(12):
            taken.append(frame)
            yield frame
            done.acquire()
            time.sleep(0.05)

    results = ahead(lambda frame: (done.release(), frame)[1], camera(), 8)
    assert max(taken[-1] - frame for frame in results) <= 2


def test_a_source_that_fails_loses_no_result_of_the_frames_before():
    def camera():
        yield from range(5)
        raise OSError("The cable is out.")

    found = []
    with pytest.raises(OSError, match="cable"):
        found.extend(ahead(lambda frame: (time.sleep(0.02), frame)[1], camera(), 8))
    assert found == [*range(5)]
