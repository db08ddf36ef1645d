"""Train PPO on slots, store the agent, and play an unseen episode: python agents/quickstart.py [STEPS]"""

import sys

from stable_baselines3 import PPO

from orsa_gym.sb3 import PPO_KWARGS, SlotPolicy, load_agent, make_slot_env, save_agent

steps = int(sys.argv[1]) if len(sys.argv) > 1 else 200_000

envs = make_slot_env("OrsaRoom-Partial-v0", n_envs=32)
algorithm = PPO(SlotPolicy, envs, seed=0, verbose=1, **PPO_KWARGS).learn(steps, log_interval=20)
save_agent(algorithm, "runs/quickstart")

agent = load_agent("runs/quickstart")
env = agent.make_env(split="test")
observation, info = env.reset(seed=0)
terminated = truncated = False
while not (terminated or truncated):
    action, _ = agent.predict(observation)
    observation, reward, terminated, truncated, info = env.step(action)
print("Touched the right object:", info["is_success"])
print("Film it with: orsa-gym play runs/quickstart --video runs/quickstart.gif")
