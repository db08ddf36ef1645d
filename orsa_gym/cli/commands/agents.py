"""The commands that train, score and film an agent."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from orsa_gym._trust import guarding_imports
from orsa_gym.cli.output import print_figures
from orsa_gym.cli.settings import AS_FLAGS
from orsa_gym.workflows.train_settings import TrainSettings


def demo(
    *, out: Path | None = None, steps: int = 32_000, model: str | None = None, seed: int = 0, device: str = "auto"
) -> None:
    """Train PPO on slots from a pretrained model, print its success and write a GIF.

    Args:
        out: A new folder for the agent and the GIF; by default runs/demo-1, runs/demo-2 and so on.
        steps: Environment steps to train for.
        model: A shipped name or a folder; by default orsa-t-geo-room-v1.
        seed: Seeds the rooms and the agent.
        device: auto, cpu, cuda or cuda:N.
    """
    from orsa_gym.workflows.demo import demo

    result = demo(out, steps=steps, model=model, seed=seed, device=device)
    print(f"Trained for {result.training.steps:,} steps in {result.training.seconds:.0f} s.")
    print(f"Success rate: {result.score.success_rate:.2f} on {result.score.episodes} unseen episodes.")
    print(f"The agent is in {result.folder}. Watch it: {result.video}")


def train(
    env_id: str,
    /,
    settings: Annotated[TrainSettings, *AS_FLAGS],
    *,
    out: Path,
    config: Path | None = None,
    resume: bool = False,
    trust_code: bool = False,
) -> None:
    """Train an agent on slots, or a baseline.

    Args:
        env_id: A Gymnasium id, module:id for one that a module registers, or a room's TOML file.
        out: A new folder for the agent, its checkpoint and its curves.
        config: A TOML file of settings, which flags override.
        resume: Go on from the checkpoint in the folder.
        trust_code: Allow Python code from inside the model's folder, or the resumed run's.
    """
    with guarding_imports(out, trust_code or not resume):  # libraries look for optional modules as they load
        from orsa_gym.workflows.train import train

    result = train(env_id, out, config=config, resume=resume, trust_code=trust_code, **vars(settings))
    print(f"Trained for {result.steps:,} steps in {result.seconds:.0f} s. The agent is in {out}")
    if result.success_rate is not None:
        print(f"Success rate: {result.success_rate:.2f} over the latest training episodes.")
    elif result.mean_return is not None:
        print(f"Mean return: {result.mean_return:.2f} over the latest training episodes.")
    if result.reloads or settings.reload_model:
        print(f"Took up newer weights of the model {result.reloads} time{'s' * (result.reloads != 1)}.")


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
    shifts: dict[str, Any] | None = None,
    model: str | None = None,
    trust_code: bool = False,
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
        shifts: The side of each of the room's shifts, such as camera=test.
        model: A copy of the agent's own encoder. Any other is refused.
        trust_code: Allow Python code from inside the agent's folder.
        device: auto, cpu, cuda or cuda:N.
    """
    with guarding_imports(Path(agent), trust_code):  # libraries look for optional modules as they load
        from orsa_gym.workflows.play import play

    room = {"objects": objects, "renderer": renderer, "shifts": shifts}
    score = play(
        agent,
        episodes=episodes,
        video=video,
        seed=seed,
        deterministic=deterministic,
        scripted=scripted,
        room={name: value for name, value in room.items() if value is not None},
        model=model,
        trust_code=trust_code,
        device=device,
    )
    figures = {name: value for name, value in asdict(score).items() if (name, value) != ("mean_score", None)}
    print_figures(figures | ({"video": str(video)} if video else {}), json)
