"""Each paper's equations against small cases worked in NumPy, SciPy or torch.distributions."""

import numpy as np
import pytest
import torch
from scipy import stats
from scipy.special import expit, softmax
from torch import distributions, nn

from orsa_gym import Batch, Camera
from orsa_gym.models.layers import coordinates
from orsa_gym.models.lorm.attention import SlotEncoder
from orsa_gym.models.lorm.dvae import sample_tokens, temperature
from orsa_gym.models.mulmon.mixture import Mixture
from orsa_gym.models.mulmon.model import divergence, rising_mean
from orsa_gym.models.orsa.algorithm import Tokens, Update, view_weights
from orsa_gym.models.presets import PRESETS, new_model
from orsa_gym.training.optimizer import make_optimizers
from tests.support import stacked


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def scenes(views):
    return stacked(views, "images", 2)[:, :, ::8, ::8], stacked(views, "poses", 2)


def small(preset, **config):
    return new_model(preset, camera=Camera(60), width=8, image_size=(8, 8), **config)


def numbers(tensor):
    return tensor.detach().double().numpy()


def applied(layers, x):
    """Linear layers, ReLUs and layer norms, in NumPy."""
    for layer in (part for part in layers.modules() if not list(part.children())):
        if isinstance(layer, nn.ReLU):
            x = x.clip(min=0)
        elif isinstance(layer, nn.LayerNorm):
            x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
            x = x * numbers(layer.weight) + numbers(layer.bias)
        else:
            x = x @ numbers(layer.weight).T + (0 if layer.bias is None else numbers(layer.bias))
    return x


def gru(cell, inputs, state):
    new = np.split(inputs @ numbers(cell.weight_ih).T + numbers(cell.bias_ih), 3, -1)
    old = np.split(state @ numbers(cell.weight_hh).T + numbers(cell.bias_hh), 3, -1)
    reset, keep = expit(new[0] + old[0]), expit(new[1] + old[1])
    return keep * state + (1 - keep) * np.tanh(new[2] + reset * old[2])


def test_orsa_eq_4_is_four_iterations_of_slot_attention():
    attention, (keys, values), start = small("orsa").slot_attention, torch.randn(2, 1, 5, 64), torch.randn(1, 3, 64)
    slots = numbers(start[0])
    for _ in range(4):
        shares = softmax(applied(attention.query, slots) @ numbers(keys[0]).T / 8, axis=0)
        slots = gru(attention.gru, shares / shares.sum(1, keepdims=True) @ numbers(values[0]), slots)
        slots = slots + applied(attention.residual, slots)
    assert numbers(attention(start, Tokens(keys, values, None, None)).slots[0]) == pytest.approx(slots, abs=1e-4)


def test_orsa_t_eq_5_to_8_read_i_then_only_the_views_so_far():
    refiner, history, update = small("orsa-t").refiner, torch.randn(1, 6, 7, 64), torch.randn(1, 7, 64)
    blocks = applied(refiner.embed, numbers(torch.stack([refiner.initial_token, *history[0, -2:], update[0]])))
    angles = np.arange(4)[:, None, None] / 10_000 ** (np.arange(64) / 64)
    sequence = torch.tensor(blocks + np.concatenate([np.sin(angles), np.cos(angles)], -1)).float().view(1, 28, 128)
    expected = applied(refiner.read, numbers(nn.Sequential(*refiner.layers)(sequence)[0, 21:]))
    assert numbers(refiner(history, torch.tensor([2]), Update(update, None))[0]) == pytest.approx(expected, abs=1e-4)


def test_orsa_eq_13_and_15_weigh_early_views_most_and_queried_views_alike():
    assert view_weights(3, 2).tolist() == pytest.approx([3 / 6, 2 / 6, 1 / 6, 1 / 2, 1 / 2])


