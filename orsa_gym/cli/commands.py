"""The commands. Tyro makes their signatures and docstrings into flags and help.

Each imports its job when it runs, so that `--help` does not wait for torch.
"""

import json as json_module
import os
import sys
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import orsa_gym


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


def collect(
    env_id: str,
    /,
    *,
    out: Path,
    episodes: int = 1000,
    policy: str | None = None,
    split: str | None = None,
    seed: int = 0,
    varied: bool = False,
    max_steps: int | None = None,
    fovy: float | None = None,
    axes: str = "opengl",
    up: str = "z",
    image_key: str = "image",
    pose_key: str = "pose",
    resume: bool = False,
) -> None:
    """Log trajectories, with ground truth where the environment has it.

    Args:
        env_id: A Gymnasium id, module:id for one that a module registers, or a room's TOML file.
        out: A new folder for the dataset.
        episodes: How many episodes, each in a scene of its own.
        policy: views (the default in a room), explore, scripted, random (the default elsewhere), or an agent.
        split: train (the default) or test; rooms only.
        seed: Seeds the scenes and the policy.
        varied: 1 to 6 objects that may move, other colours and light, black frames and noisy poses; rooms only.
        max_steps: A time limit in place of the environment's own.
        fovy: The vertical field of view in degrees, for an environment that has no camera attribute.
        axes: With --fovy, the camera's axes: opengl or opencv.
        up: With --fovy, the world's up axis.
        image_key: The observation's key for the image.
        pose_key: The observation's key for the pose.
        resume: Keep the episodes in the folder, and add the rest.
    """
    if fovy is None and (axes, up) != ("opengl", "z"):
        raise orsa_gym.OrsaError("--axes and --up describe a camera together with --fovy: give that too.")
    dataset = orsa_gym.collect(
        env_id,
        out,
        episodes=episodes,
        policy=policy,
        split=split,
        seed=seed,
        varied=varied,
        max_steps=max_steps,
        camera=None if fovy is None else orsa_gym.Camera(fovy, axes, up),
        image_key=image_key,
        pose_key=pose_key,
        resume=resume,
    )
    _describe(dataset)


def import_(
    source: Path,
    /,
    *,
    out: Path,
    layout: str | None = None,
    split: str | None = None,
    height: int | None = None,
    fovy: float | None = None,
    axes: str = "opengl",
    up: str = "z",
    image_key: str = "image",
    pose_key: str = "pose",
    allow_pickle: bool = False,
    resume: bool = False,
) -> None:
    """Convert someone else's data into a dataset.

    Args:
        source: A file or a folder.
        out: A new folder for the dataset.
        layout: clevr, mulmon, ocloc, nerf, minari or folders. By default it is told from the files.
        split: Where the source has several; train by default.
        height: Scale the images to so many rows. The presets learn fastest at about 64.
        fovy: The vertical field of view in degrees, where the source has none or a wrong one.
        axes: The camera's axes: opengl or opencv.
        up: The world's up axis.
        image_key: A Minari observation's key for the image.
        pose_key: A Minari observation's key for the pose.
        allow_pickle: Read arrays that need unpickling, which can run any code.
        resume: Keep the scenes in the folder, and add the rest.
    """
    _describe(orsa_gym.import_dataset(**locals()))


def _describe(dataset: Any) -> None:
    height, width = dataset.image_size
    sizes = f"{len(dataset):,} episodes, {sum(map(len, dataset)):,} frames of {width}x{height}"
    print(f"Wrote {sizes}, {'with' if 'poses' in dataset.names else 'without'} poses, to {dataset.folder}")


def pretrain(
    data: list[Path],
    /,
    *,
    out: Path,
    preset: str | None = None,
    minutes: float | None = None,
    steps: int | None = None,
    seed: int | None = None,
    resume: bool = False,
    init: str | None = None,
    device: str = "auto",
    precision: str = "auto",
) -> None:
    """Fit a model to logged images and poses.

    Args:
        data: One or more dataset folders.
        out: A new folder for the model, its checkpoint and its TensorBoard curves.
        preset: orsa-t-geo (the default), or another of docs/papers.md, such as orsa-t, mulmon or lorm-small.
        minutes: Stop after this much training time.
        steps: Stop after this many steps. With no budget, the preset's own number.
        seed: Seeds the weights and the batches; 0 by default.
        resume: Go on from the checkpoint in the folder.
        init: Start from the weights of this shipped model or folder.
        device: auto, cpu or cuda.
        precision: auto, float32, or bfloat16 for the convolutions.
    """
    model = orsa_gym.pretrain(
        data,
        out,
        preset=preset,
        minutes=minutes,
        steps=steps,
        seed=seed,
        resume=resume,
        init=init,
        device=device,
        precision=precision,
    )
    if os.environ.get("RANK", "0") == "0":
        print(f"Trained {model.config.preset} for {model.made_with['spent']['steps']:,} steps. The model is in {out}")


