"""One round of `make torture`."""

from torture.round import Round
from torture.schedule import faults_in


def test_a_random_pipeline_is_exact_after_random_faults(pawl, postgres_server, seed):
    game = Round(seed, pawl, postgres_server)
    game.play()
    print(dict(game.counts))
    assert faults_in(game.counts) > 0 and game.counts["rows compared"] > 0
