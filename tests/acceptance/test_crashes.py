from tests.integration.crashes import survive_kills


def test_200_kills():
    tally = survive_kills(rounds=200, seed=2)
    print(dict(tally))
    assert tally["jobs resumed"] and tally["unanswered, and done"] and tally["sent again by key"]
