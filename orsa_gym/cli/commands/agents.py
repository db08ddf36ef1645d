"""The commands that train, score and film an agent."""

from dataclasses import asdict
from pathlib import Path

from orsa_gym.cli.output import print_figures


def demo(*, out: Path | None = None, steps: int = 60_000, seed: int = 0, device: str = "auto") -> None:
    """Train PPO on slots from the shipped model, print its success and write a GIF.

    Args:
        out: A new folder for the agent and the GIF; by default runs/demo-1, runs/demo-2 and so on.
        steps: Environment steps to train for.
        seed: Seeds the rooms and the agent.
        device: auto, cpu, cuda or cuda:N.
    """
    from orsa_gym.workflows.demo import demo

    result = demo(out, steps=steps, seed=seed, device=device)
    print(f"Trained for {result.training.steps:,} steps in {result.training.seconds:.0f} s.")
    print(f"Success rate: {result.score.success_rate:.2f} on {result.score.episodes} unseen episodes.")
    print(f"The agent is in {result.folder}. Watch it: {result.video}")


def train(
    env_id: str,
    /,
    *,
    out: Path,
    algorithm: str | None = None,
    observation: str | None = None,
    continuous: bool = False,
    learning_rate: float | None = None,
    model: str | None = None,
    steps: int | None = None,
    seed: int | None = None,
    resume: bool = False,
    device: str = "auto",
) -> None:
    """Train an agent on slots, or a baseline.

    Args:
        env_id: A Gymnasium id, module:id for one that a module registers, or a room's TOML file.
        out: A new folder for the agent, its checkpoint and its curves.
        algorithm: ppo (the default), a2c, dqn, sac, ppo-lstm or random.
        observation: slots (the default), slots-no-memory, state or pixels.
        continuous: Use the room's continuous actions, as sac always does.
        learning_rate: At the start; by default the algorithm's own for this observation.
        model: The encoder, a shipped name or a folder; by default the shipped one.
        steps: Environment steps for the whole run; 200,000 by default.
        seed: Seeds the rooms and the agent; 0 by default.
        resume: Go on from the checkpoint in the folder.
        device: auto, cpu, cuda or cuda:N.
    """
    from orsa_gym.workflows.train import train

    result = train(
        env_id,
        out,
        algorithm=algorithm,
        observation=observation,
        continuous=continuous,
        learning_rate=learning_rate,
        model=model,
        steps=steps,
        seed=seed,
        resume=resume,
        device=device,
    )
    print(f"Trained for {result.steps:,} steps in {result.seconds:.0f} s. The agent is in {out}")
    if result.success_rate is not None:
        print(f"Success rate: {result.success_rate:.2f} over the latest training episodes.")


def play(
    agent: str,
    /,
    *,
    episodes: int = 100,
    video: Path | None = None,
    json: bool = False,
    seed: int = 0,
    deterministic: bool = False,
    scripted: bool = False,
    objects: int | None = None,
    renderer: str | None = None,
    model: str | None = None,
    device: str = "auto",
) -> None:
    """Score and film an agent on test scenes.

    Args:
        agent: An agent's folder, or an environment id for its shipped agent.
        episodes: How many episodes to score.
        video: Write a GIF of a few episodes here.
        json: Print the figures as JSON.
        seed: Seeds the scenes and the actions.
        deterministic: Always take the likeliest action, where the default is to sample one.
        scripted: Play the scripted solver of the room that this id or TOML file names.
        objects: Play in rooms with this many objects.
        renderer: raycast or mujoco; by default the one that the agent was trained with.
        model: A copy of the agent's own encoder. Any other is refused.
        device: auto, cpu, cuda or cuda:N.
    """
    from orsa_gym.workflows.play import play

    score = play(
        agent,
        episodes=episodes,
        video=video,
        seed=seed,
        deterministic=deterministic,
        scripted=scripted,
        room={name: value for name, value in {"objects": objects, "renderer": renderer}.items() if value is not None},
        model=model,
        device=device,
    )
    print_figures(asdict(score) | ({"video": str(video)} if video else {}), json)
