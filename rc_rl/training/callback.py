"""What a user's callback sees of a run in training."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from rc_rl.results.measures import Scores
from rc_rl.training.batch import Batch


@dataclass(frozen=True)
class TrainingProgress:
    """It holds for the call that it is given to.

    Attributes:
        steps: The mean of the agents that are now in training.
        share: Of the budget of all the agents that this call trains, from 0 to 1.
        steps_per_second: Of all agents together; 0 until it is known.
    """

    steps: int
    share: float
    steps_per_second: float
    _batches: Sequence[Batch] = field(repr=False)

    def agents(self) -> pd.DataFrame:
        """Return a row for each agent in training. `evaluation` is its latest greedy return."""
        return pd.concat(map(_agents_of, self._batches), ignore_index=True)


Callback = Callable[[TrainingProgress], object]


def _agents_of(batch: Batch) -> pd.DataFrame:
    outcome, (points, seeds) = batch.outcome(), batch.run.plan.agents(batch.index)
    latest = [own[np.isfinite(own[:, 0]), 1][-1:] for own in outcome.evaluations]
    return pd.DataFrame(
        {
            "point": points,
            "seed": seeds,
            "episodes": outcome.played,
            "recent_return": Scores.of(outcome, bool(batch.first.run.steps)).recent_return,
            "evaluation": [own[0] if len(own) else np.nan for own in latest],
        }
    )
