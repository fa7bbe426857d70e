import pickle

import pytest

from tmgbook import GLOMO, TMG, TMGClassifier, pickling


@pytest.mark.parametrize("estimator", [GLOMO, TMG, TMGClassifier])
def test_only_pickles_of_the_current_version_load(estimator, monkeypatch):
    current = pickle.dumps(estimator(random_state=7))
    assert vars(pickle.loads(current)) == vars(estimator(random_state=7))
    with monkeypatch.context() as patch:
        patch.setattr(estimator, "__getstate__", lambda model: vars(model))
        unversioned = pickle.dumps(estimator())
    monkeypatch.setattr(pickling, "_get_version", lambda _: "99")
    for content in current, unversioned:
        with pytest.raises(ValueError, match="Fit the model again"):
            pickle.loads(content)


def test_pickle_with_the_former_module_of_glomo_is_rejected():
    content = pickle.dumps(GLOMO(), 0).replace(b"tmgbook.glomo", b"tmgbook.layers.glomo")
    with pytest.raises(ValueError, match="Fit the model again"):
        pickle.loads(content)
