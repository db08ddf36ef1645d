import numpy as np
import pytest
import torch

import orsa_gym
from orsa_gym import DatasetWriter, OrsaError
from orsa_gym.metrics.hue_rule import segment_by_hue
from orsa_gym.metrics.segmentation import matched_ious


def copy_of(episodes, folder, camera):
    with DatasetWriter(folder, camera) as writer:
        for episode in episodes:
            writer.add_episode(**episode)
    return folder


def test_figures_follow_the_papers_protocol_and_short_episodes_are_counted(model, views, tmp_path):
    scene = dict(views[0])
    data = copy_of([scene, {name: array[:9] for name, array in scene.items()}], tmp_path, views.camera)
    memory, errors, ious = None, [], []
    with torch.no_grad():
        for view, (image, pose, mask) in enumerate(zip(scene["images"], scene["poses"], scene["masks"], strict=True)):
            memory = model.observe(image[None], pose[None], memory) if view < 5 else memory
            rgb, masks = model.decode(memory.slots, pose[None])
            errors.append(np.mean((rgb[0].numpy() - image / 255) ** 2))
            ious.append(np.mean(list(matched_ious(masks[0].argmax(0).numpy(), mask).values())))
    figures = orsa_gym.evaluate(model, data, progress=False)
    assert (figures.scenes, figures.skipped_scenes) == (1, 1)
    assert (figures.mse_observed, figures.mse_query) == pytest.approx(np.reshape(errors, (2, 5)).mean(1), rel=1e-4)
    assert (figures.miou_observed, figures.miou_query) == pytest.approx(np.reshape(ious, (2, 5)).mean(1))


def test_queried_images_never_reach_the_model(model, views, tmp_path):
    scene = dict(views[0])
    blacked = scene | {"images": scene["images"] * (np.arange(10) < 5)[:, None, None, None]}
    honest, blind = (
        orsa_gym.evaluate(model, copy_of([episode], tmp_path / str(n), views.camera), progress=False)
        for n, episode in enumerate([scene, blacked])
    )
    assert blind.miou_query == honest.miou_query
    assert blind.mse_query > 10 * honest.mse_query


def test_a_scene_that_changes_is_scored_on_its_longest_still_stretch(model, views, tmp_path):
    still = dict(views[0])
    changed = {name: np.concatenate([views[1][name][:4], array]) for name, array in still.items()}
    expected, figures = (
        orsa_gym.evaluate(model, copy_of([episode], tmp_path / str(n), views.camera), progress=False)
        for n, episode in enumerate([still, changed | {"arrangement": np.repeat([0, 1], [4, 10])}])
    )
    assert (figures.mse_query, figures.miou_query) == (expected.mse_query, expected.miou_query)


def test_short_scenes_are_split_between_observed_and_queried_views(model, views, tmp_path):
    data = copy_of([{name: views[0][name][:4] for name in views.names}], tmp_path, views.camera)
    fitted, stated, other = (
        orsa_gym.evaluate(model, data, **counts, progress=False)
        for counts in ({}, {"observed": 2, "queried": 2}, {"observed": 3})
    )
    assert fitted.mse_query == stated.mse_query != other.mse_query
    assert ("2 are observed and 2 queried" in fitted.note, stated.note) == (True, None)
    assert orsa_gym.evaluate(model, data, queried=0, progress=False).mse_query is None
    for counts in ({"observed": 5}, {"observed": 2, "queried": 3}, {"queried": 4}):
        with pytest.raises(OrsaError, match="has 5 frames"):
            orsa_gym.evaluate(model, data, **counts)


def test_every_figure_of_masks_has_the_hue_rules_beside_it(model, views):
    figures = orsa_gym.evaluate(model, views, progress=False)
    assert set(figures.floors) == {name for name in vars(figures) if name.startswith(("miou", "ari", "ami"))}
    assert figures.floors["miou_observed"] > 0.98
    assert figures.floors["miou_objects_query"] < 0.1 < figures.miou_objects_query


def test_the_hue_rule_joins_reds_across_the_end_of_the_circle_and_leaves_grey():
    pixels = np.repeat([[1, 0.02, 0], [1, 0, 0.02], [0, 0.5, 0], [0.5, 0.5, 0.45]], [6, 5, 4, 9], 0)
    assert segment_by_hue(pixels).tolist() == 11 * [1] + 4 * [2] + 9 * [0]
