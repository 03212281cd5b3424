from toolkit.reports.progress import Pace


def test_a_slow_first_unit_does_not_enter_the_estimate():
    pace, said = Pace(total=40, done=0), []
    for now in range(15, 55):  # fifteen seconds of compiling, and then a unit each second
        pace.advance(now)
        said.append(pace.describe(now))
    assert said[:5] == [f"{done} of 40" for done in range(1, 6)]
    assert said[5:-1] == [f"{done} of 40, about {40 - done} s left" for done in range(6, 40)]
    assert said[-1] == "40 of 40"
