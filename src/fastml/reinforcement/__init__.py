"""Tabular reinforcement learning: planning on a model, and learning from a model or an environment."""

from fastml.reinforcement._environments import from_gymnasium
from fastml.reinforcement._learning import Learned, q_learning, sarsa
from fastml.reinforcement._planning import Solution, policy_iteration, value_iteration

Learned.__module__ = Solution.__module__ = __name__

__all__ = ["Learned", "Solution", "from_gymnasium", "policy_iteration", "q_learning", "sarsa", "value_iteration"]
