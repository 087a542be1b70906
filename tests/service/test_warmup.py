import contextlib
import subprocess
import sys

import pytest

from evenhand.service import startup
from evenhand.utils.kernels import compiler

pytestmark = pytest.mark.xdist_group("service")

# In a process of its own, where no other test has loaded a kernel.
SCRIPT = """
import gc, sys
import numba, numpy as np
import evenhand as eh
from evenhand.rules import RULES
from evenhand.rules.history import supports_history
from evenhand.service.warmup import EXTRA_SETTINGS, warm_up_model, warm_up_rules

def list_signatures():
    kernels = (obj for obj in gc.get_objects() if isinstance(obj, numba.core.dispatcher.Dispatcher))
    return {(kernel.__name__, hash(types)) for kernel in kernels for types in kernel.signatures}

recommender = eh.load(sys.argv[1])
warm_up_model(recommender)
warm_up_rules()
warm = list_signatures()
random = np.random.default_rng(1)
names = [rule.name for rule in RULES]
rules = [name + ":" + spec for name in names for spec in ("", *EXTRA_SETTINGS.get(name, ()))]
film = recommender.items.ids[3]
for rule in [*rules, "maxmin:satisfaction=0.5/0.3/0.2", "maxmin:floors=9"]:
    for shape in (1, 3), (2, 5), (12, 400):
        scores = np.where(random.random(shape) < 0.2, np.nan, random.random(shape))
        eh.select(scores, 3, rule + ",work=1e7" * rule.startswith("maxmin:s")).to_dict()
    if recommender.enjoyment or not rule.startswith(("cover", "consensus")):
        options = {"guests": {"cy": {film: 5}}, "pins": [film], "caps": {"genre": 2}}
        result = recommender.recommend(["Ann", "Dee"], 3, rule, **options)
        ledger = eh.Ledger().record(result, result.items[1])
        if supports_history(RULES.get(rule)):
            recommender.recommend(["Ann", "Dee"], 3, rule, ledger=ledger).to_dict()
if recommender.enjoyment:
    recommender.recommend(["Ann", "Dee"], 1, pool=[film]).to_dict()
    recommender.predict(["Ann", "Dee"], [film])
    recommender.predict([], recommender.items.ids, {"cy": {}, "di": {film: 1}})
    recommender.choose_questions()
    recommender.choose_questions({film: 5}, 3, skipped=recommender.items.ids[:2])
print(sorted(list_signatures() - warm))
"""


@pytest.mark.parametrize("fixture_name", ["model_file", "auto_model_file"])
def test_warmup_loads_every_kernel(server, request, fixture_name):
    model_file = request.getfixturevalue(fixture_name)
    run = subprocess.run([sys.executable, "-c", SCRIPT, model_file], capture_output=True, text=True)
    assert run.stdout.strip() == "[]", run.stderr


@pytest.mark.parametrize("has_model", [False, True])
def test_child_process_compiles_the_shared_kernels(auto_model_file, has_model):
    command = [sys.executable, "-m", "evenhand.service.startup", "shared"]
    command += [auto_model_file] * has_model
    with subprocess.Popen(command, stdin=subprocess.PIPE) as child:
        assert child.wait() == 0


@pytest.mark.parametrize(("is_writable", "expected"), [(True, ["shared", "all"]), (False, [])])
def test_child_process_needs_a_writable_cache(is_writable, expected, tmp_path, monkeypatch):
    def raise_no_locator(*_):
        raise RuntimeError("no locator available")

    def record_stage(_, stage):
        stages.append(stage)
        return contextlib.nullcontext()

    stages = []
    if not is_writable:
        monkeypatch.setattr(compiler._CalleeAwareCache, "__init__", raise_no_locator)
    for name in (
        "try_with_cached_kernels",
        "_build_small_list",
        "_warm_up_default",
        "_warm_up_all",
    ):
        monkeypatch.setattr(startup, name, lambda *_: False)
    monkeypatch.setattr(startup.KernelLoader, "_compile_in_child", record_stage)
    loader = startup.KernelLoader(None, None, tmp_path)
    loader.load_default_kernels()
    loader.load_remaining_kernels()
    assert stages == expected
