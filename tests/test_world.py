from dataclasses import replace

import mujoco
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import orsa_gym
from orsa_gym import Camera, OrsaError, look_at
from orsa_gym._opengl import OffscreenRenderer
from orsa_gym.camera import pixel_rays
from orsa_gym.cli.main import main
from orsa_gym.world import Material, Part, RayCaster, Scene, Shape, Texture, sample_clip
from orsa_gym.world.from_mujoco import scene_from_mujoco
from orsa_gym.world.sampler.worlds import sample_world

ABOVE = [(0, 0, 5, 1, 0, 0, 0)]
GEOMS = (
    'type="box" size=".3 .2 .25"', 'type="capsule" size=".15 .3"', 'type="cylinder" size=".2 .3"',
    'type="ellipsoid" size=".2 .3 .4"', 'type="sphere" size=".3"', 'type="mesh" mesh="rock"',
)  # fmt: skip


def compiled(bodies, assets=""):
    model = mujoco.MjModel.from_xml_string(f"""<mujoco><visual><quality offsamples="0" shadowsize="1024"/></visual>
      <asset>{assets}<mesh name="rock" vertex="0 0 0 .6 0 0 0 .5 0 0 0 .7 .4 .4 .4"/></asset>
      <worldbody>{bodies}</worldbody></mujoco>""")
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    return model, data


def words(values):
    return " ".join(map(str, values))


@pytest.mark.parametrize("seed", range(3))
def test_images_masks_and_depths_match_mujocos_renderer(opengl, seed):
    rng = np.random.default_rng(seed)
    pose = look_at([[*rng.uniform(2, 3, 2), rng.uniform(1.5, 3)]], (0, 0, 0.3))
    bodies = "".join(
        f'<body pos="{n % 3 - 1} {n // 3 - 0.5} .6" quat="{words(rng.normal(size=4))}">'
        f'<geom {geom} rgba="{words(rng.random(3))} 1"/><geom size=".1" pos=".3 0 0"/></body>'
        for n, geom in enumerate(GEOMS)
    )
    model, data = compiled(
        f'<camera pos="{words(pose[0, :3])}" quat="{words(pose[0, 3:])}"/>'
        '<light pos=".5 .3 6" exponent="0" diffuse=".5 .4 .3"/><geom type="plane" size="2.5 2 .1" material="floor"/>'
        + bodies,
        '<texture name="checks" type="2d" builtin="checker" rgb1=".2 .3 .6" rgb2=".8 .8 .7" width="64" height="64"/>'
        f'<material name="floor" texture="checks" texrepeat="1.5 2" texuniform="{"true" if seed else "false"}" '
        f'specular="0" reflectance="{0.3 * (seed == 2)}"/>',
    )

    def draw(renderer):
        renderer.update_scene(data, 0)
        image = renderer.render()
        renderer.enable_segmentation_rendering()
        geoms = renderer.render()[..., 0]
        renderer.enable_depth_rendering()
        return image, geoms, renderer.render()

    image, geoms, depths = OffscreenRenderer(model, 90, 124).run(draw)
    ours = RayCaster(scene_from_mujoco(model, data)).render(pose, Camera(45), 90, 124, antialias=False)
    assert np.mean(ours.parts[0] == geoms) > 0.995
    assert np.mean(ours.masks[0] == np.where(geoms < 0, 0, model.geom_bodyid[geoms])) > 0.995
    assert np.percentile(np.abs(ours.depths[0] - depths)[geoms >= 0], 98) < 0.01
    difference = np.abs(ours.images[0].astype(int) - image).mean(-1)
    assert difference.mean() < 3
    assert difference[geoms > 0].mean() < 6


@pytest.mark.parametrize(
    ("geom", "reason"),
    [('type="hfield" hfield="hill"', "of type hfield"), ('size="1" rgba="1 0 0 .5"', "translucent"),
     ('type="mesh" mesh="ring"', "a mesh that is not convex")],
)  # fmt: skip
def test_a_geom_that_cannot_be_drawn_is_refused_by_name_unless_hidden(geom, reason):
    assets = '<hfield name="hill" nrow="4" ncol="4" size="1 1 1 1"/>'
    assets += '<mesh name="ring" builtin="supertorus" params="12 .3 1 1"/>'
    with pytest.raises(OrsaError, match=f"geom 'odd' as it is {reason}"):
        scene_from_mujoco(*compiled(f'<geom name="odd" {geom}/>', assets))
    assert not scene_from_mujoco(*compiled(f'<geom name="odd" group="3" {geom}/>', assets)).parts


def test_a_cone_seen_from_above_has_the_depths_of_its_formula():
    views = RayCaster(Scene((Part(Shape.CYLINDER, (1, 1, 1), taper=1, label=1),))).render(ABOVE, Camera(30), 32, 32)
    x, y, z = (pixel_rays(Camera(30), 32, 32) * views.depths.reshape(-1, 1))[views.masks.ravel() == 1].T
    assert len(x) > 280
    assert np.allclose(5 + z, 1 - 2 * np.hypot(x, y), atol=1e-3)


def test_a_texture_finer_than_the_pixels_shows_its_mean():
    checks = np.repeat(255 * (np.indices((64, 64)).sum(0) % 2)[..., None], 3, -1).astype(np.uint8)
    floor = Part(Shape.PLANE, (9, 9, 0), material=Material((0, 0, 0), Texture(checks)))
    images = RayCaster(Scene((floor,), lights=(), ambient=(1, 1, 1))).render(ABOVE, Camera(60)).images
    assert np.abs(images - 127.5).max() < 2


