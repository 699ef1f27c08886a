"""Saying a thing once, however often it comes up."""

import math
from collections.abc import Hashable


class Once:
    """The topics that have been raised. With `repeat_after`, one is news again that many seconds after it last was."""

    def __init__(self, repeat_after: float = math.inf) -> None:
        self._repeat_after = repeat_after
        self._topics: dict[Hashable, tuple[float, float]] = {}  # When each was last news, and last raised.

    def is_news(self, topic: Hashable, now: float = 0.0) -> bool:
        told = self._topics.get(topic)
        news = told is None or now - told[0] > self._repeat_after
        self._topics[topic] = now if news or told is None else told[0], now
        return news

    def forget(self, topic: Hashable) -> None:
        self._topics.pop(topic, None)

    def forget_before(self, moment: float = math.inf) -> None:
        """Forgets the topics that have not been raised since; by default, all."""
        self._topics = {topic: times for topic, times in self._topics.items() if times[1] >= moment}
