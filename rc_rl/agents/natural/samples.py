"""The remembered samples as transitions, and sums over them."""

from torch import Tensor

from rc_rl.kernels import Launcher
from rc_rl.kernels.algebra import dot, product


class Samples:
    """The n samples are ordered by their step's place in a ring, and then by copy.

    The arguments are [B, steps, copies], and `newest` is the ring's steps of the latest rollout.
    Sums go through kernels, since torch's would round by the size of the batch.

    Attributes:
        played: [B, 1, n] bool. It is false once a copy has finished.
        newest: The samples of the latest rollout, as a slice of the n.
        begins: [B, 1, n] bool: the sample begins a transition, whose end is known too.
        reward, terminated: [B, 1, n]: what the sample's action led to.
        choices: [B, K, n]: that action, before any clipping.
        allowed: [B, W, n] bool: the actions that it could have been; None if all.
        ratio: [B, 1, n]: how much likelier the present policy is to take it. The learner sets this.
        score: [B, W, n]: the slopes of its log chance, by the actor's outputs. And this too.
    """

    ratio: Tensor
    score: Tensor

    def __init__(
        self,
        launch: Launcher,
        newest: slice,
        played: Tensor,
        last: Tensor,
        reward: Tensor,
        terminated: Tensor,
        choices: Tensor,  # [B, steps, copies, K]
        allowed: Tensor | None = None,  # [B, steps, copies, W]
    ) -> None:
        self.launch, (agents, self.steps, self.copies) = launch, played.shape
        self.newest = slice(newest.start * self.copies, newest.stop * self.copies)
        self.played = played.view(agents, 1, -1)
        self.begins = self.following(self.played) & self.played & ~last.view_as(self.played)
        # What follows the latest step is not yet known.
        self.begins[..., self.newest.stop - self.copies : self.newest.stop] = False
        self.reward = self.following(reward.view_as(self.played)).double().where(self.begins, 0)
        self.terminated = self.following(terminated.view_as(self.played))
        self.choices = choices.flatten(1, 2).mT
        self.allowed = None if allowed is None else allowed.flatten(1, 2).mT
        self._shares = self.begins.double() / self.begins.sum(2, True).clamp(min=1)

    def following(self, values: Tensor) -> Tensor:
        """Return each sample's value one step later."""
        return values.roll(-self.copies, 2)

    def mean(self, values: Tensor) -> Tensor:
        """Return [B, K, 1]: the mean over the samples that begin a transition."""
        return dot(self.launch, values.double(), self._shares)

    def variance(self, values: Tensor) -> Tensor:
        """Return [B, K, 1], over the same samples."""
        return self.mean((values - self.mean(values)).square())

    def mean_total(self, values: Tensor) -> Tensor:
        """Return [B, 1, 1]: the mean of the sum of the K values."""
        return self.mean(self.total(values))

    def total(self, values: Tensor) -> Tensor:
        """Return [B, 1, n]: the sum of each sample's K values, which are in float32."""
        agents, count, _ = values.shape
        if count == 1:
            return values
        return product(self.launch, values.new_ones((agents, 1, count)), values)

    def discounted_sums(self, errors: Tensor, decay: Tensor) -> Tensor:
        """Return A_t = δ_t + decay_t · A_t+1 within each episode."""
        oldest, in_time = self.newest.stop, (self.steps, self.copies)
        sums, keep = errors.roll(-oldest, 2), (decay * self.begins).roll(-oldest, 2)
        self.launch("scan", sums.unflatten(2, in_time), keep.unflatten(2, in_time))
        return sums.roll(oldest, 2)