def test_antialiasing_comes_nearer_to_a_finer_image_and_leaves_masks_alone():
    ball = Part(Shape.ELLIPSOID, (1, 1.5, 1), material=Material((1, 1, 1)), label=1)
    caster = RayCaster(Scene((ball,), lights=(), ambient=(1, 1, 1)))
    fine = caster.render(ABOVE, Camera(45), 256, 256, antialias=False).images.reshape(32, 8, 32, 8, 3).mean((1, 3))
    rough, smooth = (caster.render(ABOVE, Camera(45), 32, 32, antialias=flag) for flag in (False, True))
    assert np.abs(smooth.images - fine).mean() < 0.5 * np.abs(rough.images - fine).mean()
    assert np.array_equal(rough.masks, smooth.masks)


def test_skipping_tiles_loses_no_part_shadow_or_reflection():
    """An image of 8 pixels a side is one tile. One of 72 has 81, and every ninth ray is the same."""
    differing = []
    for seed in range(100):
        world = sample_world(seed, "train", 1, 1, 10)
        parts = tuple(part._replace(material=part.material._replace(texture=None)) for part in world.scene.parts)
        caster = RayCaster(replace(world.scene, parts=parts, sky=Material()))
        small, large = (caster.render(world.poses, world.camera, n, n, antialias=False).images for n in (8, 72))
        differing.append(np.abs(small.astype(int) - large[:, 4::9, 4::9]) > 2)
    assert np.mean(differing) < 0.002


def test_free_distances_start_at_the_heading_turn_left_and_pass_through_objects():
    ahead, left = Part(Shape.BOX, (1, 0.5, 1), (0, 3.5, 0)), Part(Shape.BOX, (0.5, 1, 1), (-2.5, 0, 0))
    caster = RayCaster(Scene((ahead, left, Part(Shape.BOX, (0.2, 0.2, 1), (0, 1, 0), label=1))))
    poses = [look_at((0, 0, 1), (0, 2, 0)), ABOVE[0]]
    assert np.allclose(caster.free_distances(poses, Camera(60, floor=0), 4), [3, 2, np.inf, np.inf])


@pytest.mark.parametrize(
    ("changes", "fault"),
    [({"size": (1, 0, 1)}, "positive size"), ({"body": 1}, "1 bodies"), ({"label": 256}, "0 to 255"),
     ({"shape": Shape.HULL}, "no faces"), ({"position": (0, np.nan, 0)}, "NaN"), ({"size": (1, 1)}, "wrong length")],
)  # fmt: skip
def test_a_faulty_part_is_refused(changes, fault):
    with pytest.raises(OrsaError, match=fault):
        RayCaster(Scene((Part(Shape.BOX, (1, 1, 1))._replace(**changes),)))


def test_labels_agree_with_depths_and_poses_in_every_kind_of_world():
    clips = [sample_clip(seed, "test", 6, 28, 36) for seed in range(200)]
    for clip in clips:
        assert (clip.poses[:, 2] > clip.camera.floor).all()
        assert not clip.masks[clip.robot_mask].any()
        for t, pose in enumerate(clip.poses):
            rays = Rotation.from_quat(pose[3:], scalar_first=True).apply(pixel_rays(clip.camera, 28, 36))
            points, labels = pose[:3] + rays * clip.depths[t].reshape(-1, 1), clip.masks[t].ravel()
            seen = labels[labels > 0] - 1
            assert clip.object_present[t, seen].all()
            # The corner of a box whose half sides average r is within 3 r of its centre.
            apart = np.linalg.norm(points[labels > 0] - clip.object_positions[t, seen], axis=1)
            assert (apart < 3 * clip.object_radii[t, seen]).all()
    assert {clip.place for clip in clips} == {"room", "maze", "yard", "table", "studio"}
    assert {clip.view for clip in clips} == {"walk", "orbit", "fixed", "scatter", "pan", "follow", "wrist"}
    assert np.mean([clip.masks.any((1, 2)) for clip in clips]) > 0.9
    assert sum(clip.robot_mask.any() for clip in clips) > 20
    assert sum((clip.object_present[0] > clip.object_present[-1]).any() for clip in clips) > 10


def test_a_seed_gives_one_world_at_any_resolution_and_another_in_the_other_split():
    clip = sample_clip(5, frames=3)
    assert np.array_equal(sample_clip(5, frames=3).images, clip.images)
    assert np.mean(sample_clip(5, "train", 3, 192, 192).masks[:, 1::3, 1::3] == clip.masks) > 0.999
    assert not np.array_equal(sample_clip(5, "test", 3).poses, clip.poses)


def test_long_clips_end_and_stay_finite():
    for seed in range(40):
        world = sample_world(seed, "train", 200, 1, 1 + seed % 12)
        assert np.isfinite(world.bodies).all()
        assert (world.poses[:, 2] > 0).all()


def test_collect_records_worlds_and_resumes_them(tmp_path):
    main(["collect", "worlds", "--out", str(tmp_path / "data"), "--episodes", "2", "--depth-key", "depth"])
    dataset = orsa_gym.collect("worlds", tmp_path / "data", episodes=3, depth_key="depth", resume=True, progress=False)
    clip = sample_clip(2, frames=12, camera=dataset.camera)
    assert (len(dataset), dataset.camera) == (3, Camera(60, floor=0))
    assert all(np.array_equal(getattr(dataset[2], name), getattr(clip, name)) for name in ("images", "masks", "depths"))


@pytest.mark.parametrize("arguments", [{"policy": "views"}, {"split": "valid"}, {"camera": Camera(60, up="y")}])
def test_collect_refuses_what_worlds_cannot_do_before_writing(tmp_path, arguments):
    with pytest.raises(OrsaError):
        orsa_gym.collect("worlds", tmp_path / "data", **arguments)
    assert not (tmp_path / "data").exists()


def test_a_small_table_with_a_thick_top_has_legs():
    assert sample_clip(13_619, frames=1).place == "table"
