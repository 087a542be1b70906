import itertools
import threading

import pytest

from evenhand.batch.prefetch import consume_in_thread


def test_consumer_receives_every_value_from_calling_thread():
    received = []
    consume_in_thread(((index, threading.get_ident()) for index in range(50)), received.extend)
    assert received == [(index, threading.get_ident()) for index in range(50)]


def test_consumer_error_stops_infinite_source():
    def fail_after_first_value(values):
        next(values)
        raise OSError("disk full")

    with pytest.raises(OSError, match="disk full"):
        consume_in_thread(itertools.count(), fail_after_first_value)


@pytest.mark.parametrize("value_count", [0, 3])
def test_source_error_takes_precedence_over_consumer_error(value_count):
    def iter_until_interrupt():
        yield from range(value_count)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        consume_in_thread(iter_until_interrupt(), max)
