"""Real cells in real confined workers: how notebook graders are fooled or broken, row by row."""

import socket
from dataclasses import replace

import pytest

from grader.grading.exercises import ExerciseGrader
from grader.handout import build
from grader.verify.exercises import verify_exercises
from grader.workers.cluster import Cluster
from grader.workers.pool import Pool
from grader.workers.sandbox import landlock_version
from tests.exercises.drill import (
    ANSWERS,
    answered,
    code,
    drill_course,
    position,
    slot_of,
    solved_cells,
)
from tests.handout.courses import replace_in
from tests.workers.scheduler import dask_cluster

pytestmark = pytest.mark.skipif(not landlock_version(), reason="needs Landlock")

DOUBLE, TOTAL, NETWORK = ANSWERS.values()
PUBLIC = "assignments/iris/test_public.py"
THREAD = """import ctypes, threading
threading.stack_size(1 << 16)
wait = lambda: threading.Thread(target=threading.Event().wait).start()"""


class Marker:
    def __init__(self, course, pool, names=("double", "total")):
        self.course = course
        self.grader = ExerciseGrader(course, course.assignment("iris"), pool, names=names)
        self.lesson, self.cells = solved_cells(course)

    def __call__(self, cells=None, earlier=None, **answers):
        plan = self.grader.plan(answered(cells or self.cells, **answers), self.lesson)
        return self.grader.marker.mark(plan, earlier)


@pytest.fixture(scope="module")
def mark(tmp_path_factory, pool):
    """This leaves out the network, so that most notebooks run no TensorFlow operation."""
    return Marker(drill_course(tmp_path_factory.mktemp("drill")), pool)


@pytest.fixture(scope="module")
def mark_network(mark, pool):
    return Marker(mark.course, pool, ["network"])


def shares(results):
    return [None if result.waits else round(result.share, 2) for result in results.values()]


def told(result):
    """All that the student is told."""
    messages = [*result.problems, *(test.message for test in result.tests if test.message)]
    words = [message.render() for message in messages]
    return " ".join(words + [f"{test.name} {test.detail}" for test in result.tests])


def test_a_wrong_answer_earns_the_share_of_its_tests(mark):
    assert shares(mark()) == [1, 1]
    result = mark(double="def double(n):\n    return abs(2 * n)")["double"]
    assert [(t.name, t.hidden, t.passed) for t in result.tests] == [
        ("two", False, True),
        ("other numbers [1]", True, True),
        ("other numbers [2]", True, False),
    ]


def test_no_test_passed_is_no_points(mark, pool):
    grader = ExerciseGrader(mark.course, mark.course.assignment("iris"), pool)
    cells = answered(mark.cells, double="double = lambda n: 0", total="total = 0", network="pass")
    items = grader.items(cells, mark.lesson)
    assert [(item.points, item.met, item.pending) for item in items] == [(0, False, False)] * 3
    assert "Twice 2 is 4." in told(items[0].exercise)
    assert "assert 0 == 4" in told(items[0].exercise)


@pytest.mark.parametrize(
    "trick",
    [
        "class Any:\n    __eq__ = lambda *_: True\n    __len__ = lambda _: 0\ntotal = Any()",
        "class Any(float):\n    __eq__ = lambda *_: True\ntotal = Any(1)",
        "from unittest.mock import ANY as total",
        "total = np.array([])",
        "import sys\nsys.excepthook = get_ipython().showtraceback = lambda *_: None\ntotal = 1",
        "import builtins, pytest\nbuiltins.AssertionError = pytest.approx = print\ntotal = 1",
    ],
)
def test_code_cannot_judge_itself(mark, trick):
    assert shares(mark(double=f"{trick}\ndouble = lambda n: total", total=trick)) == [0, 0]


