import pickle
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Discrete
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from processes import run_python
from scipy.sparse import coo_array, csc_array, csr_array, csr_matrix

from fastml import reference
from fastml.reinforcement import from_gymnasium, policy_iteration, q_learning, sarsa, value_iteration

STAY_OR_LEAVE = np.array([[[1, 0], [0, 1]], [[0, 1], [0, 1]]]), np.array([[1, 5], [0, 0]])
each_planner = pytest.mark.parametrize("plan", [value_iteration, policy_iteration])
each_learner = pytest.mark.parametrize("learn", [q_learning, sarsa])


def make(name, **options):
    return gymnasium.make(max(key for key in gymnasium.registry if key.startswith(f"{name}-v")), **options)


def model(n, n_actions, n_outcomes=3, seed=0):
    """The chances are sixty-fourths, so that they sum to 1 exactly, in float32 too."""
    rng, P = np.random.default_rng(seed), np.zeros((n * n_actions, n))
    chances = rng.multinomial(64, [1 / n_outcomes] * n_outcomes, len(P)) / 64
    np.add.at(P, (np.arange(len(P))[:, None], rng.integers(n, size=chances.shape)), chances)
    return P.reshape(n, n_actions, n), rng.normal(size=(n, n_actions))


def true_values(P, R, discount):
    """The reference's, refined in extended precision where the machine has it."""
    values, policy = reference.policy_iteration(P, R, discount=discount, tol=1e-7)
    pairs, values = (np.arange(len(R)), policy), values.astype(np.longdouble)
    residual = R[pairs] + discount * (P[pairs] @ values) - values
    return values + np.linalg.solve(np.eye(len(R)) - discount * P[pairs], residual.astype(float)), policy


class Recorder(gymnasium.Wrapper):
    """Keeps (state, action, reward, next state or None if that is final) for each step."""

    def __init__(self, env):
        super().__init__(env)
        self.steps, self.returns, self.earned = [], [], 0.0

    def reset(self, **options):
        self.state, info = super().reset(**options)
        return self.state, info

    def step(self, action):
        following, reward, is_final, is_truncated, _ = outcome = super().step(action)
        self.steps.append((self.state, action, reward, None if is_final else following))
        self.state, self.earned = following, self.earned + reward
        if is_final or is_truncated:
            self.returns, self.earned = [*self.returns, self.earned], 0.0
        return outcome


class Treadmill(gymnasium.Env):
    """One state and one action, neither of them 0. Every step has this outcome."""

    observation_space, action_space = Discrete(1, start=5), Discrete(1, start=-2)

    def __init__(self, *outcome):
        self.outcome = outcome

    def reset(self, seed=None):
        return 5, {}

    def step(self, action):
        assert action == -2
        return *self.outcome, {}


@each_planner
@given(
    shape=st.tuples(st.integers(1, 90), st.integers(1, 6), st.sampled_from([1, 2, 40])),
    discount=st.sampled_from([0, 0.3, 0.9, 0.995]),
    tol=st.sampled_from([1, 1e-3, 1e-8]),
    seed=st.integers(0, 99),
)
def test_the_error_bound_holds(plan, shape, discount, tol, seed):
    P, R = model(*shape, seed)
    (values, policy), found = true_values(P, R, discount), plan(P, R, discount=discount, tol=tol)
    assert np.abs(found.values - values).max() <= found.error <= tol
    assert tol > 1e-8 or (found.policy == policy).all()


@each_planner
@pytest.mark.parametrize("discount", [0.5, 0.9, 0.99, 0.999])
@pytest.mark.parametrize("tol", [1e-2, 1e-5, 1e-8])
def test_the_error_bound_holds_where_it_is_tight(plan, discount, tol):
    R = np.array([[1.1], [0.0], [-0.7]])  # three states that never meet
    found = plan(np.eye(3)[:, None], R, discount=discount, tol=tol)
    assert np.abs(found.values - R[:, 0] / (1 - np.longdouble(discount))).max() <= found.error <= tol


@pytest.mark.parametrize("plan", [reference.value_iteration, reference.policy_iteration])
@pytest.mark.parametrize("is_sparse", [False, True])
def test_the_references_agree(plan, is_sparse):
    P, R = model(40, 3)
    values, policy = plan(csr_array(P.reshape(120, 40)) if is_sparse else P, R, discount=0.95)
    assert_allclose(reference.action_values(P, R, values, discount=0.95).max(axis=1), values, rtol=0, atol=2e-8)
    assert_allclose(values, true_values(P, R, 0.95)[0].astype(float), rtol=0, atol=1e-8)
    assert_array_equal(policy, true_values(P, R, 0.95)[1])


