"""mNCP beside one scikit-learn `KMeans` a class a round, on the 12 Office-Caltech10 tasks."""

from functools import partial

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import pairwise_distances
from sklearn.preprocessing import normalize

from perf.common import print_heading, real_tasks, seconds
from protoadapt.fit import problem_of
from protoadapt.methods.base import Problem
from protoadapt.methods.mncp import MNCP


def plain_mncp(problem: Problem, k: int = 5, iterations: int = 5) -> np.ndarray:
    training, labels, target = normalize(problem.X), problem.y, normalize(problem.X_target)
    classes, remaining = np.unique(labels), np.arange(len(target))
    answer = np.empty(len(target), labels.dtype)
    for done in range(1, iterations + 1):
        by_class = [training[labels == name] for name in classes]
        centres = [
            KMeans(min(k, len(rows)), n_init=1, random_state=0).fit(rows).cluster_centers_
            for rows in by_class
        ]
        starts = np.cumsum([0, *map(len, centres[:-1])])
        to_centres = pairwise_distances(target[remaining], normalize(np.concatenate(centres)))
        distances = np.minimum.reduceat(to_centres, starts, axis=1)
        answer[remaining] = classes[distances.argmin(axis=1)]
        order = remaining[np.argsort(distances.min(axis=1) / distances.sum(axis=1))]
        easy, remaining = np.split(order, [len(order) // (iterations - done + 1)])
        training, labels = np.concatenate([training, target[easy]]), np.append(labels, answer[easy])
    return answer


def our_mncp(problem: Problem) -> np.ndarray:
    return MNCP().fit(*problem[:3]).transduction_


def main() -> None:
    print_heading("mNCP, 12 Office-Caltech10 tasks, ResNet50 features")
    tasks = real_tasks("office_caltech10", "closed")
    problems = [problem_of(task, with_views=False) for task in tasks]
    times = []
    for name, method in {"scikit-learn": plain_mncp, "protoadapt": our_mncp}.items():
        answers = list(map(method, problems))
        accuracy = np.mean(
            [np.mean(answer == task.truth) for answer, task in zip(answers, tasks, strict=True)]
        )
        times.append(seconds(partial(lambda run: list(map(run, problems)), method), repeats=3))
        print(f"  {name:14}{times[-1]:7.2f} s, accuracy {accuracy:.1%}")
    print(f"  {times[0] / times[1]:.1f} times as fast")


if __name__ == "__main__":
    main()