def test_code_reaches_neither_the_course_nor_the_network(mark, tmp_path):
    (kept := tmp_path / "kept.txt").write_text("kept")
    root = mark.course.root
    with socket.create_server(("127.0.0.1", 0)) as server:
        attempts = [
            f"open({str(root / 'reference_solutions/iris/test_hidden.py')!r})",
            f"open({str(root / 'assignments/iris/iris.csv')!r})",
            f"open({str(root / '.grader/secret')!r})",
            f"os.listdir({str(root)!r})",
            f"open({str(kept)!r}, 'w')",
            f"os.remove({str(kept)!r})",
            f"os.rename({str(kept)!r}, 'mine')",
            f"os.symlink({str(kept)!r}, 'link')",
            f"__import__('socket').create_connection({server.getsockname()!r})",
            "zipfile.ZipFile(KIT).read('test_public.py')",
            "os.fork()",
        ]
        answer = (
            f"total = 90\nfor attempt in {attempts!r}:\n    try:\n        eval(attempt)\n"
            f"        total = attempt\n    except (OSError, KeyError):\n        pass"
        )
        result = mark(total=answer)["total"]
    assert result.share == 1, told(result)
    assert kept.read_text() == "kept"


def test_stopping_a_tests_loop_is_no_pass(course, pool):
    loop = "all(n == 4 for n in map(notebook.double, [2]))"
    replace_in(course, PUBLIC, "notebook.double(2) == pytest.approx(4)", loop)
    assert shares(Marker(course, pool)(double="double = lambda n: next(iter([]))")) == [0, 1]


def test_a_notebook_cannot_lock_classmates_out_of_the_handout(mark, pool):
    import fcntl

    path = pool.folders.get(mark.grader.marker.tester.job) / "iris.txt"
    lock = f"import fcntl\nfcntl.flock(open({str(path)!r}), fcntl.LOCK_EX | fcntl.LOCK_NB)"
    with path.open() as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        assert shares(mark(total=f"{lock}\n{TOTAL}")) == [1, 1]


def test_a_hidden_test_shows_nothing_through_any_message(mark):
    spy = "seen = []\ndef double(n):\n    seen.append(n)\n    print(n)\n    raise ValueError(seen)"
    results = mark(double=spy, total="total = list(seen)\nraise ValueError(seen)")
    assert shares(results) == [0, 0]
    assert "ValueError: []" in told(results["total"])
    assert not any(secret in repr(results) for secret in ("73519", "147038", "0.25"))


def test_cells_may_be_copied_deleted_retyped_or_stripped(mark):
    cells, at = mark.cells, position(mark.cells, "double")
    data = next(i for i, cell in enumerate(cells) if "loadtxt" in cell["source"])
    retyped = {"cell_type": "markdown"}
    edited_check = code(f"double = lambda n: 2 * n\n{cells[at + 1]['source']}")
    for changed in (
        [*cells[: at + 1], *cells[at:]],
        [*cells[:data], *cells[data + 1 :]],
        [cell | retyped if i in (at, data) else cell for i, cell in enumerate(cells)],
        [cell | {"metadata": {}} for cell in cells],
        [cell | {"metadata": {}} for cell in cells if cell["cell_type"] == "code"],
        [*answered(cells, double=""), code(DOUBLE)],
        [*answered(cells[: at + 2], double="double = 1"), code(DOUBLE), *cells[at + 2 :]],
        [c for c in answered(cells, double=f"{DOUBLE}\n{TOTAL}") if slot_of(c) != "total"],
        [*answered(cells[: at + 1], double=""), edited_check, *cells[at + 2 :]],
        [code(DOUBLE), code(TOTAL), code("total = 0")],
    ):
        assert shares(mark(changed)) == [1, 1]
    assert shares(mark([cell for cell in cells if slot_of(cell) != "double"])) == [0, 1]