@each_planner
@pytest.mark.parametrize("is_sparse", [False, True])
def test_a_long_corridor(plan, is_sparse):
    n, states = 300, np.arange(300)
    P = np.eye(n)[np.clip(states[:, None] + [-1, 1], 0, n - 1)]
    P = coo_array(P) if is_sparse else P[:60, :, :60] + np.eye(60)[59] * P[:60, :, 60:61]
    n = P.shape[0]
    found = plan(P, np.outer(states[:n] == n - 1, [0, 1]), discount=0.999)
    assert_allclose(found.values, 0.999 ** states[:n][::-1] * 1000, rtol=0, atol=1e-8)
    assert found.policy.all()


def flat(kind):
    return lambda table: kind(table.reshape(-1, len(table)))


FORMS = [np.ndarray.tolist, np.asfortranarray, np.float32, coo_array, *map(flat, (csr_array, csr_matrix, csc_array))]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("shape", [(7, 3), (70, 2), (70, 2, 40)])
def test_every_form_of_a_model(form, shape, rng):
    P = model(*shape)[0]
    by_step = rng.integers(-9, 9, P.shape) * 1.0
    R = (P * by_step).sum(axis=2)
    values, policy = true_values(P, R, 0.9)
    options = {"discount": 0.9, "n_steps": 3000, "random_state": 0}
    for arguments in ((form(P), R), (form(P), by_step), (P, form(by_step)), (form(P), form(by_step))):
        for found in (value_iteration(*arguments, discount=0.9), policy_iteration(*arguments, discount=0.9)):
            assert np.abs(found.values - values).max() <= 1e-8
            assert_array_equal(found.policy, policy)
        expected = q_learning(P, R if arguments[1] is R else by_step, **options)
        assert_array_equal(q_learning(*arguments, **options).q, expected.q)


@each_planner
@pytest.mark.parametrize("n_outcomes", [3, 200])
def test_one_thread_as_many(plan, n_outcomes):
    P, R = model(701, 8, n_outcomes)
    for one, many in zip(plan(P, R, discount=0.99, n_jobs=1), plan(P, R, discount=0.99), strict=True):
        assert_array_equal(one, many)


@each_planner
def test_ties_go_to_the_lowest_action(plan):
    P, R = model(20, 2)
    found = plan(np.tile(P, (1, 2, 1)), np.tile(R, 2), discount=0.9)
    assert_array_equal(found.policy, true_values(P, R, 0.9)[1])


@each_planner
@pytest.mark.parametrize(("scale", "max_iter", "mend"), [(1, 2, "raise max_iter"), (1e12, 10**5, "raise tol")])
def test_a_missed_tolerance_warns_with_a_true_bound(plan, scale, max_iter, mend):
    P, R = model(30, 3)
    with pytest.warns(RuntimeWarning, match=mend):
        found = plan(P, scale * R, discount=0.9, max_iter=max_iter)
    assert np.abs(found.values - scale * true_values(P, R, 0.9)[0]).max() <= found.error
    assert found.n_iter <= max_iter


@pytest.mark.parametrize("solve", [value_iteration, policy_iteration, q_learning, sarsa])
@pytest.mark.parametrize("form", [np.array, coo_array])
@pytest.mark.parametrize("row", [[0.5, 0.4, 0], [0, 0, 0], [1.5, -0.5, 0], [np.nan, 1, 0], [np.inf, 0, 0]])
def test_a_bad_row_is_named(solve, form, row):
    P, R = model(3, 2)
    P[2, 1] = row
    with pytest.raises(ValueError, match="P for state 2 and action 1"):
        solve(form(P), R, discount=0.9)


