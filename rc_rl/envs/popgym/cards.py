"""Card games that test a long memory. All answers right score 1, and all wrong −1.

A deck is kept as the number of cards of each kind that are left in it. Drawing by those numbers
deals the same sequences, with the same chances, as shuffling first.
"""

from collections.abc import Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor

from rc_rl.envs.popgym.levels import LEVELS, PopgymTask, register, spec_of
from rc_rl.state import constant

DECK, SUITS = 52, 4


class CardGame(PopgymTask):
    """The state's numbers are counts and kinds of card."""

    state_dtype, noise_size = torch.int64, 1
    cards: ClassVar[int]
    kinds: ClassVar[int] = SUITS

    def __init__(self, settings: Sequence[Any], seeds: Sequence[int]) -> None:
        super().__init__(settings, seeds)
        self.each_kind = constant(torch.arange(self.kinds))

    def one_hot(self, card: Tensor) -> Tensor:
        """[..., 1] → [..., kinds]."""
        return (card == self.each_kind).long()

    def first_card(self, draw: Tensor) -> tuple[Tensor, Tensor]:
        """The card [..., 1] that `draw` picks from a full deck, and the deck then left."""
        card = (draw * self.kinds).long()
        return card, self.cards // self.kinds - self.one_hot(card)

    def deal(self, deck: Tensor, draw: Tensor) -> tuple[Tensor, Tensor]:
        """The card [B, 1] that `draw` [B, 1] picks, and the deck then left."""
        below = deck.cumsum(1)
        card = (below <= draw * below[:, -1:]).sum(1, True)
        return card, deck - self.one_hot(card)

    def blank(self, like: Tensor, count: int) -> Tensor:
        return like.new_zeros(*like.shape[:-1], count)


def _mark(action: Tensor, answer: Tensor) -> Tensor:
    return (action == answer).double() * 2 - 1


class RepeatPrevious(CardGame):
    """Name the suit of the oldest of the last `span` cards. The state is those, and the deck."""

    span: ClassVar[int]

    def start(self, draws: Tensor) -> Tensor:
        card, deck = self.first_card(draws[..., :1])
        return torch.cat([card, self.blank(card, self.span - 1), deck], -1)

    def move(self, state: Tensor, action: Tensor, *noise: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        newest_first, deck = state[:, : self.span], state[:, self.span :]
        left = deck.sum(1)
        asked = self.cards - left >= self.span
        reward = asked * _mark(action, newest_first[:, -1]) / (self.cards - self.span)
        card, deck = self.deal(deck, *noise)
        return torch.cat([card, newest_first[:, :-1], deck], 1), reward, left == 1

    def observe(self, state: Tensor) -> Tensor:
        return self.one_hot(state[:, :1])


class RepeatFirst(CardGame):
    """Name the suit of the first card. The state is the latest card, the first, and the deck."""

    state_size = 2 + SUITS

    def start(self, draws: Tensor) -> Tensor:
        card, deck = self.first_card(draws[..., :1])
        return torch.cat([card, card, deck], -1)

    def move(self, state: Tensor, action: Tensor, *noise: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        first = state[:, 1:2]
        card, deck = self.deal(state[:, 2:], *noise)
        reward = _mark(action, first[:, 0]) / (self.cards - 1)
        return torch.cat([card, first, deck], 1), reward, deck.sum(1) == 0

    def observe(self, state: Tensor) -> Tensor:
        return self.one_hot(state[:, :1])


class CountRecall(CardGame):
    """Say how many cards of the kind asked for have been dealt.

    The state is the card dealt, the kind asked for, and the deck that each comes from.
    """

    noise_size = 2

    def start(self, draws: Tensor) -> Tensor:
        (card, deck), (asked, questions) = map(self.first_card, draws[..., :2].split(1, -1))
        return torch.cat([card, asked, deck, questions], -1)

    def move(self, state: Tensor, action: Tensor, *noise: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        deck, questions = state[:, 2:].chunk(2, 1)
        dealt = self.cards // self.kinds - deck.gather(1, state[:, 1:2])[:, 0]
        card, deck = self.deal(deck, noise[0][:, :1])
        asked, questions = self.deal(questions, noise[0][:, 1:])
        reward = _mark(action, dealt) / (self.cards - 1)
        return torch.cat([card, asked, deck, questions], 1), reward, deck.sum(1) == 0

    def observe(self, state: Tensor) -> Tensor:
        return torch.cat([self.one_hot(state[:, :1]), self.one_hot(state[:, 1:2])], 1)


class Autoencode(CardGame):
    """Watch the whole deck, then name its suits from the last to the first.

    The state is the number of cards named, the deck, and the pile from its top down.
    """

    def start(self, draws: Tensor) -> Tensor:
        card, deck = self.first_card(draws[..., :1])
        return torch.cat([self.blank(card, 1), deck, card, self.blank(card, self.cards - 1)], -1)

    def move(self, state: Tensor, action: Tensor, *noise: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        named, deck, pile = state.split([1, SUITS, self.cards], 1)
        watching = deck.any(1, True)
        card, deck = self.deal(deck, *noise)
        reward = ~watching[:, 0] * _mark(action, pile[:, 0]) / self.cards
        grown = torch.cat([card, pile[:, :-1]], 1)
        pile, named = torch.where(watching, grown, pile.roll(-1, 1)), named + ~watching
        return torch.cat([named, deck, pile], 1), reward, named[:, 0] == self.cards

    def observe(self, state: Tensor) -> Tensor:
        """Whether to name or to watch, and the top card; once naming has begun, always suit 0."""
        named, deck, pile = state.split([1, SUITS, self.cards], 1)
        watching = deck.any(1, True)
        shown = self.one_hot(pile[:, :1] * (named == 0))
        return torch.cat([(~watching).long(), watching.long(), shown], 1)


def _register_levels() -> None:
    for level, decks, span in zip(LEVELS, (1, 2, 3), (4, 32, 64), strict=True):
        spec = spec_of([1] * SUITS, SUITS, decks * DECK - 1)
        register(
            RepeatPrevious, level, spec, cards=decks * DECK, span=span, state_size=span + SUITS
        )
    for level, decks in zip(LEVELS, (1, 8, 16), strict=True):
        spec = spec_of([1] * SUITS, SUITS, decks * DECK - 1)
        register(RepeatFirst, level, spec, cards=decks * DECK)
    for level, decks, kinds in zip(LEVELS, (1, 2, 4), (2, 4, 13), strict=True):
        cards = decks * DECK
        spec = spec_of([1] * 2 * kinds, cards // kinds + 1, cards - 1)
        register(CountRecall, level, spec, cards=cards, kinds=kinds, state_size=2 + 2 * kinds)
    for level, decks in zip(LEVELS, (1, 2, 3), strict=True):
        cards = decks * DECK
        spec = spec_of([1] * (2 + SUITS), SUITS, 2 * cards - 1)
        register(Autoencode, level, spec, cards=cards, state_size=1 + SUITS + cards)


_register_levels()