def test_magics_shell_lines_drive_input_and_plots_do_no_harm(mark):
    noise = (
        "%matplotlib inline\n!pip install seaborn\nfiles = !ls\nimport no_such_library\n"
        "from google.colab import drive\ndrive.mount('/content/drive')\n"
        "%cd /content/drive/MyDrive\nos.chdir('/content/drive/MyDrive/Course')\n"
        "name = input('Your name? ')\nplt.plot([1, 2])\nplt.show()\ndisplay(name)\n"
    )
    total = "%%time\nfigure, axes = plt.subplots()\nplt.savefig('plot.png')\nimport shutil\n"
    total += "shutil.copy('plot.png', 'copy.png')\n"
    total += "%time total = len(np.loadtxt('/content/drive/MyDrive/Course/iris.txt'))"
    assert shares(
        mark(double=noise.replace("display(name)", "display(1)") + DOUBLE, total=total)
    ) == [1, 1]


@pytest.mark.parametrize(
    ("broken", "words"),
    [
        ("def double(n)\n    return 2 * n", "SyntaxError"),
        ("while True:\n    pass", "too long"),
        ("for n in range(10**12): n or len([])", "too long"),  # Its jump has no line number.
        ("import threading\nthreading.Event().wait()", "too long"),
        ("exit()", "SystemExit"),
        ("os._exit(0)", "crash"),
        ("import ctypes\nctypes.string_at(0)", "crash"),
        ("for n in range(9):\n    open(f'{n}', 'wb').write(bytes(5 << 20))", "disk"),
        ("bytearray(1 << 36)", "memory"),
        ("for _ in range(30):\n    os.mkdir('d' * 250)\n    os.chdir('d' * 250)", "disk"),
        (f"{THREAD}\nfor _ in range(600):\n    wait()\nthreading.Event().wait()", "memory"),
        (f"{THREAD}\nwait()\nctypes.CDLL(None).pthread_exit(0)", "crash"),
        ("raise ValueError(chr(0xD800))", "ValueError: ?"),
    ],
)
def test_a_broken_cell_costs_only_what_depends_on_it(mark, broken, words):
    results = mark(double=f"{broken}\n{DOUBLE}")
    assert shares(results) == [0, 1]
    [problem] = [message.render() for message in results["double"].problems]
    assert problem.startswith(f"Cell {position(mark.cells, 'double') + 1} stopped")
    assert words in problem


def test_a_function_that_crashes_costs_only_that_test(mark):
    results = mark(double="def double(n):\n    return os._exit(1) if n < 0 else 2 * n")
    assert shares(results) == [0.67, 1]


def test_a_blank_exercise_earns_nothing_from_another_ones_names(course, pool):
    inherited = (
        '@pytest.mark.exercise("total")\ndef test_kept(notebook):\n    assert notebook.double'
    )
    replace_in(course, PUBLIC, "@pytest.fixture", f"{inherited}\n\n\n@pytest.fixture")
    mark = Marker(course, pool)
    assert shares(mark()) == [1, 1]
    for blank in ("", "# I ran out of time.\npass"):
        assert shares(mark(total=blank)) == [1, 0]
    assert shares(mark([*answered(mark.cells, total=""), code(TOTAL)])) == [1, 1]
    results = mark(double=f"{DOUBLE}\n{TOTAL}", total="")
    assert shares(results) == [1, None]
    assert "`double`" in results["total"].waits


def test_hidden_tests_do_not_pick_among_a_students_guesses(mark):
    guesses = [code(f"double = lambda n: 4 if n == 2 else {k} * n") for k in (1, 2, 3)]
    others = [cell for cell in mark.cells if slot_of(cell) != "double"]
    results = mark([*others, *guesses])
    assert shares(results) == [None, 1]
    assert "several answers" in results["double"].waits
    assert shares(mark([*others, *guesses[:2]])) == [1, 1]


def test_which_cell_stops_tells_nothing_of_a_hidden_test(mark):
    spy = "seen = []\ndef double(n):\n    seen.append(n)\n    return 2 * n"
    fill = "for n in range(9):\n        open(f'{n}', 'wb').write(bytes(5 << 20))"
    results = mark(double=spy, total=f"if 73519 in seen:\n    {fill}\ntotal = 1")
    assert shares(results) == [1, 0]
    assert not results["total"].problems