@pytest.mark.parametrize(
    ("solve", "name", "value"),
    [
        *[(value_iteration, "P", each) for each in (np.eye(2), np.ones((2, 2, 3)), np.ones((2, 0, 2)), 1, "P")],
        *[(value_iteration, "R", each) for each in (None, [1, 2], [[1, np.nan], [0, 0]], np.full((2, 2, 2), np.inf))],
        *[(value_iteration, "discount", each) for each in (1, -0.1, np.nan, None)],
        (value_iteration, "tol", 0),
        (policy_iteration, "max_iter", 0),
        (q_learning, "R", None),
        (q_learning, "discount", 1.1),
        (q_learning, "n_steps", 0),
        (q_learning, "max_episode_steps", 0),
        (q_learning, "learning_rate", 0),
        *[(sarsa, "epsilon", each) for each in (2, (1, -1), (1, 0.5, 0), None)],
        *[(sarsa, "start", each) for each in (2, -1, 0.5, [0, 0], [1, -1], [1, 1, 1], [np.nan, 1], [])],
    ],
)
def test_bad_input_is_named(solve, name, value):
    with pytest.raises((ValueError, TypeError), match=rf"\b{name}\b"):
        solve(**dict(zip("PR", STAY_OR_LEAVE, strict=True)) | {"discount": 0.9, name: value})


@pytest.mark.parametrize("from_model", [True, False], ids=["model", "environment"])
@pytest.mark.parametrize(("name", "n_steps"), [("FrozenLake", 150_000), ("CliffWalking", 30_000), ("Taxi", 200_000)])
def test_q_learning_reaches_the_best_policys_value(name, n_steps, from_model):
    env = make(name)
    (P, R), start = from_gymnasium(env), env.unwrapped.initial_state_distrib
    if from_model:
        found = q_learning(P, R, discount=0.95, start=start, random_state=0)
    else:
        found = q_learning(env, discount=0.95, n_steps=n_steps, epsilon=(1, 0.3), random_state=0)
    earned = reference.policy_values(P.toarray(), R, np.append(found.policy[: len(start)], 0), discount=0.95)
    assert start @ earned[:-1] == pytest.approx(start @ value_iteration(P, R, discount=0.95).values[:-1], abs=1e-8)


def test_the_model_of_the_cliff_ends_at_the_goal():
    P, R = from_gymnasium(env := make("CliffWalking"))
    assert P.shape == (49, 4, 49)
    assert value_iteration(P, R, discount=0.9).values[36] == pytest.approx(-(1 - 0.9**13) / 0.1, abs=1e-8)
    assert_array_equal(from_gymnasium(env.unwrapped.P)[0].toarray(), P.toarray())


def test_sarsa_keeps_away_from_the_cliff():
    P, R = from_gymnasium(make("CliffWalking"))
    options = {"discount": 0.99, "epsilon": 0.1, "start": 36, "random_state": 0}
    bold, careful = q_learning(P, R, **options), sarsa(P, R, **options)
    assert (bold.policy[24], careful.policy[24]) == (1, 0)  # along the edge, or up
    assert careful.returns[-2000:].mean() > bold.returns[-2000:].mean() + 10


@pytest.mark.parametrize("learning_rate", [None, 0.3])
@pytest.mark.parametrize("discount", [0.2, 0.9, 1])
def test_q_learning_against_a_replay(discount, learning_rate):
    env = Recorder(make("Taxi", max_episode_steps=150))
    found = q_learning(env, discount=discount, learning_rate=learning_rate, n_steps=5000, random_state=0)
    table = reference.QTable((500, 6), discount, learning_rate).replay((*step, None) for step in env.steps)
    assert any(step[3] is None for step in env.steps)
    assert_allclose(found.q, table.q, rtol=1e-13, atol=1e-13)  # a multiply and an add may be fused
    assert_array_equal(found.visits, table.visits)
    assert_array_equal(found.returns, env.returns)
    assert_array_equal(found.values, found.q.max(axis=1))
    assert found.n_iter == len(env.steps) == 5000


@pytest.mark.parametrize("learning_rate", [None, 0.3])
def test_sarsa_against_a_replay(learning_rate):
    env = Recorder(make("FrozenLake", max_episode_steps=-1, reward_schedule=(5, -3, -1)))
    found = sarsa(env, discount=0.9, learning_rate=learning_rate, n_steps=3000, random_state=0)
    steps = [(*step, after[1]) for step, after in zip(env.steps, env.steps[1:], strict=False)]
    # The environment never sees the last action that was chosen.
    tables = [reference.QTable((16, 4), 0.9, learning_rate).replay([*steps, (*env.steps[-1], a)]) for a in range(4)]
    assert min(np.abs(found.q - table.q).max() for table in tables) < 1e-13


