"""A policy's values and log-probabilities; PPO, DQN and SAC learning, saving and loading.

Timed: 512 steps of PPO on CartPole, with its updates.
"""

import io

import stable_baselines3 as sb3
import torch

import kit


def check():
    results = {}
    for task, actions in (("CartPole-v1", kit.integers(2, 5)), ("Pendulum-v1", kit.normal(5, 1))):
        policy = kit.filled(sb3.PPO("MlpPolicy", task).policy)
        seen = kit.normal(5, *policy.observation_space.shape)
        results[task] = kit.digest(*policy.evaluate_actions(seen, actions))
    off_policy = {"learning_starts": 32, "batch_size": 16, "buffer_size": 100}
    for agent in (
        sb3.PPO("MlpPolicy", "CartPole-v1", n_steps=32, batch_size=16, n_epochs=2, seed=0),
        sb3.DQN("MlpPolicy", "CartPole-v1", seed=0, **off_policy),
        sb3.SAC("MlpPolicy", "Pendulum-v1", seed=0, **off_policy),
    ):
        before = agent.policy.parameters_to_vector()
        after = agent.learn(48).policy.parameters_to_vector()
        assert (before != after).any()
        assert torch.from_numpy(after).isfinite().all()
        agent.save(file := io.BytesIO())
        assert (type(agent).load(file).policy.parameters_to_vector() == after).all()
    return results


def timed():
    agent = sb3.PPO("MlpPolicy", "CartPole-v1", n_steps=512, seed=0)
    return lambda: agent.learn(512)


if __name__ == "__main__":
    kit.main(check, timed)
