import torch

from fairrelease.decaf.generator.optimiser import Adam


def test_it_steps_as_torch_s_own_does():
    start = torch.randn(2, 5, generator=torch.Generator().manual_seed(0))
    ours, theirs = ([row.clone().requires_grad_() for row in start] for _ in range(2))
    optimiser = Adam(ours, 0.1, (0.8, 0.9), eps=0.01, decays=[0.5, 0.0])
    groups = [
        {"params": theirs[:1], "weight_decay": 0.5},
        {"params": theirs[1:], "weight_decay": 0},
    ]
    reference = torch.optim.AdamW(groups, 0.1, (0.8, 0.9), eps=0.01)
    for _ in range(5):
        optimiser.descend((ours[0] * ours[1]).sin().sum())
        reference.zero_grad()
        (theirs[0] * theirs[1]).sin().sum().backward()
        reference.step()
    torch.testing.assert_close(ours, theirs)
    assert not torch.allclose(ours[0], start[0])
