"""Early stopping, across resumes and changes of the validation protocol."""

import pytest

from freqjax import engine
from freqjax.errors import Stopped
from tests.engine.test_loop import Regression, logged, train
from tests.engine.test_workdir import best

OPTIONS = {"steps": 50, "eval_every": 2, "patience": 2}


class Scripted(Regression):
    """The score depends on the step alone. The validation of `cut_at` is cut short."""

    def __init__(self, by_step, protocol="first", cut_at=None, **options):
        super().__init__(**options)
        self.by_step, self.cut_at, self.asked = by_step, cut_at, []
        self.facts["validation"] = {"protocol": (protocol,)}

    def validate(self, variables, mesh):
        self.asked.append(step := int(variables["counts"]["n"]))
        if step == self.cut_at:
            raise Stopped(15)
        return {"score": self.by_step.get(step, 0.0)}


def test_the_count_survives_resumes_and_an_early_stop_is_final(tmp_path, caplog):
    scores = {2: 0.5, 4: 0.4, 6: 0.6, 8: 0.6}  # A tie is no improvement.
    for task in (Scripted(scores, cut_at=8), Scripted(scores, stop_at=10 * 8)):
        with pytest.raises(KeyboardInterrupt):
            train(tmp_path, task, **OPTIONS)
    for asked in ([10], []):
        caplog.clear()
        train(tmp_path, task := Scripted(scores), **OPTIONS)
        assert (task.asked, engine.Checkpoints(tmp_path).find()) == (asked, ("latest", 10))
        assert "Stopped early at step 10" in caplog.text
        assert "of step 6. To go on, raise train.patience above 2" in caplog.text
    train(tmp_path, Scripted(scores), **OPTIONS | {"patience": 3})
    assert [step for step, _ in logged(tmp_path, "val/score")] == [2, 4, 6, 8, 10, 12]


def test_a_new_protocol_restarts_the_count_once(tmp_path):
    options = OPTIONS | {"patience": 3}
    train(tmp_path, Scripted({2: 0.9}), **options | {"steps": 6})
    task = Scripted({2: 0.3}, "second", stop_at=10 * 8)
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path, task, **options)
    assert task.asked == [2, 6, 8]  # The best, the latest and the next: the count is now 2.
    train(tmp_path, task := Scripted({2: 0.3}, "second"), **options)
    assert (task.asked, best(tmp_path)) == ([2, 10], [(2, 0.9)])
