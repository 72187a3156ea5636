import pytest
import torch

from cfa_core.engine.muon import UPDATE_SIZE, Muon


@pytest.mark.parametrize("shape", [(8, 40), (8, 5, 3, 3), (24, 6, 1, 1)])
def test_a_step_follows_the_gradients_singular_vectors_at_about_equal_lengths(shape):
    gradient = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    gradient[0] *= 20
    weight = torch.zeros(shape)
    weight = weight.to(memory_format=torch.channels_last) if len(shape) == 4 else weight
    weight.grad = torch.empty_like(weight).copy_(gradient)  # laid out as autograd would
    Muon([weight], lr=1.0).step()
    u, _, v = torch.linalg.svd(gradient.flatten(1), full_matrices=False)
    lengths = -u.T @ weight.flatten(1) @ v.T / (UPDATE_SIZE * max(u.shape[0], v.shape[1]) ** 0.5)
    assert (lengths - lengths.diag().diag()).abs().max() < 0.02
    assert lengths.diag().min() > 0.6 and lengths.diag().max() < 1.25