def evaluate(
    model: str,
    data: Path,
    /,
    *,
    num_slots: int | None = None,
    sheet: Path | None = None,
    json: bool = False,
    device: str = "auto",
) -> None:
    """Score a model on 5 observed and 5 queried views of each scene, and draw a sheet of its work.

    Args:
        model: A shipped name or a folder.
        data: A dataset folder.
        num_slots: By default the number that the model was trained with.
        sheet: Where to write the PNG; by default runs/MODEL-on-DATA.png.
        json: Print the figures as JSON.
        device: auto, cpu, cuda or cuda:N.
    """
    sheet = sheet or Path("runs", f"{Path(model).resolve().name}-on-{data.resolve().name}.png")
    figures = orsa_gym.evaluate(model, data, num_slots=num_slots, sheet=sheet, device=device)
    _print({**asdict(figures), "sheet": str(sheet)}, json)


def show(
    model: str,
    env_id: str,
    /,
    *,
    out: Path | None = None,
    steps: int = 30,
    policy: str | None = None,
    seed: int = 0,
    varied: bool = False,
    image_key: str = "image",
    pose_key: str = "pose",
    device: str = "auto",
) -> None:
    """Film what a model sees and remembers through one episode.

    Args:
        model: A shipped name or a folder.
        env_id: A Gymnasium id, module:id for one that a module registers, or a room's TOML file.
        out: Where to write the GIF; by default runs/MODEL-in-ENV.gif.
        steps: The episode's time limit, up to 1,000.
        policy: As in collect, but the default in a room is explore, or views for a LORM.
        seed: Seeds the scene and the policy.
        varied: As in collect; rooms only.
        image_key: The observation's key for the image.
        pose_key: The observation's key for the pose.
        device: auto, cpu, cuda or cuda:N.
    """
    from orsa_gym.workflows.show import show

    out = out or Path("runs", f"{Path(model).resolve().name}-in-{Path(env_id.rpartition(':')[2]).name}.gif")
    keys: dict[str, Any] = {"image_key": image_key, "pose_key": pose_key}
    show(model, env_id, out, steps=steps, policy=policy, seed=seed, varied=varied, device=device, **keys)
    print(f"Watch it: {out}")


def reproduce(
    *,
    out: Path = Path("runs/reproduce"),
    protocols: tuple[str, ...] = ("partial", "full", "lorm"),
    presets: tuple[str, ...] = (),
    seeds: tuple[int, ...] = (42, 43, 44, 45, 46),
    minutes: float | None = None,
    steps: int | None = None,
    scenes: int | None = None,
    estimate: bool = False,
    device: str = "auto",
) -> None:
    """Run the papers' experiments, and print tables beside the published figures. Run it again to go on.

    Args:
        out: A folder for the data, the models and results.md.
        protocols: partial and full are ORSA-T's, and lorm is LORM's.
        presets: Models in place of each paper's own.
        seeds: One run of each model for each.
        minutes: A time budget for each run. With no budget, the published schedules take GPU-days.
        steps: A budget of steps for each run.
        scenes: At most so many scenes in a dataset, for a trial.
        estimate: Only say how long it would take.
        device: auto, cpu or cuda.
    """
    from orsa_gym.workflows import reproduce

    study = reproduce.Study(protocols, presets, seeds, minutes, steps, scenes)
    if estimate:
        print(reproduce.estimate(study, device))
    else:
        print(reproduce.reproduce(out, study, device=device, say=partial(print, file=sys.stderr)))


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
        steps: Environment steps for the whole run; 300,000 by default.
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
    _print(asdict(score) | ({"video": str(video)} if video else {}), json)


def doctor() -> None:
    """Say which devices, renderers and extras work here, and how to mend those that do not."""
    from orsa_gym.workflows.doctor import examine

    findings = []
    for finding in examine():
        print(finding, flush=True)
        findings.append(finding)
    if broken := [finding.name for finding in findings if finding.needed and not finding.works]:
        raise orsa_gym.OrsaError(f"It cannot run without: {', '.join(broken)}.")


def _print(figures: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print(json_module.dumps(figures))
        return
    for name, value in figures.items():
        if value is not None:
            print(f"{name:<22} {value:.4g}" if isinstance(value, float) else f"{name:<22} {value}")