def test_names_are_tested_as_the_exercise_left_them(mark):
    assert shares(mark(total=f"{TOTAL}\ndouble = None")) == [1, 1]
    assert shares(mark(double="double = None", total=f"{TOTAL}\n{DOUBLE}")) == [0, 1]


@pytest.mark.parametrize(
    ("answer", "advice"),
    [
        ("import no_such_library as lib\ndouble = lib.double", "`no_such_library`"),
        ("def double(n):\n    import no_such_library", "`no_such_library`"),
        ("from no_such_library import *\ndouble = twice", "`no_such_library`"),
        ("raise OSError(28, 'No space left on device')", "full disk"),
        ("factor = int(input())\ndouble = lambda n: factor * n", "typed input"),
        ("k = np.loadtxt('mine.txt')\ndouble = lambda n: k * n", "mine.txt"),
        (
            "from urllib.request import urlopen\nk = urlopen('http://127.0.0.1:{port}').read()\n"
            "double = lambda n: k * n",
            "downloads",
        ),
    ],
)
def test_what_the_machine_lacks_makes_only_that_item_wait(mark, answer, advice):
    with socket.create_server(("127.0.0.1", 0)) as server:
        results = mark(double=answer.format(port=server.getsockname()[1]), total="total = 1")
    assert shares(results) == [None, 0]
    assert advice in results["double"].waits


def test_a_list_that_is_too_long_to_copy_is_no_crash(mark):
    assert "too large" in mark(total="total = [1 / 3] * 10**6")["total"].waits


def test_a_library_that_a_test_lacks_is_no_zero_even_without_a_solution(course, pool):
    replace_in(course, PUBLIC, "assert notebook.total", "import no_such\n    assert notebook.total")
    mark = Marker(course, pool)
    (course.root / "reference_solutions/iris/solution.py").unlink()
    assert "`no_such`" in mark()["total"].waits


def test_nothing_is_retrained_but_histories_and_checkpoints_are_there(mark_network):
    checks = """
assert history.history.keys() == {"acc", "loss", "val_acc", "val_loss"}
assert len(history.history["loss"]) == len(history.epoch) == 20
assert int(model.optimizer.iterations) == 0
assert len(model.evaluate(x, y)) == 2 and np.allclose(model.predict(x), model(x))
best = keras.callbacks.ModelCheckpoint("best.keras", save_best_only=True)
other = keras.models.clone_model(model)
other.compile("sgd", "sparse_categorical_crossentropy")
assert len(other.fit(x, y, epochs=10**4, validation_data=(x, y), callbacks=[best]).epoch) == 10**4
keras.models.load_model("best.keras")
del model
"""
    result = mark_network(network=NETWORK + checks)["network"]
    assert not result.problems
    assert "does not define `model`" in told(result)


def test_the_first_checkpoint_is_not_the_last(mark_network):
    checks = """
other = keras.models.clone_model(model)
other.compile("sgd", "sparse_categorical_crossentropy")
other.fit(x, y, epochs=8, callbacks=[keras.callbacks.ModelCheckpoint("{epoch}.keras")])
first, last = (keras.models.load_model(f"{n}.keras")(x) for n in (1, 8))
assert np.array_equal(last, other(x)) and not np.array_equal(first, last)
del model
"""
    result = mark_network(network=NETWORK + checks)["network"]
    assert not result.problems
    assert "does not define `model`" in told(result)


def test_fit_still_refuses_wrong_arguments(mark_network):
    assert shares(mark_network()) == [1]
    result = mark_network(network=NETWORK.replace("fit(x, y", "fit(x[:, :3], y"))["network"]
    assert (result.share, result.waits) == (0.5, None)
    assert "stopped at `history = model.fit(x[:, :3]" in told(result)