def test_orsa_eq_11_is_the_weighted_mse_of_observe_and_decode(scenes):
    model, (images, poses) = small("orsa-t"), (array[:, :3] for array in scenes)
    first = model.observe(images[:, 0], poses[:, 0])
    second = model.observe(images[:, 1], poses[:, 1], first)
    errors = [
        (model.decode(memory.slots, poses[:, view]).rgb - torch.tensor(images[:, view]) / 255).square().mean().item()
        for view, memory in enumerate([first, second, second])
    ]
    assert model.loss(Batch(images, poses, 2)).item() == pytest.approx(np.dot(errors, [2 / 3, 1 / 3, 1]), rel=1e-4)


@pytest.mark.parametrize("preset", ["orsa-t", "orsa", "mulmon"])
def test_the_last_slots_gradient_reaches_the_start_and_the_first_view(preset, scenes):
    model, (images, poses) = small(preset), scenes
    first_pose = torch.tensor(poses[:, 0], requires_grad=True)
    memory = model.observe(images[:, 0], first_pose)
    for view in (1, 2):
        memory = model.observe(images[:, view], poses[:, view], memory)
    sources = [first_pose, model.initial, *([model.refiner.initial_token] if preset == "orsa-t" else [])]
    assert all(gradient.any() for gradient in torch.autograd.grad(memory.slots.square().sum(), sources))


def test_mulmons_likelihood_and_evidence_on_two_slots_and_one_pixel():
    means, masks = torch.tensor([0.4, 0.7]), torch.tensor([0.25, 0.75]).view(1, 2, 1, 1, 1)
    mixture, image = (
        Mixture(means.view(1, 2, 1, 1, 1).expand(-1, -1, 3, -1, -1), masks.log(), masks),
        torch.full((1, 3, 1, 1), 0.5),
    )
    fits = stats.norm.pdf(0.5, [0.4, 0.7], 0.1)
    assert mixture.surprise(image).item() == pytest.approx(-3 * np.log(fits @ [0.25, 0.75]), abs=1e-4)
    evidence = mixture.evidence(image, mixture.means, masks)[0, :, :, 0, 0]
    assert evidence.shape == (2, 17)
    assert evidence[:, 8].tolist() == pytest.approx(fits**3 / (fits**3).sum(), rel=1e-4)


def test_mulmons_divergence_is_torchs():
    both = torch.randn(2, 3, 4, 10)
    posterior, prior = (distributions.Normal(part[..., 5:], (part[..., :5] / 2).exp()) for part in both)
    torch.testing.assert_close(divergence(*both), distributions.kl_divergence(posterior, prior).sum((1, 2)))


def test_mulmons_weights_rise():
    assert rising_mean(list(torch.tensor([[6.0], [12.0], [24.0]]))).item() == pytest.approx((6 + 24 + 72) / 6)


def test_mulmons_first_layer_equals_a_convolution_over_the_tiled_slot():
    decoder, vectors = small("mulmon").decoder, torch.randn(3, 64)
    tiled = torch.cat(
        [vectors[..., None, None].expand(-1, -1, 16, 16), coordinates(16, 16, "cpu").expand(3, -1, -1, -1)], 1
    )
    torch.testing.assert_close(decoder.broadcast(vectors), decoder.first(tiled), atol=1e-5, rtol=0)


def test_mulmon_decodes_five_times_a_view_and_takes_the_last_posterior_as_its_prior(scenes):
    """With a refiner that always adds 0.1 to the means, and a decoder that draws grey."""
    model, (images, poses) = small("mulmon"), (array[:1, :3] for array in scenes)
    with torch.no_grad():
        for weight in (model.initial, *model.refiner.change.parameters(), *model.decoder.rest[-1].parameters()):
            weight.zero_()
        model.refiner.change.bias[64:], model.decoder.rest[-1].bias[:] = 0.1, 0.5
    surprises = -stats.norm.logpdf(images[0] / 255, 0.5, 0.1).sum((1, 2, 3))
    divergences = np.average(7 * 64 * (0.1 * np.arange(5)) ** 2 / 2, weights=range(1, 6))
    loss, memory = model(Batch(images, poses, 2))
    assert loss.item() == pytest.approx(surprises @ [1 / 3, 2 / 3, 1] + divergences, rel=1e-4)
    assert numbers(memory.slots) == pytest.approx(0.8)