@each_learner
def test_on_a_model_it_comes_as_near_as_the_reference(learn):
    P, R = model(6, 3)
    values, policy = true_values(P, R, 0.5)
    if learn is sarsa:  # the values of acting at random
        values = true_values(P.mean(axis=1, keepdims=True), R.mean(axis=1, keepdims=True), 0.5)[0]
    exact = reference.action_values(P, R, values.astype(float), discount=0.5)
    options = {"discount": 0.5, "epsilon": (1, 1)}
    found = learn(P, R, n_steps=50_000, random_state=0, **options)
    for q in (found.q, getattr(reference, learn.__name__)(P, R, n_steps=50_000, **options)):
        assert (np.abs(q - exact) < 5 / np.sqrt(found.visits)).all()  # a target's deviation is below 1
    assert learn is sarsa or (found.policy == policy).all()


@each_learner
def test_truncation_is_not_termination(learn):
    options = {"discount": 0.5, "learning_rate": 1, "n_steps": 100}
    assert learn(Treadmill(5, 1, True, False), **options).values == 1
    for found in (
        learn(Treadmill(5, 1, False, True), **options),
        learn(Treadmill(5, 1, False, False), max_episode_steps=1, **options),
        learn([[[1]]], [[1]], max_episode_steps=1, **options),
    ):
        assert found.values == 2
        assert_array_equal(found.returns, np.ones(100))


def test_long_episodes_and_first_states():
    P, R = np.eye(3)[:, None], [[1], [2], [0]]
    found = q_learning(P, R, discount=0.5, n_steps=10**6, max_episode_steps=300_000, start=1)
    assert_array_equal(found.returns, [600_000] * 3)
    for start, shares in ((None, [0.5, 0.5, 0]), ([1, 3], [0.25, 0.75, 0])):
        found = q_learning(P, R, discount=0.5, max_episode_steps=1, start=start, random_state=0)
        assert_allclose(found.visits[:, 0] / 10**6, shares, atol=0.0025)  # five deviations


@pytest.mark.parametrize(("epsilon", "share"), [(0.2, 0.1), (1, 0.5), ((0.8, 0), 0.2)])
def test_epsilon_is_the_chance_of_a_random_action(epsilon, share):
    found = q_learning([[[1], [1]]], [[-1, 1]], discount=0, epsilon=epsilon, random_state=0)
    assert found.visits[0, 0] / 10**6 == pytest.approx(share, abs=0.0025)  # five deviations


@each_learner
@pytest.mark.parametrize("source", [lambda: model(5, 2), lambda: [make("Taxi")]], ids=["model", "environment"])
def test_a_seed_decides_all(learn, source):
    one, same, other = (learn(*source(), discount=0.9, n_steps=500, random_state=seed).q for seed in (1, 1, 2))
    assert_array_equal(one, same)
    assert (one != other).any()


def test_bad_environments():
    for env, error, message in [
        (make("CartPole"), TypeError, "observation_space must be Discrete"),
        (Treadmill(6, 1, False, False), ValueError, "observation 6"),
        (Treadmill(5, np.nan, False, False), ValueError, "reward nan"),
    ]:
        with pytest.raises(error, match=message):
            q_learning(env, discount=0.9)
    with pytest.raises(TypeError, match="no R"):
        q_learning(make("Taxi"), [[0]], discount=0.9)
    with pytest.raises(TypeError, match="no transition table"):
        from_gymnasium(make("CartPole"))
    for table in ({1: {0: [(1, 1, 0, False)]}}, {0: {0: [(1, 1, 0, False)]}}):
        with pytest.raises(ValueError, match="number its states"):
            from_gymnasium(table)


@pytest.mark.parametrize("solve", [value_iteration, policy_iteration, q_learning])
def test_progress_and_pickling(solve, capsys):
    found = solve(*STAY_OR_LEAVE, discount=0.9, verbose=True)
    assert str(found.n_iter) in capsys.readouterr().err
    assert b"reinforcement._" not in pickle.dumps(found)
    assert_array_equal(pickle.loads(pickle.dumps(found)).values, found.values)


def test_the_example_learns_the_best_orders():
    output = run_python(None, Path(__file__).parent.parent / "examples" / "reinforcement.py")
    profits = [float(line.rsplit(": ", 1)[1]) for line in output.splitlines() if "profit" in line]
    best, same, learnt, always_full = profits
    assert always_full < 0.99 * best < learnt <= best == same
