"""CPR's grid (Office-31 universal, 6 tasks, 3 seeds) beside a plain autograd loop a task."""

import os
import tempfile
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize, relu

from perf.common import print_heading, real_tasks, seconds
from protoadapt.fit import plan_fits, problem_of, run_fits
from protoadapt.methods import Method
from protoadapt.methods.base import Problem
from protoadapt.methods.cpr import CPR
from protoadapt.parallel import Workers

SEEDS = [0, 1, 2]


class PlainHeads(nn.Module):
    """CPR as it is usually written: one run, and sets of samples picked out by indexing."""

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.points = nn.Parameter(torch.randn(2 * classes, width) / width**0.5)
        self.margin = nn.Parameter(torch.zeros(()))
        self.classes, self.thresholds = classes, [0.0, 0.0]

    def logits(self, features: Tensor) -> Tensor:
        return normalize(features) @ normalize(self.points).T / 0.05

    def open_space(self, logits: Tensor, labels: Tensor) -> Tensor:
        return relu(-logits.gather(1, self.classes + labels[:, None]) - self.margin).mean()

    def forward(self, features: list[Tensor], labels: Tensor, adapting: bool) -> Tensor:
        source, weak, strong = map(self.logits, features)
        near, far = source.chunk(2, dim=1)
        split = relu(far.amax(1) - near.gather(1, labels[:, None])[:, 0]).mean()
        loss = (
            cross_entropy(near, labels)
            + cross_entropy(-far, labels)
            + 0.1 * (self.open_space(source, labels) + split)
        )
        loss = (
            loss + (strong.softmax(1) * (strong.log_softmax(1) - weak.detach().log_softmax(1))).sum(1).mean()
        )
        confidence, nearest = weak.detach().softmax(1).max(1)
        agree = weak[:, : self.classes].argmax(1) == weak[:, self.classes :].argmin(1)
        chosen = []
        for side, (members, consistent) in enumerate(
            [(nearest < self.classes, agree), (nearest >= self.classes, ~agree)]
        ):
            if members.any():
                self.thresholds[side] = (
                    0.99 * self.thresholds[side] + 0.01 * confidence[members].mean().item()
                )
            if adapting:
                reliable = members & consistent & (confidence >= self.thresholds[side])
                chosen.append(torch.cat([weak[reliable], strong[reliable & (strong.argmax(1) == nearest)]]))
        if adapting and all(map(len, chosen)):
            known, unknown = (-(rows.softmax(1) * rows.log_softmax(1)).sum(1).mean() for rows in chosen)
            w = len(chosen[1]) / (len(chosen[0]) + len(chosen[1]))
            loss = (
                loss + w * known + (1 - w) * unknown + 0.1 * self.open_space(chosen[0], chosen[0].argmax(1))
            )
        return loss


def plain_cpr(problem: Problem, width: int) -> None:
    """On the first `width` features: only the time is of interest."""
    config = CPR()
    classes, codes = np.unique(problem.y, return_inverse=True)
    source, views = (torch.tensor(np.array(rows)[..., :width]) for rows in (problem.X, problem.target_views))
    labels, heads = torch.tensor(codes), PlainHeads(width, len(classes))
    optimiser = torch.optim.SGD(heads.parameters(), 0.01, momentum=0.9, weight_decay=5e-4, nesterov=True)
    for step in range(config.steps):
        optimiser.param_groups[0]["lr"] = 0.01 * (1 + 10 * step / config.steps) ** -0.75
        rows, pairs = torch.randint(len(source), (36,)), views[torch.randint(len(views), (36,)), 0]
        optimiser.zero_grad()
        heads([source[rows], pairs[:, 0], pairs[:, 1]], labels[rows], step >= config.warmup).backward()
        optimiser.step()


def main() -> None:
    print_heading("CPR, Office-31 universal, 6 tasks and 3 seeds")
    tasks = real_tasks("office31", "universal", view_pairs=1)
    with tempfile.TemporaryDirectory() as store:
        os.environ["PROTOADAPT_CACHE"] = store  # so that no fit is already done
        seeded = [Method("cpr", CPR(random_state=seed)) for seed in SEEDS]
        ours = seconds(lambda: run_fits(plan_fits(seeded, tasks), Workers(0), "cpr"))
    print(f"  {'protoadapt, start-up of workers included':50}{ours:6.1f} s")
    problem = problem_of(tasks[0], with_views=True)
    for width in (problem.X.shape[1], CPR().dimensions):
        # A step's cost does not depend on the task or the seed, so one run stands for each.
        plain = seconds(partial(plain_cpr, problem, width), repeats=2) * len(tasks) * len(SEEDS)
        print(f"  {f'plain loop on {width} dimensions, 18 x one run':50}{plain:6.1f} s, {plain / ours:.1f}x")


if __name__ == "__main__":
    main()