def test_lorms_algorithm_1():
    encoder, images = SlotEncoder(nn.Identity(), 3, 4), torch.randn(1, 2, 3, 1, 5)
    codes, start = torch.randn(1, 2, 4), torch.randn(1, 3, 4)
    slots = numbers(start[0])
    for _ in range(2):
        updates = []
        for image, code in zip(numbers(images[0, :, :, 0]), numbers(codes[0]), strict=True):
            tokens, full = applied(encoder.norm, image.T), np.hstack([np.tile(code, (3, 1)), slots])
            attention = softmax(applied(encoder.query, full) @ applied(encoder.key, tokens).T / 2, axis=0)
            updates.append(gru(encoder.gru, softmax(np.log(attention), axis=1) @ applied(encoder.value, tokens), slots))
        slots = np.mean(updates, 0)
    assert numbers(encoder(images, codes, start).slots[0]) == pytest.approx(slots, abs=1e-5)


def test_lorms_decoder_mixes_features_by_normalised_masks():
    decoder, slots, code = small("lorm").decoder, torch.randn(1, 3, 64), torch.randn(1, 1, 4)
    logits, masks = decoder(slots, code)
    for patch, place in enumerate(numbers(decoder.places)):
        layers = np.array(
            [applied(decoder.patch, np.append(numbers(code), slot) + place) for slot in numbers(slots[0])]
        )
        shares = softmax(layers[:, 0])
        assert numbers(masks[0, 0, :, patch]) == pytest.approx(shares, abs=1e-5)
        assert numbers(logits[0, 0, patch]) == pytest.approx(applied(decoder.tokens, shares @ layers[:, 1:]), abs=1e-5)


@pytest.mark.parametrize(("progress", "count"), [(0.19, 1), (0.2, 6)])
def test_lorms_loss_sums_both_errors_over_one_view_at_first_and_then_all(scenes, progress, count):
    """With a dVAE that draws grey from token 5, and a decoder that gives that token odds of 3 to 63."""
    model, images = small("lorm"), scenes[0][:, :6]
    lasts = model.dvae.encoder[-1], model.dvae.decoder[-1], model.decoder.tokens[0][-1]
    with torch.no_grad():
        for weight in nn.ModuleList(lasts).parameters():
            weight.zero_()
        lasts[0].bias[5], lasts[1].bias[:], lasts[2].bias[5] = 100, 0.5, np.log(3)
    expected = np.square(images[:, :count] / 255 - 0.5).sum() / 2 + count * 4 * np.log(66 / 3)
    assert model.loss(Batch(images, progress=progress)).item() == pytest.approx(expected, rel=1e-4)


def test_tokens_are_drawn_with_their_chances_as_the_temperature_falls():
    tokens = sample_tokens(torch.tensor([0.1, 0.3, 0.6]).log().expand(20_000, -1), 0.1, None)
    assert tokens.mean(0).tolist() == pytest.approx([0.1, 0.3, 0.6], abs=0.02)
    assert [temperature(share) for share in (0, 0.5, 1, 3)] == pytest.approx([1, 0.55, 0.1, 0.1])


@pytest.mark.parametrize(
    ("preset", "part", "step", "rate"),
    [
        ("orsa-t", "decoder", 5_000, 1.5e-4),
        ("orsa-t", "refiner", 299_999, 3e-4),
        ("mulmon", "refiner", 100_000, 3e-4 - 2.7e-4 * 0.1),
        ("lorm", "dvae", 10, 3e-4),
        ("lorm", "view_encoder", 15_000, 0.5e-4 * 0.5**0.06),
        ("lorm", "slot_encoder", 100_000, 1e-4 * 0.5**0.4),
        ("lorm", "decoder", 100_000, 3e-4 * 0.5**0.4),
    ],
)
def test_learning_rates_are_the_published_ones(preset, part, step, rate):
    model, recipe = small(preset), PRESETS[preset].recipe
    weight, optimizers = next(getattr(model, part).parameters()), make_optimizers(model, recipe)
    (schedule,) = [each for optimizer, each in optimizers if weight in set(optimizer.param_groups[0]["params"])]
    assert schedule.rate(step, step / recipe.steps) == pytest.approx(rate)
