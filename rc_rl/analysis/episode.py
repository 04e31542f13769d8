"""One greedy episode of one trained agent, step by step: for films, paths and waveforms."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from rc_rl.agents.readout import ReadoutAgent
from rc_rl.analysis.evaluate import trained_agents
from rc_rl.envs import GymnasiumTask
from rc_rl.results import Results
from rc_rl.results.files import atomic

MAX_FRAMES = 500
MAX_WIDTH = 400


@dataclass
class Episode:
    """An entry for each observation at which the agent acted; `frames` also shows the last."""

    observations: list[np.ndarray] = field(default_factory=list)
    actions: list[int] = field(default_factory=list)
    drives: list[np.ndarray] = field(default_factory=list)  # u, for a reservoir
    node_states: list[np.ndarray] = field(default_factory=list)
    q_values: list[np.ndarray] = field(default_factory=list)  # for a linear readout
    frames: list[Image.Image] = field(default_factory=list)
    frames_per_second: float = 30

    def save_gif(self, path: Path) -> None:
        milliseconds = max(1000 / self.frames_per_second, 20)  # browsers slow shorter frames down
        with atomic(path) as file:
            first, *rest = self.frames
            first.save(
                file, "GIF", save_all=True, append_images=rest, duration=milliseconds, loop=0
            )


def play(results: Results, row: int, changes: Mapping[str, Any], render: bool = False) -> Episode:
    """The first episode that `evaluate` plays with this agent."""
    episode, active = Episode(), torch.ones(1, dtype=torch.bool)
    with trained_agents(results, [row], changes, render) as population:
        env, agent, action = population.env, population.agent, population.action
        screen = env.vector.envs[0] if render and isinstance(env, GymnasiumTask) else None
        while True:
            now = env.step(action, env.draw(population.steps)[0])
            if screen and screen.render_mode and len(episode.frames) < MAX_FRAMES:
                episode.frames.append(Image.fromarray(np.asarray(screen.render())))
                episode.frames[-1].thumbnail((MAX_WIDTH, MAX_WIDTH))
                episode.frames_per_second = screen.metadata.get("render_fps", 30)
            if now.last:
                return episode
            if isinstance(agent, ReadoutAgent):
                values = agent.q_values(now, active)
                action = values.argmax(1)
                episode.q_values.append(values[0].numpy())
                if (reservoir := agent.features.reservoir) is not None:
                    episode.drives.append(
                        reservoir.drive(agent.features.inputs(now.observation))[0].numpy()
                    )
                    episode.node_states.append(reservoir.detected()[0].numpy().copy())
            else:
                action = agent.greedy(now, active)
            episode.observations.append(now.observation[0].numpy().copy())
            episode.actions.append(int(action))