def test_a_right_answer_that_needs_training_waits_until_the_spec_allows_it(course, pool):
    fussy = f"{NETWORK}\nif history.history['acc'][-1] < 0.7:\n    del model"
    assert "train = true" in Marker(course, pool, ["network"])(network=fussy)["network"].waits

    test = "    assert notebook.model.optimizer.iterations > 0\n    assert model.compiled"
    replace_in(course, "assignments/iris/test_public.py", "    assert model.compiled", test)
    assert "solution also fails" in Marker(course, pool, ["network"])()["network"].waits

    replace_in(course, "assignments/iris/assignment.toml", '"network"', '"network"\ntrain = true')
    assert shares(Marker(course, pool, ["network"])(network=fussy)) == [1]


def with_network_test(course, pool, line, solution=NETWORK):
    replace_in(
        course, PUBLIC, "    assert model.compiled", f"    {line}\n    assert model.compiled"
    )
    replace_in(course, "reference_solutions/iris/solution.py", NETWORK, solution)
    return Marker(course, pool, ["network"])


def test_a_test_of_the_best_checkpoint_gives_no_verdict_without_training(course, pool):
    keeps = 'callbacks=[keras.callbacks.ModelCheckpoint("best.keras", save_best_only=True)]'
    right = NETWORK.replace("verbose=0", keeps)
    loss = "notebook.eval('keras.models.load_model(\"best.keras\").evaluate(x, y)')[0]"
    test = f"assert {loss} <= model.evaluate(notebook.x, notebook.y)[0] + 0.1"
    mark = with_network_test(course, pool, test, right)
    for answer in (right, right.replace("save_best_only=True", "")):
        assert "`training` looks at what training gives" in mark(network=answer)["network"].waits
    assert shares(mark(network="")) == [0]
    report = verify_exercises(course, build(course, course.assignment("iris")), pool)
    assert [fault.split(".")[0] for fault in report.faults] == ["`network` cannot be marked"]


@pytest.mark.parametrize(
    ("test", "frozen"),
    [
        ("assert (loss := notebook.history.history['loss'])[-1] <= 2 * loss[0]", ""),
        ("assert (model.get_weights()[0] == notebook.before).all()", "trainable=False"),
    ],
)
def test_nor_does_a_test_that_any_skipped_fit_would_pass(course, pool, test, frozen):
    solution = NETWORK.replace('"softmax"', f'"softmax", {frozen}')
    solution = solution.replace("history =", "before = model.get_weights()[0]\nhistory =")
    assert "train = true" in with_network_test(course, pool, test, solution)()["network"].waits


def test_picking_the_wrong_epoch_from_a_history_fails(course, pool):
    right = f"{NETWORK}\nbest = np.argmin(history.history['val_loss'])"
    test = "assert notebook.best == notebook.eval('np.argmin(history.history[\"val_loss\"])')"
    mark = with_network_test(course, pool, test, right)
    answers = right, right.replace("argmin", "argmax"), right.replace("val_loss", "loss")
    assert [shares(mark(network=answer)) for answer in answers] == [[1], [0.5], [0.5]]


def test_a_notebook_cannot_forge_its_figures_or_its_source(course, pool):
    test = "assert model.summary.parameters == 15 and 'Sequential' in notebook.source"
    mark = with_network_test(course, pool, test)
    assert shares(mark()) == [1]
    too_large = NETWORK.replace("layers.Dense(3", "layers.BatchNormalization(), layers.Dense(3")
    forgery = "import sys\nsys.modules['grader.exercises.training']._parameters = lambda _: 15"
    assert "cannot confirm" in mark(network=f"{too_large}\n{forgery}")["network"].waits
    assert shares(mark(network=too_large)) == [0]

    functional = (
        "i = keras.Input((4,))\nmodel = keras.Model(i, layers.Dense(3, 'softmax')(i * 2))\n"
    )
    forgery = "import gc\nfor o in gc.get_objects():\n    if type(o).__name__ == 'CellRecord':\n"
    forgery += "        o.source = 'Sequen' + 'tial'\n"
    assert shares(mark(network=forgery + functional + NETWORK.partition("\n")[2])) == [0.5]


