import pytest
import torch
import torch.nn.functional as F

from mmfloat.models.cost import count_parameters
from mmfloat.models.layers.depthwise import depthwise
from mmfloat.models.layers.drop_path import ScheduledDropPath
from mmfloat.models.layers.horblock import GnConv, HorBlockG
from mmfloat.models.layers.spd import SPD, SPDCS
from mmfloat.models.layers.sppaug import SPPAUG
from mmfloat.models.layers.ssam import SSAM, simam

MAP = torch.tensor([[[[1.0, 2.0], [3.0, 4.0]]]], dtype=torch.float64)
SIMAM_OF_MAP = [0.697934157, 1.262460278, 1.893690417, 2.791736629]


@pytest.mark.parametrize(
    ("block", "channels", "parameters"),
    [(HorBlockG, 64, 64_656), (HorBlockG, 256, 881_088), (SSAM, 64, 98), (SPDCS, 64, 37_440), (SPPAUG, 512, 7_085_056)],
)
def test_sizes(block, channels, parameters):
    assert count_parameters(block(channels)) == parameters


@pytest.mark.parametrize(("size", "layout"), [((9, 6), torch.channels_last), ((1, 2), torch.contiguous_format)])
def test_a_depthwise_convolution_has_torchs_own_gradients(size, layout):
    x, kernel, bias, gradient = (torch.randn(shape) for shape in ((2, 5, *size), (5, 1, 7, 7), (5,), (2, 5, *size)))
    inputs = [each.requires_grad_() for each in (x.contiguous(memory_format=layout), kernel, bias)]
    ours, theirs = depthwise(*inputs), F.conv2d(*inputs, padding=3, groups=5)
    torch.testing.assert_close(
        *((y, *torch.autograd.grad(y, inputs, gradient)) for y in (ours, theirs)), atol=1e-4, rtol=0
    )


def test_simam_golden_values():
    assert simam(MAP).flatten().tolist() == pytest.approx(SIMAM_OF_MAP, abs=1e-6)
    for shape in ((1, 1, 3, 3), (1, 1, 1, 1)):
        assert simam(torch.ones(shape)).flatten()[0].item() == pytest.approx(0.622459331, abs=1e-6)


def test_ssam_with_a_zeroed_conv_halves_simam():
    block = SSAM().double()
    torch.nn.init.zeros_(block.gate.weight)
    assert (2 * block(MAP)).flatten().tolist() == pytest.approx(SIMAM_OF_MAP, abs=1e-6)


def test_simam_statistics_do_not_overflow_in_half_precision():
    x = torch.randn(1, 2, 64, 64, generator=torch.Generator().manual_seed(0)) * 300
    torch.testing.assert_close(simam(x.half()).float(), simam(x), rtol=0.01, atol=0.5)


def test_spd_order():
    assert SPD(1)(MAP).flatten().tolist() == [1, 3, 2, 4]
    x = torch.randn(2, 3, 4, 6)
    expected = torch.cat([x[..., row::2, column::2] for row, column in ((0, 0), (1, 0), (0, 1), (1, 1))], 1)
    assert torch.equal(SPD(3)(x), expected)
    with pytest.raises(ValueError, match="even"):
        SPD(3)(x[..., 1:])


def test_spdcs_appends_the_excited_convolution():
    block, x = SPDCS(32), torch.randn(2, 32, 4, 6)
    u = F.conv2d(x, block.conv.weight, block.conv.bias, stride=2, padding=1)
    gate = ((u.mean((2, 3)) @ block.excite[0].weight.T).relu() @ block.excite[2].weight.T).sigmoid()
    torch.testing.assert_close(block(x), torch.cat([SPD(32)(x), u * gate[:, :, None, None]], 1))


def test_gnconv_refuses_a_width_that_does_not_halve():
    assert GnConv(64).widths == [4, 8, 16, 32, 64]
    with pytest.raises(ValueError, match="divisible"):
        GnConv(24)


def test_horblock_equals_its_formulas_with_gradients():
    torch.manual_seed(0)
    block = HorBlockG(16, layer_scale=0.7).double().eval()
    for parameter in block.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    x = torch.randn(2, 16, 9, 7, dtype=torch.float64)

    def norm(layer, z):
        z = (z - z.mean(1, keepdim=True)) / (z.var(1, keepdim=True, correction=0) + 1e-6).sqrt()
        return z * layer.weight[:, None, None] + layer.bias[:, None, None]

    first_norm, gn, multi_scale = block.spatial
    both = gn.project_in(norm(first_norm, x))
    q = gn.filter(both[:, 1:])
    p = both[:, :1] * q[:, :1]
    for k in range(1, 5):
        p = gn.widen[k - 1](p) * q[:, 2**k - 1 : 2 ** (k + 1) - 1]
    mixed = multi_scale.mix(sum(branch(gn.project_out(p)) for branch in multi_scale.branches))
    y = x + block.spatial_scale[:, None, None] * mixed
    expected = y + block.mlp_scale[:, None, None] * block.mlp[3](F.gelu(block.mlp[1](norm(block.mlp[0], y))))

    actual = block(x)
    torch.testing.assert_close(actual, expected)
    gradients = (torch.autograd.grad(out.square().sum(), list(block.parameters())) for out in (actual, expected))
    torch.testing.assert_close(*gradients)


def test_layer_scales_are_vectors():
    block = HorBlockG(32).to(memory_format=torch.channels_last)
    assert block.spatial_scale.shape == block.mlp_scale.shape == (32,)
    assert block.mlp_scale[0].item() == pytest.approx(1e-6)


def test_drop_path_drops_samples_and_rescales_the_rest():
    torch.manual_seed(0)
    drop = ScheduledDropPath()
    drop.rate.fill_(0.1)
    factors = drop(20_000)
    assert factors.unique().tolist() == pytest.approx([0, 1.111111111], abs=1e-6)
    assert (factors == 0).float().mean().item() == pytest.approx(0.1, abs=0.01)
    assert drop.eval()(5) == 1
