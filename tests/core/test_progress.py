from clfuse.core.progress import counting


def test_a_long_count_does_not_flood_a_log(capsys):
    with counting(2000, "Writing", is_shown=True) as count:
        for done in range(2001):
            count(done)
    shown = "".join(capsys.readouterr())
    assert shown.count("Writing") == 101 and "2,000 of 2,000" in shown