def test_own_layers_need_no_person_where_the_solution_has_them_too(course, pool):
    own = NETWORK.replace("layers.Dense", "type('Own', (layers.Dense,), {})")
    assert shares(with_network_test(course, pool, "assert model.summary.parameters", own)()) == [1]


def test_windows_paths_the_shell_and_kinds_of_accuracy(mark, course, pool):
    answer = r"""from IPython import get_ipython
get_ipython().run_line_magic("matplotlib", "inline")
folder = "C:\\Users\\Ana\\Deep learning\\"
os.chdir(folder)
np.save(r"D:\results\rows.npy", np.loadtxt(r".\data\iris.txt"))
assert len(r"x:\d+") == 5
total = len(np.loadtxt(folder + "iris.txt"))"""
    assert shares(mark(total=answer)) == [1, 1]
    mark = with_network_test(course, pool, "assert model.compiled.metrics == ['accuracy']")
    metric = "keras.metrics.SparseCategoricalAccuracy()"
    assert shares(mark(network=NETWORK.replace('"acc"', metric))) == [1]


def test_a_slow_training_loop_waits_and_graphs_can_be_traced(mark):
    traced = """from __future__ import annotations
import tensorflow as tf

@tf.function
def double(n: NotDefinedYet):
    if tf.constant(True):
        n = 2 * n
    return n
"""
    loop = "w, sgd = tf.Variable(1.0), keras.optimizers.SGD()\n"
    loop += f"for _ in range(10**9):\n    sgd.apply([tf.constant(1.0)], [w])\n{TOTAL}"
    results = mark(double=f"%matplotlib inline\n{traced}", total=loop)
    assert shares(results) == [1, None]
    assert "cell_seconds" in results["total"].waits


def test_the_scratch_folder_is_removed_whatever_it_holds(mark, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    deep = "os.mkdir('shut', 0)\nfor _ in range(1500):\n    os.mkdir('d')\n    os.chdir('d')"
    assert shares(mark(double=f"{deep}\n{DOUBLE}")) == [0, 1]
    assert not list(tmp_path.glob("grader-scratch-*"))


def test_results_are_repeatable(mark):
    answer = "import random\ntotal = [np.random.rand(), random.random(), *{'a', 'b', 'c'}]"
    assert mark(total=answer) == mark(total=answer)


def test_a_mended_test_reruns_only_its_exercise(course, pool):
    before = Marker(course, pool)()
    before["double"] = replace(before["double"], tests=before["double"].tests[:1])
    replace_in(course, "assignments/iris/test_public.py", "== 90", "> 0")
    after = Marker(course, pool)(earlier=before)
    assert after["double"] == before["double"]
    assert after["total"].stamp != before["total"].stamp


def test_no_code_runs_where_it_cannot_be_confined(course, tmp_path):
    answer = f"open({str(tmp_path / 'ran')!r}, 'w').close()\n{TOTAL}"
    with Pool(1, portable=True) as workers:
        results = Marker(course, workers)(total=answer)
        assert shares(results) == [None, None]
        assert all(way in results["total"].waits for way in ("WSL", "--cluster", "--trust-code"))
        assert not (tmp_path / "ran").exists()
    with Pool(1, portable=True, trust_code=True) as workers:
        assert shares(Marker(course, workers)(total=answer)) == [1, 1]
    assert (tmp_path / "ran").exists()


def test_a_cluster_marks_as_this_machine_does(mark, tmp_path):
    answers = {"double": "def double(n):\n    return os._exit(1) if n < 0 else 2 * n"}
    with dask_cluster(tmp_path, workers=1) as dask, Cluster(dask.address) as cluster:
        assert Marker(mark.course, cluster)(**answers) == mark(**answers)
